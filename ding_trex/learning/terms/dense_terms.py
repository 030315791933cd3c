"""Dense terms, sum_i w_i x_i and -sum_i w_i (x_i - origin_i)^2, by Bayesian ridge regression over all features.

A sparse search misses them when each feature contributes little.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ding_trex.learning.regression import fit_regression
from ding_trex.learning.terms.event_term import fit_event_term
from ding_trex.learning.terms.feature_statistics import FeatureStatistics
from ding_trex.learning.terms.search import ModelSearch
from ding_trex.reward.basis import LINEAR, SQUARED_DISTANCE
from ding_trex.reward.inputs import make_centred_inputs
from ding_trex.reward.term_types import STEP
from ding_trex.reward.terms import Term


class DenseFit(NamedTuple):
    """A dense term, the terms that were fitted with it, and their joint log evidence minus the dense term's cost."""

    term: Term
    other_terms: tuple[Term, ...]
    log_evidence: float


def fit_dense_terms(search: ModelSearch, statistics: FeatureStatistics, cost: float) -> Iterator[DenseFit]:
    """Fit each dense term twice: with the best model's constants, and with its terms of other basis functions.

    With several features that describe a step, the only term is that of `fit_event_term`. A sum over an image's areas
    and positions can rank episodes by the accumulated effect of events, with the reward on the wrong steps.

    Args:
        search: The search so far. Its design matrix gains a column for each summand.
        statistics: The features' statistics.
        cost: The prior cost of a dense term, in nats.

    Returns:
        That term, or else the fits that are at least as probable as the best model.
    """
    best, design, feature_counts = search.models[0], search.design, search.config.dense_feature_counts
    constants = tuple(term for term in best.terms if not term.inputs)
    if len(statistics.step_features) >= feature_counts.start:
        term, log_evidence = fit_event_term(search, statistics.step_features, constants)
        if term.inputs:
            yield DenseFit(term, constants, log_evidence - cost)
        return
    features = np.setdiff1d(np.flatnonzero(statistics.is_usable), statistics.step_features).tolist()
    if len(features) not in feature_counts:
        return
    for basis, centres, convert_to_scales in (
        (LINEAR, np.zeros(statistics.count), lambda weights: weights),
        (SQUARED_DISTANCE, statistics.origin, lambda weights: np.sqrt(weights.clip(0))),
    ):
        inputs = make_centred_inputs(features, centres)
        summands = [Term(STEP, basis, (affine,)) for affine in inputs]
        design.add_terms(summands)
        for other_terms in dict.fromkeys([constants, tuple(term for term in best.terms if term.basis is not basis)]):
            columns = design[[*other_terms, *summands]]
            regression = fit_regression(search.likelihood, columns, np.zeros(len(columns)), len(other_terms))
            log_evidence = regression.log_evidence - cost
            if log_evidence - sum(search.costs[term] for term in other_terms) < best.log_posterior:
                continue
            coefficients = regression.weights[len(other_terms) :]
            scales = convert_to_scales(coefficients / design.stds[design.get_indices(summands)])
            order = np.argsort(-np.abs(coefficients))
            if weighted := tuple(
                inputs[index]._replace(scale=float(scales[index])) for index in order if scales[index]
            ):
                yield DenseFit(Term(STEP, basis, weighted), other_terms, log_evidence)
