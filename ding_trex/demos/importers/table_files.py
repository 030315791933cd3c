"""Text, Arrow and Parquet tables. A row is a step; in the last two it may also be an episode or a pair of segments."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ding_trex import trees
from ding_trex.demos.episodes import Demos
from ding_trex.demos.field_aliases import Role, get_role
from ding_trex.demos.format_detection import ARROW, PARQUET, TEXT
from ding_trex.demos.importers.registry import register_directory_importer, register_file_importer
from ding_trex.demos.layouts.column_reader import read_columns
from ding_trex.demos.layouts.columns import flatten_columns
from ding_trex.demos.layouts.fields import find_role_keys
from ding_trex.demos.layouts.segment_pairs import find_side_keys, read_segment_pairs
from ding_trex.demos.read_options import ReadOptions
from ding_trex.demos.tables.arrow import convert_arrow_column, get_list_depth, read_arrow_files, translate_arrow_errors


@register_directory_importer("data-*.arrow")
@register_directory_importer("*.parquet")
def import_arrow_shards(paths: list[Path], options: ReadOptions) -> Demos:
    """Read the shards of one Arrow or Parquet table.

    Args:
        paths: The sorted files that match the registered pattern.
        options: What the caller states about them.

    Returns:
        The demos.

    Raises:
        TrexError: A file is corrupt, or the layout is invalid or ambiguous.
    """
    with translate_arrow_errors():
        table = read_arrow_files(paths)
        columns = {name: table[name].combine_chunks() for name in table.column_names}
        if (sides := find_side_keys(columns)) and get_list_depth(columns[sides[1][0]]) > 1:
            lists = {name: column.to_pylist() for name, column in columns.items()}
            if demos := read_segment_pairs(lists, options):
                return demos
        if _has_episode_rows(columns, options):
            return read_columns(flatten_columns(_split_rows(columns, options)), options, are_episodes=True)
    return _import_step_log(table, options)


@register_file_importer(TEXT)
def _import_step_log(source: Any, options: ReadOptions) -> Demos:
    from ding_trex.demos.layouts.step_log import read_step_log

    return read_step_log(source, options)


@register_file_importer(ARROW, PARQUET)
def _import_arrow_file(path: Path, options: ReadOptions) -> Demos:
    return import_arrow_shards([path], options)


def _has_episode_rows(columns: dict[str, Any], options: ReadOptions) -> bool:
    """Whether each row is an episode, as in imitation and RLDS."""
    keys = find_role_keys(columns) | {role: paths[0] for role, paths in options.fields.items()}
    arrays = {role: columns.get(key) for role, key in keys.items()}
    observations, rewards, ids = map(arrays.get, (Role.OBSERVATION, Role.REWARD, Role.EPISODE))
    if "steps" in columns and get_list_depth(columns["steps"]):
        return True
    if observations is None:
        return False
    if rewards is not None and get_list_depth(rewards):
        return len(rewards.flatten()) > len(rewards)
    has_unique_ids = ids is None or len(ids.unique()) == len(ids)
    return "acts" in columns or (get_list_depth(observations) > 1 and has_unique_ids and rewards is None)


def _split_rows(columns: dict[str, Any], options: ReadOptions) -> dict[str, list[Any]]:
    """Return one entry per row of each column that has a role or that the caller names."""
    requested = {*(options.columns or ()), *(keys[0].partition("/")[0] for keys in options.fields.values())}
    values = {}
    for name, column in columns.items():
        is_list = get_list_depth(column) > 0
        cells = column.flatten() if is_list else column
        is_steps = name == "steps" and is_list
        children = dict(zip(cells.type.names, cells.flatten(), strict=True)) if is_steps else {name: cells}
        ends = np.cumsum(column.value_lengths().to_numpy() if is_list else np.ones(len(column), int))
        for key, child in children.items():
            if get_role(key) not in (None, Role.ACTION) or key in requested:
                rows = convert_arrow_column(child)
                values[key] = [trees.take(rows, slice(start, end)) for start, end in pairwise([0, *ends])]
    return values
