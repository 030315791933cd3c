"""Conversion of stock DI-engine configs into ones that `ding -m serial_reward_model` runs, and their launch."""

import copy
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ding.config import read_config
from ding.policy import get_policy_cls
from ding.utils import deep_merge_dicts
from easydict import EasyDict

from ding_trex.collect.envs.pool import replace_env_pool
from ding_trex.compat.configs import Configs, set_default
from ding_trex.errors import TrexError
from ding_trex.training import active_run
from ding_trex.training.settings import RewardModelConfig, to_config_literal


def with_trex(
    main_config: dict[str, Any], create_config: dict[str, Any], *, max_env_step: int | None = None, **options: Any
) -> Configs:
    """Make a config pair train its policy on a T-REX reward, with no leakage of the true reward.

    Args:
        main_config: A DI-engine config. It is not modified.
        create_config: Its `create_config`. It is not modified.
        max_env_step: The number of environment steps at which the run ends, unless the launch gives another.
        **options: `reward_model` keys, such as `demos`. They override those in `main_config`.

    Returns:
        Adapted copies of `main_config` and `create_config`.

    Raises:
        TrexError: A `reward_model` key is unknown or has an invalid value, or `max_env_step` is below 1.
    """
    existing = main_config.get("reward_model", {})
    if existing.get("type", "trex") != "trex":
        existing = {}
    return _adapt_configs(main_config, create_config, build_trex_section({**existing, **options}), max_env_step)


def with_true_reward(
    main_config: dict[str, Any], create_config: dict[str, Any], *, max_env_step: int | None = None
) -> Configs:
    """Make the baseline of `with_trex`: the same collector, buffer and budget, on the environment's own reward.

    Args:
        main_config: A DI-engine config. It is not modified.
        create_config: Its `create_config`. It is not modified.
        max_env_step: The number of environment steps at which the run ends, unless the launch gives another.

    Returns:
        Adapted copies of `main_config` and `create_config`.

    Raises:
        TrexError: `max_env_step` is below 1.
    """
    return _adapt_configs(main_config, create_config, {"type": "trex_baseline"}, max_env_step)


def launch(main_config: EasyDict, create_config: EasyDict, seed: int = 0, max_env_step: int | None = None) -> Any:
    """Train in this process, as `ding -m serial_reward_model` does.

    Args:
        main_config: The config to run, usually from `with_trex` or `with_true_reward`.
        create_config: Its `create_config`.
        seed: The seed of the policy, the environments and the fit.
        max_env_step: The number of environment steps at which the run ends. The default is the config's budget.

    Returns:
        The final DI-engine `Policy`.

    Raises:
        TrexError: The config is invalid, or the run failed for a known cause.
    """
    from ding.entry import serial_pipeline_reward_model_offpolicy  # slow to import

    budget = {} if max_env_step is None else {"max_env_step": max_env_step}
    with active_run.stop_on_error():
        return serial_pipeline_reward_model_offpolicy((main_config, create_config), seed, **budget)


def load_configs(path: Path) -> Configs:
    """Execute a config file, as `ding` does.

    Args:
        path: A Python file that defines `main_config` and `create_config`.

    Returns:
        The two configs.

    Raises:
        TrexError: `path` is not a Python file, or executing it fails.
    """
    if not path.is_file() or path.suffix != ".py":
        raise TrexError(f"{path}: this is not a Python file. Pass a DI-engine config.")
    try:
        main, create = read_config(os.fspath(path))
    except Exception as error:
        raise TrexError(f"{path}: the config does not load ({type(error).__name__}: {error}). Correct it.") from None
    return EasyDict(main), EasyDict(create)


def get_step_budget(main: EasyDict) -> int | None:
    """Return the number of environment steps at which a run of the config `main` ends, or None if it sets none."""
    return main.policy.get("collect", {}).get("collector", {}).get("max_env_step")


def resolve_policy_config(main: EasyDict, create: EasyDict) -> EasyDict:
    """Merge a config's `policy` section over the defaults of its policy class.

    Args:
        main: The `main_config`.
        create: The `create_config`, which names the policy class.

    Returns:
        The complete `policy` section.
    """
    return EasyDict(deep_merge_dicts(get_policy_cls(create.policy).default_config(), main.policy))


def build_trex_section(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Build a `reward_model` section that DI-engine can save.

    Args:
        keys: The user's `reward_model` keys.

    Returns:
        The keys as literals, with the type `trex`.

    Raises:
        TrexError: A key is unknown or has an invalid value.
    """
    section = {key: to_config_literal(value) for key, value in {**keys, "type": "trex"}.items()}
    RewardModelConfig.from_config(section)
    return section


def select_reward_model(main: EasyDict, create: EasyDict, section: dict[str, Any]) -> None:
    """Make `section` the `reward_model` of the configs `main` and `create`, in place."""
    main.reward_model = section
    create.reward_model = _make_registry_reference(section["type"])


def select_trex_collector(main: EasyDict, create: EasyDict) -> None:
    """Select the `trex` collector, and for an on-policy learner the `trex_rollout` buffer, and remove `stop_value`.

    Args:
        main: A `main_config` that has a `reward_model`, modified in place.
        create: Its `create_config`, modified in place.
    """
    main.env.stop_value = math.inf
    create.collector = _make_registry_reference("trex")
    collector = _ensure_section(main.policy, "collect", "collector")
    collector.update(_make_registry_reference("trex"), true_reward=main.reward_model.type != "trex")
    if resolve_policy_config(main, create).on_policy:
        create.replay_buffer = _make_registry_reference("trex_rollout")
        _ensure_section(main.policy, "other", "replay_buffer").update(_make_registry_reference("trex_rollout"))
        _ensure_section(main.policy, "learn").update_per_collect = 1


def _adapt_configs(
    main_config: dict[str, Any], create_config: dict[str, Any], reward_model: dict[str, Any], step_budget: int | None
) -> Configs:
    main, create = EasyDict(copy.deepcopy(main_config)), EasyDict(copy.deepcopy(create_config))
    replace_env_pool(main, create)
    if step_budget is not None and not (isinstance(step_budget, int | float) and 1 <= step_budget < math.inf):
        raise TrexError(f"max_env_step cannot be {step_budget!r}. Give a number of steps.")
    select_reward_model(main, create, reward_model)
    select_trex_collector(main, create)
    if step_budget is not None:
        main.policy.collect.collector.max_env_step = int(step_budget)
    return main, create


def _make_registry_reference(name: str) -> dict[str, Any]:
    return {"type": name, "import_names": ["ding_trex"]}


def _ensure_section(config: EasyDict, *path: str) -> EasyDict:
    """Return the nested section at `path`, and create the levels that are missing."""
    for name in path:
        set_default(config, name, {})
        config = config[name]
    return config
