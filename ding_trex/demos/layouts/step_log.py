"""The layout of a table with one row per step. This module imports pandas."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ding_trex.demos.episodes import Demos
from ding_trex.demos.features import NOT_SELECTED, Observations, find_feature_indices, stack_columns
from ding_trex.demos.field_aliases import ALIASES, BOUNDARY_ROLES, Role, format_names, normalize_name, normalize_text
from ding_trex.demos.layouts import table_columns, target_leakage
from ding_trex.demos.layouts.assembly import assemble_demos
from ding_trex.demos.layouts.boundaries import compute_episode_lengths, sort_rows
from ding_trex.demos.layouts.fields import Fields, find_role_keys, reject_reward_columns
from ding_trex.demos.layouts.series import Series
from ding_trex.demos.read_options import ReadOptions
from ding_trex.demos.tables.header import TableSchema
from ding_trex.demos.tables.table import Table, convert_arrow_table, read_table
from ding_trex.errors import TrexError

_UNPARSED_ROLES = (Role.OBSERVATION, Role.NEXT_OBSERVATION, Role.ACTION, Role.LENGTHS, Role.SPLIT_INDICES, Role.EPISODE)
_BOUNDARY_COLUMN_ROLES = set(BOUNDARY_ROLES) - {Role.SPLIT_INDICES}


def read_step_log(source: Any, options: ReadOptions) -> Demos:
    """Read a table with one row per step.

    Args:
        source: The path of a text table, or a `pyarrow.Table`.
        options: What the caller states about the source.

    Returns:
        The demos, with named features.

    Raises:
        TrexError: A cell is invalid, no column is a feature, or the episode boundaries are ambiguous.
    """
    table, options = _read_table(source, options)
    features, reasons = _select_features_by_name(table, options)
    series, names = _read_series(table, features)
    series, order = sort_rows(series, names, table.format_line) if names else (series, slice(None))
    line_numbers = table.frame.index.to_numpy()[order]
    all_next_columns = table_columns.find_next_columns(list(table.frame))
    next_columns = {name: next_name for name, next_name in all_next_columns.items() if name in features}
    values = {
        name: table.parse_numbers(name, allow_missing=True)[order] for name in (*features, *next_columns.values())
    }

    def stack_observations(columns: list[str]) -> Observations:
        rows, feature_names = stack_columns({table.titles[name]: values[name] for name in columns})
        has_next = next_columns.keys() >= set(columns)
        next_rows = stack_columns({name: values[next_columns[name]] for name in columns})[0] if has_next else None
        excluded = {
            title: reasons.get(name, NOT_SELECTED) for name, title in table.titles.items() if name not in columns
        }
        return Observations(rows, next_rows, feature_names, excluded)

    # With episode ids, the boundaries do not depend on the observations, so one column is enough.
    fields = Fields({field.name: field.values for field in series.values()}, replace(options, columns=None, fields={}))
    lengths = compute_episode_lengths(series, stack_observations(features[:1] if names else features), fields)
    _reject_summary_row(values, lengths, line_numbers)
    rewards = series[Role.REWARD].values if Role.REWARD in series else np.zeros(len(table))
    if Role.REWARD in series:
        series[Role.REWARD] = _drop_missing_rewards(series[Role.REWARD].split(lengths), line_numbers)

    def build_demos(observations: Observations) -> Demos:
        return assemble_demos(observations, lengths, series, names, lambda row: f"line {line_numbers[row]}")

    features_inferred = not options.columns and not table_columns.is_observation_name(features[0])
    stored_ids = None
    if features_inferred:
        leaks = _find_excluded_by_value({name: values[name] for name in features}, next_columns, rewards, lengths)
        target_leakage.log_exclusions({table.titles[name]: reason for name, reason in leaks.items()})
        # Ids in existing label files are hashed with such copies included.
        hashed = [name for name in features if leaks.get(name) in (None, target_leakage.REWARD_COPY)]
        features, reasons = _require_features([name for name in features if name not in leaks], table), reasons | leaks
        if not names and hashed != features and all(np.isfinite(values[name]).all() for name in hashed):
            stored_ids = build_demos(replace(stack_observations(hashed), feature_names=None)).ids
    observations = stack_observations(features)
    _reject_missing_cells(observations, Series("", line_numbers, lengths), names)
    demos = build_demos(observations)
    return demos.replace(features_inferred=features_inferred, stored_ids=stored_ids or demos.stored_ids)


def _read_table(source: Any, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """Read the table, and give the columns that `fields` names their conventional names."""
    paths = {role: tuple(map(normalize_name, keys)) for role, keys in options.fields.items()}

    def is_header(names: set[str]) -> bool:
        has_boundaries = not _BOUNDARY_COLUMN_ROLES.isdisjoint(find_role_keys(names))
        is_text = not any(name[:1].isdigit() for name in names)
        return has_boundaries or (is_text and bool(paths or options.allow_single_episode))

    schema = TableSchema(
        is_header,
        "a column `episode`, or `done` on each episode's last row, or name one as in --fields episode=COLUMN",
        id_columns=(*ALIASES[Role.EPISODE], *ALIASES[Role.WORKER], *paths.get(Role.EPISODE, ())),
    )
    table = read_table(source, schema) if isinstance(source, Path) else convert_arrow_table(source, schema)
    if missing := [name for names in paths.values() for name in names if name not in table.titles]:
        raise TrexError(
            f"`fields` names `{missing[0]}`, but its columns are {format_names(table.titles.values(), 40)}."
        )
    features = paths.pop(Role.OBSERVATION, ())
    reject_reward_columns((*(options.columns or ()), *features), options.fields)
    renamed = dict(zip(paths.pop(Role.NEXT_OBSERVATION, ()), (f"next_{name}" for name in features), strict=False))
    renamed |= {names[0]: ALIASES[role][0] for role, names in paths.items()}
    kept = {name: renamed.get(name, name) for name in table.titles if name in renamed or name not in renamed.values()}
    frame = table.frame[list(kept)].rename(columns=kept) if renamed else table.frame
    titles = {new_name: table.titles[name] for name, new_name in kept.items()}
    return Table(frame, titles, table.id_columns), replace(options, columns=options.columns or features)


def _reject_missing_cells(observations: Observations, lines: Series, names: tuple[str, ...] | None) -> None:
    """Raise for a feature that is not finite. An episode's last row may be blank, for a missing final observation."""
    is_invalid = ~np.isfinite(observations.rows)
    if is_invalid.any() and len(lines.values) == lines.counts.sum():
        is_invalid[np.isnan(observations.rows).all(axis=1) & (lines.remaining_counts == 0)] = False
        for row, column in np.argwhere(is_invalid)[:1]:
            episode = lines.episode_indices[row]
            raise TrexError(
                f"line {lines.values[row]}, in episode {names[episode] if names else episode}, has no finite number "
                f"for `{(observations.feature_names or ())[column]}`. Fill it in, or drop the episode."
            )


def _select_features_by_name(table: Table, options: ReadOptions) -> tuple[list[str], dict[str, str]]:
    """Return the feature columns, and the reason for each other column."""
    names = list(table.frame)
    if options.columns:
        return [names[index] for index in find_feature_indices(options.columns, list(table.titles.values()))], {}
    reasons = table_columns.find_excluded_columns(names)
    if "r" in names and "r" not in reasons and Role.REWARD not in find_role_keys(names):
        raise TrexError("the column `r` could be the reward or a feature. Pass --fields reward=r, or give `columns`.")
    reasons |= {name: "not numeric" for name in names if name not in reasons and not table.is_numeric(name)}
    features = [name for name in names if name not in reasons]
    next_columns = table_columns.find_next_columns(names)
    current_features = [name for name in features if name not in next_columns.values()]
    if next_columns.keys() >= set(current_features):
        reasons |= {next_columns[name]: Role.NEXT_OBSERVATION.value for name in current_features}
        features = current_features
    return table_columns.sort_numbered_names(_require_features(features, table)), reasons


def _require_features(features: list[str], table: Table) -> list[str]:
    if not features:
        raise TrexError(
            f"none of the columns {format_names(table.titles.values())} is a feature. "
            "Add the observations as obs_0, obs_1, ..., or name the features with `columns`."
        )
    return features


def _read_series(table: Table, features: list[str]) -> tuple[dict[Role, Series], tuple[str, ...] | None]:
    """Return the columns that have a role, and the episodes' names."""
    keys = find_role_keys(name for name in table.frame if name not in features and table.frame[name].notna().any())
    series: dict[Role, Series] = {}
    for role, key in keys.items():
        if role is Role.WORKER:
            series[role] = Series(key, table.factorize_column(key)[0])
        elif role not in _UNPARSED_ROLES and (role not in (Role.SUCCESS, Role.GRADE) or table.is_numeric(key)):
            series[role] = Series(
                key, table.parse_numbers(key, allow_missing=role is not Role.STEP).astype(float).ravel()
            )
        if role in (Role.DONE, Role.TERMINATED, Role.TRUNCATED):
            series[role].parse_flags(table.format_line)
    if Role.EPISODE not in keys:
        return series, None
    steps = series[Role.STEP].values if Role.STEP in series else None
    episodes, names = _merge_case_variants(*table.factorize_column(keys[Role.EPISODE]), steps)
    if steps is not None:
        _reject_mistyped_ids(table, episodes, names, steps)
    return series | {Role.EPISODE: Series(keys[Role.EPISODE], episodes)}, tuple(names)


def _drop_missing_rewards(rewards: Series, line_numbers: np.ndarray) -> Series:
    """Only the row of an episode's first or final observation may lack a reward."""
    is_inner_gap = np.isnan(rewards.values) & (rewards.remaining_counts > 0) & (rewards.step_indices > 0)
    if is_inner_gap.any():
        raise TrexError(f"line {line_numbers[is_inner_gap.argmax()]} has no reward. Fill it in.")
    lacks_both = rewards.counts - rewards.drop_missing().counts > 1
    values = np.where(lacks_both[rewards.episode_indices] & (rewards.step_indices == 0), 0, rewards.values)
    return replace(rewards, values=values).drop_missing()


def _merge_case_variants(
    episodes: np.ndarray, names: list[str], steps: np.ndarray | None
) -> tuple[np.ndarray, list[str]]:
    """Merge ids that differ only in letter case under their most frequent spelling, unless they share a step."""
    index_by_name: dict[str, int] = {}
    merged = np.array([index_by_name.setdefault(normalize_text(name), len(index_by_name)) for name in names])
    if len(index_by_name) == len(names):
        return episodes, names
    if steps is not None and len(np.unique(np.stack([merged[episodes], steps]), axis=1).T) < len(steps):
        return episodes, names
    spellings = {int(merged[code]): names[code] for code in np.argsort(np.bincount(episodes), kind="stable")}
    return merged[episodes], [spellings[index] for index in range(len(index_by_name))]


def _reject_mistyped_ids(table: Table, episodes: np.ndarray, names: list[str], steps: np.ndarray) -> None:
    """Raise for a one-row episode whose step is the one that the episode on an adjacent line lacks."""
    single_rows = np.flatnonzero(np.bincount(episodes)[episodes] == 1)
    if not len(single_rows) or len(np.unique(steps)) == len(steps):
        return
    present = set(zip(episodes.tolist(), steps.tolist(), strict=True))
    for row in single_rows:
        for neighbor in (neighbor for neighbor in (row - 1, row + 1) if 0 <= neighbor < len(steps)):
            if steps[neighbor] - steps[row] == neighbor - row and (episodes[neighbor], steps[row]) not in present:
                raise TrexError(
                    f"{table.format_line(row)} is the only line of episode {names[episodes[row]]!r}, and has the step "
                    f"that episode {names[episodes[neighbor]]!r} lacks. Correct its id, or delete the line."
                )


def _reject_summary_row(values: dict[str, np.ndarray], lengths: np.ndarray, line_numbers: np.ndarray) -> None:
    """Raise if the last episode is one row that holds the sum or the mean of a column, whatever its label."""
    if lengths[-1] > 1 or len(line_numbers) < 4:
        return
    for column in values.values():
        summaries = np.array([column[:-1].sum(axis=0), column[:-1].mean(axis=0)])
        if column.ndim == 1 and column[-1] not in column[:-1] and np.isclose(summaries, column[-1], rtol=1e-4).any():
            raise TrexError(
                f"line {line_numbers[-1]} is a total or an average of the lines above it, not a step. Delete it."
            )


def _find_excluded_by_value(
    values: dict[str, np.ndarray], next_columns: dict[str, str], rewards: np.ndarray, lengths: np.ndarray
) -> dict[str, str]:
    """Return the reason for each column whose values show that it is not a feature."""
    series = {name: Series(name, column, lengths) for name, column in values.items() if column.ndim == 1}
    reasons = {}
    for name, column in series.items():
        if reason := target_leakage.find_exclusion_reason(column, rewards):
            reasons[name] = reason
        elif name not in next_columns.values() and target_leakage.is_reward_copy(column.values, rewards):
            reasons[name] = target_leakage.REWARD_COPY
    for name, next_name in next_columns.items():
        if name in series and next_name in series:
            inner = series[name].remaining_counts[:-1] > 0
            if inner.any() and np.allclose(values[next_name][:-1][inner], values[name][1:][inner]):
                reasons[next_name] = f"the next value of `{name}`"
    return reasons
