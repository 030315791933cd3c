"""The reward that a run directory stores."""

import tempfile
from itertools import count
from pathlib import Path

import numpy as np

from ding_trex.errors import TrexError
from ding_trex.reward import storage
from ding_trex.reward.model import Reward, load_reward
from ding_trex.runs.layout import REWARD
from ding_trex.runs.records import read_config


def save_reward(run: Path, reward: Reward, *, replace: bool = False) -> None:
    """Save a reward as `<run>/reward_model`, unless an identical one is there.

    Args:
        run: The run directory.
        reward: The reward to save.
        replace: Delete a different reward at that path. By default it is renamed to `reward_model.N`.
    """
    directory = run / REWARD
    if not directory.exists():
        reward.save(directory)
        return
    if _contains_reward(directory, reward):
        return
    with tempfile.TemporaryDirectory(dir=run, prefix=".partial-") as temporary_directory:
        staged = Path(temporary_directory, "new")
        reward.save(staged)
        directory.rename(Path(temporary_directory, "old") if replace else _get_backup_path(run))
        staged.rename(directory)


def load_run_reward(run: Path) -> Reward:
    """Load a run's reward. It may import the user's functions only as far as the run's config asks for that.

    Args:
        run: The run directory.

    Returns:
        The reward.

    Raises:
        TrexError: The run has no valid reward, or its functions cannot be imported.
    """
    section = read_config(run).get("reward_model", {})
    names = [section.get(key) for key in ("features", "network")]
    return load_reward(run / REWARD, allow_import=section.get("allow_import") is True or names)


def _get_backup_path(run: Path) -> Path:
    candidates = (run / f"{REWARD}.{suffix}" for suffix in count(1))
    return next(path for path in candidates if not path.exists())


def _contains_reward(directory: Path, reward: Reward) -> bool:
    try:
        stored = storage.export_state(load_reward(directory, allow_import=reward.options.import_names))
    except TrexError:
        return False
    current = storage.export_state(reward)
    weights_match = map(np.array_equal, stored["weights"].values(), current["weights"].values())
    return stored["manifest"] == current["manifest"] and all(weights_match)
