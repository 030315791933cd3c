"""Monte Carlo permutation tests of the null hypothesis that the episodes' ranks are exchangeable.

    p = (1 + the number of permutations whose statistic reaches the observed one) / (1 + the number of permutations)

The p-value is exact for any number of episodes and any pattern of ties.
"""

from collections.abc import Sequence

import numpy as np

from ding_trex.demos.ranking import RankingSource
from ding_trex.learning.cross_validation import CrossValidation, compute_midranks
from ding_trex.learning.significance.candidates import Candidates, normalise_rows

_PERMUTATION_COUNT = 999
_MAX_EPISODES = 1024
_FORMULA_COUNT = 500
_FOLD_VARIANCE_INFLATION = 2  # two folds test each other's fits, so every pair of folds can count twice
_MAX_EXPLAINED_VARIANCE = 0.99  # keeps the statistic of a perfect correlation finite
_TIE_TOLERANCE = 1e-4  # float32 rounding must not break a tie between two statistics


def compute_candidate_p_value(
    sources: Sequence[RankingSource], candidates: Candidates, rng: np.random.Generator
) -> float:
    """Test whether any candidate, or any of a sample of formulas, correlates with the ranks.

    The statistic is a Bayes factor: the sum over these columns of prior * (1 - correlation^2)^(-(n - 1) / 2). It is
    recomputed for each permutation, which accounts for the number of columns.

    Args:
        sources: Rankings of the same episodes.
        candidates: The columns.
        rng: Samples the formulas and the permutations.

    Returns:
        The p-value.
    """
    episodes, responses, strata = _compute_responses(sources, np.zeros(sources[0].episode_count))
    if not len(candidates.columns) or not responses.any():
        return 1.0
    columns = candidates.columns[:, episodes]
    formulas = candidates.sample_formulas(_FORMULA_COUNT, rng) @ columns
    # A column's ranks are robust to heavy tails, and its values can single out a few winners.
    columns = np.vstack([columns, compute_midranks(columns), compute_midranks(formulas)], dtype=np.float32)
    log_prior = np.r_[np.tile(candidates.log_prior, 2), np.full(_FORMULA_COUNT, -np.log(_FORMULA_COUNT))]
    is_one_sided = np.r_[np.tile(candidates.is_non_negative, 2), np.ones(_FORMULA_COUNT, bool)]

    correlations = _permute_within_strata(normalise_rows(responses), strata, rng) @ normalise_rows(columns).T
    np.maximum(correlations, np.where(is_one_sided, 0, -1).astype(np.float32), out=correlations)
    log_bayes_factors = -(len(episodes) - 1) / 2 * np.log(1 - _MAX_EXPLAINED_VARIANCE * np.square(correlations))
    summands = log_bayes_factors + log_prior.astype(np.float32)
    largest = summands.max(axis=1)
    statistics = largest + np.log(np.exp(summands - largest[:, None]).sum(axis=1))
    return float(np.mean(statistics >= statistics[0] - _TIE_TOLERANCE))


def compute_held_out_p_value(
    sources: Sequence[RankingSource], validation: CrossValidation, fold_scores: np.ndarray, rng: np.random.Generator
) -> float:
    """Test whether the out-of-fold scores correlate with the ranks, by permuting the ranks within each fold.

    The fits are not repeated. The null distribution is widened for the dependence between them, so this p-value is
    approximate.

    Args:
        sources: Rankings of the same episodes.
        validation: The folds.
        fold_scores: (fits, episodes): the scores of each fold's fit.
        rng: Samples the permutations.

    Returns:
        The p-value.
    """
    predictions = validation.select_out_of_fold(compute_midranks(fold_scores))
    episodes, responses, strata = _compute_responses(sources, np.where(np.isnan(predictions), np.nan, validation.folds))
    if not responses.any():
        return 1.0
    statistics = _permute_within_strata(normalise_rows(responses), strata, rng) @ normalise_rows(predictions[episodes])
    return float(
        np.mean(statistics >= min(statistics[0], statistics[0] / _FOLD_VARIANCE_INFLATION**0.5) - _TIE_TOLERANCE)
    )


def _compute_responses(
    sources: Sequence[RankingSource], folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the tested episodes, their standardised win rates, and their strata. A fold of NaN is not tested.

    A stratum has the episodes of one fold that the same sources rank. The responses are centred within each.
    """
    counts = np.array([source.comparison_counts for source in sources])
    win_rates = np.array([source.win_rates for source in sources])
    responses = ((win_rates - 0.5) * np.sqrt(counts)).sum(axis=0)
    episodes = np.flatnonzero(counts.any(axis=0) & ~np.isnan(folds))
    if len(episodes) > _MAX_EPISODES:
        deviations = np.abs(responses[episodes] - responses[episodes].mean())
        episodes = episodes[np.argsort(-deviations, kind="stable")[:_MAX_EPISODES]]
    _, strata = np.unique(np.vstack([counts > 0, folds])[:, episodes], axis=1, return_inverse=True)
    means = np.bincount(strata, responses[episodes]) / np.bincount(strata)
    return episodes, (responses[episodes] - means[strata]).round(12), strata


def _permute_within_strata(responses: np.ndarray, strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return (1 + permutations, episodes), in which row 0 is not permuted."""
    rows = np.tile(responses.astype(np.float32), (1 + _PERMUTATION_COUNT, 1))
    for stratum in range(strata.max() + 1):
        is_member = strata == stratum
        rows[1:, is_member] = rng.permuted(rows[1:, is_member], axis=1)
    return rows
