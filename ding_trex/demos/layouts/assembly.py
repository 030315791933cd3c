"""Construction of `Demos` once the episode boundaries are known: final observations, terminations and ranking."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ding_trex import trees
from ding_trex.demos.episodes import Demos, validate_lengths
from ding_trex.demos.features import Observations
from ding_trex.demos.field_aliases import FLAG_ROLES, Role
from ding_trex.demos.layouts.boundaries import split_series
from ding_trex.demos.layouts.series import LocationFormatter, Series
from ding_trex.demos.layouts.target_leakage import drop_cost_features, log_clock_columns
from ding_trex.demos.ranking import RETURNS_SOURCE, ScoreRanking
from ding_trex.errors import TrexError

_STEP_COUNTING_ROLES = (Role.REWARD, Role.ACTION, *FLAG_ROLES, Role.END, Role.START, Role.LAST, Role.STEP, Role.EPISODE)


def assemble_demos(
    observations: Observations,
    lengths: np.ndarray,
    series: Mapping[Role, Series],
    names: tuple[str, ...] | None,
    format_location: LocationFormatter = "row {}".format,
) -> Demos:
    """Build demos from concatenated observations and their other fields.

    Args:
        observations: The concatenated rows. There may be a next observation for each row, or for each episode.
        lengths: The number of rows of each episode.
        series: The rewards, flags and scores, by role.
        names: The episodes' names, if the source has any.
        format_location: Names a row in an error message.

    Returns:
        The demos, ranked if `series` has rewards or scores.

    Raises:
        TrexError: A field does not match the observations, or has an invalid value.
    """
    lengths, episode_names = validate_lengths(lengths, observations.rows), names or range(len(lengths))
    series = split_series(series, lengths, episode_names, format_location)
    if Role.REWARD in series:
        observations = drop_cost_features(observations, lengths, series[Role.REWARD])
    has_final_row = _detect_final_rows(lengths, series, episode_names)
    rows, next_rows, ends = observations.rows, observations.next_rows, np.cumsum(lengths)
    if next_rows is not None and trees.count_rows(next_rows) == ends[-1]:
        require_consecutive_steps(np.delete(observations.find_discontinuities(), ends - 1))
        next_rows = trees.take(next_rows, ends - 1)
    if next_rows is not None and trees.count_rows(next_rows) == len(ends) and not np.any(has_final_row):
        has_final_row = np.isfinite(trees.to_matrix(next_rows)).all(axis=1)
        ends, final_rows = ends[has_final_row], trees.take(next_rows, has_final_row)
        rows = trees.map_tree(lambda leaf, final: np.insert(leaf, ends, final, axis=0), rows, final_rows)
        lengths = lengths + has_final_row
    attributes = {"feature_names": observations.feature_names, "excluded_columns": observations.excluded_columns}
    demos = _drop_placeholders(rows, lengths, has_final_row, Role.LAST in series, names=names, **attributes)
    log_clock_columns(demos)
    return _apply_scores(_apply_terminations(demos, series), series, episode_names)


def require_consecutive_steps(is_discontinuous: np.ndarray) -> None:
    """Check that the next observations agree with the order of the rows.

    Args:
        is_discontinuous: For steps inside episodes, whether the next observation differs from the following row.

    Raises:
        TrexError: Most of them differ.
    """
    if 2 * is_discontinuous.sum() > len(is_discontinuous):
        raise TrexError(
            "most next observations differ from the following step's observation, so the steps may be shuffled. "
            "Save them in order or, if they are in order, remove the next observations."
        )


def _detect_final_rows(
    lengths: np.ndarray, series: Mapping[Role, Series], names: Sequence[object]
) -> np.ndarray | None:
    """Per episode, whether it has one more row than steps. None if no field determines the number of steps."""
    if Role.LAST in series and not (Role.REWARD in series and series[Role.REWARD].last_values.any()):
        return np.ones(len(lengths), bool)  # RLDS gives the final observation a step of its own, with no reward
    steps = next((series[role] for role in _STEP_COUNTING_ROLES if role in series and series[role].is_per_step), None)
    if steps is None:
        return None
    if (is_mismatched := ~np.isin(lengths - steps.counts, (0, 1))).any():
        episode = int(is_mismatched.argmax())
        raise TrexError(
            f"episode {names[episode]} has {lengths[episode]} observations, but {steps.counts[episode]} entries "
            f"in `{steps.name}`. Give one entry for each step."
        )
    return lengths > steps.counts


def _drop_placeholders(rows: trees.Tree, lengths: np.ndarray, has_final_row: Any, is_rlds: bool, **extra: Any) -> Demos:
    """Build demos without the final observations that are NaN, zeros or the next episode's first."""
    ends, is_known = np.cumsum(lengths), has_final_row is not None
    has_final_row = has_final_row if is_known else np.ones(len(ends), bool)

    def build_demos(is_missing: np.ndarray) -> Demos:
        is_present = has_final_row & ~is_missing
        kept = trees.map_tree(lambda leaf: np.delete(leaf, ends[is_missing] - 1, 0), rows) if is_missing.any() else rows
        final_observations = is_present if is_present.any() != is_present.all() else bool(is_present[0])
        return Demos(kept, lengths - is_missing, final_observations=final_observations, **extra)

    indices = (ends - lengths, np.maximum(ends - 2, 0), ends - 1)
    first, previous, final = (trees.to_matrix(trees.take(rows, index)) for index in indices)
    is_candidate = has_final_row & (lengths > 1)
    is_missing = is_known & is_candidate & np.isnan(final).all(axis=1)
    if is_known and is_candidate.any():
        is_missing |= _find_reset_observations(first, previous, final, is_candidate & ~is_missing)
    demos = build_demos(is_missing)
    # Zeros are a placeholder, unless the states are discrete and may include that one.
    is_zero = is_candidate & ~is_missing & ~final.any(axis=1) & previous.any(axis=1)
    is_image = any(leaf.ndim > 2 for leaf in trees.get_leaves(rows).values())
    if is_zero.any() and (is_rlds or is_image or (final.shape[1] > 1 and (previous % 1).any())):
        return build_demos(is_missing | is_zero).replace(stored_ids=demos.ids)
    return demos


def _find_reset_observations(
    first: np.ndarray, previous: np.ndarray, final: np.ndarray, is_candidate: np.ndarray
) -> np.ndarray:
    """An auto-resetting environment returns the next episode's first observation instead of the final one."""
    initial_states = {row.tobytes() for row in first}
    is_initial_state = np.array([row.tobytes() in initial_states for row in final])
    is_reset = is_candidate & is_initial_state & (final != previous).any(axis=1)
    if 2 * is_reset.sum() >= is_candidate.sum():
        return is_candidate  # the successors of the last episodes were not recorded
    return is_reset & (len(initial_states) == len(first) and first.dtype.kind == "f")  # a repeated state may be final


def _apply_terminations(demos: Demos, series: Mapping[Role, Series]) -> Demos:
    is_done = series[Role.DONE].final_flags if Role.DONE in series else np.ones(len(demos), bool)
    if Role.TERMINATED in series:
        return demos.replace(terminated=series[Role.TERMINATED].final_flags)
    if Role.TRUNCATED in series:
        return demos.replace(terminated=is_done & ~series[Role.TRUNCATED].final_flags)
    if Role.DONE not in series or not is_done.any():
        return demos
    if Role.SUCCESS not in series and not is_done[demos.steps == demos.steps.max()].any():
        return demos.replace(terminated=is_done)  # the time limit did not set `done`
    succeeded = series[Role.SUCCESS].last_values == 1 if Role.SUCCESS in series else is_done
    terminated = demos.get_terminated() & (succeeded if succeeded.any() else is_done)
    return demos.replace(terminated=terminated, termination_inferred=is_done)


def _apply_scores(demos: Demos, series: Mapping[Role, Series], names: Sequence[object]) -> Demos:
    """Rank by ranks, grades, scores or rewards, in that order. A per-step score may be cumulative, so it comes last."""

    def read_scores(role: Role) -> np.ndarray:
        values = series[role].sums if role is Role.REWARD else series[role].last_values
        if not (is_finite := np.isfinite(values)).all():
            episode = int(is_finite.argmin())
            raise TrexError(
                f"episode {names[episode]} has the score {values[episode]} from `{series[role].name}`. "
                "Correct it or drop the episode."
            )
        return values

    if flags := series.get(Role.SUCCESS):
        demos = demos.replace(successes=np.bincount(flags.episode_indices, flags.values == 1, len(demos)) > 0)
    if Role.REWARD in series or Role.RETURN in series:
        demos = demos.with_returns(read_scores(Role.REWARD if Role.REWARD in series else Role.RETURN))
    if Role.RANK in series:
        return demos.replace(ranking=ScoreRanking.from_ranks(read_scores(Role.RANK)))
    if Role.GRADE in series:
        cells, grades = series[Role.GRADE].drop_missing(), series[Role.GRADE].last_values
        if (varying := cells.episode_indices[cells.values != grades[cells.episode_indices]]).size:
            raise TrexError(
                f"`{cells.name}` changes within episode {names[varying[0]]}, so it cannot rank episodes. "
                "Give each episode one value or, if it is a feature, name the features with `columns`."
            )
        return demos.replace(ranking=ScoreRanking(grades, cells.name))
    if Role.SCORE in series and not (demos.ranking and demos.ranking.pair_count and series[Role.SCORE].is_per_step):
        return demos.replace(ranking=ScoreRanking(read_scores(Role.SCORE), RETURNS_SOURCE))
    return demos
