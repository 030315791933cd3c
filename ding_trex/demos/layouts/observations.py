"""Reading of the columns that hold observations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ding_trex.demos.arrays import concatenate_blocks, load_strings
from ding_trex.demos.episodes import concatenate_episodes
from ding_trex.demos.features import NOT_SELECTED, Observations, stack_columns
from ding_trex.demos.field_aliases import Role, get_natural_sort_key
from ding_trex.demos.jpeg import decode_jpegs, is_jpeg_array
from ding_trex.demos.layouts.columns import LIST_TYPES, get_first_entry, get_shape, load_entries
from ding_trex.demos.layouts.fields import TUPLE_KEY_PREFIX, Fields, reject_reward_columns


def select_observation_columns(fields: Fields) -> dict[str, str]:
    """Remove text, rewards, actions, flags and unselected keys from the members of `fields`, without reading them.

    Args:
        fields: The source's columns. Its observations and next observations are modified.

    Returns:
        The reason for each removed path.

    Raises:
        TrexError: No column of observations remains.
    """
    members, reasons = fields.members.get(Role.OBSERVATION, {}), {}
    selected = set(fields.options.columns or ())
    for name, path in members.items():
        if reason := fields.find_exclusion_reason(name, path) or ("text" if _is_text(fields.columns[path]) else None):
            reasons[name] = reason
        elif selected and selected <= members.keys() and name not in selected:
            reasons[name] = NOT_SELECTED
    if len(reasons) == len(members):
        raise fields.make_error("there is no array `observations`. Rename one, or name the features with `columns`")
    for role in fields.keys.keys() & {Role.OBSERVATION, Role.NEXT_OBSERVATION}:
        fields.members[role] = {name: path for name, path in fields.members[role].items() if name not in reasons}
    return reasons


def read_observations(
    fields: Fields, excluded_columns: dict[str, str], are_episodes: bool, names: Sequence[str] | None
) -> tuple[Observations, Any]:
    """Read and concatenate the observations and the next observations.

    Args:
        fields: The source's columns.
        excluded_columns: The result of `select_observation_columns`.
        are_episodes: Whether the first axis indexes episodes.
        names: The episodes' names for error messages, or None to use indices.

    Returns:
        The selected features, and the number of rows of each episode if `are_episodes`. Of next observations with
        a list entry per episode, only each episode's last is read.

    Raises:
        TrexError: The observations differ in shape, or a selected feature does not exist.
    """
    rows, feature_names, lengths = _read_tree(fields, Role.OBSERVATION, are_episodes, names)
    has_next = Role.NEXT_OBSERVATION in fields
    next_rows = _read_tree(fields, Role.NEXT_OBSERVATION, are_episodes, names)[0] if has_next else None
    if fields.selects_arrays:
        return Observations(rows, next_rows, feature_names, excluded_columns), lengths
    if (declared := fields.columns.get("feature_names")) is not None:
        feature_names = load_strings(declared[0] if get_shape(declared)[1:] > (1,) else declared)
    reasons = {name: reason for name in feature_names or () if (reason := fields.find_exclusion_reason(name))}
    observations = Observations(rows, next_rows, feature_names, excluded_columns)
    observations = observations.select_columns(fields.options.columns, reasons)
    reject_reward_columns(observations.feature_names or (), {})  # selected by position
    return observations, lengths


def _read_tree(fields: Fields, role: Role, are_episodes: bool, names: Sequence[str] | None) -> tuple[Any, Any, Any]:
    """Return a role's rows, their feature names and the episodes' lengths. A tuple's elements become one vector."""
    leaves, feature_names, lengths = {}, None, None
    tuples: dict[str, dict[str, np.ndarray]] = {}
    for name, path in sorted(fields.members[role].items(), key=lambda item: get_natural_sort_key(item[0])):
        column = fields.columns[path]
        if are_episodes and isinstance(column, LIST_TYPES):
            blocks = column if role is Role.OBSERVATION else [block[-1:] for block in column]
            rows, lengths = concatenate_episodes([_decode_rows(block) for block in blocks], names)
        else:
            rows = _decode_rows(column)
            rows = rows if type(rows) in (np.ndarray, np.memmap) else concatenate_blocks(rows)
            if are_episodes:
                rows, lengths = rows.reshape(-1, *rows.shape[2:]), np.full(*rows.shape[:2])
        parent, is_element, _ = name.partition(TUPLE_KEY_PREFIX)
        if is_element:
            tuples.setdefault(parent.rstrip("/"), {})[path] = rows
        else:
            leaves[name] = rows
    for parent, elements in tuples.items():
        leaves[parent], feature_names = stack_columns(elements)
    return leaves.get("", leaves), feature_names if fields.selects_arrays else None, lengths


def _decode_rows(rows: Any) -> Any:
    """Convert a list, a tensor or JPEG images to an array. An HDF5 dataset of numbers stays on disk."""
    rows = rows if isinstance(getattr(rows, "dtype", None), np.dtype) and rows.shape else load_entries(rows)
    return decode_jpegs(load_entries(rows)) if is_jpeg_array(rows) else rows


def _is_text(column: Any) -> bool:
    while (entry := get_first_entry(column)) is not None:
        column = entry
    array = column if hasattr(column, "read_direct") else np.asarray(column)
    return array.dtype.kind in "USO" and not is_jpeg_array(array)
