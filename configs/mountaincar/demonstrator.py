"""A scripted policy for MountainCar. `generate_demos(0)` gives the episodes in demos.npz."""

import numpy as np

from ding_trex import Demos
from ding_trex.configs.scripted import Policy, run_scripted_episodes

_LEFT, _RIGHT = 0, 2
_MAX_RANDOM_ACTION_RATE = 0.1


def sample_scripted_policy(rng: np.random.Generator) -> Policy:
    """Sample a controller for one episode, which accelerates in the direction of motion and sometimes acts at random.

    Args:
        rng: The source of the controller's rate of random actions, and of those actions.

    Returns:
        A function from an observation to an action.
    """
    random_action_rate = rng.uniform(0, _MAX_RANDOM_ACTION_RATE)

    def compute_action(obs: np.ndarray) -> np.ndarray:
        if rng.random() < random_action_rate:
            return np.array(rng.integers(3))
        return np.array(_RIGHT if obs[1] > 0 else _LEFT)

    return compute_action


def generate_demos(seed: int, episode_count: int = 10) -> Demos:
    """Generate scripted successes.

    Args:
        seed: The seed of the episodes.
        episode_count: The number of episodes to run. Those that reach the time limit are dropped.

    Returns:
        Unranked demos. Their true returns are only for reports.
    """
    episodes, returns = run_scripted_episodes("MountainCar-v0", sample_scripted_policy, episode_count, seed)
    successes = np.flatnonzero([episode[-1, 0] >= 0.5 for episode in episodes])
    return Demos.from_episodes(
        [episodes[index] for index in successes],
        terminated=np.ones(len(successes), bool),
        returns=returns[successes],
        feature_names=("position", "velocity"),
    )
