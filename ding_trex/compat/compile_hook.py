"""A callback inside `compile_config`, for configs that name nothing of this package.

DI-engine looks up the config's env manager in a registry, and calls its `default_config` before it reads the collector,
the buffer or the reward model, and before it writes a file. Each entry is replaced by a subclass that overrides only
that method.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ding.config import compile_config, compile_config_parallel
from ding.utils import ENV_MANAGER_REGISTRY
from easydict import EasyDict

from ding_trex.compat.frames import iterate_callers

_COMPILER_CODES = (compile_config.__code__, compile_config_parallel.__code__)
_REWARD_MODEL_MODULES = (
    "ding.entry.serial_entry_reward_model_offpolicy",
    "ding.entry.serial_entry_reward_model_onpolicy",
    "ding.entry.serial_entry_preference_based_irl",
    "ding.entry.serial_entry_preference_based_irl_onpolicy",
)


class EntryPoint(Enum):
    """The kind of function that compiles a config."""

    REWARD_MODEL_PIPELINE = auto()
    """One of DI-engine's pipelines that pass their training data to the reward model."""
    OTHER_PIPELINE = auto()
    """Any other of DI-engine's training pipelines."""
    APPLICATION = auto()
    """DI-engine's evaluation or data collection, which trains nothing."""
    SCRIPT = auto()
    """A function outside `ding.entry`, such as a middleware script."""


@dataclass(frozen=True)
class Compilation:
    """A call to `compile_config` that is in progress.

    Attributes:
        main: The `main_config`, before defaults are merged in. Changes to it take effect.
        create: The `create_config`. Changes to its collector, buffer and reward model take effect.
        entry_point: The kind of the calling function.
        caller_name: The name of the calling function.
        has_default_collector: Whether the caller is a pipeline whose config names no collector.
    """

    main: EasyDict
    create: EasyDict
    entry_point: EntryPoint
    caller_name: str
    has_default_collector: bool


def install_compile_hook(callback: Callable[[Compilation], None]) -> None:
    """Call `callback` whenever DI-engine compiles a config that names one of the env managers registered so far."""
    for name, manager_class in list(ENV_MANAGER_REGISTRY.items()):
        ENV_MANAGER_REGISTRY.register(name, _create_subclass(manager_class, callback), force_overwrite=True)


def _create_subclass(manager_class: type, callback: Callable[[Compilation], None]) -> type:
    def default_config(cls: type) -> EasyDict:
        if compilation := _find_compilation():
            callback(compilation)
        return super(subclass, cls).default_config()  # type: ignore[arg-type]

    # The name stays, because DI-engine saves it in the config as `cfg_type`.
    namespace = {"default_config": classmethod(default_config), "__module__": __name__}
    subclass: type = type(manager_class.__name__, (manager_class,), namespace)
    return subclass


def _find_compilation() -> Compilation | None:
    frame = next((frame for frame in iterate_callers() if frame.f_code in _COMPILER_CODES), None)
    if frame is None or (caller := frame.f_back) is None:
        return None
    main, create = frame.f_locals["cfg"], frame.f_locals["create_cfg"] or EasyDict()
    entry_point = _classify_module(caller.f_globals.get("__name__", ""))
    if entry_point is EntryPoint.OTHER_PIPELINE and _is_expert_config(main, caller.f_locals):
        entry_point = EntryPoint.APPLICATION
    # `compile_config` has already added the default collector to its own copy of `create_config`.
    has_default_collector = (
        entry_point is EntryPoint.REWARD_MODEL_PIPELINE
        and "collector" not in caller.f_locals["create_cfg"]
        and "type" not in main.policy.get("collect", {}).get("collector", {})
    )
    return Compilation(main, create, entry_point, caller.f_code.co_name, has_default_collector)


def _is_expert_config(main: EasyDict, pipeline_locals: Mapping[str, Any]) -> bool:
    """The imitation pipelines compile a second config, of an expert that they roll out and do not train."""
    return main == pipeline_locals.get("expert_cfg") and main != pipeline_locals["cfg"]


def _classify_module(name: str) -> EntryPoint:
    if name in _REWARD_MODEL_MODULES:
        return EntryPoint.REWARD_MODEL_PIPELINE
    if name.startswith("ding.entry.application_entry"):
        return EntryPoint.APPLICATION
    return EntryPoint.OTHER_PIPELINE if name.startswith("ding.entry.") else EntryPoint.SCRIPT
