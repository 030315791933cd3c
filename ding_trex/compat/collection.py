"""Typed access to the internals of DI-engine's policies and buffers that sample collection needs."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from ding.envs import BaseEnvTimestep
from ding.worker import AdvancedReplayBuffer, IBuffer, NaiveReplayBuffer
from torch import nn

from ding_trex import trees
from ding_trex.compat.policy import PolicyMode, get_config

Transition = dict[str, Any]


class CollectMode(PolicyMode, Protocol):
    """A DI-engine policy's `collect_mode`."""

    def forward(self, observations: Mapping[int, trees.Tree], **kwargs: Any) -> dict[int, dict[str, Any]]:
        """Return the policy's output, which includes `action`, for each environment index."""

    def process_transition(self, obs: trees.Tree, output: dict[str, Any], timestep: BaseEnvTimestep) -> Transition:
        """Combine an observation, the policy's output and the step's result into a transition."""

    def get_train_sample(self, segment: list[Transition]) -> list[Any]:
        """Convert consecutive transitions of one environment to training samples."""


class CollectModel(Protocol):
    """A policy's network inside the model wrapper that samples its actions."""

    def eval(self) -> Any:
        """Switch the network to evaluation mode."""

    def forward(self, obs: trees.Tree, mode: str) -> dict[str, Any]:
        """Return the output of the network's head `mode` for a batch of observations."""


def get_collect_model(policy: CollectMode) -> CollectModel:
    """Return the wrapped network with which the policy acts during collection."""
    return policy.get_attribute("collect_model")


def get_target_model(policy: CollectMode) -> nn.Module:
    """Return the target network of an off-policy algorithm."""
    return policy.get_attribute("target_model")


def get_unroll_length(policy: CollectMode) -> int:
    """Return the number of consecutive transitions in one training sample."""
    return policy.get_attribute("unroll_len")


def is_on_policy(policy: CollectMode) -> bool:
    """Return whether the policy trains only on samples from its current parameters."""
    return policy.get_attribute("on_policy")


def is_random_policy(policy: CollectMode) -> bool:
    """Return whether this is the warm-up's random policy, which forwards `get_attribute` to the real policy."""
    return not hasattr(policy, "state_dict")


def scale_entropy_temperature(policy: CollectMode, factor: float) -> None:
    """Multiply SAC's entropy temperature `alpha` in place.

    Args:
        policy: A `sac` policy.
        factor: A positive multiplier.
    """
    policy.get_attribute("alpha").data *= factor
    learn_config = get_config(policy).learn
    if learn_config.auto_alpha and learn_config.log_space:
        policy.get_attribute("log_alpha").data += np.log(factor)


def get_stored_transitions(buffer: IBuffer) -> list[Transition]:
    """Return the transitions in one of DI-engine's replay buffers, by reference, so that they can be modified.

    Args:
        buffer: The buffer to read.

    Returns:
        The transitions of a `naive` or `advanced` buffer. For any other buffer, whose `state_dict` may hold copies,
        an empty list.
    """
    if not isinstance(buffer, NaiveReplayBuffer | AdvancedReplayBuffer):
        return []
    return [transition for transition in buffer.state_dict()["data"] if transition]  # an unused slot is None
