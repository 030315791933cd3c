"""The read options and `inspect`, through the command line and a run's config."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from ding_trex import launch, load_demos, save_demos, with_trex
from tests.support import make_point_config, make_point_demos, run_cli


@pytest.mark.parametrize(("episode_count", "note"), [(1, "only 1 episode"), (4, "all 4 episodes are tied")])
def test_inspect_shows_demos_that_fit_rejects(episode_count, note):
    save_demos(make_point_demos(episode_count).with_returns(np.full(episode_count, 2)), "demos.npz")
    result = run_cli("inspect", "demos.npz", "--json")
    summary = json.loads(result.stdout)
    assert (summary["episodes"], summary["returns"]["max"], summary["pairs"]) == (episode_count, 2, 0)
    assert note in result.stderr
    assert note in run_cli("fit", "demos.npz", "--out", "reward", code=2).stderr


def test_fields_and_positional_columns_in_commands_and_runs():
    demos = make_point_demos()
    episodes = [np.pad(demos.episode(index), ((0, 0), (1, 0))) for index in range(len(demos))]
    Path("demos.pkl").write_bytes(pickle.dumps(list(zip(demos.returns, episodes, strict=True))))
    assert "--fields" in run_cli("inspect", "demos.pkl", code=2).stderr
    options = ("--fields", "score=0,observation=1", "--columns", "1,2")
    assert json.loads(run_cli("inspect", "demos.pkl", *options, "--json").stdout)["observation_shape"] == "(2,)"

    keys = dict(demos="demos.pkl", fields=dict(score=0, observation=1), columns=[1, 2], reward_form="linear")
    launch(*with_trex(*make_point_config("ppo"), **keys), 0, 64)
    assert len(run_cli("score", "run/reward_model", "demos.pkl", *options).stdout.splitlines()) == len(demos) + 1
    np.testing.assert_array_equal(
        load_demos("demos.pkl", fields=keys["fields"], columns=[1, 2]).observations, demos.observations
    )
