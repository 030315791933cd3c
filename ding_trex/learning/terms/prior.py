"""The prior over terms, as a description length. A cost is the negative log prior odds of inclusion, in nats.

cost = cost of the basis function and type + feature selection + fitted centres + violated conventions
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ding_trex.learning.config import PriorConfig
from ding_trex.learning.terms.feature_statistics import FeatureStatistics
from ding_trex.reward.basis import Product
from ding_trex.reward.inputs import NO_FEATURE, AffineInput, Inputs
from ding_trex.reward.term_types import POTENTIAL, STEP, TermType
from ding_trex.reward.terms import Term


class TermPrior:
    """The prior for one set of demos.

    Args:
        statistics: The features' statistics.
        goal: (features,): the estimated goal, which is a centre without cost.
        difference_vectors: The difference vectors in the library.
        config: The cost of each part.
        has_terminations: Whether any episode terminates.
    """

    def __init__(
        self,
        statistics: FeatureStatistics,
        goal: np.ndarray,
        difference_vectors: Sequence[Inputs],
        config: PriorConfig,
        *,
        has_terminations: bool,
    ) -> None:
        self._statistics, self._goal, self._config = statistics, goal, config
        self._has_terminations = has_terminations
        # Lists are much faster than arrays to index one element at a time.
        self._stds, self._changes_often = statistics.std.tolist(), statistics.changes_often.tolist()
        self._feature_cost = math.log(max(statistics.is_usable.sum(), 1))
        counts_by_dimension = Counter(len(inputs) for inputs in difference_vectors if not _is_interleaved(inputs))
        self._difference_costs = {}
        for inputs in difference_vectors:
            choice_cost = max(math.log(counts_by_dimension[len(inputs)] + 1), self._feature_cost)
            cost = choice_cost + config.coordinate_cost + config.atypical_cost * _is_interleaved(inputs)
            self._difference_costs[_get_feature_pairs(inputs)] = cost

    def compute_cost(self, term: Term) -> float:
        """Compute a term's negative log prior odds.

        Args:
            term: A term whose type is in its basis function's `prior_costs`, or a product of two.

        Returns:
            The cost in nats.
        """
        config, inputs = self._config, term.inputs
        if isinstance(term.basis, Product):
            factors = term.basis.split_inputs(inputs)
            return config.product_cost + sum(self.compute_cost(Term(term.type, *factor)) for factor in factors)
        # With a fixed horizon, reaching a state is more probably rewarded through the steps that are spent there.
        is_atypical_type = term.type is POTENTIAL and not self._has_terminations
        cost = term.basis.prior_costs[term.type] + config.atypical_cost * is_atypical_type
        if not term.basis.has_centre:
            return cost + self._feature_cost * (len(inputs) == 1)
        fitted_centre_count = sum(not self.has_default_centre(affine, term.type) for affine in inputs)
        return (
            cost
            + self._compute_selection_cost(inputs)
            + config.centre_cost * fitted_centre_count
            + config.atypical_cost * self._count_violated_conventions(inputs)
        )

    def has_default_centre(self, affine: AffineInput, term_type: TermType) -> bool:
        """Test whether an input's centre is known without the ranking.

        Args:
            affine: The input.
            term_type: The type of its term.

        Returns:
            Whether the centre is 0, a velocity's rest value or the estimated goal, as far as each applies to the type.
        """
        if affine.is_relative:
            return affine.centre == 0
        if term_type is not STEP and affine.centre == self._goal[affine.feature]:
            return True
        if term_type is POTENTIAL and self._has_terminations:  # the goal estimate replaces the origin
            return False
        is_origin = affine.centre == self._statistics.origin[affine.feature]
        return bool(is_origin and (affine.centre == 0 or self._statistics.is_velocity[affine.feature]))

    def _compute_selection_cost(self, inputs: Inputs) -> float:
        """Return the cost of choosing these features. Adjacent ones count as one choice."""
        if (pairs := _get_feature_pairs(inputs)) in self._difference_costs:
            return self._difference_costs[pairs]
        coordinate_cost = self._config.coordinate_cost
        relative_count = sum(affine.is_relative for affine in inputs)
        is_relative = relative_count > 0
        is_contiguous = all(
            second.feature_pair == (first.feature + 1, first.other + is_relative) for first, second in pairwise(inputs)
        )
        if is_contiguous:
            return self._feature_cost * (1 + is_relative) + coordinate_cost * (len(inputs) - 1 + is_relative)
        return self._feature_cost * (len(inputs) + relative_count) + coordinate_cost * len(inputs)

    def _count_violated_conventions(self, inputs: Inputs) -> float:
        """Count the ways in which the inputs differ from the coordinates of a position or a relative position."""
        if len(inputs) == 1:
            return 0
        features, others, _, scales, _ = zip(*inputs, strict=True)
        count: float = len({affine.is_relative for affine in inputs}) - 1
        for indices in (features, others):
            if NO_FEATURE not in indices:
                count += len({self._changes_often[index] for index in indices}) - 1
        stds = [self._stds[feature] * scale for feature, scale in zip(features, scales, strict=True)]
        if len(set(scales)) > 1:
            is_standardised = math.isclose(min(stds), max(stds))
            return count + (0.5 if is_standardised else len(set(scales)) - 1)
        return count + (not inputs[0].is_relative and max(stds) > self._config.max_coordinate_std_ratio * min(stds))


def _get_feature_pairs(inputs: Inputs) -> frozenset[tuple[int, int]]:
    return frozenset(affine.feature_pair for affine in inputs)


def _is_interleaved(inputs: Inputs) -> bool:
    return len(inputs) > 1 and min(inputs[1].feature_pair) > min(inputs[0].feature_pair) + 1
