"""Turns an estimate into the formula of a reward: applies heuristics, samples the ensemble, writes the text."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ding_trex.learning.heuristics import FormulaDraft, RewardHeuristic, apply_heuristics
from ding_trex.learning.terms.design_matrix import compute_episode_sums
from ding_trex.learning.terms.estimator import TermEstimate
from ding_trex.learning.terms.model_averaging import group_near_duplicates
from ding_trex.learning.training_data import TrainingData
from ding_trex.reward.basis import CONSTANT
from ding_trex.reward.expressions import quote_name
from ding_trex.reward.formula import Formula, FormulaTerm, Origin
from ding_trex.reward.terms import STEP_CONSTANT, Term
from ding_trex.reward.transitions import Transitions


class _Group(NamedTuple):
    """Near-duplicate terms of one origin, with their weights in log-odds."""

    weights: dict[Term, float]
    origin: Origin
    inclusion_probability: float | None = None
    is_fitted: bool = True

    @property
    def first_term(self) -> Term:
        return next(iter(self.weights))


def prune_estimate(estimate: TermEstimate, heuristics: Sequence[RewardHeuristic]) -> TermEstimate:
    """Apply each heuristic's `prune_average` to the full fit and to every fold.

    Args:
        estimate: The estimator's result.
        heuristics: The heuristics, in order.

    Returns:
        A copy with the pruned averages.
    """
    averages = [estimate.average, *estimate.fold_averages]
    for heuristic in heuristics:
        averages = [heuristic.prune_average(average) for average in averages]
    return dataclasses.replace(estimate, average=averages[0], fold_averages=tuple(averages[1:]))


def add_heuristic_scores(
    estimate: TermEstimate, heuristics: Sequence[RewardHeuristic], discount: float
) -> TermEstimate:
    """Apply the heuristics to each fold as to the full fit, so that the accuracy describes the final reward.

    Args:
        estimate: The result of `prune_estimate`.
        heuristics: The heuristics, in order.
        discount: The policy's discount factor.

    Returns:
        A copy with `heuristic_scores` and `fold_heuristic_scores`.
    """
    full, *folds = (
        apply_heuristics(dataclasses.replace(estimate, average=average), heuristics, discount).scores - average.scores
        for average in (estimate.average, *estimate.fold_averages)
    )
    return dataclasses.replace(estimate, heuristic_scores=full, fold_heuristic_scores=np.array(folds or [full]))


def build_formula(
    data: TrainingData,
    estimate: TermEstimate,
    heuristics: Sequence[RewardHeuristic],
    given_unit: float,
    scale: float = 1.0,
    offset: float = 0.0,
    total_importance: float = 1.0,
) -> Formula:
    """Build an ensemble whose mean is `scale * (given terms + learned terms + heuristic terms) + offset`.

    Args:
        data: Gives the options, the given terms and the random state.
        estimate: The result of `prune_estimate`.
        heuristics: The heuristics whose `apply` is called, in order.
        given_unit: The log-odds per unit of a given weight.
        scale: A positive factor.
        offset: A constant per step.
        total_importance: The formula's part of the whole reward, from 0 to 1.

    Returns:
        The formula, which starts with the terms that have a given weight. Its members deviate from their mean as
        posterior samples do, except in those terms.
    """
    draft = apply_heuristics(estimate, heuristics, data.options.discount)
    groups = _group_terms(data, draft, given_unit, offset / scale)
    magnitudes = _compute_return_stds(groups, data.transitions)
    importances = total_importance * magnitudes / (magnitudes.sum() or 1)
    order = sorted(range(len(groups)), key=lambda index: _get_sort_key(groups[index], importances[index]))

    writer = _TermWriter(data)
    for term in data.given_terms.fixed:
        writer.terms.append(dataclasses.replace(term, weight=scale * given_unit * term.weight))
    for index in order:
        writer.add_group(groups[index], index, float(importances[index]), scale)
    deviations = writer.add_samples([draft.average.sample_weights(data.rng) for _ in range(data.options.ensemble_size)])

    fitted = np.array([group.is_fitted for group in groups], bool)
    is_control_cost = np.array([group.first_term.basis.is_control_cost for group in groups], bool)
    control_cost_fraction = magnitudes[fitted & is_control_cost].sum() / (magnitudes[fitted].sum() or 1)
    control_cost_importance = float(total_importance * control_cost_fraction)
    return Formula(writer.terms, data.feature_map.names, scale * deviations, control_cost_importance)


class _TermWriter:
    """Converts the search's terms to expressions."""

    def __init__(self, data: TrainingData) -> None:
        self.terms: list[FormulaTerm] = []
        self._given_terms, self._transitions = data.given_terms, data.transitions
        self._names = data.feature_map.names
        self._quoted_names = list(map(quote_name, self._names))

    def add_group(self, group: _Group, group_index: int, importance: float, scale: float) -> None:
        if group.first_term == self._given_terms.fixed_regressor:
            self._divide_among_fixed_terms(importance)
            return
        for index, (term, weight) in enumerate(group.weights.items()):
            factor, written = self._write_term(term)
            self.terms.append(
                dataclasses.replace(
                    written,
                    weight=float(scale * factor * weight),
                    origin=group.origin,
                    inclusion_probability=group.inclusion_probability,
                    importance=None if index else importance,
                    group=group_index,
                )
            )

    def add_samples(self, samples: Sequence[Mapping[Term, float]]) -> np.ndarray:
        """Add each term that only a sample has, with a weight of 0. Return the samples' deviations from their mean."""
        indices = {(term.type, term.expression): index for index, term in enumerate(self.terms) if term.weight}
        entries = []
        for member, sample in enumerate(samples):
            for term in sample:
                if term != self._given_terms.fixed_regressor:
                    factor, written = self._write_term(term)
                    index = indices.setdefault((written.type, written.expression), len(self.terms))
                    if index == len(self.terms):
                        self.terms.append(written)
                    entries.append((member, index, factor * sample[term]))
        weights = np.zeros((len(samples), len(self.terms)))
        for member, index, weight in entries:
            weights[member, index] += weight
        return weights - weights.mean(axis=0)

    def _write_term(self, term: Term) -> tuple[float, FormulaTerm]:
        """Return the factor on the term's weight, and the term as text with a weight of 0."""
        if given := self._given_terms.estimated.get(term):
            return given.weight, dataclasses.replace(given, weight=0.0)
        factor, expression = term.to_expression(self._quoted_names)
        return factor, FormulaTerm(term.type, expression, 0.0, "learned")

    def _divide_among_fixed_terms(self, importance: float) -> None:
        formula, transitions = Formula(self._given_terms.fixed, self._names), self._transitions
        sums = transitions.sum_by_episode(lambda steps: formula.evaluate_terms(*transitions[steps]).T)
        magnitudes = np.abs(formula.weights) * sums.std(axis=0)
        for index, fraction in enumerate((magnitudes / magnitudes.sum()).tolist()):
            self.terms[index] = dataclasses.replace(self.terms[index], importance=importance * fraction)


def _group_terms(data: TrainingData, draft: FormulaDraft, given_unit: float, step_offset: float) -> list[_Group]:
    """Partition the draft. A learned term whose coefficient a heuristic has changed has the origin `heuristic`."""
    average, original = draft.average, draft.estimate.average.coefficients
    weights = average.compute_weights()
    weights[STEP_CONSTANT] = weights.get(STEP_CONSTANT, 0.0) + step_offset
    if regressor := data.given_terms.fixed_regressor:
        weights[regressor] = given_unit
    groups = [_Group({term: weights.pop(term, 0.0)}, "given") for term in data.given_terms.regressors]
    for terms in group_near_duplicates(filter(weights.get, weights)):
        is_changed = any(average.coefficients.get(term) != original.get(term) for term in terms)
        # A constant that no model contains only undoes the centring of the other terms.
        is_selected = terms[0] in average.coefficients
        probability = draft.estimate.compute_bagged_inclusion_probability(terms[0]) if is_selected else None
        origin: Origin = "heuristic" if is_changed else "learned"
        groups.append(_Group({term: weights[term] for term in terms}, origin, probability))
    added = draft.heuristic_weights
    for terms in group_near_duplicates(filter(added.get, added)):
        groups.append(_Group({term: added[term] for term in terms}, "heuristic", is_fitted=False))
    return groups


def _compute_return_stds(groups: Sequence[_Group], transitions: Transitions) -> np.ndarray:
    """Compute each group's standard deviation over the episodes' returns.

    As in the fit, a fitted term's mean per step or per termination counts towards the constant of its type.
    """
    sums = np.zeros((len(groups), len(transitions.step_counts)))
    for index, group in enumerate(groups):
        sums[index] = np.fromiter(group.weights.values(), float) @ compute_episode_sums([*group.weights], transitions)
    fitted = {index: group.first_term for index, group in enumerate(groups) if group.is_fitted}
    constant_indices = {term.type: index for index, term in fitted.items() if term.basis is CONSTANT}
    for index, term in fitted.items():
        occurrences = term.type.count_occurrences(transitions)
        if term.basis is not CONSTANT and term.type in constant_indices and occurrences is not None:
            mean_part = sums[index].sum() / max(occurrences.sum(), 1) * occurrences
            sums[index] -= mean_part
            sums[constant_indices[term.type]] += mean_part
    return sums.std(axis=1)


def _get_sort_key(group: _Group, importance: float) -> tuple[int, float]:
    """Order the given terms as the user did, then the fitted ones by importance, then those that heuristics added."""
    if group.origin == "given":
        return 0, 0
    return (1, -importance) if group.is_fitted else (2, 0)
