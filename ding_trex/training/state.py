"""The states of a run."""

from enum import IntEnum, auto


class RunState(IntEnum):
    """The stage that a run has reached. It only advances, and an error moves it from any stage to `CLOSED`."""

    CREATED = auto()
    """The pipeline is compiling its config. The run directory's name is reserved."""
    ATTACHED = auto()
    """The learner exists, and has the run's hooks."""
    STARTING = auto()
    """The set-up is being validated, and the reward fitted or loaded."""
    READY = auto()
    """The first checkpoint is saved. A `TrexError` up to this stage deletes the new run directory."""
    TRAINING = auto()
    """Updates or feedback rounds have begun, so the run directory is kept after any error."""
    FINISHED = auto()
    """The final checkpoint is saved."""
    CLOSED = auto()
    """All resources are released, and the hooks do nothing."""

    @property
    def is_resumable(self) -> bool:
        """Whether there is a checkpoint to resume from, and training left to do."""
        return self in (RunState.READY, RunState.TRAINING)
