"""A weighted sum of many step features, such as the counts of events in images, by iteratively reweighted ridge.

One event shows in several noisy counts. A sparse search takes too few of them, and ridge regression gives a weight to
every other count too. Scaling each prior variance by the weight's magnitude approximates the lasso's Laplace prior.
"""

import numpy as np

from ding_trex.learning.regression import fit_regression
from ding_trex.learning.terms.search import ModelSearch
from ding_trex.reward.basis import LINEAR
from ding_trex.reward.inputs import AffineInput
from ding_trex.reward.term_types import STEP
from ding_trex.reward.terms import Term

_KEPT_FEATURE_COUNTS = (200, 100, 50)  # in each reweighted fit


def fit_event_term(search: ModelSearch, features: list[int], other_terms: tuple[Term, ...]) -> tuple[Term, float]:
    """Fit the term.

    Args:
        search: The search so far. Its design matrix gains a column for each feature.
        features: The indices of the step features.
        other_terms: The terms that are fitted with it.

    Returns:
        The term, and the log evidence of the first ridge regression. The later ones have a prior that is fitted to
        the ranking, so their evidence would be optimistic.
    """
    design, other_count = search.design, len(other_terms)
    summands = [Term(STEP, LINEAR, (AffineInput(feature),)) for feature in features]
    design.add_terms(summands)
    other_columns, columns = design[other_terms], design[summands]

    def fit_weights(scaled_columns: np.ndarray, initial_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        fit = fit_regression(
            search.likelihood, np.vstack([other_columns, scaled_columns]), initial_weights, other_count
        )
        return fit.weights[:other_count], fit.weights[other_count:], fit.log_evidence

    other_weights, weights, log_evidence = fit_weights(columns, np.zeros(other_count + len(columns)))
    kept = np.arange(len(features))
    for count in _KEPT_FEATURE_COUNTS:
        largest = np.argsort(-np.abs(weights), kind="stable")[: min(count, np.count_nonzero(weights))]
        kept, weights = kept[largest], weights[largest]
        if not len(kept):
            break
        prior_stds = np.sqrt(np.abs(weights) / np.abs(weights).mean())
        initial_weights = np.append(other_weights, weights / prior_stds)
        other_weights, weights, _ = fit_weights(columns[kept] * prior_stds[:, None], initial_weights)
        weights = weights * prior_stds
    scales = weights / design.stds[design.get_indices(summands)][kept]
    inputs = (AffineInput(features[kept[index]], scale=float(scales[index])) for index in np.argsort(-np.abs(weights)))
    return Term(STEP, LINEAR, tuple(affine for affine in inputs if affine.scale)), log_evidence
