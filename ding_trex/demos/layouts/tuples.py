"""Records whose parts have positions instead of names.

They are identified by `fields`, or else by one of the documented layouts below, provided that the data agrees with it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from ding_trex.demos.field_aliases import FLAG_ROLES, Role, get_role
from ding_trex.demos.layouts.columns import Columns, flatten_columns, get_first_entry, get_shape, sample_array
from ding_trex.demos.layouts.first_axis import AMBIGUOUS_AXIS, MAX_TUPLE_SIZE, find_time_axis
from ding_trex.demos.layouts.structure import are_successors, make_layout_error, suggest_roles
from ding_trex.demos.preference_labels import are_labels
from ding_trex.demos.read_options import FieldPaths, ReadOptions

_TRANSITION = (Role.OBSERVATION, Role.ACTION, Role.REWARD, Role.NEXT_OBSERVATION)
_STEP_LAYOUTS = (
    (Role.OBSERVATION, Role.ACTION, Role.NEXT_OBSERVATION),
    (*_TRANSITION, Role.DONE),
    (*_TRANSITION, Role.TERMINATED, Role.TRUNCATED),
)
_EPISODE_LAYOUTS = (
    (Role.OBSERVATION, Role.SCORE),
    (Role.OBSERVATION, Role.ACTION),
    (Role.OBSERVATION, Role.ACTION, Role.REWARD),
    (Role.OBSERVATION, Role.ACTION, Role.REWARD, Role.DONE),
)
_SAMPLED_TUPLES = 1000
_MAX_DONE_RATE = 0.25  # fraction of steps


def name_parts(parts: Sequence[Any]) -> dict[str, Any]:
    """Convert a tuple to a dict.

    Args:
        parts: Any sequence.

    Returns:
        The parts, with their positions as keys.
    """
    return {str(index): part for index, part in enumerate(parts)}


def name_parallel_columns(data: Any, options: ReadOptions) -> Any:
    """Convert a few sequences with different meanings, such as `(episodes, scores)` or `[obs, next_obs]`, to a dict.

    Args:
        data: A source's content.
        options: What the caller states about the source.

    Returns:
        The dict, or `data` itself if it has another structure.

    Raises:
        TrexError: `fields` does not identify the sequences.
    """
    if not 1 < (get_shape(data) or (0,))[0] <= MAX_TUPLE_SIZE:
        return data
    if isinstance(data, np.ndarray):
        are_columns = data.ndim == 3 and _has_successors(data)
    else:
        shapes = [shape for part in data if (shape := get_shape(part)) > (0,)]
        is_parallel = len(shapes) == len(data) and len({shape[0] for shape in shapes}) == 1
        are_unranked_arrays = isinstance(data[0], np.ndarray) and options.ranking_size != len(data)
        is_suspect = isinstance(data, tuple) or (are_unranked_arrays and (len(data) == 2 or _is_mixed(data)))
        is_shifted = is_parallel and not _is_mixed(data[0][:MAX_TUPLE_SIZE]) and _has_successors(data)
        are_columns = len(set(map(len, shapes))) > 1 or (is_parallel and is_suspect) or is_shifted
    if are_columns and not options.fields:
        problem = "its parts have no names. If each is an episode, put them in a dict under `observations`"
        raise make_layout_error(problem, tuple(data), suggest_roles(flatten_columns(name_parts(data))))
    return name_parts(data) if are_columns else data


def name_tuple_parts(items: Sequence[Any], options: ReadOptions) -> tuple[Sequence[Any], ReadOptions]:
    """Convert the tuples in a list, or in a list of episodes, to dicts.

    Args:
        items: A list that is not empty.
        options: What the caller states about the source.

    Returns:
        The converted list, and options whose `fields` identify its keys. Without tuples, the arguments are returned.

    Raises:
        TrexError: `fields` is not given, and the tuples do not have a documented layout.
    """
    if not options.fields and _are_labelled_pairs(items):
        return [dict(zip(("obs_1", "obs_2", "label"), item, strict=True)) for item in items], options
    has_lists = all(isinstance(item, list | tuple) for item in items)
    steps = [step for item in items for step in item] if has_lists else []
    levels = [level for level in (items, steps) if _are_tuples(level)]
    if not levels:
        return items, options
    tuples = min(levels, key=lambda level: (not _is_mixed(level[0]), len(level[0])))
    if not options.fields:
        # With a separate score for each episode, lists of floats are read as arrays are: every number is a feature.
        are_ranked_episodes = tuples is steps and options.ranking_size == len(items)
        if are_ranked_episodes and not _is_mixed(steps[0]) and np.isscalar(steps[0][0]):
            return items, options
        options = replace(options, fields=_identify_parts(items, tuples))
    if tuples is items:
        return [name_parts(item) for item in items], options
    return [[name_parts(step) for step in episode] for episode in items], options


def are_stacked_transitions(items: Any) -> bool:
    """Test whether each item is an observation and its successor, and not an episode of two rows.

    Args:
        items: An array or a list.

    Returns:
        True for the shape (steps, 2, features), if each second row is the following item's first.
    """
    rows = sample_array(items) if get_shape(items)[1:-1] == (2,) else np.empty(0)
    return rows.size > 0 and are_successors(rows[:, 0], rows[:, 1])


def _are_tuples(items: Sequence[Any]) -> bool:
    """Whether the items are lists of equal size, with a few parts or with numbers of which one may be a reward."""
    if not len(items) or not all(isinstance(item, list | tuple) and len(item) == len(items[0]) for item in items):
        return False
    first = items[0]
    is_list_of_records = all(isinstance(part, Mapping) for part in first)
    return len(first) > 1 and not is_list_of_records and (len(first) <= MAX_TUPLE_SIZE or all(map(np.isscalar, first)))


def _is_mixed(parts: Sequence[Any]) -> bool:
    """Whether a container's type, or its parts' shapes and types, show that they have different meanings."""
    return isinstance(parts, tuple) or len({(get_shape(part), sample_array(part).dtype.kind) for part in parts}) > 1


def _has_successors(parts: Sequence[Any]) -> bool:
    """Whether a part holds the next observations of another: step by step, or within the first episode."""
    levels = (parts, [part[0] for part in parts if len(get_shape(part)) > 2])
    return any(are_successors(rows, candidates) for level in levels for rows, candidates in permutations(level, 2))


def _identify_parts(items: Sequence[Any], tuples: Sequence[Any]) -> FieldPaths:
    """Return the `fields` of a documented layout, or raise if the tuples have none."""
    first, columns = tuples[0], flatten_columns([name_parts(parts) for parts in tuples[:_SAMPLED_TUPLES]])
    roles, observations = suggest_roles(columns, are_episodes=False), next(iter(columns.values()))
    layouts: Sequence[tuple[Role, ...]] = _STEP_LAYOUTS
    problem = "the parts of its tuples have no names, and are not a documented layout"
    if all(map(np.isscalar, first)):
        problem += f". If every number is a feature, pass --fields observation=0-{len(first) - 1}"
        if len(first) > 2 and Role.NEXT_OBSERVATION not in roles and len(set(map(type, first))) == 1:
            roles = {Role.OBSERVATION: (f"0-{len(first) - 2}",), Role.REWARD: (str(len(first) - 1),)}
    elif Role.NEXT_OBSERVATION not in roles and tuples is items:
        shape, time_axis = get_shape(observations), find_time_axis(observations)
        has_rows = len(shape) > 2 or (len(shape) == 2 and sample_array(observations).dtype.kind != "f")
        are_per_step = has_rows and all(get_shape(part)[:1] in (shape[1:2], (shape[1] - 1,)) for part in first[1:])
        is_pair = len(first) == 2 and max(len(get_shape(part)) for part in first) > 1
        if time_axis == 1 or are_per_step or is_pair:
            roles = suggest_roles(columns, are_episodes=True)
            is_identified = time_axis == 1 or (len(first) > 2 and time_axis is None)
            ambiguity = _find_ambiguous_part(tuples, columns, roles)
            ambiguity = ambiguity or (None if is_identified else AMBIGUOUS_AXIS.format(len(items)))
            problem, layouts = (ambiguity, ()) if ambiguity else (problem, _EPISODE_LAYOUTS)
        elif not roles.keys() & set(FLAG_ROLES):
            problem = f"it has {len(items)} steps, and nothing marks where episodes end"
    if tuple(roles) not in layouts or len(roles) != len(first):
        raise make_layout_error(problem, items, roles)
    return roles


def _find_ambiguous_part(episodes: Sequence[Any], columns: Columns, roles: dict[Role, tuple[str, ...]]) -> str | None:
    """Describe a part of tuples of episodes that fits another role too. If that is likelier, `roles` is modified."""
    if Role.SCORE in roles:
        key = roles[Role.SCORE][0]
        scores = sample_array(columns[key])
        is_counter = len(scores) > 1 and (np.diff(np.sort(scores * 1)) == 1).all()
        if is_counter:
            roles[Role.EPISODE] = roles.pop(Role.SCORE)
        if is_counter or scores.dtype.kind != "f":
            return f"part {key} of its tuples may be a score, a rank (rank={key}) or an id (episode={key})"
    if Role.REWARD in roles:
        key = roles[Role.REWARD][0]
        rewards = [np.ravel(values) for values in columns[key]]
        if all(not values[:-1].any() and values[-1] in (0, 1) for values in rewards):
            return f"part {key} of its tuples may be the reward or a `done` flag"
        if all((np.diff(values) > 0).all() for values in rewards):
            return f"part {roles.pop(Role.REWARD)[0]} of its tuples may be a clock or the reward (reward={key})"
    row = get_first_entry(episodes[0][0])
    is_step = isinstance(row, Mapping) and Role.OBSERVATION in map(get_role, row)
    if is_step or isinstance(row, tuple) or (isinstance(row, list) and Role.REWARD not in roles):
        return "part 0 of its tuples may hold observations or whole steps"
    return None if _is_mixed(episodes[0]) else "an entry may be the steps of an episode, or a group of episodes"


def _are_labelled_pairs(items: Sequence[Any]) -> bool:
    """Whether the items are `(first, second, label)`, and not steps `(state, next state, done)`."""
    if not all(isinstance(item, list | tuple) and len(item) == 3 for item in items):
        return False
    first, second, label = map(get_shape, items[0])
    if len(first) < 2 or first[1:] != second[1:] or (label and (label != (2,) or first[0] <= 3)):
        return False
    firsts, seconds, labels = zip(*items, strict=True)
    values = sample_array(labels)
    return are_labels(values) and not (values.mean() < _MAX_DONE_RATE and are_successors(firsts, seconds))
