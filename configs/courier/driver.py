"""A weak scripted policy for Courier, and a simulated judge that rates its episodes with one to five stars."""

import numpy as np

from ding_trex import Demos, load_demos
from ding_trex.configs.courier.env import ENV_ID, FEATURE_NAMES
from ding_trex.configs.scripted import Policy, run_scripted_episodes

_AVOIDANCE_RADIUS = 0.45  # the distance from the hazard's centre within which the policy steers away
_SLOWDOWN_RADIUS = 0.3  # the distance from the target within which the policy slows down
_RATING_NOISE_FRACTION = 0.2  # of the returns' standard deviation
_MAX_STARS = 5


def sample_scripted_policy(rng: np.random.Generator) -> Policy:
    """Sample a potential-field controller for one episode, with a low speed, a biased target and correlated noise.

    Args:
        rng: The source of the controller's parameters and of its noise.

    Returns:
        A stateful function from an observation to an action.
    """
    speed = rng.uniform(0.05, 0.6)
    avoidance_gain = rng.uniform(0, 2)
    target_bias = rng.normal(0, 0.25, 2)
    noise = np.zeros(2)

    def compute_action(obs: np.ndarray) -> np.ndarray:
        position, _, goal, hazard = obs.reshape(4, 2)
        to_target = goal + target_bias - position
        from_hazard = position - hazard
        noise[:] = 0.8 * noise + rng.normal(0, 0.2, 2)
        attraction = speed * to_target / max(np.hypot(*to_target), _SLOWDOWN_RADIUS)
        repulsion = avoidance_gain * from_hazard * max(0, 1 / np.hypot(*from_hazard) - 1 / _AVOIDANCE_RADIUS)
        return (attraction + repulsion + noise).clip(-1, 1)

    return compute_action


def simulate_star_ratings(returns: np.ndarray, seed: int) -> np.ndarray:
    """Rate episodes by the quintile of their true return plus Gaussian noise.

    Args:
        returns: The true return of each episode.
        seed: The seed of the noise.

    Returns:
        An integer from 1 to 5 for each episode.
    """
    noise = np.random.default_rng(seed).normal(0, _RATING_NOISE_FRACTION * returns.std(), len(returns))
    ranks = (returns + noise).argsort().argsort()
    return 1 + _MAX_STARS * ranks // len(returns)


def starred_demos(episodes: int = 80, seed: int = 0) -> Demos:
    """Generate scripted demos that are ranked by simulated star ratings.

    Args:
        episodes: The number of episodes.
        seed: The seed of the episodes and the ratings.

    Returns:
        The ranked demos. They also hold the true returns, for reports.
    """
    observations, returns = run_scripted_episodes(ENV_ID, sample_scripted_policy, episodes, seed)
    demos = Demos.from_episodes(observations, terminated=np.zeros(episodes, bool), feature_names=tuple(FEATURE_NAMES))
    return load_demos(demos, simulate_star_ratings(returns, seed)).replace(returns=returns)
