"""Complete fits of tasks that end at a goal, from demos that do not reach it."""

import numpy as np
import pytest

from benchmarks.arrivals import Errand
from ding_trex import Demos, fit, load_demos, load_reward
from ding_trex.experiment.arms import shuffle_ranking
from ding_trex.reward.term_types import STEP
from tests.learning.fixtures import QUICK_NETWORK_OPTIONS, rank_by_height_and_final_position
from tests.support import LUNAR_LANDER_DIRECTORY


@pytest.fixture(scope="module")
def lander_demos():
    return load_demos(LUNAR_LANDER_DIRECTORY / "demos.npz")


@pytest.fixture(scope="module")
def lander_reward(lander_demos):
    return fit(lander_demos)


def test_reward_from_crashes_prefers_landing_at_rest_on_pad(lander_reward):
    reward = lander_reward
    pad, off_pad, falling = np.zeros((3, 1, 8))
    off_pad[0, 0], falling[0, 3] = 0.8, -1
    assert reward(pad, pad, True) > 1 + max(reward(pad, pad, False) / (1 - 0.999), reward(falling, pad, True))
    assert reward(pad, pad, True) > reward(off_pad, off_pad, True)
    assert reward(falling / 8, pad, True) < 0.01 * reward(pad, pad, True), "a slow collision is not a landing"


def test_held_out_accuracy_includes_heuristics(lander_demos):
    """The limit on step penalties shrinks a term that explains much of this ranking."""
    demos = rank_by_height_and_final_position(lander_demos)
    plain, shrunken = fit(demos, heuristics=False), fit(demos, heuristics=["goal_step_limit"])
    assert shrunken.report.accuracy < plain.report.accuracy - 0.01
    step_terms = [term for term in shrunken.components[0].terms if term.type is STEP and not term.is_constant]
    assert {term.origin for term in step_terms if term.weight} == {"heuristic"}


def test_lower_discount_clips_terminal_bonus_and_preserves_near_misses(lander_demos, lander_reward):
    fit(lander_demos, discount=0.995).save("clipped")
    clipped, obs = load_reward("clipped"), np.zeros((21, 8))
    obs[:, 0] = np.linspace(0, 1, 21)
    full_bonus, bonus = (reward(obs, obs, True) - reward(obs, obs, False) for reward in (lander_reward, clipped))
    assert clipped(obs[0], obs[0], False) / (1 - 0.995) < bonus[0] < 0.25 * full_bonus[0]
    np.testing.assert_allclose(bonus, np.minimum(full_bonus, bonus[0]), rtol=0.01)
    assert bonus[-1] < 0.5 * bonus[0]
    assert any(row.type == "terminal" and row.text.startswith("min(exp(-") for row in clipped.rows)


@pytest.mark.parametrize("goal_x", [-0.4, 0.4])
def test_goal_position_follows_ranking(goal_x, lander_demos):
    final_obs = np.array([lander_demos.episode(index)[-2] for index in range(len(lander_demos))])
    reward = fit(lander_demos.with_returns(-abs(final_obs[:, 0] - goal_x) - abs(final_obs[:, 4])))
    obs = np.zeros((41, 8))
    obs[:, 0] = np.linspace(-1, 1, 41)
    terminal_rewards = reward(obs, obs, True)
    assert obs[terminal_rewards.argmax(), 0] == pytest.approx(goal_x, abs=0.15)
    assert terminal_rewards[20] < 0.02 * terminal_rewards.max(), "the pad at x = 0 is not the goal"


def test_goal_estimate_ignores_truncated_episodes():
    """Episodes descend from a height of 1. Those that reach the ground terminate with a penalty of 2."""
    rng = np.random.default_rng(0)
    terminated, final_x = rng.random(80) < 0.6, rng.normal(0, 0.4, 80)
    final_obs = np.stack([final_x, np.where(terminated, rng.normal(0, 0.05, 80), rng.uniform(0.5, 0.9, 80))], 1)
    episodes = [np.linspace([0, 1], final, rng.integers(40, 60)) for final in final_obs]
    returns = -abs(final_obs).sum(axis=1) - 2 * terminated
    reward = fit(Demos.from_episodes(episodes, terminated=terminated).with_returns(returns), reward_form="goal")
    obs = np.linspace([0, -0.5], [0, 1], 31)
    assert abs(obs[reward(obs, obs, True).argmax(), 1]) < 0.15


@pytest.mark.parametrize(("step_reward", "is_significant"), [(0.01, False), (0.03, True)])
def test_step_reward_far_from_goal_requires_significant_survival_term(step_reward, is_significant):
    rng, distant_obs = np.random.default_rng(0), np.array([0, 3.0])
    final_obs, lengths = rng.normal(0, 0.5, (80, 2)), rng.integers(30, 70, 80)
    episodes = [np.linspace([0, 1], final, length) for final, length in zip(final_obs, lengths, strict=True)]
    returns = step_reward * lengths - abs(final_obs).sum(axis=1) + rng.normal(0, 0.3, 80)
    reward = fit(Demos.from_episodes(episodes, terminated=np.ones(80, bool)).with_returns(returns), reward_form="goal")
    assert (reward(distant_obs, distant_obs, False) > 1e-3) == is_significant


def test_goal_estimate_ignores_insignificant_drift():
    """Episodes descend from a height of 1. Seven of nine end at a positive x, and only the height is ranked."""
    final_obs = np.stack([[-0.7, -0.5, 0.5, 0.6, 0.7, 0.7, 0.8, 0.8, 0.9], np.linspace(0, 0.1, 9)[::-1]], axis=1)
    episodes = [np.linspace([0, 1], final, 50) for final in final_obs[[4, 0, 7, 2, 8, 5, 1, 6, 3]]]
    demos = Demos.from_episodes(episodes, terminated=np.ones(9, bool)).with_returns([-rows[-1, 1] for rows in episodes])
    obs = np.linspace([-1, 0.05], [1, 0.05], 41)
    assert abs(obs[fit(demos, reward_form="goal")(obs, obs, True).argmax(), 0]) < 0.06


def test_terminal_bonus_exceeds_return_near_goal_without_velocities():
    """No random walk reaches the goal, and those that leave the field terminate with a penalty."""
    env, rng = Errand(), np.random.default_rng(0)
    episodes, returns, terminated = [], np.zeros(80), np.zeros(80, bool)
    for index in range(80):
        rows = [env.reset(seed=index)[0]]
        while len(rows) <= 100 and not terminated[index]:
            obs, true_reward, terminated[index], *_ = env.step(rng.integers(4))
            rows.append(obs)
            returns[index] += true_reward
        episodes.append(np.array(rows))
    reward = fit(Demos.from_episodes(episodes, terminated=terminated).with_returns(returns))
    inside, adjacent, outer = (np.array([x, 0, 0, 0]) for x in (0.04, 0.08, 0.12))
    cycle_reward = (reward(adjacent, outer, False) + reward(outer, adjacent, False)) / 2
    assert reward(adjacent, inside, True) > max(cycle_reward / (1 - 0.999), 0)
    assert all(reward(*episodes[index][-2:], True) < 0 for index in np.flatnonzero(terminated))


def test_step_penalties_stay_below_potential_range(lander_demos):
    reward, pad = fit(rank_by_height_and_final_position(lander_demos)), np.zeros(8)
    episodes = [lander_demos.episode(index)[:-1] for index in range(len(lander_demos))]
    # A step back to the first observation cancels the potential terms.
    cycle_returns = [reward(rows[:-1], rows[1:], False).sum() + reward(rows[-1], rows[0], False) for rows in episodes]
    potential_range = 100 * reward(pad, pad, False)
    assert -np.mean(cycle_returns) < 0.3 * potential_range


def test_reversed_ranking_has_no_goal_bonus(lander_demos):
    reward = fit(lander_demos.with_returns(-lander_demos.returns), **QUICK_NETWORK_OPTIONS)
    fast, slow = np.array([[0, 0.1, 0, -1.5, 1, 0, 0, 0], [0, 0.1, 0, -0.1, 0, 0, 0, 0]])
    assert reward(slow, fast, False) + reward(fast, fast, True) > reward(slow, slow, True)
    assert "exp(-" not in reward.explain()


def test_random_ranking_has_goal_only_in_goal_form(lander_demos):
    for seed in range(3):
        reward = fit(shuffle_ranking(lander_demos, seed))
        assert not reward.report.beats_chance
        assert not reward.score(lander_demos).any()
    assert "exp(-" in fit(shuffle_ranking(lander_demos, 0), reward_form="goal").explain()
