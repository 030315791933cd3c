"""LeRobot datasets: Parquet step logs, with the features and the cameras declared in `meta/info.json`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ding_trex.console import logger
from ding_trex.demos.episodes import Demos
from ding_trex.demos.field_aliases import format_names
from ding_trex.demos.importers.lerobot_cameras import read_camera
from ding_trex.demos.importers.registry import register_directory_importer
from ding_trex.demos.importers.table_files import import_arrow_shards
from ding_trex.demos.read_options import ReadOptions
from ding_trex.demos.tables.arrow import convert_arrow_column, read_arrow_files, translate_arrow_errors
from ding_trex.errors import TrexError

_OBSERVATION_PREFIX = "observation."
_ROW_COLUMN = "observation.source_row"


@register_directory_importer("chunk-*/*.parquet")
def import_lerobot(paths: list[Path], options: ReadOptions) -> Demos:
    """Read a LeRobot dataset. Its cameras are read if `columns` names them, or if it observes nothing else.

    Args:
        paths: The sorted files that match the registered pattern.
        options: What the caller states about them.

    Returns:
        The demos.

    Raises:
        TrexError: A file is corrupt, or the layout is invalid or ambiguous.
    """
    root = paths[0].absolute().parents[2]
    try:
        info = json.loads((root / "meta/info.json").read_bytes()) if (root / "meta/info.json").is_file() else {}
        features, frames_per_second = info.get("features", {}), float(info.get("fps", 0))
        declared_names = _list_declared_names(features)
        cameras = [key for key, feature in features.items() if feature.get("dtype") in ("video", "image")]
    except (ValueError, AttributeError, TypeError) as error:
        raise TrexError(f"meta/info.json is corrupt ({error}). Copy it again.") from None
    has_vectors = any(key.startswith(_OBSERVATION_PREFIX) and key not in cameras for key in features)
    keys = list(options.columns or (() if has_vectors else cameras))
    if set(keys) & set(cameras):
        return _import_with_cameras(paths, options, {key: key in cameras for key in keys}, root, frames_per_second)
    if cameras and not options.columns:
        logger.info(f"the cameras {format_names(cameras)} are not read. To read one, name it in `columns`")
    demos = import_arrow_shards(paths, options)
    names = tuple(declared_names.get(name, name) for name in demos.feature_names or ())
    return demos.replace(feature_names=names) if names and len(set(names)) == len(names) else demos


def _import_with_cameras(
    paths: list[Path], options: ReadOptions, is_camera_by_key: dict[str, bool], root: Path, frames_per_second: float
) -> Demos:
    """Let the step log's reader arrange row numbers into episodes, and then replace each by its row's observation."""
    from ding_trex.demos.layouts.fields import reject_reward_columns
    from ding_trex.demos.layouts.step_log import read_step_log

    reject_reward_columns(list(is_camera_by_key), options.fields)
    with translate_arrow_errors() as pyarrow:
        table = read_arrow_files(paths)
        step_log = table.drop_columns([key for key in table.column_names if key.startswith(_OBSERVATION_PREFIX)])
        step_log = step_log.append_column(_ROW_COLUMN, pyarrow.array(np.arange(len(table))))
        demos = read_step_log(step_log, replace(options, columns=[_ROW_COLUMN]))
        table = table.take(demos.observations.ravel().astype(int))
        observations = {
            key: read_camera(root, key, table, frames_per_second) if is_camera else convert_arrow_column(table[key])
            for key, is_camera in is_camera_by_key.items()
        }
    first_array, *other_arrays = observations.values()
    return demos.replace(
        observations=observations if other_arrays else first_array, feature_names=None, excluded_columns={}
    )


def _list_declared_names(features: dict[str, Any]) -> dict[str, str]:
    """Map a name such as `observation.state[2]` to its declared name, such as `elbow`."""
    declared_names: dict[str, str] = {}
    for column, feature in features.items():
        names = feature.get("names") or []
        names = next(iter(names.values())) if isinstance(names, dict) else names  # such as {"motors": [...]}
        if isinstance(names, list) and list(feature.get("shape", ())) == [len(names)]:
            declared_names |= {f"{column}[{index}]": str(name) for index, name in enumerate(names)}
    return declared_names
