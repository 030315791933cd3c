"""The protocol of the summands of a reward."""

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from torch import nn


class RewardComponent(Protocol):
    """One summand of a `Reward`: an ensemble of functions of (obs, next_obs, terminated)."""

    @property
    def member_count(self) -> int:
        """The size of the ensemble."""

    @property
    def uses_termination(self) -> bool:
        """Whether the result depends on `terminated`."""

    @property
    def uses_previous_observation(self) -> bool:
        """Whether the result depends on `obs`."""

    @property
    def module(self) -> "nn.Module | None":
        """The torch module that `Reward.to` moves, if there is one."""

    def evaluate(self, obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Compute the rewards of a batch of transitions.

        Args:
            obs: (steps, *encoded_shape), from `FeatureMap.compute_features`.
            next_obs: The same shape.
            terminated: (steps,), boolean.

        Returns:
            (members, steps).
        """

    def get_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Export the component for storage.

        Returns:
            Its entries of the JSON manifest, and its arrays by name.
        """
