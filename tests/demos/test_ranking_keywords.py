"""The rankings `expert`, `success` and `files`."""

from pathlib import Path

import numpy as np
import pytest

from ding_trex import TrexError, fit, load_demos, save_demos
from tests.support import make_random_demos, run_cli


def write_step_log(path, successes, flag_name="success", reward=None):
    """Write episodes of 3 steps. A success sets its flag on the middle step only."""
    lines = [f"episode,step,x,{flag_name}" + ",reward" * (reward is not None)]
    for episode, is_success in enumerate(successes):
        for step in range(3):
            cells = [f"{Path(path).stem}{episode}", step, episode + step / 7, int(is_success and step == 1), reward]
            lines.append(",".join(str(cell) for cell in cells if cell is not None))
    Path(path).write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("ranking", ["success", None])
@pytest.mark.parametrize("reward", [None, 0, -1])
def test_success_flag_ranks_episodes_across_files(ranking, reward):
    paths = [write_step_log("a.csv", [1, 0], reward=reward), write_step_log("b.csv", [1, 1], reward=reward)]
    demos = load_demos(paths, ranking)
    assert (demos.ranking.source, demos.ranking.scores.tolist()) == ("success", [1, 0, 1, 1])
    assert demos.feature_names == ("x",)


def test_success_flag_is_selected_with_fields():
    demos = load_demos(write_step_log("a.csv", [0, 1], "solved"), "success", fields="success=solved")
    assert demos.ranking.scores.tolist() == [0, 1]


def test_success_ranking_marks_expert_if_all_succeed():
    assert load_demos(write_step_log("a.csv", [1, 1]), "success").get_expert_mask().all()


def test_success_ranking_is_comparable_across_saved_files():
    for name, flags in {"a": [1, 0, 0], "b": [0, 0]}.items():
        save_demos(load_demos(write_step_log(f"{name}.csv", flags), "success"), f"{name}.npz")
    assert load_demos(["a.npz", "b.npz"]).ranking.listed()[:, 1].tolist() == [0] * 4


def test_files_ranking_prefers_later_files():
    for seed, name in enumerate(("weak.npz", "medium.npz", "strong.npz")):
        save_demos(make_random_demos(2 + seed, seed=seed), name)
    ranking = load_demos(["weak.npz", "medium.npz", "strong.npz"], "files").ranking
    assert ranking.scores.tolist() == [0, 0, 1, 1, 1, 2, 2, 2, 2]
    assert '"pairs": 6' in run_cli("inspect", "weak.npz", "medium.npz", "--ranking", "files", "--json").stdout


def test_expert_marks_survive_saving_and_combining():
    save_demos(load_demos(make_random_demos(3), "expert"), "expert.npz")
    save_demos(load_demos(["expert.npz", make_random_demos(2, seed=1)]), "combined.npz")
    assert np.array_equal(load_demos("combined.npz").get_expert_mask(), [True, True, True, False, False])


@pytest.mark.parametrize(("ranking", "message"), [("files", "there is only one"), ("success", "no success flag")])
def test_ranking_keyword_errors(ranking, message):
    with pytest.raises(TrexError, match=message):
        load_demos(make_random_demos(3), ranking)


def test_unranked_demos_error_names_every_route():
    with pytest.raises(TrexError, match=r"not ranked.*'expert'.*'success'.*'files'.*ding-trex rank"):
        fit(make_random_demos(3).replace(ranking=None))
