"""The test of whether the first axis of columns indexes episodes or steps."""

from typing import Any

import numpy as np

from ding_trex.demos.field_aliases import BOUNDARY_ROLES, FLAG_ROLES, SCORE_ROLES, Role
from ding_trex.demos.layouts.columns import get_shape, is_ragged, sample_array
from ding_trex.demos.layouts.fields import Fields
from ding_trex.demos.layouts.structure import are_successors, make_layout_error, suggest_roles

_STEP_VALUE_ROLES = (Role.REWARD, *SCORE_ROLES, *BOUNDARY_ROLES)
_COMPARED_ENTRIES = 10
_COMPARED_ROWS = 100
_SMOOTHNESS_FACTOR = 2  # how much more observations must change between episodes than between steps
AMBIGUOUS_AXIS = "its {} entries may be episodes of equal length, or steps that lack a `done` flag"
_TIME_MAJOR = "may index (episodes, steps), or steps of parallel environments. In that case, save a file for each"
MAX_TUPLE_SIZE = 8  # parts


def has_episode_axis(fields: Fields) -> bool:
    """Test whether observations have the shape (episodes, steps, ...), and not (steps, ...).

    Args:
        fields: The source's columns.

    Returns:
        True if another field, or the data, shows that each entry is an episode.

    Raises:
        TrexError: Both readings are possible, and `fields` is not given.
    """
    observations, options = fields[Role.OBSERVATION], fields.options
    shapes = {role: get_shape(fields[role]) for role in fields.keys}
    shape = shapes[Role.OBSERVATION]
    if is_ragged(observations):
        return shapes.get(Role.ACTION) != shape[:1]
    leading_shapes = {get_shape(fields.columns[path])[:2] for path in fields.members[Role.OBSERVATION].values()}
    are_frames = shape[3:] in ((1,), (3,)) and sample_array(observations[:1]).dtype == np.uint8
    if len(shape) < 2 or len(leading_shapes) > 1 or are_frames or shapes.keys() & {Role.LENGTHS, Role.SPLIT_INDICES}:
        return False
    per_step = {role for role in shapes if shapes[role][:2] in (shape[:2], (shape[0], shape[1] - 1))}
    per_entry = {role for role in shapes.keys() - per_step if shapes[role][:1] == shape[:1]}
    has_scores = bool(per_entry & set(SCORE_ROLES)) or options.ranking_size == shape[0]
    next_observations = fields[Role.NEXT_OBSERVATION] if Role.NEXT_OBSERVATION in fields else [None]
    are_consecutive, time_axis = are_successors(observations, next_observations), find_time_axis(observations)
    flag_roles, is_list = shapes.keys() & set(FLAG_ROLES), isinstance(observations, list | tuple)

    if roles := [role for role in _STEP_VALUE_ROLES if role in per_step and shapes[role][1] > 1]:
        ends_at_once = any(np.any(row[0]) for role in per_step & flag_roles for row in sample_array(fields[role]))
        if are_consecutive or (not has_scores and (ends_at_once or (time_axis == 0 and not options.fields))):
            raise fields.make_error(f"`{fields.keys[roles[-1]]}` {_TIME_MAJOR}")
        return True
    has_step_reward = Role.REWARD in fields and (len(shape) == 2 or bool(options.fields) or not is_list)
    if are_consecutive or has_step_reward or Role.ACTION in per_entry:
        return False
    if is_list and (time_axis == 1 or are_successors(observations[0], next_observations[0])):
        return True
    if _has_step_indicator(fields) or (len(shape) == 2 and flag_roles and fields.keys.get(Role.SCORE) != "returns"):
        return False
    if not is_list and (has_scores or len(shape) == 2 or not flag_roles):
        return has_scores
    is_plural = is_list and fields.keys[Role.OBSERVATION] == "observations"
    if len(shape) == 2 and sample_array(observations).dtype.kind == "f":
        return has_scores and (is_plural or bool(options.fields))
    if len(shape) == 2:
        is_named = is_plural and (has_scores or shape[1] > MAX_TUPLE_SIZE)
    elif Role.REWARD in fields:
        is_named = is_plural and fields.keys[Role.REWARD] == "reward"
    else:
        is_named = is_plural or has_scores or Role.ACTION in fields or Role.EPISODE in fields
    if options.fields or (is_named and (has_scores or time_axis != 0)):
        return True
    paths = suggest_roles(fields.columns)
    if Role.REWARD in paths:
        paths[Role.RETURN] = paths.pop(Role.REWARD)
    raise make_layout_error(AMBIGUOUS_AXIS.format(shape[0]), fields.columns, paths)


def find_time_axis(column: Any) -> int | None:
    """Find the axis along which observations are consecutive, from their lengths and their smoothness.

    Args:
        column: Observations of shape (entries, rows, ...).

    Returns:
        1 if each entry is an episode, 0 if each is a step, and None if the data does not show it.
    """
    shape = get_shape(column)
    if is_ragged(column) or (shape[0] == 1 and len(shape) > 2):
        return 1
    if len(shape) < 3 or shape[1] < 2:
        return None
    rows = sample_array([entry[:_COMPARED_ROWS] for entry in column[:_COMPARED_ENTRIES]])
    if rows.ndim < 3 or (rows.dtype == np.uint8 and rows.ndim < 5):  # the rows of an image are smooth too
        return None
    between_entries, between_rows = (np.abs(np.diff(rows.astype(np.float32), axis=axis)).mean() for axis in (0, 1))
    if _SMOOTHNESS_FACTOR * between_rows < between_entries:
        return 1
    return 0 if _SMOOTHNESS_FACTOR * between_entries < between_rows and shape[0] > shape[1] else None


def _has_step_indicator(fields: Fields) -> bool:
    """An episode may have a unique id, and a flag such as imitation's `terminal`. Other indicators belong to steps."""
    flag_keys = ("terminal", "terminated", "truncated") if Role.SCORE in fields else ("terminal", "terminated")
    roles = fields.keys.keys() & set(BOUNDARY_ROLES)
    if Role.EPISODE in roles and len(np.unique(fields[Role.EPISODE])) == len(fields[Role.OBSERVATION]):
        roles.remove(Role.EPISODE)
    return any(fields.keys[role] not in flag_keys or role in fields.options.fields for role in roles)
