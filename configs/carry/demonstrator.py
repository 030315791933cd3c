"""A weak scripted policy for Carry: it is slow, often misses the box, and never looks at the goal."""

from functools import partial

import numpy as np

from ding_trex import Demos
from ding_trex.configs.carry.env import ENV_ID, FEATURE_NAMES
from ding_trex.configs.scripted import Policy, run_scripted_episodes

_MIN_SPEED = 0.05  # as a fraction of the largest action
_SLOWDOWN_RADIUS = 0.1  # the distance from the target within which the policy slows down


def sample_scripted_policy(rng: np.random.Generator, max_speed: float) -> Policy:
    """Sample a controller for one episode, which aims near the box and then carries it to a random point.

    Args:
        rng: The source of the controller's parameters and of its noise.
        max_speed: The upper bound of its speed, as a fraction of the largest action.

    Returns:
        A stateful function from an observation to an action.
    """
    speed = rng.uniform(_MIN_SPEED, max_speed)
    box_bias = rng.normal(0, 0.15, 2)
    destination = rng.uniform(-0.8, 0.8, 2)
    noise = np.zeros(2)

    def compute_action(obs: np.ndarray) -> np.ndarray:
        position, box, is_holding = obs[0:2], obs[4:6], obs[8]
        to_target = (destination if is_holding else box + box_bias) - position
        noise[:] = 0.8 * noise + rng.normal(0, 0.1, 2)
        return (speed * to_target / max(np.hypot(*to_target), _SLOWDOWN_RADIUS) + noise).clip(-1, 1)

    return compute_action


def generate_demos(seed: int, episode_count: int = 100, max_speed: float = 0.25) -> Demos:
    """Generate scripted demos.

    Args:
        seed: The seed of the episodes.
        episode_count: The number of episodes.
        max_speed: The upper bound of the policies' speed, as a fraction of the largest action.

    Returns:
        The demos, ranked by their true returns.
    """
    sample_policy = partial(sample_scripted_policy, max_speed=max_speed)
    episodes, returns = run_scripted_episodes(ENV_ID, sample_policy, episode_count, seed)
    demos = Demos.from_episodes(episodes, terminated=np.zeros(episode_count, bool), feature_names=tuple(FEATURE_NAMES))
    return demos.with_returns(returns)
