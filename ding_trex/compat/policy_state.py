"""The training state that DI-engine's policies omit from `state_dict`."""

from collections.abc import Mapping
from typing import Any

import torch

from ding_trex.compat.policy import PolicyMode, get_optional_attribute, get_value_normaliser

_TEMPERATURE_ATTRIBUTES = ("log_alpha", "alpha")
_NORMALISER_FIELDS = ("_mean", "_var", "_count")


def get_extra_state(policy: PolicyMode) -> dict[str, Any]:
    """Return SAC's temperature, PPO's value normaliser and the learning rate scheduler's state.

    Args:
        policy: The policy's `learn_mode`.

    Returns:
        Tensors and plain data, under those of the keys `log_alpha`, `alpha`, `value_normaliser` and `lr_scheduler`
        that apply to the policy.
    """
    state: dict[str, Any] = {}
    for name in _TEMPERATURE_ATTRIBUTES:
        if isinstance(value := get_optional_attribute(policy, name), torch.Tensor):
            state[name] = value.detach().clone()
    if normaliser := get_value_normaliser(policy):
        state["value_normaliser"] = [float(getattr(normaliser, name)) for name in _NORMALISER_FIELDS]
    if scheduler := get_optional_attribute(policy, "lr_scheduler"):
        state["lr_scheduler"] = scheduler.state_dict()
    return state


def load_extra_state(policy: PolicyMode, state: Mapping[str, Any]) -> None:
    """Restore the result of `get_extra_state`.

    Args:
        policy: The policy's `learn_mode`.
        state: The saved state. Other keys are ignored.
    """
    for name in _TEMPERATURE_ATTRIBUTES:
        if name in state:
            policy.get_attribute(name).data.copy_(state[name])
    if "value_normaliser" in state:
        normaliser = get_value_normaliser(policy)
        for name, value in zip(_NORMALISER_FIELDS, state["value_normaliser"], strict=True):
            setattr(normaliser, name, value)
    if "lr_scheduler" in state:
        policy.get_attribute("lr_scheduler").load_state_dict(state["lr_scheduler"])
