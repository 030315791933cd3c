"""A terminal penalty that is learned from crashes, on terminations that are not crashes."""

import numpy as np
import pytest

from ding_trex import Demos, fit

WALLS = np.array([3.5, 2.0])


def make_driving_demos(has_random_terminations=False):
    """Cars with features (x, y, vx, vy) drift from the origin. A crash at a wall costs 20, and a step 0.1."""
    rng, episodes, terminated = np.random.default_rng(0), [], []
    for _ in range(80):
        velocities = rng.normal(0, 0.04, 2) + rng.normal(0, 0.01, (61, 2)).cumsum(axis=0)
        rows = np.hstack([velocities.cumsum(axis=0), velocities])
        is_terminal = rng.random(61) < 0.02 if has_random_terminations else (abs(rows[:, :2]) > WALLS).any(axis=1)
        is_terminal[:2] = False
        terminated.append(is_terminal.any())
        episodes.append(rows[: is_terminal.argmax() + 1] if terminated[-1] else rows)
    returns = -0.1 * np.array([len(rows) for rows in episodes]) - 20 * np.array(terminated)
    return Demos.from_episodes(episodes, terminated=np.array(terminated)).with_returns(returns)


def compute_terminal_reward(reward, obs):
    """Return the terminal terms' reward, in units of the step penalty."""
    return (reward(obs, obs, True) - reward(obs, obs, False)) / abs(reward(obs, obs, False))


def test_terminal_penalty_applies_to_crashes_and_not_to_parking():
    demos = make_driving_demos()
    reward = fit(demos)
    crashes = np.array([demos.episode(index)[-1] for index in np.flatnonzero(demos.get_terminated())])
    penalties = compute_terminal_reward(reward, crashes)
    assert penalties.max() < -30
    assert compute_terminal_reward(reward, np.array([0, 2.05, 0, 0])) == pytest.approx(penalties.mean(), rel=0.05)
    assert abs(compute_terminal_reward(reward, np.array([2, 1.2, 0, 0]))) < 0.02 * abs(penalties.mean())


def test_terminal_penalty_applies_everywhere_if_no_bound_explains_terminations():
    assert compute_terminal_reward(fit(make_driving_demos(has_random_terminations=True)), np.zeros(4)) < -30
