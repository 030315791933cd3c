"""Videos, each of which is one episode with one observation per frame, and a ranking table beside them."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ding_trex.console import logger
from ding_trex.demos.arrays import MAX_IN_MEMORY_BYTES, require_size_limit
from ding_trex.demos.episodes import Demos
from ding_trex.demos.external_ranking import apply_ranking, read_ranking
from ding_trex.demos.format_detection import VIDEO
from ding_trex.demos.importers.registry import register_directory_importer, register_file_importer
from ding_trex.demos.read_options import ReadOptions
from ding_trex.errors import TrexError, add_error_context

MAX_FRAME_SIDE = 256  # pixels
RANKING_FILE_NAME = "ranking.csv"


def compute_frame_size(width: int, height: int) -> tuple[int, int]:
    """Return the width and the height at which a frame is kept: its own, or scaled down to `MAX_FRAME_SIDE`."""
    scale = min(1, MAX_FRAME_SIDE / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def iterate_video_frames(path: Path) -> Iterator[np.ndarray]:
    """Decode a video.

    Args:
        path: The file.

    Yields:
        RGB frames of shape (height, width, 3), uint8, at the size from `compute_frame_size` for the first.

    Raises:
        TrexError: The file is missing or is not a video.
    """
    from ding_trex import clips

    try:
        size = None
        for frame in clips.decode_frames(path.read_bytes()):
            size = size or compute_frame_size(frame.width, frame.height)
            yield frame.to_ndarray(format="rgb24", width=size[0], height=size[1], interpolation="AREA")
    except clips.VIDEO_READ_ERRORS as error:
        raise TrexError(f"{path.name} is not a readable video ({error}). Copy or convert it again.") from None


@register_file_importer(VIDEO)
def _import_video_file(path: Path, options: ReadOptions) -> Demos:
    return _read_videos([path], options)


def import_video_directory(paths: list[Path], options: ReadOptions) -> Demos:
    """Read all videos in a directory, and its `ranking.csv` if there is one.

    Args:
        paths: The files with one of the video suffixes.
        options: What the caller states about them.

    Returns:
        The demos, in the natural order of the file names. Each episode's name is its file's, without the suffix.

    Raises:
        TrexError: A video or the table is invalid, or the videos differ in size.
    """
    directory = paths[0].parent
    files = (path for path in directory.iterdir() if path.suffix.lower() in VIDEO.suffixes and path.name[0] != ".")
    demos = _read_videos(sorted(files, key=_get_natural_sort_key), options)
    if not (directory / RANKING_FILE_NAME).is_file():
        return demos
    with add_error_context(RANKING_FILE_NAME):
        return apply_ranking(demos, read_ranking(directory / RANKING_FILE_NAME), [len(demos)])


def _read_videos(paths: list[Path], options: ReadOptions) -> Demos:
    if options.columns or options.fields:
        raise TrexError("a video has no columns or fields. Remove the option, or use `mask` to hide pixels.")
    episodes, byte_count = [], 0
    for path in paths:
        frames = []
        for frame in iterate_video_frames(path):
            frames.append(frame)
            require_size_limit(byte_count := byte_count + frame.nbytes, MAX_IN_MEMORY_BYTES)
        if not frames:
            raise TrexError(f"{path.name} has no frames. Remove it.")
        episodes.append(np.array(frames))
    demos = Demos.from_episodes(episodes, names=tuple(path.stem for path in paths))
    if max(height_and_width := demos.observations.shape[1:3]) == MAX_FRAME_SIDE:
        logger.info("the videos are read at a height of {} and a width of {} pixels".format(*height_and_width))
    return demos


def _get_natural_sort_key(path: Path) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", path.name))]


for _suffix in VIDEO.suffixes:
    for _pattern in (f"*{_suffix}", f"*{_suffix.upper()}"):
        register_directory_importer(_pattern)(import_video_directory)
