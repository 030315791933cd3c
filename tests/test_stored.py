"""Files of every format version still open. The files in tests/stored are never rewritten."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from ding_trex import load_demos, load_reward, runs
from tests.support import ROOT, run_cli

V1, V2 = (ROOT / f"tests/stored/v{version}" for version in (1, 2))
EXPECTED_V1 = json.loads((V1 / "expected.json").read_text())
REWARD_DIRECTORIES = sorted(ROOT.glob("tests/stored/v*/reward_*"))


def test_demos_v1_keep_lengths_names_and_returns():
    demos = load_demos(V1 / "demos.npz")
    assert (demos.lengths.tolist(), demos.names) == (EXPECTED_V1["lengths"], tuple("abcd"))
    assert demos.returns.tolist() == EXPECTED_V1["returns"]


def test_demos_v2_keep_ids_feature_names_and_preference_labels():
    demos = load_demos(V2 / "demos.npz")
    assert (demos.ids, demos.feature_names) == (tuple("abcdefgh"), tuple("xyz"))
    assert [(source.pair_count, source.tie_count) for source in demos.ranking.sources] == [(28, 0), (1, 1)]


@pytest.mark.parametrize("directory", REWARD_DIRECTORIES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_stored_reward_keeps_values_and_report_after_loading_and_saving(directory):
    rows = load_demos(directory.parent / "demos.npz").observations
    expected = json.loads((directory.parent / "expected.json").read_text())[directory.name.removeprefix("reward_")]
    stored_report = json.loads((directory / "reward.json").read_text())["report"]
    loaded = load_reward(directory)
    loaded.save("copy")
    for reward in (loaded, load_reward("copy")):
        actual = reward(rows[:4], rows[[1, 2, 2, 4]], [False, True, True, False])
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
        assert (reward.report.form, reward.report.accuracy) == (stored_report["form"], stored_report["accuracy"])
    assert load_reward("copy").explain() == loaded.explain()


@pytest.mark.parametrize("name", ["extractor_reward", "extractor_reward.toml"])
def test_stored_reward_with_user_function_keeps_values(name):
    directory = ROOT / "tests/stored/v3"
    rows, reward = load_demos(directory / "demos.npz").observations, load_reward(directory / name, allow_import=True)
    expected = json.loads((directory / "expected.json").read_text())["extractor"]
    np.testing.assert_allclose(reward(rows[:4], rows[[1, 2, 2, 4]], [False, True, True, False]), expected, rtol=1e-5)


def test_run_v1_is_evaluated_and_resumed():
    run = Path(shutil.copytree(V1 / "run", "run"))
    config = run / runs.CONFIG
    config.write_text(config.read_text().replace("'garbage'", "'reward_override'"))  # an argument of the test task
    assert runs.read_summary(run)["env_step"] == 64
    returns = json.loads(run_cli("evaluate", run, "--episodes", 3, "--json").stdout)["returns"]
    assert returns == pytest.approx(EXPECTED_V1["run"])
    (run / runs.FINAL).unlink()
    run_cli("resume", run, "--env-step", 128)
    (resumed,) = set(runs.find_runs(Path())) - {run}
    assert runs.read_summary(resumed)["env_step"] == 128
    assert runs.read_progress(resumed)[: len(runs.read_progress(run))] == runs.read_progress(run)


def test_stored_expert_demos_and_progress_reward_keep_their_meaning():
    directory = ROOT / "tests/stored/v4"
    demos, reward = load_demos(directory / "demos.npz"), load_reward(directory / "reward_progress")
    assert demos.get_expert_mask().all()
    last_rows = demos.episode(0)[-2:]
    assert reward(last_rows[0], last_rows[1], True) == pytest.approx(2 * reward.progress.weight, rel=1e-3)


def test_stored_progress_reward_keeps_its_goal_bound():
    reward = load_reward(ROOT / "tests/stored/v5/reward_progress")
    assert reward(np.array([0.97, 0.9]), np.array([1.01, 0.9]), True) == pytest.approx(2 * reward.progress.weight)


@pytest.mark.parametrize(("version", "expected"), [(5, False), (6, True)])
def test_stored_progress_reward_keeps_whether_it_suits_pursuit(version, expected):
    assert load_reward(ROOT / f"tests/stored/v{version}/reward_progress").progress.suits_pursuit is expected
