"""The cameras of a LeRobot dataset: images in its Parquet files, or videos in the layout of version 2 or 3."""

import glob
import io
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ding_trex.demos.arrays import MAX_IN_MEMORY_BYTES, require_size_limit
from ding_trex.demos.importers.videos import compute_frame_size, iterate_video_frames
from ding_trex.demos.tables.arrow import read_arrow_files
from ding_trex.errors import TrexError


def read_camera(root: Path, key: str, table: Any, frames_per_second: float) -> np.ndarray:
    """Read one frame for each row of a step log.

    Args:
        root: The dataset's directory.
        key: The camera's name, such as `observation.images.top`.
        table: Rows of the step log, as a `pyarrow.Table`.
        frames_per_second: The dataset's `fps`.

    Returns:
        (rows, height, width, 3), uint8.

    Raises:
        TrexError: A video or an image is missing or invalid, or a video has too few frames.
    """
    if key in table.column_names:
        return np.array([_decode_image(cell["bytes"], key) for cell in table[key].to_pylist()])
    episodes, frame_indices = (table[name].to_pylist() for name in ("episode_index", "frame_index"))
    locations = _locate_episodes(root, key, set(episodes), frames_per_second)
    rows_by_video: dict[Path, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, (episode, frame_index) in enumerate(zip(episodes, frame_indices, strict=True)):
        path, first_frame = locations[episode]
        rows_by_video[path][first_frame + frame_index].append(row)
    frames = None
    for path, rows_by_frame in rows_by_video.items():
        for index, frame in enumerate(iterate_video_frames(path)):
            if frames is None:
                require_size_limit(len(table) * frame.nbytes, MAX_IN_MEMORY_BYTES)
                frames = np.empty((len(table), *frame.shape), np.uint8)
            frames[rows_by_frame.pop(index, [])] = frame
            if not rows_by_frame:
                break
        if rows_by_frame:
            raise TrexError(f"{path.relative_to(root)} ends before its frame {min(rows_by_frame)}. Copy it again.")
    return np.asarray(frames)


def _locate_episodes(root: Path, key: str, episodes: set[int], frames_per_second: float) -> dict[int, tuple[Path, int]]:
    """Return each episode's video, and the index of its first frame there."""
    locations = {}
    if metadata_paths := sorted(root.glob("meta/episodes/chunk-*/*.parquet")):  # version 3 packs episodes into files
        names = ["episode_index", *(f"videos/{key}/{x}" for x in ("chunk_index", "file_index", "from_timestamp"))]
        columns = read_arrow_files(metadata_paths).select(names).to_pydict().values()
        for episode, chunk_index, file_index, seconds in zip(*columns, strict=True):
            path = root / f"videos/{key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
            locations[episode] = path, round(seconds * frames_per_second)
    else:
        for path in root.glob(f"videos/chunk-*/{glob.escape(key)}/episode_*.mp4"):
            locations[int(path.stem.removeprefix("episode_"))] = path, 0
    if missing := episodes - locations.keys():
        raise TrexError(f"episode {min(missing)} has no video of `{key}`. Download the dataset's `videos` directory.")
    return locations


def _decode_image(data: bytes | None, key: str) -> np.ndarray:
    from PIL import Image

    try:
        image = Image.open(io.BytesIO(data or b""), formats=["PNG", "JPEG"]).convert("RGB")
    except OSError:
        raise TrexError(f"a cell of `{key}` is not a PNG or JPEG image. Export the dataset again.") from None
    return np.asarray(image.resize(compute_frame_size(*image.size), Image.Resampling.BOX))
