from pathlib import Path

import pytest

from ding_trex import TrexError, load_demos
from ding_trex.feedback.preference_log import PreferenceLabel, PreferenceLog
from tests.support import make_random_demos

NAMES_NEEDING_ESCAPES = ("=SUM(1)", 'a,"b"', "007", "Zoë")
LABELS = (
    PreferenceLabel(0, 1, 1.0),
    PreferenceLabel(3, 2, None),
    PreferenceLabel(1, 2, 0.0),
    PreferenceLabel(0, 3, 0.5),
)


def make_preference_log(demos):
    log = PreferenceLog(Path("answers.csv"), demos)
    for label in LABELS:
        log.append_label(label)
    return log


@pytest.mark.parametrize("names", [NAMES_NEEDING_ESCAPES, None])
def test_preference_log_round_trips_and_loads_as_ranking(names):
    demos = make_random_demos(4).replace(names=names, ranking=None)
    log = make_preference_log(demos)
    log.append_label(PreferenceLabel(2, 0, 1.0))
    log.remove_label(PreferenceLabel(2, 0, 1.0))
    assert PreferenceLog(log.path, demos).labels == LABELS
    ranking = load_demos(demos, log.path).ranking
    assert (ranking.pairs.tolist(), ranking.tied.tolist()) == ([[0, 1], [2, 1]], [[0, 3]])
    assert "\n=" not in log.path.read_text(encoding="utf-8")


def test_preference_log_appends_to_spreadsheet_dialect():
    demos = make_random_demos(4)
    path = make_preference_log(demos).path
    path.write_bytes(path.read_text().replace(",", ";").replace("\n", "\r\n").rstrip().encode("utf-8-sig"))
    PreferenceLog(path, demos).append_label(PreferenceLabel(2, 0, 1.0))
    assert PreferenceLog(path, demos).labels == (*LABELS, (2, 0, 1))


@pytest.mark.parametrize("text", ["episode,score\n0,1\n", "A,B,label,note\n0,1,1,keep\n", "A,B,label\nx,y,1\n", "hi"])
def test_preference_log_rejects_unrelated_file_without_modifying_it(text):
    path = Path("unrelated.csv")
    path.write_text(text)
    with pytest.raises(TrexError, match=r"unrelated\.csv"):
        PreferenceLog(path, make_random_demos(4))
    assert path.read_text() == text


@pytest.mark.parametrize("change_file", [lambda path: path.rename("moved.csv"), lambda path: path.write_text("")])
def test_preference_log_restores_moved_or_emptied_file(change_file):
    demos = make_random_demos(4)
    log = make_preference_log(demos)
    change_file(log.path)
    log.append_label(PreferenceLabel(2, 0, 1.0))
    assert PreferenceLog(log.path, demos).labels == log.labels == (*LABELS, (2, 0, 1))


def test_preference_log_keeps_external_edits():
    demos = make_random_demos(4)
    log = make_preference_log(demos)
    log.path.write_text("\n".join(log.path.read_text().splitlines()[:-1]).replace("skip", "0"))
    log.remove_label(LABELS[-1])
    log.append_label(PreferenceLabel(2, 0, 1.0))
    assert PreferenceLog(log.path, demos).labels == log.labels == (LABELS[0], (3, 2, 0), LABELS[2], (2, 0, 1))


def test_preference_log_does_not_append_to_replacement_file():
    log = make_preference_log(make_random_demos(4))
    log.path.write_text("episode,score\n0,1\n")
    with pytest.raises(TrexError, match=r"answers\.csv"):
        log.append_label(PreferenceLabel(2, 0, 1.0))
    assert log.path.read_text() == "episode,score\n0,1\n"
