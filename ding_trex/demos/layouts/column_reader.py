"""The reader of columns, to which every container except a table is reduced."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ding_trex import trees
from ding_trex.demos.arrays import load_strings
from ding_trex.demos.episodes import Demos
from ding_trex.demos.features import Observations
from ding_trex.demos.field_aliases import BOUNDARY_ROLES, Role
from ding_trex.demos.layouts.assembly import assemble_demos, require_consecutive_steps
from ding_trex.demos.layouts.boundaries import compute_episode_lengths, reject_unknown_indicators, sort_rows
from ding_trex.demos.layouts.columns import LIST_TYPES, Columns, get_shape, load_entries, sample_array
from ding_trex.demos.layouts.fields import Fields
from ding_trex.demos.layouts.first_axis import has_episode_axis
from ding_trex.demos.layouts.observations import read_observations, select_observation_columns
from ding_trex.demos.layouts.series import Series
from ding_trex.demos.read_options import ReadOptions
from ding_trex.errors import TrexError

_ID_KEYS = ("id", "name")
_OBSERVATION_ROLES = (Role.OBSERVATION, Role.NEXT_OBSERVATION)


def read_columns(
    columns: Columns, options: ReadOptions, names: Sequence[str] | None = None, *, are_episodes: bool = False
) -> Demos:
    """Read columns as episodes.

    Args:
        columns: Each holds all episodes: concatenated, stacked as (episodes, steps, ...), or as a list of episodes.
        options: What the caller states about the source.
        names: The episodes' names. By default they are the source's ids, if it has one for each episode.
        are_episodes: True if the first axis is known to index episodes.

    Returns:
        The demos, ranked if there are rewards or scores.

    Raises:
        TrexError: The columns are inconsistent, or their layout is ambiguous.
    """
    if not are_episodes and get_shape(columns.get("actions"))[1:-1] == (1,):  # Stable-Baselines3's environment axis
        arrays = {path: rows for path, rows in columns.items() if getattr(rows, "shape", ())[1:2] == (1,)}
        columns = columns | {path: rows[:, 0] for path, rows in arrays.items()}
    fields = Fields(columns, options)
    excluded_columns = select_observation_columns(fields)
    are_episodes = are_episodes or has_episode_axis(fields)
    shape = get_shape(fields[Role.OBSERVATION])
    are_lists = are_episodes and isinstance(fields[Role.OBSERVATION], LIST_TYPES)
    if are_lists and not names and Role.EPISODE not in fields:
        ids = next((load_strings(columns[key]) for key in _ID_KEYS if get_shape(columns.get(key)) == shape[:1]), ())
        names = ids if len(set(ids)) == shape[0] else None
    roles = [role for role in fields.keys if _is_series(fields, role, are_episodes)]
    for role in (*roles, *fields.keys.keys() & set(_OBSERVATION_ROLES)) if are_lists else ():
        _require_all_episodes(fields.keys[role], fields[role], names)
    observations, lengths = read_observations(fields, excluded_columns, are_episodes, names)
    series = {role: _read_series(fields, role, shape[0] if are_lists else None) for role in roles}
    if Role.EPISODE in series:
        series[Role.EPISODE], ids = _factorize_ids(series[Role.EPISODE])
        names = names or (ids if not are_episodes or len(ids) == shape[0] else None)
    if not are_episodes:
        if names and len(series[Role.EPISODE].values) == shape[0] and Role.LENGTHS not in series:
            series, order = sort_rows(series, names, "row {}".format)
            next_rows = None if observations.next_rows is None else trees.take(observations.next_rows, order)
            observations = replace(observations, rows=trees.take(observations.rows, order), next_rows=next_rows)
        lengths = compute_episode_lengths(series, observations, fields)
    elif not are_lists:
        reject_unknown_indicators(fields, (shape[0] * shape[1], shape[0] * (shape[1] - 1)))
    elif Role.NEXT_OBSERVATION in fields:
        first_episode = Observations(*(sample_array(fields[role][0]) for role in _OBSERVATION_ROLES))
        require_consecutive_steps(first_episode.find_discontinuities()[:-1])
    if Role.ACTION in fields and Role.REWARD not in fields and (are_lists or (len(lengths) == 1 and not are_episodes)):
        blocks = fields[Role.ACTION] if are_lists else [fields[Role.ACTION]]
        counts = np.array([(get_shape(_trim_missing(block)) or (1,))[0] for block in blocks])
        series[Role.ACTION] = Series(fields.keys[Role.ACTION], np.zeros(counts.sum()), counts)
    demos = assemble_demos(observations, lengths, series, tuple(names) if names else None)
    if Role.LENGTHS not in fields:
        _reject_zero_padding(demos)
    return demos


def _reject_zero_padding(demos: Demos) -> None:
    """Raise if an episode of continuous vectors ends with several rows of zeros."""
    rows, ends = demos.observations, (demos.starts + demos.lengths)[demos.lengths > 1]
    if getattr(rows, "ndim", 0) == 2 and rows.shape[1] > 1 and (rows[0] % 1).all():
        for end in ends[~(rows[ends - 1].any(axis=1) | rows[ends - 2].any(axis=1))][:1]:
            raise TrexError(
                f"the zeros up to row {end - 1} may be padding, or the unused part of a buffer. Remove those rows or, "
                "if they are observations, concatenate the episodes and add `lengths`."
            )


def _is_series(fields: Fields, role: Role, are_episodes: bool) -> bool:
    """Whether a role is read as a series. A step counter and an environment's index must have one number per row."""
    if role in (Role.STEP, Role.WORKER):
        shape = get_shape(fields[role])[are_episodes:]
        return shape > (0,) and shape[1:] in ((), (1,)) and sample_array(fields[role][0]).dtype.kind in "biuf"
    is_redundant = are_episodes and role in (Role.LENGTHS, Role.SPLIT_INDICES)
    return role not in (*_OBSERVATION_ROLES, Role.ACTION) and not is_redundant


def _require_all_episodes(key: str, column: Any, names: Sequence[str] | None) -> None:
    for index, block in enumerate(column if isinstance(column, LIST_TYPES) else ()):
        if block is None:
            raise TrexError(f"episode {names[index] if names else index} has no `{key}`. Give it to all or to none.")


def _read_series(fields: Fields, role: Role, episode_count: int | None) -> Series:
    """Concatenate a role's values. `episode_count` is given if a list may have one entry per episode."""
    key, column = fields.keys[role], fields[role]
    is_split = isinstance(column, LIST_TYPES) and len(column) == episode_count
    blocks = column if is_split else [column]
    blocks = [load_entries(_trim_missing(block) if role is Role.REWARD else block).ravel() for block in blocks]
    values = np.concatenate(blocks)
    if role in BOUNDARY_ROLES and role is not Role.SPLIT_INDICES and not values.size:
        raise TrexError(f"`{key}` is empty. Fill it in, or remove it.")
    try:
        values = values if role is Role.EPISODE else values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TrexError(f"`{key}` must hold numbers only ({error}).") from None
    return Series(key, values, np.array([len(block) for block in blocks]) if is_split else None)


def _trim_missing(values: Any) -> Any:
    """The record of the first or the final observation may have no reward or action."""
    is_list = isinstance(values, list) and values
    return values[values[0] is None : len(values) - (values[-1] is None)] if is_list else values


def _factorize_ids(ids: Series) -> tuple[Series, tuple[str, ...]]:
    """Replace episode ids by indices in order of first appearance, and return the ids as names."""
    _, first_rows, codes = np.unique(ids.values, return_index=True, return_inverse=True)
    return replace(ids, values=np.argsort(np.argsort(first_rows))[codes]), load_strings(ids.values[np.sort(first_rows)])
