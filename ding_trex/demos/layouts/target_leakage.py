"""Detection of target leakage by value: columns that copy the reward, the ranking or the clock."""

import math
import re

import numpy as np

from ding_trex import trees
from ding_trex.console import logger
from ding_trex.demos.episodes import Demos
from ding_trex.demos.features import Observations, select_features
from ding_trex.demos.layouts.series import Series
from ding_trex.demos.ranking import Ranking, ScoreRanking
from ding_trex.errors import TrexError

REWARD_COPY = "a monotone function of the reward"
_COST_NAME = re.compile(r"(?i)cost|penalt|loss")
_MIN_RANK_CORRELATION = 0.999
_MIN_AFFINE_CORRELATION = 1 - 1e-6
_MIN_TESTED_ROWS = 8
_MAX_TESTED_ROWS = 100_000
_ID_SUFFIX = re.compile(r"_(id|idx|index|no|number)$")
_COPY_TOLERANCE = 1e-3  # standard deviations
_MIN_CONCORDANCE = 0.97  # fraction of pairs
_MIN_ODDS_AGAINST_CHANCE = 100
_MAX_TESTED_PAIRS = 20_000


def find_exclusion_reason(column: Series, rewards: np.ndarray) -> str | None:
    """Test whether a column's values show that it is not a feature.

    Args:
        column: One value per row.
        rewards: The true reward of each row, or zeros if the table has none.

    Returns:
        The reason to exclude the column, or None to keep it.
    """
    values = column.values
    if np.isnan(values).any():
        is_per_episode = column.drop_missing().counts.max() <= 1 and np.median(column.counts) > 2
        return "filled in once per episode" if is_per_episode else None
    increments = np.diff(values)[column.remaining_counts[:-1] > 0]
    if _ID_SUFFIX.search(column.name) and np.unique(increments).tolist() in ([0], [1]):
        return "an id"
    if np.ptp(rewards := np.nan_to_num(rewards)) == 0:
        return None
    rows = np.arange(len(rewards))
    cumulative = np.cumsum(rewards)
    cumulative -= (cumulative - rewards)[rows - column.step_indices]
    reward_to_go = cumulative[rows + column.remaining_counts] - cumulative + rewards
    if any(_is_copy(values, target) for target in (rewards, cumulative, cumulative - rewards, reward_to_go)):
        return "the reward, or a sum of it, under another name"
    if any(_is_copy(-values, target) for target in (cumulative, cumulative - rewards, reward_to_go)):
        return REWARD_COPY
    is_high, is_rewarded = values == values.max(), rewards == rewards.max()
    are_binary = (is_high | (values == values.min())).all() and (is_rewarded | (rewards == rewards.min())).all()
    are_equivalent = (is_high == is_rewarded).all() or (is_high != is_rewarded).all()
    return "a flag that is the reward" if are_binary and are_equivalent and len(rows) > 2 else None


def is_reward_copy(values: np.ndarray, rewards: np.ndarray) -> bool:
    """Test whether a column is a monotone function of the reward, up to rounding.

    A feature of which the reward is only a coarser function, such as a position with a threshold, is not a copy.

    Args:
        values: One value per row. NaN is ignored.
        rewards: The true reward of each row. NaN is ignored.

    Returns:
        True if Spearman's correlation is nearly 1 or -1, or a non-binary column is a weakly monotone function.
    """
    pairs = np.stack([values[:_MAX_TESTED_ROWS], rewards[:_MAX_TESTED_ROWS]], dtype=np.float64)
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    if pairs.shape[1] < _MIN_TESTED_ROWS or not np.ptp(pairs, axis=1).all():
        return False
    if (np.diff(pairs[1]) >= 0).all() or (np.diff(pairs[1]) <= 0).all():  # any trend over time would match by rank
        return bool(abs(np.corrcoef(pairs)[0, 1]) >= _MIN_AFFINE_CORRELATION)
    ranks = [sum(np.searchsorted(np.sort(row), row, side) for side in ("left", "right")) for row in pairs]
    value_steps, reward_steps = np.diff(pairs[:, np.argsort(pairs[1])])
    is_function = not value_steps[reward_steps == 0].any() and np.count_nonzero(value_steps) > 1
    is_monotone = (value_steps >= 0).all() or (value_steps <= 0).all()
    return bool(abs(np.corrcoef(ranks)[0, 1]) >= _MIN_RANK_CORRELATION or (is_function and is_monotone))


def drop_cost_features(observations: Observations, lengths: np.ndarray, rewards: Series) -> Observations:
    """Exclude declared observations that have a name such as `cost` and are a monotone function of the reward.

    Args:
        observations: Concatenated rows.
        lengths: The number of rows of each episode.
        rewards: The true rewards, each of which belongs to the row at which its step starts.

    Returns:
        The remaining features.
    """
    columns = trees.get_leaves(observations.rows)
    if observations.feature_names and "" in columns and columns[""].ndim == 2:
        columns = dict(zip(observations.feature_names, columns[""].T, strict=False))
    reasons: dict[str, str] = {}
    for name, column in columns.items():
        if _COST_NAME.search(name) and column.size == len(column) and (rewards.counts <= lengths).all():
            rows = (np.cumsum(lengths) - lengths)[rewards.episode_indices] + rewards.step_indices
            reasons |= {name: REWARD_COPY} if is_reward_copy(column.ravel()[rows], rewards.values) else {}
    for name in reasons:
        logger.info(f"the feature `{name}` is excluded ({REWARD_COPY})")
    return observations.select_columns(None, reasons)


def log_clock_columns(demos: Demos) -> None:
    """Log each unnamed feature that increases by the same amount on every step. The policy may observe it too.

    Args:
        demos: Demos with vector observations. Others are not examined.
    """
    rows = demos.observations
    if demos.feature_names or demos.excluded_columns or getattr(rows, "ndim", 0) != 2 or rows.shape[1] < 2:
        return
    increments = np.diff(rows[:_MAX_TESTED_ROWS].astype(np.float64), axis=0)
    increments = np.delete(increments, demos.starts[1:][demos.starts[1:] <= len(increments)] - 1, axis=0)
    if len(increments) >= _MIN_TESTED_ROWS:
        for index in np.flatnonzero((increments[0] > 0) & np.isclose(increments, increments[0], 1e-2, 0).all(axis=0)):
            ranges = [f"{low}-{high}" for low, high in ((0, index - 1), (index + 1, rows.shape[1] - 1)) if low <= high]
            logger.info(
                f"column {index} of the observations is a clock: it increases by {increments[0, index]:g} per step. "
                f"Unless the policy observes it, exclude it with --columns {','.join(ranges)}"
            )


def drop_score_copies(demos: Demos) -> Demos:
    """Exclude inferred features that have one value per episode and order the episodes as the ranking does.

    Args:
        demos: Demos with their final ranking. Features that the user or the file declared are kept.

    Returns:
        The demos without those features.

    Raises:
        TrexError: No feature remains.
    """
    ranking, names = demos.ranking, demos.feature_names
    if not demos.features_inferred or ranking is None or not ranking.pair_count or not names:
        return demos
    rows, last_rows = demos.observations, demos.starts + demos.lengths - 1
    changes = rows[1:] != rows[:-1]
    changes[last_rows[:-1]] = False
    is_per_episode = ~changes.any(axis=0)
    if np.median(demos.lengths) > 2:  # the value may be written only on an episode's last row
        is_per_episode |= np.delete(rows == rows[0], last_rows, axis=0).all(axis=0)
    copies = [names[i] for i in np.flatnonzero(is_per_episode) if _is_concordant(rows[last_rows, i], ranking)]
    kept_names = [name for name in names if name not in copies]
    if not kept_names:
        raise TrexError(f"the only feature, `{copies[0]}`, is a copy of the ranking. Add the observations as columns.")
    reasons = dict.fromkeys(copies, "a copy of the score: one value per episode, in the ranking's order")
    log_exclusions(reasons)
    excluded_columns = {**demos.excluded_columns, **reasons}
    return select_features(demos, kept_names).replace(excluded_columns=excluded_columns, features_inferred=False)


def log_exclusions(reasons: dict[str, str]) -> None:
    """Log the columns that were excluded by value.

    Args:
        reasons: The reason for each column, by name.
    """
    for name, reason in reasons.items():
        logger.info(f"the column `{name}` is excluded ({reason}). To use it, name the features with `columns`.")


def _is_copy(values: np.ndarray, target: np.ndarray) -> bool:
    tolerance = _COPY_TOLERANCE * target.std()
    return bool(tolerance > 0 and np.abs(values - target).max() <= tolerance)


def _is_concordant(values: np.ndarray, ranking: Ranking) -> bool:
    """Whether per-episode `values` are an affine copy of the scores, or order the episodes alike beyond chance."""
    if isinstance(ranking, ScoreRanking) and values.std() > 0:
        scale = ranking.scores.std() / values.std() if ranking.level_count > 3 else 1  # 3 points may align by chance
        rescaled, target = scale * (values - values.mean()), ranking.scores - ranking.scores.mean()
        if _is_copy(rescaled, target) or _is_copy(-rescaled, target):
            return True
    worse, better = values[ranking.list_pairs(_MAX_TESTED_PAIRS, np.random.default_rng(0))].T
    concordant_count, untied_count = np.sum(better > worse), np.sum(better != worse)
    tie_sizes = np.unique(values, return_counts=True)[1]
    log_permutation_count = math.lgamma(len(values) + 1) - sum(math.lgamma(size + 1) for size in tie_sizes)
    is_significant = min(log_permutation_count, untied_count * math.log(2)) >= math.log(_MIN_ODDS_AGAINST_CHANCE)
    majority_count = max(concordant_count, untied_count - concordant_count)
    return bool(is_significant and majority_count >= _MIN_CONCORDANCE * untied_count)
