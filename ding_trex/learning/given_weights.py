"""The scale of the learned terms relative to the terms that have a given weight.

A given weight is the term's weight in the final reward, so the other terms are expressed in the user's units. One such
unit is worth u log-odds. If the ranking supports the weighted terms, u is their fitted coefficient. Otherwise u is the
root mean square of the other terms' rewards, which gives those the scale that they would have alone.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ding_trex.learning.config import SIGNIFICANT_LOG_BAYES_FACTOR
from ding_trex.learning.formula_builder import build_formula
from ding_trex.learning.heuristics import RewardHeuristic
from ding_trex.learning.regression import fit_regression
from ding_trex.learning.terms.estimator import TermEstimate
from ding_trex.learning.terms.search import Model
from ding_trex.learning.training_data import TrainingData
from ding_trex.reward.terms import Term


def calibrate_given_weights(
    data: TrainingData, estimate: TermEstimate, heuristics: Sequence[RewardHeuristic]
) -> tuple[TermEstimate, float]:
    """Choose the log-odds per unit of the given weights, and add a note on the choice to `data.notes`.

    Args:
        data: The demos and the given terms.
        estimate: The pruned estimate.
        heuristics: The heuristics for the formula.

    Returns:
        The estimate, whose cross-validation scores use the chosen unit, and that unit.
    """
    regressor, average = data.given_terms.fixed_regressor, estimate.average
    if not data.given_terms.fixed:
        return estimate, 1.0
    if regressor is not None and _is_supported(regressor, average.models[0]):
        data.notes.append("the ranking supports the terms with a given weight, and any others are in their units")
        return estimate, average.compute_weights()[regressor]

    other_terms = build_formula(data, estimate, heuristics, given_unit=0.0)
    unit = data.compute_reward_rms(other_terms.evaluate)
    data.notes.append(
        "the ranking does not significantly support the terms with a given weight"
        + (", so they are added to the others, whose rewards have a root mean square of 1" if unit else "")
    )
    unit = unit or 1.0
    if regressor is None:
        return estimate, unit
    coefficient = unit / average.compute_weights({regressor: 1.0})[regressor]
    full, *folds = (
        each.replace_coefficients(each.coefficients | {regressor: coefficient})
        for each in (average, *estimate.fold_averages)
    )
    return dataclasses.replace(estimate, average=full, fold_averages=tuple(folds)), unit


def _is_supported(term: Term, model: Model) -> bool:
    """Test the Bayes factor for one term of a model. A Wald test has no power on a nearly separable ranking."""
    full, index = model.regression, model.terms.index(term)
    reduced = fit_regression(full.likelihood, np.delete(full.columns, index, axis=0), np.zeros(len(model.terms) - 1))
    return full.log_evidence - reduced.log_evidence >= SIGNIFICANT_LOG_BAYES_FACTOR
