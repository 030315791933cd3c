"""Options, synthetic demos and measurements that the tests of fitting share."""

import numpy as np
from scipy.stats import spearmanr

from ding_trex import Demos, load_demos

REWARD_FORMS = ["auto", "goal", "linear", "quadratic", "state"]
QUICK_NETWORK_OPTIONS = dict(num_snippets=300, update_per_collect=10, learning_rate=3e-4, min_snippet_length=5)
PROBE_TRANSITIONS = np.random.default_rng(1).normal(size=(2, 50, 3)).astype(np.float32)
FEATURE_NAMES = ["x", "y", "goal x", "goal y", "heat", "noise"]


def compute_probe_rewards(reward):
    """Evaluate a reward on fixed transitions with three features, of which every fifth is terminal."""
    return reward(*PROBE_TRANSITIONS, np.arange(50) % 5 == 0)


def make_random_walks(seed, episode_count=80, feature_count=6):
    """Return (episodes, 31, features). Features 2 and 3 are constant within an episode."""
    rng = np.random.default_rng(seed)
    drift = rng.normal(0, 0.03, (episode_count, 1, feature_count))
    increments = rng.normal(drift, 0.06, (episode_count, 31, feature_count))
    increments[:, :, 2:4] = 0
    return (rng.uniform(-0.7, 0.7, (episode_count, 1, feature_count)) + increments.cumsum(axis=1)).astype(np.float32)


def rank_by_reward(episodes, true_reward):
    return Demos.from_episodes(episodes, feature_names=FEATURE_NAMES).with_returns(
        true_reward(episodes[:, 1:]).sum(axis=1)
    )


def compute_test_correlation(reward, true_reward, feature_count=6):
    """Return the rank correlation of predicted and true returns on new random walks."""
    episodes = make_random_walks(99, feature_count=feature_count)
    return spearmanr(reward.score(load_demos(episodes)), true_reward(episodes[:, 1:]).sum(axis=1)).statistic


def compute_distance(observations, features, target):
    return np.linalg.norm(observations[..., features] - target, axis=-1)


def make_survival_demos(step_reward=1, terminal_reward=0):
    rng = np.random.default_rng(0)
    step_counts, terminated = rng.integers(10, 31, 80), rng.random(80) < 0.6
    episodes = [rng.normal(size=(count + 1, 2)) for count in step_counts]
    returns = step_reward * step_counts + terminal_reward * terminated
    return Demos.from_episodes(episodes, terminated=terminated).with_returns(returns)


def make_high_leverage_demos():
    """Lower final heights rank higher. The worst episode is long, and the only one with a large second feature."""
    rng, final_heights = np.random.default_rng(0), np.linspace(0, 0.6, 12)
    episodes = [np.linspace([1, 0], [height, rng.normal(0, 0.05)], 50) for height in final_heights]
    episodes.append(np.concatenate([np.linspace([1, 0], [0.5, 1], 900), np.linspace([0.5, 1], [0, 0], 50)]))
    return Demos.from_episodes(episodes, terminated=np.ones(13, bool)).with_returns([*-final_heights, -1])


def rank_by_height_and_final_position(lander_demos):
    """Rank LunarLander episodes by a penalty on the height at every step, and by the final position and angle."""
    episodes = [lander_demos.episode(index)[:-1] for index in range(len(lander_demos))]
    heights = np.array([(np.abs(rows[:, 1]) - 1).sum() for rows in episodes])
    distances = np.array([np.abs(rows[-1, [0, 4]]).sum() for rows in episodes])
    return lander_demos.with_returns(-heights / heights.std() - 1.5 * distances / distances.std())
