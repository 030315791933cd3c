"""Policy checkpoints in DI-engine's format, with the state that it omits under the key `trex`."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from ding.worker import BaseLearner

from ding_trex.compat.policy import get_model
from ding_trex.compat.policy_state import get_extra_state, load_extra_state
from ding_trex.compat.save_hooks import replace_save_hooks
from ding_trex.console import IntervalTimer
from ding_trex.errors import TrexError
from ding_trex.files import write_atomically
from ding_trex.runs import CHECKPOINT_VERSION, FINAL, LATEST, read_checkpoint

_CHECKPOINT_INTERVAL_SECONDS = 10


class Checkpointer:
    """Save a run's checkpoints when they are due, and make the learner write its own atomically.

    Args:
        learner: The learner whose policy is saved.
        directory: The run directory.
        step_budget: The run's total number of environment steps, which is stored for `ding-trex resume`.
        snapshot_steps: The step counts at which an `iteration_N` checkpoint is saved.

    Attributes:
        latest_step: The step count of the checkpoint to resume from.
    """

    def __init__(
        self, learner: BaseLearner, directory: Path, step_budget: float, snapshot_steps: Iterable[int]
    ) -> None:
        self._learner = learner
        self._directory = directory
        self._step_budget = step_budget
        self._snapshot_steps = sorted(snapshot_steps)
        self._timer = IntervalTimer(_CHECKPOINT_INTERVAL_SECONDS)
        self.latest_step = 0
        replace_save_hooks(learner, _write_state)

    def save_latest(self) -> None:
        """Save the checkpoint to resume from."""
        self._save(LATEST)
        self.latest_step = self._learner.collector_envstep

    def save_due(self) -> None:
        """Save the latest checkpoint if its interval has elapsed, and a snapshot if its step count is reached."""
        if self._timer.is_due():
            self.save_latest()
        env_step = self._learner.collector_envstep
        if self._snapshot_steps and env_step >= self._snapshot_steps[0]:
            self._save(f"ckpt/iteration_{self._learner.train_iter}.pth.tar")
            self._snapshot_steps = [step for step in self._snapshot_steps if step > env_step]

    def save_final(self) -> None:
        """Save the final checkpoint, the latest one, and a snapshot if one is due."""
        self.save_due()
        self.save_latest()
        self._save(FINAL)

    def _save(self, relative_path: str) -> None:
        save_checkpoint(self._learner, self._directory / relative_path, self._step_budget)


def save_checkpoint(learner: BaseLearner, path: Path, step_budget: float) -> None:
    """Write a checkpoint atomically.

    Args:
        learner: The learner whose policy and counters are saved.
        path: The file to create or replace.
        step_budget: The run's total number of environment steps.

    Raises:
        TrexError: The policy's weights are not finite. `path` is unchanged.
    """
    require_finite_weights(learner)
    state = {
        **learner.policy.state_dict(),
        "last_iter": learner.train_iter,
        "last_step": int(learner.collector_envstep),
        "trex": {"format_version": CHECKPOINT_VERSION, "step_limit": step_budget, **get_extra_state(learner.policy)},
    }
    _write_state(state, path)


def _write_state(state: dict[str, Any], path: Path) -> None:
    buffer = io.BytesIO()  # if torch writes the file itself, its error omits the errno
    torch.save(state, buffer)
    with write_atomically(path, replace=True) as temporary_path:
        temporary_path.write_bytes(buffer.getvalue())


def restore_checkpoint(learner: BaseLearner, path: Path) -> None:
    """Load a checkpoint that `save_checkpoint` wrote.

    Args:
        learner: The learner whose policy and counters are overwritten.
        path: The checkpoint.

    Raises:
        TrexError: The file is unreadable, or belongs to another policy or model.
    """
    state = read_checkpoint(path)
    try:
        learner.policy.load_state_dict(state)
    except (RuntimeError, KeyError, ValueError):
        raise TrexError(f"{path}: this checkpoint is of another policy or model. Use the run's own config.") from None
    learner.last_iter.update(state["last_iter"])
    learner.collector_envstep = state["last_step"]
    load_extra_state(learner.policy, state["trex"])


def require_finite_weights(learner: BaseLearner) -> None:
    """Check that training has not diverged.

    Args:
        learner: The learner whose policy is checked.

    Raises:
        TrexError: A weight is NaN or infinite.
    """
    if not all(weight.isfinite().all() for weight in get_model(learner.policy).parameters()):
        raise TrexError(
            f"training has diverged: after step {learner.collector_envstep:,} the policy's weights are not finite. "
            "Lower the learning rate, or check the environment's observations for very large values."
        )
