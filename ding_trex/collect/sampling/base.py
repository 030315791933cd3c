"""The interface between the collector and a sampler."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from ding_trex import trees
from ding_trex.collect.envs.vector import ActionBatch


class Rollout(NamedTuple):
    """Transitions in the order in which they were taken, one row each.

    This is all the data that reaches a policy, and it has no field for the true reward.

    Attributes:
        env_ids: The environment index.
        obs: The observation before the step.
        next_obs: The observation after the step, which is the final observation where `done`.
        reward: The reward that the policy trains on.
        done: Whether the episode has ended.
        terminal: Whether the value of `next_obs` is 0, so that no target bootstraps from it.
    """

    env_ids: np.ndarray
    obs: trees.Tree
    next_obs: trees.Tree
    reward: np.ndarray
    done: np.ndarray
    terminal: np.ndarray


class Sampler(Protocol):
    """Compute a policy's actions, and convert the resulting rollouts to its training samples.

    The collector calls `begin_collection`; then `plan_rollout`, `compute_actions` for each step and `add_rollout`,
    until no step is planned; and then `finish_collection`.
    """

    def begin_collection(self, size: int, train_iter: int) -> None:
        """Start a collection.

        Args:
            size: The number of samples to collect, or of episodes if the policy collects episodes.
            train_iter: The learner's iteration count.
        """

    def plan_rollout(self) -> tuple[np.ndarray, int]:
        """Decide which steps to take next.

        Returns:
            The indices of the environments to step, and the number of steps for each. 0 steps end the collection.
        """

    def compute_actions(self, env_ids: np.ndarray, obs: trees.Tree, **policy_kwargs: Any) -> ActionBatch:
        """Compute the actions of one step, and keep the policy's outputs for the samples.

        Args:
            env_ids: The environment indices, shape (n,).
            obs: The observations, with n rows.
            **policy_kwargs: Keyword arguments of the policy's `forward`, such as `eps`.

        Returns:
            The action for each of `env_ids`.
        """

    def add_rollout(self, rollout: Rollout) -> None:
        """Record the results of the actions computed since the previous call.

        Args:
            rollout: One row per action, in the order in which the actions were computed.
        """

    def finish_collection(self) -> Any:
        """End the collection.

        Returns:
            The training samples, as a list or a `Batch`.
        """
