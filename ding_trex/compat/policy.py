"""Typed access to the private attributes of DI-engine's policies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
from easydict import EasyDict
from torch import nn
from torch.distributions import Distribution
from torch.optim import Adam, Optimizer

PPO_OPTIMIZERS = ("optimizer",)
SAC_OPTIMIZERS = ("optimizer_q", "optimizer_policy")


class PolicyMode(Protocol):
    """A DI-engine policy's `learn_mode`, `collect_mode` or `eval_mode`."""

    def get_attribute(self, name: str) -> Any:
        """Return the policy's `_<name>`, or raise `NotImplementedError`."""

    def set_attribute(self, name: str, value: Any) -> None:
        """Set the policy's `_<name>`."""

    def state_dict(self) -> dict[str, Any]:
        """Return the model's and the optimizers' states."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the result of `state_dict`."""


class ValueNormaliser(Protocol):
    """PPO's running statistics of returns, by whose standard deviation it multiplies the critic's output."""

    @property
    def std(self) -> Any:
        """The standard deviation of the returns, a scalar."""

    def update(self, returns: np.ndarray) -> None:
        """Add a batch of returns to the statistics."""


def get_optional_attribute(policy: PolicyMode, name: str) -> Any:
    """Return a private attribute that only some policies have.

    Args:
        policy: The policy to read.
        name: The attribute's name, without the leading underscore.

    Returns:
        The attribute, or None if the policy does not have it.
    """
    try:
        return policy.get_attribute(name)
    except NotImplementedError:
        return None


def get_config(policy: PolicyMode) -> EasyDict:
    """Return the compiled `policy` section of the config. It is the policy's own object, not a copy."""
    return policy.get_attribute("cfg")


def get_type_name(policy: PolicyMode) -> str:
    """Return the policy's registry name, without the `_command` suffix that the pipelines add."""
    return get_config(policy).type.removesuffix("_command")


def get_model(policy: PolicyMode) -> nn.Module:
    """Return the policy's network, without DI-engine's model wrappers."""
    return policy.get_attribute("model")


def get_eval_model(policy: PolicyMode) -> Any:
    """Return the wrapper around the policy's model that selects actions in evaluation."""
    return policy.get_attribute("eval_model")


def get_device(policy: PolicyMode) -> str:
    """Return the name of the torch device that the policy trains on."""
    return policy.get_attribute("device")


def get_discount(policy: PolicyMode) -> float | None:
    """Return the policy's `discount_factor`, whose config section depends on the policy, or None if it has none."""
    return next((section.discount_factor for section in _list_discount_sections(policy)), None)


def set_discount(policy: PolicyMode, discount: float) -> None:
    """Replace the `discount_factor` in the policy's config, and the copy that its learn and collect modes read."""
    for section in _list_discount_sections(policy):
        section.discount_factor = discount
    policy.set_attribute("gamma", discount)


def _list_discount_sections(policy: PolicyMode) -> list[EasyDict]:
    config = get_config(policy)
    return [section for section in (config.collect, config.learn, config) if "discount_factor" in section]


def collects_episodes(policy: PolicyMode) -> bool:
    """Return whether the policy collects whole episodes (`n_episode`) and not steps (`n_sample`)."""
    return policy.get_attribute("n_sample") is None


def get_collection_size(policy: PolicyMode) -> int:
    """Return the size of one collection: in episodes if `collects_episodes`, and otherwise in steps."""
    return policy.get_attribute("n_episode" if collects_episodes(policy) else "n_sample")


def get_optimizers(policy: PolicyMode, names: Sequence[str]) -> list[Optimizer]:
    """Return a policy's optimizers.

    Args:
        policy: The policy's `learn_mode`.
        names: Attribute names, such as `PPO_OPTIMIZERS` or `SAC_OPTIMIZERS`.

    Returns:
        The optimizers among `names` that the policy has.
    """
    optimizers = (get_optional_attribute(policy, name) for name in names)
    return [optimizer for optimizer in optimizers if optimizer is not None]


def enable_fused_adam(policy: PolicyMode) -> None:
    """Switch a CPU policy to torch's fused Adam, which is three times as fast and which DI-engine does not expose."""
    if get_config(policy).cuda:
        return
    for optimizer in get_optimizers(policy, PPO_OPTIMIZERS + SAC_OPTIMIZERS):
        if isinstance(optimizer, Adam):
            for group in optimizer.param_groups:
                group["fused"] = True


def get_value_normaliser(policy: PolicyMode) -> ValueNormaliser | None:
    """Return PPO's value normaliser, or None if the policy has none."""
    return get_optional_attribute(policy, "running_mean_std")


def set_value_normaliser(policy: PolicyMode, normaliser: ValueNormaliser) -> None:
    """Replace PPO's value normaliser.

    Args:
        policy: The policy's `learn_mode`.
        normaliser: The object that the policy reads and updates from now on.
    """
    policy.set_attribute("running_mean_std", normaliser)


def get_critic_output_layer(policy: PolicyMode) -> nn.Linear | None:
    """Return the last linear layer of the model's `critic_head`, or None if the model has no such head."""
    head = getattr(get_model(policy), "critic_head", nn.Identity())
    layers = [module for module in head.modules() if isinstance(module, nn.Linear)]
    return layers[-1] if layers else None


def get_log_sigmas(model: nn.Module) -> dict[str, nn.Parameter]:
    """Return, by name, a Gaussian policy's state-independent log standard deviations, in our model or DI-engine's."""
    return {name: value for name, value in model.named_parameters() if name.endswith(("log_sigma", "log_sigma_param"))}


@contextmanager
def disable_distribution_validation() -> Iterator[None]:
    """Turn off torch's argument validation in the distributions that policies build, for the duration of the block."""
    was_enabled = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(was_enabled)
