"""The objects that a run's components share."""

from dataclasses import dataclass
from pathlib import Path

from ding_trex.compat.pipeline import Pipeline
from ding_trex.training.checkpoints import Checkpointer
from ding_trex.training.monitor import Monitor


@dataclass(frozen=True)
class RunContext:
    """What is fixed when a run starts.

    Attributes:
        pipeline: The DI-engine pipeline that trains the policy.
        directory: The run directory.
        seed: The pipeline's seed.
        step_budget: The number of environment steps at which the run ends, or infinity.
        previous_run: The directory of the run that this one resumes, if any.
        monitor: The writer of metrics and progress.
        checkpointer: The writer of policy checkpoints.
    """

    pipeline: Pipeline
    directory: Path
    seed: int
    step_budget: float
    previous_run: Path | None
    monitor: Monitor
    checkpointer: Checkpointer
