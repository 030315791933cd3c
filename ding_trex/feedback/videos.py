"""Lookup of the clips that ding-trex recorded beside demos files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ding_trex.clips import get_clip_directory
from ding_trex.demos import ROUND_EPISODES_PATTERN, load_demos
from ding_trex.feedback.history import ROUNDS_DIRECTORY, list_clip_paths


def find_recorded_clips(sources: Sequence[Path], episode_count: int, **read_options: Any) -> list[Path | None]:
    """Find the clips that `ding-trex demos`, `ding-trex play` or a run stored beside demos files.

    Args:
        sources: Demos files, run directories or `rounds` directories.
        episode_count: The total number of episodes in `sources`.
        **read_options: The keyword arguments with which `load_demos` reads `sources`.

    Returns:
        For each episode, in order, the path of its clip or None.
    """
    files = [file for source in sources for file in _list_demos_files(source)]
    if not any(get_clip_directory(file).is_dir() for file in files):
        return [None] * episode_count
    if len(files) == 1:
        return list_clip_paths(files[0], episode_count)
    return [path for file in files for path in list_clip_paths(file, len(load_demos(file, **read_options)))]


def _list_demos_files(source: Path) -> list[Path]:
    round_files = [*source.glob(ROUND_EPISODES_PATTERN), *source.glob(f"{ROUNDS_DIRECTORY}/{ROUND_EPISODES_PATTERN}")]
    return sorted(round_files) or [source.absolute()]
