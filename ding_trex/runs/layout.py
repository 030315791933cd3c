"""The paths of a run's files, relative to its directory, and their format versions."""

from pathlib import Path

FORMAT_VERSION = 1  # of SUMMARY
CHECKPOINT_VERSION = 1  # of the `trex` entry in FINAL and LATEST

CONFIG = "total_config.py"
CONTINUED = "continued_in.txt"
DEMOS = "demos.npz"
DEMO_CLIP = "best_demo.gif"
DEMO_SUMMARY = "demos.json"
FINAL = "ckpt/final.pth.tar"
LATEST = "ckpt/latest.pth.tar"
LOCK = "run.lock"
LOG = "log/run.txt"
PROGRESS = "progress.jsonl"
REWARD = "reward_model"
SUMMARY = "summary.json"


def is_finished(run: Path) -> bool:
    """Check whether a run has nothing left to do.

    Args:
        run: The run directory.

    Returns:
        Whether it has its final checkpoint and its summary. A run that stops in its closing evaluation has no summary.
    """
    return (run / FINAL).exists() and (run / SUMMARY).exists()


def find_runs(directory: Path) -> list[Path]:
    """Search for runs recursively.

    Args:
        directory: The root of the search, which may itself be a run.

    Returns:
        The directories that contain a saved config, sorted by path.
    """
    return sorted(path.parent for path in directory.rglob(CONFIG))
