"""The closing evaluation's episodes and interval, and the bound on every rollout."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from ding import entry
from ding.envs import DingEnvWrapper
from easydict import EasyDict
from scipy import stats

from ding_trex import TrexError, launch, runs, with_true_reward
from ding_trex.collect.envs.gym_env import GymEnv
from ding_trex.compat import episode_limit
from ding_trex.compat.envs import RolloutEnvAdapter
from ding_trex.training import final_evaluation
from tests.support import make_point_config, run_cli

ENDLESS_ENV_ID = "tests.collect.probes:Endless-v0"


@pytest.fixture(autouse=True)
def reset_cut_warning():
    episode_limit.warn_of_cut_episode.cache_clear()


def make_endless_config(policy_name="ppo"):
    main, create = with_true_reward(*make_point_config(policy_name))
    main.env.update(env_id=ENDLESS_ENV_ID, max_rollout_steps=30)
    return main, create


def test_confidence_interval_matches_scipy():
    returns = np.random.default_rng(0).normal(size=7)
    expected = stats.ttest_1samp(returns, 0).confidence_interval(0.95)
    assert final_evaluation.compute_mean_interval(returns) == pytest.approx(list(expected))
    assert final_evaluation.compute_mean_interval([1.0]) is None


@pytest.mark.parametrize(("step_fraction", "episode_count"), [(0.1, 3), (0.4, 7), (10, 100)])
def test_episode_count_grows_with_training_steps(step_fraction, episode_count, monkeypatch):
    """64 training steps, episodes of 3 steps, and batches of 2 after the first 3."""
    monkeypatch.setattr(final_evaluation, "_MAX_STEP_FRACTION", step_fraction)
    main, create = make_endless_config()
    main.env.update(n_evaluator_episode=3, max_rollout_steps=3)
    main.policy.eval.evaluator.eval_freq = 10**9
    launch(main, create, 0, 64)
    assert runs.read_summary(Path("run"))["final_episodes"] == episode_count


def test_summary_episodes_are_distinct_in_dizoo_env(monkeypatch, capsys):
    """The evaluator's own episodes would all be equal here, since its one environment has a fixed seed."""
    main, create = with_true_reward(*make_point_config("ppo_continuous"))
    create.env = dict(type="pendulum", import_names=["dizoo.classic_control.pendulum.envs.pendulum_env"])
    main.env.update(act_scale=True, evaluator_env_num=1, n_evaluator_episode=3, max_rollout_steps=10)
    main.policy.model.obs_shape, main.policy.eval.evaluator.eval_freq = 3, 10**9
    launch(main, create, 0, 64)
    summary = runs.read_summary(Path("run"))
    low, high = summary["final_return_interval"]
    assert low + 1 < summary["final_return"] < high - 1
    assert f"over 3 episodes (95% confidence interval {low:.1f} to {high:.1f})" in capsys.readouterr().out


def test_endless_episodes_are_cut_in_run_and_commands(capsys):
    launch(*make_endless_config(), 0, 64)
    out, err = capsys.readouterr()
    assert err.count("had not ended after 30 steps") == 1
    assert "2 of the final policy's 2 episodes had not ended after 30 steps" in out
    episode_limit.warn_of_cut_episode.cache_clear()
    result = run_cli("evaluate", "run", "--json", "--episodes", 2)
    assert json.loads(result.stdout)["returns"] == [-30, -30]
    assert "env.max_rollout_steps" in result.stderr


class EndlessEngineEnv(DingEnvWrapper):
    def __init__(self, cfg):
        super().__init__(gymnasium.make(ENDLESS_ENV_ID, disable_env_checker=True), seed_api=False)


@pytest.mark.parametrize("manager_type", ["base", "subprocess"])
def test_evaluator_cuts_episodes_of_any_env_class(manager_type):
    main, create = make_endless_config()
    create.env_manager.type, main.env.n_evaluator_episode = manager_type, 4
    env_configs = [EasyDict(max_rollout_steps=30)] * 2
    entry.serial_pipeline_reward_model_offpolicy(
        (main, create), 0, [EndlessEngineEnv, env_configs, env_configs], max_env_step=64
    )
    assert runs.read_summary(Path("run"))["final_return"] == -30
    assert Path("run/log/evaluator/evaluator_logger.txt").read_text().count("final reward: -30.0") == 4


def test_rollout_without_time_limit_is_truncated_by_default(monkeypatch):
    monkeypatch.setattr(episode_limit, "DEFAULT_MAX_ROLLOUT_STEPS", 5)
    env = RolloutEnvAdapter(GymEnv(dict(env_id="CliffWalking-v1", library="gymnasium")))
    env.reset(0)
    results = [env.step(np.array(0)) for _ in range(5)]
    assert [result.done for result in results] == [False] * 4 + [True]
    assert (results[-1].terminated, results[-1].true_return) == (False, -5)


@pytest.mark.parametrize(
    ("configured_steps", "time_limit", "expected"),
    [(None, None, 10_000), (None, 200, 10_000), (None, 27_000, 27_000), (None, 2**31 - 1, 10_000), (5, 200, 5)],
)
def test_max_rollout_steps_default(configured_steps, time_limit, expected):
    assert episode_limit.select_max_rollout_steps(configured_steps, time_limit) == expected


@pytest.mark.parametrize("value", [0, -1, 2.5, "10", True])
def test_invalid_max_rollout_steps_error(value):
    with pytest.raises(TrexError, match=r"env\.max_rollout_steps cannot be"):
        episode_limit.select_max_rollout_steps(value, None)


def test_whole_episode_collection_in_endless_env_error():
    with pytest.raises(TrexError, match=r"not ended after 30 steps.*collects whole episodes"):
        launch(*make_endless_config("pg"), 0, 64)
