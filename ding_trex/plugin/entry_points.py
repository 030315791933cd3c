"""The handling of a config with `reward_model.type='trex'` at each entry point: it is adapted or rejected."""

import math
from typing import Any
from weakref import WeakSet

from ding.reward_model import BaseRewardModel

from ding_trex.compat.compile_hook import Compilation, EntryPoint, install_compile_hook
from ding_trex.compat.configs import get_reward_model_type
from ding_trex.compat.dizoo import require_available_env
from ding_trex.compat.update_hook import install_first_update_hook
from ding_trex.errors import TrexError
from ding_trex.plugin.configs import build_trex_section, select_reward_model, select_trex_collector
from ding_trex.training import active_run

# The `trex` reward models whose `estimate` was called since a T-REX config was last compiled.
_estimating_models: WeakSet[BaseRewardModel] = WeakSet()


def install_hooks() -> None:
    """Inspect each config when DI-engine compiles it, and again before its policy's first update."""
    install_compile_hook(_handle_compilation)
    install_first_update_hook(_require_relabelled_rewards)


def record_estimate(reward_model: BaseRewardModel) -> None:
    """Record that training data was passed to `reward_model`, which permits the policy's first update."""
    _estimating_models.add(reward_model)


def _handle_compilation(compilation: Compilation) -> None:
    main, create = compilation.main, compilation.create
    reward_model_type = get_reward_model_type(main, create)
    if reward_model_type in ("trex", "trex_baseline"):
        require_available_env(main, create)
    if reward_model_type != "trex":
        return
    _estimating_models.clear()
    match compilation.entry_point:
        case EntryPoint.REWARD_MODEL_PIPELINE:
            select_reward_model(main, create, build_trex_section(main.get("reward_model") or {}))
            if compilation.has_default_collector:
                select_trex_collector(main, create)
        case EntryPoint.OTHER_PIPELINE:
            raise TrexError(
                f"reward_model.type is 'trex', but {compilation.caller_name} would not train on that reward. Launch "
                "the config with `ding -m serial_reward_model`, or remove `reward_model` to train on the true reward."
            )
        case EntryPoint.SCRIPT:
            main.env = {**main.get("env", {}), "stop_value": math.inf}  # evaluators compare it with the true return


def _require_relabelled_rewards(config: dict[str, Any]) -> None:
    if get_reward_model_type(config, {}) != "trex" or _estimating_models or active_run.is_relabelling_collections():
        return
    raise TrexError(
        "reward_model.type is 'trex', but this script would update the policy on the true reward. Pass "
        "`create_reward_model(cfg.reward_model, 'cpu', None)` to OffPolicyLearner or call its `estimate` on each "
        "batch, or launch the config with `ding -m serial_reward_model`."
    )
