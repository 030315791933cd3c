"""The pursuit reward, and the curriculum that starts a run on it."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ding_trex import Demos, TrexError, fit, launch, load_reward, runs, save_demos, with_trex
from ding_trex.compat.policy import get_discount
from ding_trex.training import curriculum
from ding_trex.training.run import Run
from tests.learning.test_expert import make_detour, make_detour_demos, make_finish_line_demos
from tests.support import get_weights, make_point_config


@pytest.fixture(scope="module")
def detour_reward():
    return fit(make_detour_demos(terminated=False), ranking="expert")


def make_line_demos(step_count=40):
    positions = [np.linspace(start, 1.5, step_count + 1) for start in np.linspace(-0.1, 0.1, 4)]
    episodes = [np.column_stack([rows, np.zeros_like(rows)]) for rows in positions]
    return Demos.from_episodes(episodes, terminated=np.zeros(4, bool))


def train_policy(name="ppo_fixed_adv", reward_override=None, demo_step_count=40, **keys):
    Path("demos.npz").unlink(missing_ok=True)
    save_demos(make_line_demos(demo_step_count), "demos.npz")
    configs = make_point_config(name, reward_override)
    return launch(*with_trex(*configs, demos="demos.npz", ranking="expert", allow_mismatch=True, **keys), 0, 320)


def test_pursuit_rewards_following_demos_and_staying_at_goal(detour_reward):
    rows = make_detour(np.random.default_rng(1))
    forward, backward, at_rest = (
        detour_reward.compute_pursuit_rewards(rows[1:-1], next_rows) for next_rows in (rows[2:], rows[:-2], rows[1:-1])
    )
    assert forward.mean() > 0.7
    assert backward[:20].max() < 0 <= at_rest[:10].max() < 0.1
    assert detour_reward.compute_pursuit_rewards(rows[-1], rows[-1]) > 0.8


def test_pursuit_does_not_reward_shortcut(detour_reward):
    rows = np.column_stack([np.linspace(0, 0.4, 7), np.zeros(7)])
    assert detour_reward.compute_pursuit_rewards(rows[:-1], rows[1:]).max() < 0.05


@given(st.integers(0, 2**32 - 1))
def test_pursuit_reward_is_bounded_and_independent_of_batch(detour_reward, seed):
    rng = np.random.default_rng(seed)
    obs, next_obs = rng.normal(0.5, 10.0 ** rng.uniform(-1, 3), (2, 150, 2))
    rewards = detour_reward.compute_pursuit_rewards(obs, next_obs)
    assert -2.001 < rewards.min() <= rewards.max() < 1.001
    np.testing.assert_allclose(detour_reward.compute_pursuit_rewards(obs[-1], next_obs[-1]), rewards[-1], atol=1e-6)


def test_pursuit_suits_neither_oscillation_nor_recorded_goal_bound(detour_reward):
    detour_reward.save("reward")
    assert load_reward("reward").progress.suits_pursuit
    times = np.linspace(0, 1, 60)
    spirals = [(times * np.exp(1j * (50 * times + phase))).view(float).reshape(-1, 2) for phase in (0, 0.05, 0.1)]
    oscillation = Demos.from_episodes(spirals, terminated=np.zeros(3, bool))
    assert not fit(oscillation, ranking="expert").progress.suits_pursuit
    bounded_demos = make_finish_line_demos([60, 64, 70, 76, 80])
    assert not fit(bounded_demos, ranking="expert").progress.suits_pursuit
    assert fit(bounded_demos.replace(terminated=None), ranking="expert").progress.suits_pursuit


@pytest.mark.parametrize(("demo_step_count", "short_discount"), [(40, 0.8), (320, 0.95)])
def test_curriculum_ends_on_stored_reward_and_configured_discount(demo_step_count, short_discount, monkeypatch):
    collections, mix_rewards = [], curriculum.ProgressCurriculum.mix_rewards

    def record_collection(self, obs, step, rewards):
        mixed_rewards = mix_rewards(self, obs, step, rewards)
        pursuit_rewards = np.where(step.terminated, rewards, self._reward.compute_pursuit_rewards(obs, step.next_obs))
        weight = np.linalg.lstsq((pursuit_rewards - rewards)[:, None], mixed_rewards - rewards)[0].item()
        collections.append((weight, get_discount(self._policy)))
        return mixed_rewards

    monkeypatch.setattr(curriculum.ProgressCurriculum, "mix_rewards", record_collection)
    train_policy(demo_step_count=demo_step_count)
    expected = [(1, short_discount), (1, short_discount), (5 / 6, 0.99), (0, 0.99), (0, 0.99)]
    np.testing.assert_allclose(collections, expected, atol=0.005)


@pytest.mark.parametrize("name", ["ppo", "ppo_fixed_adv"])
def test_curriculum_changes_policy_and_ignores_true_reward(name):
    weights = get_weights(train_policy(name))
    assert torch.equal(weights, get_weights(train_policy(name, reward_override="nan")))
    assert not torch.equal(weights, get_weights(train_policy(name, curriculum=0)))


@pytest.mark.parametrize(("name", "keys"), [("sac", {}), ("ppo", dict(terms=[dict(expression="obs[0]", weight=1)]))])
def test_curriculum_skips_replay_buffers_and_other_terms(name, keys):
    assert torch.equal(get_weights(train_policy(name, **keys)), get_weights(train_policy(name, curriculum=0, **keys)))


def test_replacing_reward_finishes_curriculum(monkeypatch):
    expected, before_collect = get_weights(train_policy(curriculum=0)), Run.before_collect

    def replace_reward(run, env_step):
        before_collect(run, env_step)
        run.set_reward(run.reward)

    monkeypatch.setattr(Run, "before_collect", replace_reward)
    assert torch.equal(get_weights(train_policy()), expected)


def test_logged_learned_return_is_that_of_stored_reward():
    train_policy()
    returns = [row["learned_return"] for row in runs.read_progress(Path("run")) if "learned_return" in row]
    train_policy(curriculum=0)
    assert returns[0] == next(
        row["learned_return"] for row in runs.read_progress(runs.find_runs(Path())[-1]) if "learned_return" in row
    )


@pytest.mark.parametrize("value", [-0.1, 1.5, True])
def test_invalid_curriculum_error(value):
    with pytest.raises(TrexError, match="curriculum"):
        train_policy(curriculum=value)
