"""Reduction of nested lists, tuples, dicts, archives and HDF5 groups to columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ding_trex.demos import native
from ding_trex.demos.episodes import Demos
from ding_trex.demos.field_aliases import Role, get_natural_sort_key, get_role
from ding_trex.demos.layouts.column_reader import read_columns
from ding_trex.demos.layouts.columns import flatten_columns, get_first_entry, get_shape, is_ragged, unpack_objects
from ding_trex.demos.layouts.fields import TUPLE_KEY_PREFIX
from ding_trex.demos.layouts.segment_pairs import find_side_keys, read_segment_pairs
from ding_trex.demos.layouts.tuples import are_stacked_transitions, name_parallel_columns, name_parts, name_tuple_parts
from ding_trex.demos.read_options import ReadOptions
from ding_trex.errors import TrexError

_CONTAINER_KEYS = ("data", "episodes", "trajectories", "demos", "demonstrations", "paths", "rollouts")
_STEP_KEYS = ("steps", "transitions")
_LAYOUT_HINT = "Save a list with a dict for each episode, with the keys `observations` and `rewards` or `score`."


def read_nested_data(data: Any, options: ReadOptions) -> Demos:
    """Read episodes from nested containers.

    Args:
        data: Lists, tuples, dicts, HDF5 groups and arrays.
        options: What the caller states about the source.

    Returns:
        The demos.

    Raises:
        TrexError: The layout is invalid or not identified.
    """
    try:
        data = unpack_objects(data)
        data = list(map(tuple, data)) if are_stacked_transitions(data) else name_parallel_columns(data, options)
        if isinstance(data, np.ndarray):
            return _read_array(data, options)
        return _read_mapping(data, options) if hasattr(data, "keys") else _read_list(data, options, {})
    except TrexError:
        raise
    except (TypeError, LookupError, ValueError, AttributeError, RecursionError) as error:
        raise TrexError(f"this is not a list or dict of episodes ({error!r}). {_LAYOUT_HINT}") from None


def _read_array(array: np.ndarray, options: ReadOptions) -> Demos:
    """Read stacked episodes or segment pairs. With `fields`, the last axis holds the parts."""
    if options.fields and array.ndim > 1:
        return read_columns(name_parts(np.moveaxis(array, -1, 0)), options, are_episodes=array.ndim > 2)
    options = replace(options, ranking_size=len(array)) if array.ndim > 2 else options
    return _read_mapping({"observations": array}, options)


def _read_mapping(group: Mapping[Any, Any], options: ReadOptions) -> Demos:
    native.validate_metadata(group)
    if "num_episodes" not in group and not options.fields and (demos := read_segment_pairs(group, options)):
        return demos
    if not _has_observations(group, options):
        for key in (key for key in _CONTAINER_KEYS if key in group):
            content, others = unpack_objects(group[key]), {name: group[name] for name in group if name != key}
            if hasattr(content, "keys"):
                return _read_mapping({**others, **content}, options)
            if isinstance(content, list | tuple) and not np.isscalar(get_first_entry(content)):
                return _read_list(content, options, others)
        if episodes := _find_episodes(group, options) or _find_episodes(_nest_numbered_keys(group), options):
            return _read_list(list(episodes.values()), options, {}, list(episodes))
    columns = flatten_columns(group)
    metadata = {path: column for path, column in columns.items() if not is_ragged(column)}
    return native.apply_metadata(read_columns(columns, options), metadata)


def _read_list(
    items: Sequence[Any], options: ReadOptions, others: Mapping[Any, Any], names: Sequence[str] | None = None
) -> Demos:
    """Read a list of steps, episodes or pairs. `others` holds columns beside it, such as the episodes' scores."""
    if not len(items):
        raise TrexError("there are no episodes. Record at least two.")
    for key in _STEP_KEYS if isinstance(items[0], Mapping) else ():
        if isinstance(get_first_entry(items[0].get(key)), list | tuple):
            episodes, options = name_tuple_parts([item[key] for item in items], options)
            items = [{**item, key: None, "steps": steps} for item, steps in zip(items, episodes, strict=True)]
    items, options = name_tuple_parts(items, options)
    first, step = items[0], get_first_entry(unpack_objects(items[0]))
    if isinstance(first, Mapping) and find_side_keys(first):
        return _read_mapping({key: [item[key] for item in items] for key in first}, options)
    if len(get_shape(step)) == 2 and np.asarray(step).dtype != np.uint8:
        raise TrexError(f"an entry may be the steps of an episode, or a group of episodes. {_LAYOUT_HINT}")
    has_keys = hasattr(first, "keys") or hasattr(step, "keys")
    columns = flatten_columns({key: others[key] for key in others if get_role(key) or key == "feature_names"})
    columns |= flatten_columns(list(items), "" if has_keys else "observations")
    are_episodes = bool(names) or hasattr(step, "keys") or any(path.startswith("steps/") for path in columns)
    return read_columns(columns, options, names, are_episodes=are_episodes)


def _has_observations(group: Mapping[Any, Any], options: ReadOptions) -> bool:
    """Whether a top-level key holds the observations. No value is read."""
    heads = {re.split(r"[/.]", key)[0] for key in group if isinstance(key, str)}
    if stated := options.fields.get(Role.OBSERVATION):
        return re.split(r"[/.]", stated[0])[0] in heads
    return Role.OBSERVATION in map(get_role, heads) or bool(heads & set(options.columns or ()))


def _find_episodes(group: Mapping[Any, Any], options: ReadOptions) -> dict[str, Any]:
    """Find one subgroup or list of steps per episode, by name. In an archive, a subgroup is a key's prefix."""
    subgroups: dict[str, Any] = {}
    for key, member in group.items():
        head, _, rest = str(key).partition("/")
        if rest:
            subgroups.setdefault(head, {})[rest] = member
        elif hasattr(member := unpack_objects(member), "keys"):
            subgroups[head] = member
    step_lists = (isinstance(get_first_entry(steps), Mapping | list | tuple) for steps in group.values())
    if all(step_lists) and not any(map(get_role, group)):
        return {str(key): steps for key, steps in group.items()}
    episodes = {}
    for name in sorted(subgroups, key=get_natural_sort_key):
        if name[-1:].isdigit() or "steps" in subgroups[name] or _has_observations(subgroups[name], options):
            episodes[re.sub(r"^episode_(?=\d+$)", "", name)] = subgroups[name]  # Minari's ids are the numbers alone
    return {} if "steps" in subgroups else episodes


def _nest_numbered_keys(group: Mapping[Any, Any]) -> dict[str, Any]:
    """Rename keys such as `rewards_3` to `3/rewards`, and `traj_3` to `3/observations`. d3rlpy 2 has such keys."""
    arrays = {}
    for key in group:
        if (match := re.fullmatch(r"(\D+)_(\d+)(?:_(\d+))?", str(key))) and get_role(match[1]):
            name = "observations" if get_role(match[1]) is Role.EPISODE else match[1]
            arrays[f"{match[2]}/{name}" + (f"/{TUPLE_KEY_PREFIX}{match[3]}" if match[3] else "")] = group[key]
    # One-dimensional arrays named obs_0 and obs_1 could also be features.
    are_records = "num_episodes" in group or len({path.partition("/")[2] for path in arrays}) > 1
    is_unambiguous = are_records or all(len(get_shape(array)) > 1 for array in arrays.values())
    return arrays if is_unambiguous and not any(map(get_role, group)) else {}
