"""Output-preserving value normalisation (PopArt, scale only) for a PPO that recomputes its advantages.

DI-engine's value is V(s) = std * critic(s), where std is the running standard deviation of the returns. An increase of
std inflates every value, and with it the bootstrapped returns and std again. If time limits are bootstrapped, no
termination bounds this loop. PopArt preserves V by multiplying the critic's last layer by std_old / std_new.

The samplers correct for this in the values that they collect. With `recompute_adv`, the learner calls the critic
directly, so the critic itself is rescaled.
"""

from typing import Any, Self

import numpy as np
import torch
from torch import nn

from ding_trex.compat.policy import (
    PolicyMode,
    ValueNormaliser,
    get_config,
    get_critic_output_layer,
    get_value_normaliser,
    set_value_normaliser,
)


class PopArtNormaliser:
    """A proxy for a policy's value normaliser, whose scale changes only between updates, together with the critic.

    Args:
        normaliser: The policy's own normaliser.
        output_layer: The critic's last layer.

    Attributes:
        std: The scale that the policy uses.
    """

    def __init__(self, normaliser: ValueNormaliser, output_layer: nn.Linear) -> None:
        self._normaliser = normaliser
        self._output_layer = output_layer
        self.std = normaliser.std

    @classmethod
    def install(cls, policy: PolicyMode) -> Self | None:
        """Replace a policy's value normaliser with a proxy.

        Args:
            policy: The policy's `learn_mode`.

        Returns:
            The proxy. None if the policy does not need one, or its model has no `critic_head`.
        """
        config = get_config(policy)
        normaliser, output_layer = get_value_normaliser(policy), get_critic_output_layer(policy)
        recomputes_normalised_values = config.get("recompute_adv") and config.learn.get("value_norm")
        is_needed = recomputes_normalised_values and config.collect.collector.get("steady_values")
        if not is_needed or normaliser is None or output_layer is None:
            return None
        proxy = cls(normaliser, output_layer)
        set_value_normaliser(policy, proxy)
        return proxy

    def __getattr__(self, name: str) -> Any:
        return getattr(self._normaliser, name)

    def update(self, returns: np.ndarray) -> None:
        """Add a batch of `returns` to the statistics, without changing `std`."""
        self._normaliser.update(returns)

    @torch.no_grad()
    def apply_scale(self) -> None:
        """Set `std` from the current statistics, and rescale the critic so that no value changes."""
        if self.std != self._normaliser.std:
            for parameter in self._output_layer.parameters():
                parameter.mul_(float(self.std / self._normaliser.std))
            self.std = self._normaliser.std
