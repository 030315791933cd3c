"""The demos of Catch: episodes of uniformly random actions, ranked by their true returns."""

import numpy as np

from ding_trex import Demos
from ding_trex.configs.catch.env import ENV_ID
from ding_trex.configs.scripted import run_scripted_episodes


def record_random_demos(episode_count: int = 60, seed: int = 0) -> Demos:
    """Generate the demos. With the defaults, they are those in `demos.npz`.

    Args:
        episode_count: The number of episodes.
        seed: The seed of the episodes and the actions.

    Returns:
        The ranked demos.
    """
    frames, returns = run_scripted_episodes(ENV_ID, lambda rng: lambda obs: rng.integers(3), episode_count, seed)
    return Demos.from_episodes(frames, terminated=np.zeros(episode_count, bool)).with_returns(returns)
