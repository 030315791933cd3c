"""Episode boundaries in concatenated rows, from lengths, ids, step counters or flags."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ding_trex import trees
from ding_trex.console import logger
from ding_trex.demos.features import Observations
from ding_trex.demos.field_aliases import BOUNDARY_ROLES, FLAG_ROLES, Role, get_role, normalize_name
from ding_trex.demos.layouts.columns import load_entries
from ding_trex.demos.layouts.fields import Fields
from ding_trex.demos.layouts.series import LocationFormatter, Series
from ding_trex.errors import TrexError

_BOUNDARY_LIKE_NAME = re.compile(
    r"(^|_)(episodes?|eps?|traj\w*|ends?|starts?|resets?|boundar\w+|splits?|dones?|timeouts?|truncat\w+|masks?|valid)"
    r"(_|$)"
)
_OPTIONAL_ROLES = (Role.STEP, Role.WORKER, Role.SUCCESS)
_MAX_EXAMINED_ROWS = 100_000
_BOUNDARY_HINT = "Add `lengths`, an `episode` id for each row, or a `done` flag on each episode's last row"


def compute_episode_lengths(series: Mapping[Role, Series], observations: Observations, fields: Fields) -> np.ndarray:
    """Split rows into episodes by the most explicit boundary indicator that the source has.

    Args:
        series: The source's rewards and indicators, by role.
        observations: Its concatenated rows.
        fields: All its columns, and what the caller states about them.

    Returns:
        The number of rows of each episode.

    Raises:
        TrexError: The boundaries are missing, ambiguous, or inconsistent with the number of rows.
    """
    row_count = trees.count_rows(observations.rows)
    if Role.LENGTHS in series:
        lengths = series[Role.LENGTHS].values
        reward_count = series[Role.REWARD].values.size if Role.REWARD in series else None
        excludes_final_rows = reward_count == lengths.sum() == row_count - lengths.size
        return lengths + excludes_final_rows
    if Role.SPLIT_INDICES in series:
        splits = series[Role.SPLIT_INDICES].values
        return np.diff(splits, prepend=0, append=row_count - len(splits) - 1) + 1
    is_end = _find_explicit_ends(series, row_count)
    is_end = _find_flagged_ends(series, observations, fields) if is_end is None else is_end
    lengths = np.diff(np.flatnonzero(np.append(is_end[:-1], True)), prepend=-1)
    if row_count not in (len(is_end), len(is_end) + len(lengths)):
        raise TrexError(
            f"there are {row_count} observations, but ends are marked for {len(is_end)} steps. Export it again."
        )
    return lengths + (row_count > len(is_end))


def reject_unknown_indicators(fields: Fields, flag_sizes: tuple[int, ...]) -> None:
    """Check that no unrecognised array, such as `reset`, could define other episode boundaries.

    Args:
        fields: The source's arrays.
        flag_sizes: The sizes that an array with one flag per step could have.

    Raises:
        TrexError: An array with a boundary-like name holds varying flags or integers.
    """
    are_ends_stated = fields.options.fields.keys() & {Role.NEXT_OBSERVATION, *BOUNDARY_ROLES}
    for name, column in () if are_ends_stated else fields.columns.items():
        is_unknown = "/" not in name and get_role(name) is None and name not in fields.keys.values()
        if is_unknown and _BOUNDARY_LIKE_NAME.search(normalize_name(name)):
            values = load_entries(column)
            is_flag = values.size in flag_sizes and values.dtype.kind in "biuf" and np.isin(values, (0, 1)).all()
            if (is_flag or values.dtype.kind in "iu") and len(np.unique(values)) > 1:
                raise fields.make_error(f"`{name}` may mark where episodes end, but its name is unknown")


def split_series(
    series: Mapping[Role, Series], lengths: np.ndarray, names: Sequence[object], format_location: LocationFormatter
) -> dict[Role, Series]:
    """Split fields into episodes, and check that all boundary indicators agree.

    Args:
        series: The source's fields, in episode order.
        lengths: The number of rows of each episode.
        names: Names each episode in the error message.
        format_location: Names a row in the error message.

    Returns:
        The fields that have values for each episode or step.

    Raises:
        TrexError: A field does not match `lengths`, or an indicator puts a boundary inside an episode.
    """
    result: dict[Role, Series] = {}
    for role, field in series.items():
        if role in (Role.START, Role.END, Role.LAST) and _are_row_indices(field.values):
            if (count := field.values.size) != len(lengths):
                raise TrexError(f"`{field.name}` lists {count} episodes, but others have {len(lengths)}. Remove one.")
            continue
        is_unused = role in _OPTIONAL_ROLES and field.counts is None and field.values.size != lengths.sum()
        if is_unused or role in (Role.LENGTHS, Role.SPLIT_INDICES):
            continue
        result[role] = indicator = field.split(lengths)
        if role not in (*BOUNDARY_ROLES, Role.WORKER):
            continue
        has_successor = indicator.remaining_counts[:-1] > 0
        if role in (Role.EPISODE, Role.WORKER):
            is_conflict = has_successor & (np.diff(indicator.values) != 0)
        elif role is Role.STEP:
            is_conflict = has_successor & (np.diff(indicator.values) < 0)
        elif role is Role.START:
            is_conflict = indicator.parse_flags() & (indicator.step_indices > 0)
        else:
            is_set = indicator.parse_flags()
            # A flag on consecutive steps describes a state, such as being at the goal, and is no boundary.
            is_state_flag = role in FLAG_ROLES and (is_set[:-1] & is_set[1:] & has_successor).any()
            is_conflict = is_set & (indicator.remaining_counts > 1) & (not is_state_flag)
        if is_conflict.any():
            row = int(is_conflict.argmax())
            raise TrexError(
                f"`{indicator.name}` puts an episode's boundary at {format_location(row)}, which the other fields have "
                f"inside episode {names[indicator.episode_indices[row]]}. Give each episode a unique id, "
                f"or remove `{indicator.name}`."
            )
    return result


def sort_rows(
    series: Mapping[Role, Series], names: Sequence[str], format_location: LocationFormatter
) -> tuple[dict[Role, Series], Any]:
    """Sort rows by episode and then by step. Parallel environments interleave rows, and users sort spreadsheets.

    Args:
        series: The source's fields, with episode ids encoded as indices into `names`.
        names: The episodes' names.
        format_location: Names a row in the error message.

    Returns:
        The sorted fields, and the index that sorts the observations: a permutation, or a full slice.

    Raises:
        TrexError: An episode has the same step twice.
    """
    episodes = series[Role.EPISODE].values
    per_row = {role: field for role, field in series.items() if len(field.values) == len(episodes)}
    steps = per_row[Role.STEP].values if Role.STEP in per_row else np.arange(len(episodes))
    if ((np.diff(episodes) > 0) | ((np.diff(episodes) == 0) & (np.diff(steps) > 0))).all():
        return dict(series), slice(None)
    order = np.lexsort((steps, episodes))
    for row in order[1:][(np.diff(episodes[order]) == 0) & (np.diff(steps[order]) == 0)][:1]:
        raise TrexError(
            f"{format_location(row)} repeats step {steps[row]:g} of episode {names[episodes[row]]}. "
            "Delete it, or give each episode a unique id."
        )
    return {**series, **{role: replace(field, values=field.values[order]) for role, field in per_row.items()}}, order


def _are_row_indices(values: np.ndarray) -> bool:
    """Whether the values of a field that marks starts or ends are row indices, and not one flag per row."""
    return values.size > 0 and values.max() > 1 and bool((np.diff(values) > 0).all())


def _find_explicit_ends(series: Mapping[Role, Series], row_count: int) -> np.ndarray | None:
    if Role.EPISODE in series:
        return np.append(np.diff(series[Role.EPISODE].values) != 0, True)
    for role in (Role.START, Role.END, Role.LAST):
        if role in series:
            is_marked = _read_row_mask(series[role], role, row_count)
            return np.roll(is_marked, -1) if role is Role.START else is_marked
    if Role.STEP in series:
        steps = series[Role.STEP].values
        is_end = np.append(np.diff(steps) < 0, True)
        covers_rows = row_count - len(steps) in (0, is_end.sum())
        if covers_rows and is_end[:-1].any() and (steps[np.roll(is_end, 1)] == steps[0]).all():
            return is_end
    return None


def _read_row_mask(indicator: Series, role: Role, row_count: int) -> np.ndarray:
    """Convert flags or row indices to one bool per row."""
    name, values = indicator.name, indicator.values
    if not _are_row_indices(values):
        return indicator.parse_flags()
    first, last = values[0], values[-1]
    covers_rows = first == 0 and last < row_count if role is Role.START else last in (row_count - 1, row_count)
    if not covers_rows:
        raise TrexError(f"`{name}` goes from {first:g} to {last:g}, for {row_count} rows. {_BOUNDARY_HINT}.")
    is_exclusive = role is not Role.START and last == row_count
    return np.isin(np.arange(row_count), values - is_exclusive)


def _find_flagged_ends(series: Mapping[Role, Series], observations: Observations, fields: Fields) -> np.ndarray:
    flags, options = {role: series[role].parse_flags() for role in FLAG_ROLES if role in series}, fields.options
    is_discontinuous = observations.find_discontinuities()
    if not flags:
        reject_unknown_indicators(fields, is_discontinuous.shape)
        leaf = next(iter(trees.get_leaves(observations.rows).values()))
        # A discrete episode may end in the state in which the next one starts, which hides the boundary.
        if (is_discontinuous.any() and (leaf.dtype.kind == "f" or leaf.ndim > 2)) or options.allow_single_episode:
            return is_discontinuous & (is_discontinuous.mean() <= 0.5)
        raise fields.make_error(
            f"it has {len(leaf)} steps, and nothing marks where episodes end. {_BOUNDARY_HINT}; use the shape "
            "(episodes, steps, ...) with a score for each episode; or name several files of one episode each"
        )
    names = " and ".join(f"`{series[role].name}`" for role in flags)
    if len({len(values) for values in flags.values()}) > 1:
        raise TrexError(f"{names} differ in length. Export the file again.")
    is_end = np.logical_or.reduce(list(flags.values()))
    reject_unknown_indicators(fields, is_end.shape)
    if len(is_discontinuous) != len(is_end) or is_discontinuous.mean() >= 0.5:
        is_discontinuous = np.zeros(len(is_end), bool)
    is_repeated = is_end[:-1] & is_end[1:] & ~is_discontinuous[:-1]
    if is_repeated.any() and 4 * is_repeated.sum() >= flags.get(Role.TERMINATED, is_end).sum():
        return _require_truncation_ends(flags.get(Role.TRUNCATED), is_repeated, names)
    if Role.TRUNCATED in flags:
        return is_end
    if Role.DONE in flags or (is_discontinuous.any() and is_discontinuous[:-1][is_end[:-1]].all()):
        return is_end | is_discontinuous
    if options.step_limit is not None:
        rows = np.arange(len(is_end))
        steps_since_end = rows - np.maximum.accumulate(np.where(np.roll(is_end, 1), rows, 0))
        return is_end | ((steps_since_end + 1) % options.step_limit == 0)
    if options.allow_single_episode and not is_end[:-1].any():
        return is_end
    if not is_end[-1] or _has_unmarked_resets(observations.rows, is_end):
        raise TrexError(
            f"{names} marks terminations, but no field marks truncations. "
            "Give the environment's `step_limit` (--step-limit), or add `timeouts`."
        )
    logger.info(f"episodes end only at {names}. If a time limit truncated some, give the environment's `step_limit`.")
    return is_end


def _require_truncation_ends(is_truncated: np.ndarray | None, is_repeated: np.ndarray, names: str) -> np.ndarray:
    """Flags on consecutive steps describe a state, as in AntMaze near the goal. Only truncations then end episodes."""
    if is_truncated is not None and is_truncated[:-1].any():
        lengths = np.diff(np.flatnonzero(is_truncated), prepend=-1)
        if (is_truncated[1:] & is_repeated).any() or (len(lengths) > 1 and np.ptp(lengths[1:]) == 0):
            return is_truncated
    step = is_repeated.argmax()
    raise TrexError(
        f"steps {step} and {step + 1} are both marked by {names}, which may be episodes of "
        "one step, or one episode that continues. Add `lengths`, or an `episode` id for each row."
    )


def _has_unmarked_resets(rows: trees.Tree, is_end: np.ndarray) -> bool:
    """Whether smooth observations jump as far inside an episode as they do between episodes."""
    if not isinstance(rows, np.ndarray) or rows.ndim != 2 or len(rows) != len(is_end):
        return False
    rows, is_end = rows[:_MAX_EXAMINED_ROWS].astype(np.float32), is_end[:_MAX_EXAMINED_ROWS]
    if not is_end[:-1].any():
        return False
    jumps = np.median(np.abs(np.diff(rows, axis=0)) / (rows.std(axis=0) + 1e-9), axis=1)
    reset_jump, inner_jumps = np.median(jumps[is_end[:-1]]), jumps[~is_end[:-1]]
    is_smooth = inner_jumps.size and reset_jump > 5 * np.quantile(inner_jumps, 0.9)
    return bool(is_smooth and (inner_jumps > 0.7 * reset_jump).any())
