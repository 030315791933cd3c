"""Minari's Arrow and Parquet storage, which has one directory per episode."""

import json
from pathlib import Path
from typing import Any

from ding_trex import trees
from ding_trex.demos.episodes import Demos
from ding_trex.demos.importers.registry import register_directory_importer
from ding_trex.demos.layouts.episode_records import read_episode_records
from ding_trex.demos.layouts.fields import TUPLE_KEY_PREFIX
from ding_trex.demos.read_options import ReadOptions
from ding_trex.demos.tables.arrow import convert_arrow_column, read_arrow_files, translate_arrow_errors

_STEP_COLUMNS = ("rewards", "terminations", "truncations")


@register_directory_importer("0/part-0.*")
def import_minari(paths: list[Path], options: ReadOptions) -> Demos:
    """Read a Minari dataset in Arrow or Parquet storage.

    Args:
        paths: The sorted files that match the registered pattern.
        options: What the caller states about them.

    Returns:
        The demos.

    Raises:
        TrexError: A file is corrupt, or the layout is invalid or ambiguous.
    """
    directory = paths[0].parents[1]
    names = sorted((path.name for path in directory.iterdir() if path.name.isdigit()), key=int)
    with translate_arrow_errors():
        space = _read_observation_space(directory / "metadata.json")
        episodes = [_read_episode(directory / name, space) for name in names]
    return read_episode_records(episodes, options, names)


def _read_episode(directory: Path, space: dict[str, Any]) -> dict[str, Any]:
    """Every column has one row per observation. The last row of the per-step columns is padding."""
    table = read_arrow_files(sorted(directory.glob("part-*")))
    columns = {name: convert_arrow_column(table[name]) for name in _STEP_COLUMNS if name in table.column_names}
    is_padded = not any(values[-1] for values in columns.values())
    steps = {name: values[: len(values) - is_padded] for name, values in columns.items()}
    return {"observations": _restore_shapes(convert_arrow_column(table["observations"]), space), **steps}


def _read_observation_space(path: Path) -> dict[str, Any]:
    metadata = json.loads(path.read_bytes()) if path.is_file() else {}
    return json.loads(metadata.get("observation_space", "{}"))


def _restore_shapes(rows: trees.Tree, space: dict[str, Any]) -> trees.Tree:
    """Minari flattens each observation, and stores its shape in the serialised space."""
    if not isinstance(rows, dict):
        return rows.reshape(len(rows), *space["shape"]) if "shape" in space else rows
    subspaces = space.get("subspaces", {})
    if isinstance(subspaces, list):
        return {f"{TUPLE_KEY_PREFIX}{key}": _restore_shapes(rows[key], subspaces[int(key)]) for key in rows}
    return {key: _restore_shapes(rows[key], subspaces.get(key, {})) for key in rows}
