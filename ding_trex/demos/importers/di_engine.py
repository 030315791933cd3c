"""The pickles of DI-engine's `trex_collecting_data`, which group episodes by checkpoint."""

from pathlib import Path
from typing import Any

import numpy as np

from ding_trex.demos.episodes import Demos
from ding_trex.demos.importers.registry import register_directory_importer
from ding_trex.demos.layouts.episode_records import read_episode_records
from ding_trex.demos.layouts.nested_lists import read_nested_data
from ding_trex.demos.read_options import ReadOptions
from ding_trex.demos.safe_pickle import load_pickle
from ding_trex.errors import TrexError, add_error_context

DI_ENGINE_EPISODES_FILE = "episodes_data.pkl"
_RETURNS_FILE = "learning_returns.pkl"


@register_directory_importer(DI_ENGINE_EPISODES_FILE)
def import_di_engine_episodes(paths: list[Path], options: ReadOptions) -> Demos:
    """Read `episodes_data.pkl`, which is indexed as `[checkpoint][episode][step]`.

    Args:
        paths: That file alone. If `learning_returns.pkl` is beside it, it ranks the episodes.
        options: What the caller states about the file.

    Returns:
        The demos, with `checkpoints`.

    Raises:
        TrexError: The episodes are invalid, or the returns do not match them.
    """
    groups, returns_path = _load_groups(paths[0]), paths[0].with_name(_RETURNS_FILE)
    demos = read_episode_records(({"observations": episode} for episode in _flatten_groups(groups)), options)
    demos = demos.replace(checkpoints=_get_group_indices(groups), final_observations=False)
    if not returns_path.is_file():
        return demos
    with add_error_context(_RETURNS_FILE):
        returns = _load_groups(returns_path)
        if not np.array_equal(_get_group_indices(returns), _get_group_indices(groups)):
            raise TrexError("it does not have one return for each episode of each checkpoint. Collect both again.")
        return demos.with_returns(_flatten_groups(returns))


def read_transition_groups(data: Any, options: ReadOptions) -> Demos | None:
    """Read the content of `suboptimal_data.pkl`, a dict from checkpoint indices to lists of episodes of step dicts.

    Args:
        data: A pickle's content.
        options: What the caller states about the file.

    Returns:
        The demos with `checkpoints`, or None if `data` has another layout.

    Raises:
        TrexError: The episodes are invalid.
    """
    if not isinstance(data, dict) or not all(isinstance(key, int) and isinstance(data[key], list) for key in data):
        return None
    episodes = _flatten_groups(data.values())
    if not all(isinstance(episode, list) and episode and isinstance(episode[0], dict) for episode in episodes):
        return None
    return read_nested_data(episodes, options).replace(checkpoints=_get_group_indices(data.values()))


def _load_groups(path: Path) -> Any:
    groups = load_pickle(path)
    if not isinstance(groups, list) or not all(isinstance(group, list | np.ndarray) for group in groups):
        raise TrexError("it does not hold one list per checkpoint, as DI-engine writes it. Give the file another name.")
    return groups


def _flatten_groups(groups: Any) -> list[Any]:
    return [item for group in groups for item in group]


def _get_group_indices(groups: Any) -> np.ndarray:
    return np.array([index for index, group in enumerate(groups) for _ in group])
