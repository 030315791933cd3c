"""Builds the report of a fit: its p-value, and the estimate of its accuracy that suits the ranking."""

import numpy as np

from ding_trex.demos import ScoreRanking
from ding_trex.learning.significance.accuracy import estimate_formula_accuracy, estimate_network_accuracy
from ding_trex.learning.significance.p_value import compute_p_value, is_too_small_to_test
from ding_trex.learning.terms.estimator import TermEstimate
from ding_trex.learning.training_data import TrainingData
from ding_trex.reward.report import SIGNIFICANCE_LEVEL, FitReport

_MAX_KEPT_P_VALUE = 0.1


def assess_fit(
    data: TrainingData, estimate: TermEstimate | None, network_scores: np.ndarray | None = None
) -> FitReport:
    """Test a fit against chance, and estimate its accuracy on random pairs of episodes.

    Args:
        data: The demos and their ranking.
        estimate: The search for terms, or None if the reward is a network alone.
        network_scores: (fits, episodes): the scores of each fold's reward, if that includes a network.

    Returns:
        The report, to which `TrainingData.build_reward` adds the form, the losses and the notes.
    """
    if network_scores is None:
        assert estimate is not None
        fold_scores = estimate.fold_scores + estimate.fold_heuristic_scores
    else:
        fold_scores = network_scores
    p_value = compute_p_value(data, estimate, fold_scores, has_network=network_scores is not None)
    validation = data.cross_validation
    # A label file does not record how its pairs were selected, so they are never taken to be random.
    has_scores = any(isinstance(source, ScoreRanking) and source.pair_count for source in data.ranking.sources)
    has_too_little_data = is_too_small_to_test(data.ranking)
    held_out = validation.held_out and has_scores and not has_too_little_data
    is_estimated = not held_out and (validation.held_out or estimate is not None)
    if not is_estimated:
        accuracy = validation.evaluate_accuracy(fold_scores)
    elif estimate is not None and network_scores is None:
        accuracy = estimate_formula_accuracy(estimate.average, p_value, estimate.heuristic_scores)
    else:
        accuracy = estimate_network_accuracy(data, fold_scores, p_value)
    return FitReport(
        form="",
        episodes=len(data.order),
        accuracy=accuracy,
        held_out=held_out,
        beats_chance=p_value <= SIGNIFICANCE_LEVEL,
        losses=[],
        seed=data.seed,
        p_value=p_value,
        is_accuracy_estimated=is_estimated,
        has_too_little_data=has_too_little_data,
    )


def is_chance_fit(report: FitReport) -> bool:
    """Check whether a formula is to be discarded as noise.

    A nearly significant one is kept for `allow_chance`, and so is one whose ranking is too small to show anything.

    Args:
        report: The result of `assess_fit`.

    Returns:
        Whether the p-value exceeds 0.1 although the ranking is large enough to test.
    """
    return report.p_value is not None and report.p_value > _MAX_KEPT_P_VALUE and not report.has_too_little_data
