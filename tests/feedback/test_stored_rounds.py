"""A run with rounds in format version 1 still opens and resumes. The files in tests/stored are never rewritten."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from ding_trex import TrexError, load_demos, load_reward
from ding_trex.feedback.history import RoundHistory, read_round_records
from ding_trex.feedback.preference_log import PreferenceLog
from tests.feedback.judges import read_label_rows
from tests.support import ROOT, run_cli

STORED_RUN = ROOT / "tests/stored/rounds_v1/run"
EXPECTED = json.loads((STORED_RUN.parent / "expected.json").read_text())


@pytest.fixture
def run_directory():
    """A writable copy of the stored run: CartPole with 12 labels from judge="true_return", in 2 rounds."""
    return shutil.copytree(STORED_RUN, Path("run"))


def test_stored_round_records(run_directory):
    records = read_round_records(run_directory)
    formulas = [record.pop("formula") for record in records]
    assert records == [
        {"round": 0, "env_step": 0, "answers": 3, "predicted": 2, "of": 3},
        {"round": 1, "env_step": 192, "answers": 12, "predicted": 9, "of": 9},
    ]
    assert formulas[1].splitlines()[1] == "learned, 85% sure    89%  each step       +1.14  the step"


def test_stored_records_with_newer_format_version_error(run_directory):
    path = run_directory / "rounds/rounds.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format_version": 99}))
    with pytest.raises(TrexError, match=r"rounds\.json.*99"):
        read_round_records(run_directory)


def test_stored_episodes_and_judgements(run_directory):
    episodes = load_demos(run_directory)
    assert list(episodes.ids) == EXPECTED["ids"]
    assert episodes.lengths.tolist() == EXPECTED["lengths"]
    assert episodes.returns.tolist() == EXPECTED["returns"]
    assert episodes.terminated.tolist() == EXPECTED["terminated"]
    assert episodes.observations[-1].tolist() == EXPECTED["last_observation"]
    judgements = [[item.first, item.second, item.outcome, item.source] for item in episodes.judgements]
    assert judgements == EXPECTED["judgements"]


def test_stored_labels_are_read_and_rewritten_unchanged(run_directory):
    log = PreferenceLog(run_directory / "rounds/answers.csv", load_demos(run_directory))
    assert [label.first for label in log.labels] == [4, 5, 0, 6, 10, 6, 10, 11, 1, 10, 3, 2]
    assert [label.second for label in log.labels] == [2, 1, 3, 7, 9, 0, 7, 8, 6, 2, 8, 8]
    assert [label.outcome for label in log.labels] == [1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0]
    assert log.path.read_bytes() == (STORED_RUN / "rounds/answers.csv").read_bytes()


def test_stored_round_rewards(run_directory):
    history, episodes = RoundHistory(run_directory), load_demos(run_directory)
    assert [len(round_episodes) for round_episodes in history.episodes] == [6, 6]
    assert not history.has_unfinished_round
    rewards = [load_reward(history.directory / "reward_000"), history.load_latest_reward()]
    np.testing.assert_allclose([reward.score(episodes) for reward in rewards], EXPECTED["scores"], rtol=1e-4)


def test_stored_run_resumes_with_larger_label_budget(run_directory):
    (run_directory / "ckpt/final.pth.tar").unlink()
    config_path = run_directory / "total_config.py"
    config_path.write_text(config_path.read_text().replace("'comparisons': 12", "'comparisons': 16"))
    run_cli("resume", run_directory, "--env-step", 384)

    (resumed_run,) = Path().glob("run_*")
    records = read_round_records(resumed_run)
    assert records[:2] == read_round_records(STORED_RUN)
    assert [(record["round"], record["env_step"], record["answers"]) for record in records[2:]] == [(2, 256, 16)]
    rows = read_label_rows(resumed_run / "rounds/answers.csv")
    assert rows[:12] == read_label_rows(STORED_RUN / "rounds/answers.csv")
    assert len({frozenset(row[:2]) for row in rows}) == 16
    assert list(load_demos(resumed_run).ids[:12]) == EXPECTED["ids"]
    assert json.loads((resumed_run / "summary.json").read_text())["env_step"] == 384
