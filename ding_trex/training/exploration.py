"""Restoration of a Gaussian policy's exploration noise after its reward has changed."""

import torch
from torch import nn

from ding_trex.compat.policy import get_log_sigmas


class ExplorationNoise:
    """The initial log standard deviations of continuous PPO, which training on a wrong reward reduces permanently.

    SAC and discrete PPO have no such parameter, and keep exploring through their entropy terms.

    Args:
        untrained_model: The policy's network at initialisation.
    """

    def __init__(self, untrained_model: nn.Module) -> None:
        self._initial = {name: value.detach().clone() for name, value in get_log_sigmas(untrained_model).items()}

    @torch.no_grad()
    def restore(self, model: nn.Module, fraction: float) -> None:
        """Move each log standard deviation that has decreased back towards its initial value.

        Args:
            model: The policy's network, which is modified in place.
            fraction: The fraction of the decrease to undo, from 0 to 1.
        """
        for name, log_sigma in get_log_sigmas(model).items():
            decrease = (self._initial[name].to(log_sigma.device) - log_sigma).clamp(min=0)
            log_sigma.add_(fraction * decrease)
