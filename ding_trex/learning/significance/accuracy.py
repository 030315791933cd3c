"""A model-based estimate of the accuracy on random pairs, where held-out preferences are too few or not random.

    accuracy = 1/2 + P(signal) * (E[P(the judge agrees with the reward on a random pair | scores)] - 1/2)

The expectation is over the posterior of the scores. Selecting pairs by earlier labels does not bias a posterior, but
it lowers the accuracy on the selected pairs to about 1/2. The Bayes factor for a signal is taken to be 1 / p.
"""

import numpy as np

from ding_trex.learning.config import LikelihoodConfig
from ding_trex.learning.cross_validation import compute_midranks
from ding_trex.learning.likelihood import Likelihood, apply_algebraic_link
from ding_trex.learning.regression import fit_regression
from ding_trex.learning.significance.candidates import normalise_rows
from ding_trex.learning.terms.model_averaging import ModelAverage
from ding_trex.learning.training_data import TrainingData

_SAMPLE_COUNT = 100
_PAIR_COUNT = 2000
_SEED = 0
_SIGNAL_PRIOR_ODDS = 0.5


def estimate_formula_accuracy(average: ModelAverage, p_value: float, heuristic_scores: np.ndarray | float) -> float:
    """Estimate a formula's accuracy from the posterior over its terms and weights.

    Args:
        average: The posterior, conditional on a signal.
        p_value: The p-value of the fit.
        heuristic_scores: (episodes,): what heuristics add to the posterior mean.

    Returns:
        The expected fraction of random pairs on which the judge agrees with the formula.
    """
    rng = np.random.default_rng(_SEED)
    samples = (average.sample_coefficients(rng) for _ in range(_SAMPLE_COUNT))
    score_draws = np.array([coefficients @ model.regression.columns for model, coefficients in samples])
    return _compute_expected_accuracy(average.scores + heuristic_scores, score_draws, p_value)


def estimate_network_accuracy(data: TrainingData, fold_scores: np.ndarray, p_value: float) -> float:
    """Estimate a network's accuracy by regressing the labels on its out-of-fold margins (Platt scaling).

    Args:
        data: The demos, with held-out folds.
        fold_scores: (fits, episodes): the scores of each fold's fit.
        p_value: The p-value of the fit.

    Returns:
        The expected fraction of random pairs on which the judge agrees with the out-of-fold scores.
    """
    predictions = data.cross_validation.select_out_of_fold(compute_midranks(fold_scores))
    is_tested = ~np.isnan(predictions)
    scores = np.zeros(len(predictions))
    scores[is_tested] = normalise_rows(predictions[is_tested]) * np.sqrt(is_tested.sum())
    likelihood = Likelihood(data.ranking, np.random.default_rng(_SEED), is_tested, LikelihoodConfig())
    calibrated_scores = fit_regression(likelihood, scores[None], np.zeros(1)).scores
    return _compute_expected_accuracy(scores[is_tested], calibrated_scores[None, is_tested], p_value)


def _compute_expected_accuracy(scores: np.ndarray, score_draws: np.ndarray, p_value: float) -> float:
    """`scores` (episodes,) order the pairs, and `score_draws` (samples, episodes) are the judge's, in log-odds."""
    first, second = np.random.default_rng(_SEED).integers(len(scores), size=(2, _PAIR_COUNT))
    predicted_signs = np.sign(scores[second] - scores[first])
    expected_signs, _ = apply_algebraic_link((score_draws[:, second] - score_draws[:, first]) / 2)
    agreement = (expected_signs.mean(axis=0) @ predicted_signs) / max(np.count_nonzero(first != second), 1)
    signal_odds = _SIGNAL_PRIOR_ODDS * (1 - p_value)
    return float(0.5 + signal_odds / (signal_odds + p_value) * agreement / 2)
