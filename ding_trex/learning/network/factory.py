"""The default network factory. Importing this module does not import torch, which a formula does not need."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ding_trex.reward.options import FitOptions

if TYPE_CHECKING:
    import torch


def build_default_network(shape: Sequence[int], options: FitOptions, generator: "torch.Generator") -> "torch.nn.Module":
    """Call `ding_trex.reward.networks.build_network`, which documents the arguments and the result."""
    from ding_trex.reward.networks import build_network

    return build_network(shape, options, generator)
