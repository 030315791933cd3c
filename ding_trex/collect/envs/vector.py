"""The interface of vectorised environments, and its two single-process implementations."""

import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from ding.envs import BaseEnvManager

from ding_trex import trees
from ding_trex.collect.envs.isolation import IsolatedEnv
from ding_trex.compat.envs import get_episode_return
from ding_trex.compat.episode_limit import TRUNCATED_KEY
from ding_trex.errors import TrexError

type ActionBatch = Sequence[trees.Tree] | np.ndarray
"""One action per environment, in the policy's units."""

_RESET_POLL_SECONDS = 0.0005


class VectorStep(NamedTuple):
    """The result of stepping several environments, with one row each.

    Attributes:
        next_obs: The observation after the step. Where `done`, it is the episode's final observation.
        ready_obs: The observation to act on next. Where `done`, it is the next episode's first observation.
        true_reward: The environment's reward.
        done: Whether the episode has ended.
        terminated: Whether the task ended the episode, as opposed to a time limit.
        true_return: The episode's true return. It is valid only where `done`.
    """

    next_obs: trees.Tree
    ready_obs: trees.Tree
    true_reward: np.ndarray
    done: np.ndarray
    terminated: np.ndarray
    true_return: np.ndarray

    @classmethod
    def concatenate(cls, steps: Sequence["VectorStep"]) -> "VectorStep":
        """Concatenate the rows of several steps.

        Args:
            steps: At least one step.

        Returns:
            One step with all rows, in the order of `steps`.
        """
        return cls(*(trees.concatenate(column) for column in zip(*steps, strict=True)))


class VectorEnv(Protocol):
    """Several environments that step in one call and reset automatically."""

    def start_episodes(self) -> trees.Tree:
        """Start collecting. Call this once, before the first `step`.

        Returns:
            The observation that each environment starts from, one row each.
        """

    def step(self, env_ids: np.ndarray, actions: ActionBatch) -> VectorStep:
        """Step some of the environments, and reset those whose episodes end.

        Args:
            env_ids: Environment indices in ascending order, shape (n,).
            actions: The action for each of `env_ids`.

        Returns:
            The results, in the order of `env_ids`.

        Raises:
            TrexError: An environment, or the process that runs it, has failed.
        """

    def close(self) -> None:
        """Close all environments."""


class GymVectorEnv:
    """A `VectorEnv` that steps `GymEnv` instances directly, without the overhead of an env manager.

    Args:
        envs: Proxies of seeded `GymEnv` instances with the same action space.
    """

    def __init__(self, envs: Sequence[IsolatedEnv]) -> None:
        self._envs = envs

    def start_episodes(self) -> trees.Tree:
        """Reset each environment, and return its first observation."""
        return trees.stack([env.reset_native() for env in self._envs])

    def step(self, env_ids: np.ndarray, actions: ActionBatch) -> VectorStep:
        """Step the environments `env_ids`, and reset those whose episodes end."""
        envs = [self._envs[env_id] for env_id in env_ids.tolist()]
        results = map(IsolatedEnv.step_native, envs, envs[0].action_map.to_env_actions(actions))
        observations, rewards, terminated, truncated = zip(*results, strict=True)
        done = np.logical_or(terminated, truncated)
        returns = np.array([env.episode_return for env in envs])
        ready_obs = next_obs = trees.stack(observations)
        if done.any():
            rows = zip(envs, done, observations, strict=True)
            ready_obs = trees.stack([env.reset_native() if is_done else obs for env, is_done, obs in rows])
        return VectorStep(next_obs, ready_obs, np.array(rewards, dtype=np.float32), done, np.array(terminated), returns)

    def close(self) -> None:
        """Close all environments."""
        for env in self._envs:
            env.close()


class ManagerVectorEnv:
    """A `VectorEnv` that steps one of DI-engine's env managers in lockstep.

    Args:
        manager: A synchronous env manager. It is launched if it is not running yet.
    """

    def __init__(self, manager: BaseEnvManager) -> None:
        self._manager = manager
        if manager.closed:
            manager.launch()

    def start_episodes(self) -> trees.Tree:
        """Return each environment's current observation. The manager resets them at launch."""
        return self._wait_for_observations(range(self._manager.env_num))

    def step(self, env_ids: np.ndarray, actions: ActionBatch) -> VectorStep:
        """Step the environments `env_ids`, and wait until those whose episodes end have been reset."""
        id_list = env_ids.tolist()
        timesteps = self._manager.step(dict(zip(id_list, actions, strict=True)))
        if len(timesteps) < len(id_list) or any(timestep.info.get("abnormal") for timestep in timesteps.values()):
            raise TrexError(
                "an environment returned no result for a step. "
                "If env_manager is asynchronous, use 'subprocess' or 'base'."
            )
        observations, rewards, dones, infos = zip(*(timesteps[env_id] for env_id in id_list), strict=True)
        next_obs = trees.stack(observations)
        true_reward = np.array(rewards, dtype=np.float32).reshape(len(id_list))
        done = np.array(dones, dtype=bool).reshape(len(id_list))
        terminated = done.copy()
        returns = np.zeros(len(id_list))
        for row in np.flatnonzero(done):
            terminated[row] = not infos[row].get(TRUNCATED_KEY, False)
            returns[row] = get_episode_return(infos[row])
        ready_obs = self._wait_for_observations(id_list) if done.any() else next_obs
        return VectorStep(next_obs, ready_obs, true_reward, done, terminated, returns)

    def close(self) -> None:
        """Close the manager."""
        self._manager.close()

    def _wait_for_observations(self, env_ids: Sequence[int]) -> trees.Tree:
        """Wait for the `subprocess` manager's background resets, so that the order of steps is reproducible."""
        while not set(env_ids) <= (ready_obs := self._manager.ready_obs).keys():
            if self._manager.closed or any(self._manager.env_state_done(env_id) for env_id in env_ids):
                raise TrexError("an environment will start no more episodes. Remove env.manager.episode_num if set.")
            time.sleep(_RESET_POLL_SECONDS)
        return trees.stack([ready_obs[env_id] for env_id in env_ids])
