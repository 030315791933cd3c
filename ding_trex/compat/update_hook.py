"""A callback before a policy's first update, in any script, through torch's global optimizer hook."""

from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any
from weakref import WeakSet

from ding.policy import Policy
from torch.optim.optimizer import Optimizer, register_optimizer_step_pre_hook

from ding_trex.compat.frames import iterate_callers


def install_first_update_hook(callback: Callable[[dict[str, Any]], None]) -> None:
    """Call a function before the first step of each optimizer of a DI-engine policy.

    Args:
        callback: Receives the config whose `policy` section the policy was built from. It is not called if no variable
            on the call stack holds that config. If it raises, the step is not taken.
    """
    checked_optimizers: WeakSet[Optimizer] = WeakSet()

    def check_step(optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        if optimizer not in checked_optimizers:
            if (config := _find_main_config()) is not None:
                callback(config)
            checked_optimizers.add(optimizer)

    register_optimizer_step_pre_hook(check_step)


def _find_main_config() -> dict[str, Any] | None:
    """Return the config of the policy whose method is on the call stack."""
    # Without this function's own frame, which would form a reference cycle that keeps the whole stack alive.
    frames = list(iterate_callers())[1:]
    owners = (frame.f_locals.get("self") for frame in frames)
    policy: Any = next((owner for owner in owners if issubclass(type(owner), Policy)), None)
    if policy is None:
        return None
    dicts = (value for frame in frames for value in _iterate_variables(frame) if issubclass(type(value), dict))
    return next((config for config in dicts if dict.get(config, "policy") is policy._cfg), None)


def _iterate_variables(frame: FrameType) -> Iterator[Any]:
    """Yield the values of a frame's locals and globals, and of the attributes of its `self`."""
    for namespace in (frame.f_locals, getattr(frame.f_locals.get("self"), "__dict__", {}), frame.f_globals):
        yield from list(namespace.values())
