"""Rollouts of the scripted policies that generate demos for the example tasks."""

from collections.abc import Callable

import gymnasium
import numpy as np

type Policy = Callable[[np.ndarray], np.ndarray]  # from an observation to an action


def run_scripted_episodes(
    env_id: str, sample_policy: Callable[[np.random.Generator], Policy], episode_count: int, seed: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Run episodes, each with a newly sampled scripted policy.

    Args:
        env_id: The id of a gymnasium environment with a time limit.
        sample_policy: Creates the policy of one episode.
        episode_count: The number of episodes.
        seed: The seed of the initial states and the policies.

    Returns:
        Each episode's observations, and the true returns.
    """
    env = gymnasium.make(env_id, disable_env_checker=True)
    rng = np.random.default_rng(seed)
    episodes = []
    returns = np.zeros(episode_count)
    for index in range(episode_count):
        observations = [env.reset(seed=int(rng.integers(2**31)))[0]]
        compute_action = sample_policy(rng)
        terminated = truncated = False
        while not (terminated or truncated):
            obs, reward, terminated, truncated, _ = env.step(compute_action(observations[-1]))
            observations.append(obs)
            returns[index] += reward
        episodes.append(np.array(observations))
    return episodes, returns
