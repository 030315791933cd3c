"""The format of a run directory. Importing this package imports neither torch nor DI-engine."""

from ding_trex.runs.checkpoints import (
    get_final_checkpoint,
    list_iteration_checkpoints,
    read_checkpoint,
    require_resumable,
)
from ding_trex.runs.layout import (
    CHECKPOINT_VERSION,
    CONFIG,
    CONTINUED,
    DEMO_CLIP,
    DEMO_SUMMARY,
    DEMOS,
    FINAL,
    FORMAT_VERSION,
    LATEST,
    LOG,
    PROGRESS,
    REWARD,
    SUMMARY,
    find_runs,
    is_finished,
)
from ding_trex.runs.records import has_true_reward, read_config, read_progress, read_summary

__all__ = [
    "CHECKPOINT_VERSION",
    "CONFIG",
    "CONTINUED",
    "DEMOS",
    "DEMO_CLIP",
    "DEMO_SUMMARY",
    "FINAL",
    "FORMAT_VERSION",
    "LATEST",
    "LOG",
    "PROGRESS",
    "REWARD",
    "SUMMARY",
    "find_runs",
    "get_final_checkpoint",
    "has_true_reward",
    "is_finished",
    "list_iteration_checkpoints",
    "read_checkpoint",
    "read_config",
    "read_progress",
    "read_summary",
    "require_resumable",
]
