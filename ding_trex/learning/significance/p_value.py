"""The p-value of a fit: the Bonferroni combination of the tests that apply to its ranking.

The null hypothesis is that the ranking of distinct episodes is independent of their observations. Which tests apply
depends on the kinds of ranking and of reward, and never on the outcome of a test.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from ding_trex.demos import PairRanking, Ranking, ScoreRanking
from ding_trex.learning.significance.candidates import Candidates
from ding_trex.learning.significance.label_evidence import compute_log_e_value
from ding_trex.learning.significance.permutation import compute_candidate_p_value, compute_held_out_p_value
from ding_trex.learning.significance.random_effects import fit_random_effects
from ding_trex.learning.terms.estimator import TermEstimate
from ding_trex.learning.training_data import TrainingData
from ding_trex.reward.report import SIGNIFICANCE_LEVEL

_MAX_LABELS = 400
_INTERIM_LABEL_COUNTS = (20, 30, 40, 50, 60, 80, 100, 150, 200)
_SEED = 0  # fixed, so that the Monte Carlo error does not differ between the ranking page and `fit`
_DECISIVE_P_VALUE = SIGNIFICANCE_LEVEL / 4  # further tests could only lower it, and are skipped
_RATIO_WEIGHT = 0.8  # the Bonferroni weight of the likelihood ratio against random scores
_MIN_OUTCOME_COUNT = 10_000  # with fewer possible rankings, even a perfect one is rarely significant


def compute_p_value(
    data: TrainingData, estimate: TermEstimate | None, fold_scores: np.ndarray, *, has_network: bool
) -> float:
    """Test a fit against chance.

    Args:
        data: The demos, their ranking and their folds.
        estimate: The search for terms, or None if the reward is a network alone.
        fold_scores: (fits, episodes): the scores of each cross-validation fit.
        has_network: Whether a network is a part of the reward.

    Returns:
        An upper bound on the p-value, which is 1 without a strict preference.
    """
    sources = [source for source in data.ranking.sources if source.pair_count]
    score_sources = [source for source in sources if isinstance(source, ScoreRanking)]
    label_sources = [source for source in sources if isinstance(source, PairRanking)]
    validation = data.cross_validation

    @cache
    def get_candidates() -> Candidates:
        if estimate is not None:
            return Candidates.from_terms(estimate, data.given_terms.regressors)
        return Candidates.from_random_features(data.transitions, data.encoder, np.random.default_rng(_SEED))

    # Actively selected labels invalidate the held-out test. It reads them only for a network, which has no other.
    held_out_sources = (score_sources or (sources if has_network else [])) if validation.held_out else []
    tests: list[Callable[[np.random.Generator], float]] = []
    if held_out_sources:
        tests.append(lambda rng: compute_held_out_p_value(held_out_sources, validation, fold_scores, rng))
    if score_sources and (estimate is not None or not validation.held_out):
        tests.append(lambda rng: compute_candidate_p_value(score_sources, get_candidates(), rng))
    if label_sources:
        tests.append(lambda rng: _compute_label_p_value(label_sources, get_candidates(), estimate, rng))
    p_value = 1.0
    for test in tests:
        if p_value > _DECISIVE_P_VALUE:
            p_value = min(p_value, len(tests) * test(np.random.default_rng(_SEED)))
    return p_value


def is_too_small_to_test(ranking: Ranking) -> bool:
    """Check whether a ranking has too few possible outcomes for the test to tell signal from noise.

    Args:
        ranking: The preferences among distinct episodes.

    Returns:
        Whether the scores' distinct permutations, times 2 for each strict label, are fewer than 10,000.
    """
    log_outcome_count = 0.0
    for source in ranking.sources:
        if isinstance(source, PairRanking):
            log_outcome_count += source.pair_count * math.log(2)
        else:
            _, tie_sizes = np.unique(source.scores[source.comparison_counts > 0], return_counts=True)
            log_outcome_count += math.lgamma(tie_sizes.sum() + 1) - sum(map(math.lgamma, tie_sizes + 1))
    return log_outcome_count < math.log(_MIN_OUTCOME_COUNT)


def _compute_label_p_value(
    sources: Sequence[PairRanking], candidates: Candidates, estimate: TermEstimate | None, rng: np.random.Generator
) -> float:
    """Reject both coin flips and a consistent judge of something unobserved (an intersection-union test).

    Either of two tests rejects the latter. The likelihood ratio has power for a few labels per episode. With more,
    random scores explain the labels better than an imperfect formula does, and the permutation test has power.

    Labels of the most uncertain pairs add noise to the evidence of earlier labels. Both likelihood ratios are
    martingales under their null hypotheses, so they are also read after earlier labels, with no correction.
    """
    pairs = np.concatenate([source.pairs_in_label_order for source in sources])
    if len(pairs) > _MAX_LABELS:
        pairs = pairs[np.sort(rng.choice(len(pairs), _MAX_LABELS, replace=False))]
    p_value = 1.0
    for label_count in [len(pairs), *(count for count in _INTERIM_LABEL_COUNTS if count < len(pairs))]:
        rng = np.random.default_rng(_SEED)  # later labels must not change the Monte Carlo error of an interim result
        log_e_value = compute_log_e_value(pairs[:label_count], candidates, estimate, rng)
        coin_flip_p_value = math.exp(-max(log_e_value, 0))
        if coin_flip_p_value >= p_value:
            continue
        random_effects = fit_random_effects(pairs[:label_count], sources[0].episode_count, rng)
        random_scores_p_value = math.exp(min(random_effects.log_ratio - log_e_value, 0)) / _RATIO_WEIGHT
        if label_count == len(pairs) and random_scores_p_value > max(coin_flip_p_value, _DECISIVE_P_VALUE):
            # Win rates would not be exchangeable, since active selection depends on the observations.
            sampled_ranking = ScoreRanking(random_effects.score_draw)
            permutation_p_value = compute_candidate_p_value([sampled_ranking], candidates, rng) / (1 - _RATIO_WEIGHT)
            random_scores_p_value = min(random_scores_p_value, permutation_p_value)
        p_value = min(p_value, max(coin_flip_p_value, random_scores_p_value))
        if p_value <= _DECISIVE_P_VALUE:
            break
    return p_value
