"""The entries in DI-engine's `REWARD_MODEL_REGISTRY`."""

from collections.abc import Sequence
from contextlib import nullcontext
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ding.reward_model import BaseRewardModel
from ding.utils import REWARD_MODEL_REGISTRY
from easydict import EasyDict

from ding_trex import trees
from ding_trex.compat.configs import get_explicit_keys
from ding_trex.console import logger
from ding_trex.errors import TrexError
from ding_trex.plugin import entry_points
from ding_trex.reward.model import Reward
from ding_trex.runs.rewards import save_reward
from ding_trex.training import active_run, leakage_checks
from ding_trex.training.reward_source import RewardSource
from ding_trex.training.settings import RewardModelConfig


@REWARD_MODEL_REGISTRY.register("trex_baseline")
class TrueRewardModel(BaseRewardModel):
    """A reward model that changes nothing, so that a baseline runs through the same pipeline as T-REX.

    Args:
        config: The `reward_model` section. Unused.
        device: The policy's device. Unused.
        tb_logger: The pipeline's TensorBoard writer, which identifies the run.
    """

    config: dict[str, Any] = {"type": "trex_baseline", "clear_buffer_per_iters": 1}

    @classmethod
    def default_config(cls) -> EasyDict:
        """Return the defaults, and create the run: no other call from a pipeline precedes its run directory."""
        active_run.create_run_if_compiling()
        return super().default_config()

    def __init__(self, config: EasyDict, device: str = "cpu", tb_logger: Any = None) -> None:
        active_run.join_run(tb_logger)

    def estimate(self, data: list[Any]) -> list[Any]:
        """Return the transitions unchanged."""
        return data

    def train(self, data: Any = None) -> None:
        """Do nothing."""

    def collect_data(self, data: list[Any]) -> None:
        """Do nothing: the reward is not trained on the policy's transitions."""

    def clear_data(self) -> None:
        """Do nothing."""

    def save(self, path: str | None = None, name: str = "best") -> None:
        """Do nothing."""


@REWARD_MODEL_REGISTRY.register("trex", force_overwrite=True)
class TrexRewardModel(TrueRewardModel):
    """The T-REX reward model.

    In a serial pipeline it delegates to the `Run`, which owns the reward. Standalone, it fits a reward on first use.

    Args:
        config: The `reward_model` section, or the whole config, which the preference-based pipelines pass.
        device: The policy's device. The reward uses it unless `cuda` is set.
        tb_logger: The pipeline's TensorBoard writer, which identifies the run. None for standalone use.

    Raises:
        TrexError: A `reward_model` key is unknown or has an invalid value.
    """

    config = RewardModelConfig.get_defaults()

    def __init__(self, config: EasyDict, device: str = "cpu", tb_logger: Any = None) -> None:
        self._run = run = active_run.join_run(tb_logger)
        self._main_config = config if "reward_model" in config else {}
        section = self._main_config.get("reward_model", config)
        explicit_keys = run.pipeline.explicit_reward_model_keys if run else get_explicit_keys(section)
        with run.stop_on_error() if run else nullcontext():
            self._settings = RewardModelConfig.from_config(section, explicit_keys)
        self._device = self._settings.select_device(device)
        self._standalone_reward: Reward | None = None
        self._has_warned_of_time_limits = False
        if run:
            run.settings = self._settings

    @property
    def reward(self) -> Reward:
        """The current reward. The first access fits or loads it."""
        if self._run:
            self._run.start()
            if self._run.reward is None:
                raise TrexError("there is no reward yet. With a `judge`, it is first fitted at the first collection.")
            return self._run.reward
        if self._standalone_reward is None:
            source = RewardSource(self._settings, self._main_config.get("exp_name"))
            self._standalone_reward = source.load_or_fit_reward(self._main_config.get("seed", 0), self._device)
        return self._standalone_reward

    def train(self, data: Any = None) -> None:
        """Fit a standalone reward, on the first call only. A run fits its reward when it starts."""
        if not self._run:
            _ = self.reward

    def estimate(self, data: list[Any]) -> list[Any]:
        """Relabel transitions with the learned reward, unless the `trex` collector has done so.

        Args:
            data: One-step transitions. They may belong to a buffer, so they are not modified. The list's items are
                replaced by copies, because DI-engine's middleware ignores the return value.

        Returns:
            The list `data`.

        Raises:
            TrexError: The transitions contain values derived from the true reward, or lack observations.
        """
        entry_points.record_estimate(self)
        if not len(data) or (self._run and leakage_checks.relabels_rewards(self._run.pipeline.collector)):
            return data
        if not self._run:
            leakage_checks.check_transition(data[0])
            self._warn_of_time_limits(data[0])
        reward_shape = np.shape(data[0].get("reward", [0.0]))
        rewards = _unstack_rewards(self.reward(*self._collate_inputs(data)), reward_shape)
        relabelled = [dict(transition, reward=reward) for transition, reward in zip(data, rewards, strict=True)]
        transition_class = type(data[0])  # the middleware passes tensor trees
        data[:] = relabelled if transition_class is dict else map(transition_class, relabelled)
        return data

    def state_dict(self) -> dict[str, Any]:
        """Return the current reward's state dict."""
        return self.reward.state_dict()

    def load_state_dict(self, _state_dict: dict[str, Any]) -> None:
        """Replace the current reward with the one in `_state_dict`."""
        reward = Reward.from_state_dict(_state_dict, self._settings.import_permission)
        if self._run:
            self._run.start()
            self._run.set_reward(reward)
        else:
            self._standalone_reward = reward.to(self._device)

    def save(self, path: str | None = None, name: str = "best") -> None:
        """Save the current reward as `<path>/reward_model`.

        Args:
            path: The parent directory. The default is the run directory, where a run has already saved its reward.
            name: Unused. The pipelines pass "best" after a new best true return, which must not select a reward.
        """
        if self._run:
            self._run.start()
            if not path or Path(path) == self._run.directory:
                return
        save_reward(Path(path or self._main_config.get("exp_name", ".")), self.reward)

    def _warn_of_time_limits(self, transition: Any) -> None:
        """Warn once if truncations cannot be told from terminations. Standalone, only the caller knows them."""
        if not self._has_warned_of_time_limits and "terminated" not in transition and self.reward.uses_termination:
            self._has_warned_of_time_limits = True
            logger.warning(
                "WARNING: every `done` counts as a termination. If some are time limits, add the key `terminated`"
            )

    def _collate_inputs(self, data: list[Any]) -> tuple[trees.Tree, trees.Tree, np.ndarray]:
        """Return the batched `obs`, `next_obs` and `terminated` of the transitions."""

        def collate_column(key: str) -> trees.Tree:
            return trees.map_tree(_stack_rows, *map(itemgetter(key), data))

        next_obs = collate_column("next_obs")
        obs = collate_column("obs") if self.reward.uses_previous_observation else next_obs
        termination_key = "terminated" if "terminated" in data[0] else "done"
        terminated = np.fromiter([transition.get(termination_key, False) for transition in data], bool)
        return obs, next_obs, terminated


def _stack_rows(*rows: Any) -> torch.Tensor:
    if not isinstance(rows[0], torch.Tensor):
        return torch.as_tensor(trees.stack(rows))
    # Concatenating and reshaping is several times faster than torch.stack.
    return torch.cat(rows).view(len(rows), *rows[0].shape) if rows[0].ndim else torch.stack(rows)


def _unstack_rewards(rewards: torch.Tensor, shape: tuple[int, ...]) -> Sequence[torch.Tensor]:
    """Split a batch of rewards into one tensor of `shape` for each transition."""
    if not shape:
        return rewards.unbind()
    # The unsafe variant only omits autograd's view tracking, which is a third of the time of `unbind`.
    return rewards.view(-1, *shape[1:]).unsafe_split_with_sizes([1] * len(rewards))
