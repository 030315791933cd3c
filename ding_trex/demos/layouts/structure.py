"""The error for a source whose layout is not identified: its structure, and the likeliest value of `fields`."""

from typing import Any

import numpy as np

from ding_trex.demos.features import Observations
from ding_trex.demos.field_aliases import FIELD_NAMES, FLAG_ROLES, NON_FEATURE_ROLES, Role, get_role
from ding_trex.demos.layouts.columns import LIST_TYPES, Columns, get_first_entry, get_shape, is_ragged, sample_array
from ding_trex.demos.read_options import FieldPaths
from ding_trex.errors import TrexError

_MAX_DESCRIBED_KEYS = 12


def make_layout_error(problem: str, data: Any, paths: FieldPaths) -> TrexError:
    """Create the error for an unidentified layout.

    Args:
        problem: What is missing or ambiguous.
        data: The containers or columns that were found.
        paths: The likeliest keys or positions for each role.

    Returns:
        The error, to be raised.
    """
    fields = ",".join(f"{FIELD_NAMES[role]}={'+'.join(keys)}" for role, keys in paths.items() if role in FIELD_NAMES)
    return TrexError(
        f"{problem}.\n  Found: {_describe(data)}\n"
        f"  To state what each part is, pass `fields`. The likeliest reading is: --fields {fields or 'observation=KEY'}"
    )


def are_successors(column: Any, candidates: Any) -> bool:
    """Test whether one column holds the next observations of another.

    Args:
        column: One entry per step.
        candidates: Another column, of any shape.

    Returns:
        True if `candidates` differs from the following entry of `column` under half as often as from the same entry.
    """
    if get_shape(column) != get_shape(candidates) or get_shape(column) < (2,):
        return False
    rows, next_rows = sample_array(column), sample_array(candidates)
    if not rows.size or rows.shape != next_rows.shape or {rows.dtype.kind, next_rows.dtype.kind} - set("biuf"):
        return False
    change_rate = (rows != next_rows).reshape(len(rows), -1).any(axis=1).mean()
    return bool(Observations(rows, next_rows).find_discontinuities()[:-1].mean() < change_rate / 2)


def suggest_roles(columns: Columns, *, are_episodes: bool | None = None) -> dict[Role, tuple[str, ...]]:
    """Assign the likeliest role to each part, by its name, shape and values. Only an error message relies on it alone.

    Args:
        columns: The source's columns. A group of columns without a conventional name is one part.
        are_episodes: Whether the first axis indexes episodes. By default it does if a column is ragged.

    Returns:
        The key for each role, in the order of `columns`.
    """
    if are_episodes is None:
        are_episodes = any(map(is_ragged, columns.values()))
    parts: Columns = {}
    for path, column in columns.items():
        part = get_first_entry(column) if are_episodes and isinstance(column, LIST_TYPES) else column
        is_named = get_role(path) or get_role(path.rpartition("/")[2]) in NON_FEATURE_ROLES
        parts.setdefault(path if is_named else path.partition("/")[0], part)
    named = {key: role for key in parts if (role := get_role(key) or get_role(key.rpartition("/")[2]))}
    roles = {named[key]: key for key in sorted(named, key=lambda key: "/" not in key)}
    arrays = {key: sample_array(parts[key]) for key in parts if key not in named}
    arrays = {key: array for key, array in arrays.items() if array.size and array.dtype.kind in "biuf"}
    if Role.OBSERVATION not in roles and arrays:
        roles[Role.OBSERVATION] = "0" if get_shape(arrays.get("0")) else max(arrays, key=lambda key: arrays[key].size)
        del arrays[roles[Role.OBSERVATION]]
    flags: list[str] = []
    others: list[str] = []
    for key, array in arrays.items():
        is_binary = array.size == len(np.atleast_1d(array)) and np.isin(array, (0, 1)).all()
        if array.ndim == 0:
            roles.setdefault(Role.SCORE, key)
        elif Role.NEXT_OBSERVATION not in roles and are_successors(parts[roles[Role.OBSERVATION]], parts[key]):
            roles[Role.NEXT_OBSERVATION] = key
        elif is_binary and (array.dtype == bool or len(others) > 1):
            flags.append(key)
        else:
            others.append(key)
    if not roles.keys() & set(FLAG_ROLES):
        roles |= zip(FLAG_ROLES if len(flags) == 1 else FLAG_ROLES[1:], flags, strict=False)
    scalars = [key for key in others if arrays[key].size == len(arrays[key])]
    if rewards := [key for key in scalars if arrays[key].dtype.kind == "f"] or (scalars if len(others) > 1 else []):
        others.remove(rewards[-1])
        roles.setdefault(Role.REWARD, rewards[-1])
    if others:
        roles.setdefault(Role.ACTION, others[0])
    return {role: (key,) for role, key in sorted(roles.items(), key=lambda item: list(parts).index(item[1]))}


def _describe(data: Any) -> str:
    if hasattr(data, "keys"):
        entries = [f"{key}: {_describe(data[key])}" for key in list(data)[:_MAX_DESCRIBED_KEYS]]
        return "{" + ", ".join(entries) + (", ...}" if len(data) > _MAX_DESCRIBED_KEYS else "}")
    if not isinstance(data, LIST_TYPES):
        return f"{data.dtype} array {data.shape}" if get_shape(data) else type(data).__name__
    entries = [_describe(entry) for entry in data[:_MAX_DESCRIBED_KEYS]]
    is_tuple = len(data) == len(entries) and (isinstance(data, tuple) or len(set(map(type, data))) > 1)
    return f"({', '.join(entries)})" if is_tuple else f"{len(data)} x {''.join(entries[:1])}"
