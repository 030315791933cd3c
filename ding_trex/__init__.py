"""T-REX for DI-engine. Importing this package registers `trex`, whether `ding` is imported before or after it.

Each public name is imported on first use, so that demos do not import torch, and rewards do not import DI-engine.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import wrapt

if TYPE_CHECKING:
    from ding_trex.demos import Demos, load_demos, save_demos  # noqa: F401
    from ding_trex.errors import TrexError  # noqa: F401
    from ding_trex.experiment.export.policy_loader import load_policy  # noqa: F401
    from ding_trex.learning.fitting import fit  # noqa: F401
    from ding_trex.plugin.configs import launch, with_trex, with_true_reward  # noqa: F401
    from ding_trex.reward.model import Reward, load_reward  # noqa: F401
    from ding_trex.reward.wrapper import RewardWrapper  # noqa: F401
    from ding_trex.rollout import Episode  # noqa: F401

_MODULE_BY_NAME = {
    "Demos": "demos",
    "Episode": "rollout",
    "Reward": "reward.model",
    "RewardWrapper": "reward.wrapper",
    "TrexError": "errors",
    "fit": "learning.fitting",
    "launch": "plugin.configs",
    "load_demos": "demos",
    "load_policy": "experiment.export.policy_loader",
    "load_reward": "reward.model",
    "save_demos": "demos",
    "with_trex": "plugin.configs",
    "with_true_reward": "plugin.configs",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]


wrapt.register_post_import_hook(lambda ding: import_module(f"{__name__}.plugin"), "ding")
