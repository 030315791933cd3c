"""A replacement for the learner hooks that save DI-engine's checkpoints, which write their files in place."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ding.worker import BaseLearner, LearnerHook
from ding.worker.learner.learner_hook import SaveCkptHook

StateWriter = Callable[[dict[str, Any], Path], None]


def replace_save_hooks(learner: BaseLearner, write_state: StateWriter) -> None:
    """Make a learner save its checkpoints through a function, with the same names, contents and schedule.

    Args:
        learner: The learner, whose hooks are modified.
        write_state: Writes a checkpoint's state dict to a path.
    """
    for hooks in learner._hooks.values():
        hooks[:] = [_SaveHook(hook, write_state) if type(hook) is SaveCkptHook else hook for hook in hooks]


class _SaveHook(LearnerHook):
    def __init__(self, original: SaveCkptHook, write_state: StateWriter) -> None:
        super().__init__(original.name, original.priority, position=original.position)
        self._interval = original._freq
        self._write_state = write_state

    def __call__(self, engine: BaseLearner) -> None:
        if engine.rank != 0 or engine.train_iter % self._interval:
            return
        directory_name = "ckpt" if engine.instance_name == "learner" else f"ckpt_{engine.instance_name}"
        path = Path(engine.exp_name, directory_name, engine.ckpt_name or f"iteration_{engine.train_iter}.pth.tar")
        counters = {"last_iter": engine.train_iter, "last_step": int(engine.collector_envstep)}
        self._write_state({**engine.policy.state_dict(), **counters}, path)
        engine.info(f"{engine.instance_name} save ckpt in {path}")
