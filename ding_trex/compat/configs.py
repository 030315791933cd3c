"""Conventions of DI-engine's configs."""

import copy
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from easydict import EasyDict

from ding_trex.errors import TrexError

Configs = tuple[EasyDict, EasyDict]
"""A `main_config` and its `create_config`."""

IGNORED_REWARD_MODEL_KEYS = {
    # Added by `compile_config`.
    *("type", "cfg_type", "import_names"),
    # Read by the built-in T-REX's `trex_collecting_data`.
    *("checkpoint_min", "checkpoint_max", "checkpoint_step", "expert_model_path", "reward_model_path"),
    # Set by some of dizoo's configs, and read by nothing.
    *("continuous", "offline_data_path"),
}


def split_config(compiled: EasyDict) -> Configs:
    """Invert `compile_config`.

    Args:
        compiled: A run's saved config. It is not modified.

    Returns:
        The `main_config` and `create_config` that compile to it.
    """
    main = copy.deepcopy(compiled)
    main.policy.type = main.policy.type.removesuffix("_command")
    collector = main.policy.collect.collector
    sections = {
        "env": main.env,
        "env_manager": main.env.manager,
        "policy": main.policy,
        "collector": collector,
        "replay_buffer": main.policy.other.replay_buffer,
        "reward_model": main.get("reward_model", {}),
    }
    create = {
        name: {key: section[key] for key in ("type", "import_names") if key in section}
        for name, section in sections.items()
    }
    del main.policy["type"]
    if collector.get("type") == "trex":
        set_default(collector, "steady_values", False)  # a stored run without the key trained without it
    return main, EasyDict({name: section for name, section in create.items() if section})


def get_reward_model_type(main: Mapping[str, Any], create: Mapping[str, Any]) -> str | None:
    """Return the type of a config's reward model.

    Args:
        main: The `main_config`, whose type takes precedence.
        create: The `create_config`.

    Returns:
        The registry name, or None if there is no reward model. Four of dizoo's T-REX configs name no type, and are
        recognised by a key of the built-in T-REX.
    """
    section = main.get("reward_model") or {}
    implied_type = "trex" if "checkpoint_step" in section else None
    return section.get("type") or (create.get("reward_model") or {}).get("type") or implied_type


def get_explicit_keys(section: Mapping[str, Any]) -> set[str]:
    """Return the keys that the user wrote in `section`. They are unknown, so none, once defaults are merged into it."""
    return set() if "cfg_type" in section else set(section)


def set_default(section: EasyDict, key: str, value: object) -> None:
    """Set a missing key. Unlike `EasyDict.setdefault`, this also creates the attribute.

    Args:
        section: The config section to modify.
        key: The key to set.
        value: Its value, unless `section` has one.
    """
    section[key] = section.get(key, value)


def require_config_writer() -> None:
    """Check that DI-engine can save a config. Its pinned yapf needs `lib2to3`, which some Python builds omit.

    Raises:
        TrexError: yapf cannot be imported.
    """
    try:
        import_module("yapf")
    except ImportError as error:
        raise TrexError(
            f"DI-engine cannot save a config with this Python ({error}). Run: pip install 'yapf>=0.40.2'"
        ) from error
