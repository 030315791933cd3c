"""The interface and the registry of heuristics."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ding_trex.learning.terms.design_matrix import compute_episode_sums
from ding_trex.learning.terms.estimator import TermEstimate
from ding_trex.learning.terms.feature_statistics import FeatureStatistics
from ding_trex.learning.terms.model_averaging import ModelAverage
from ding_trex.registry import Registry
from ding_trex.reward.terms import Term
from ding_trex.reward.transitions import Transitions


@dataclass
class FormulaDraft:
    """The formula that heuristics edit in turn. Its weights are in log-odds, before the reward is normalised.

    Attributes:
        estimate: The estimator's result.
        discount: The policy's discount factor.
        average: The learned terms. A heuristic may replace it to change their coefficients.
        heuristic_weights: The terms that heuristics have added so far.
    """

    estimate: TermEstimate
    discount: float
    average: ModelAverage
    heuristic_weights: dict[Term, float] = field(default_factory=dict)

    @property
    def transitions(self) -> Transitions:
        """The demos."""
        return self.average.design.transitions

    @property
    def statistics(self) -> FeatureStatistics:
        """The statistics of the demos' features."""
        return self.estimate.library.statistics

    @property
    def scores(self) -> np.ndarray:
        """The episodes' scores under the learned and the heuristic terms, in log-odds."""
        sums = compute_episode_sums(list(self.heuristic_weights), self.transitions)
        return self.average.scores + np.fromiter(self.heuristic_weights.values(), float) @ sums

    def add_terms(self, weights: Mapping[Term, float]) -> None:
        """Add heuristic terms.

        Args:
            weights: The amount to add to each term's weight.
        """
        for term, weight in weights.items():
            self.heuristic_weights[term] = self.heuristic_weights.get(term, 0) + weight


class RewardHeuristic:
    """One rule that is not a part of the Bayesian model. Override `apply`, `prune_average` or both.

    Register one instance with `HEURISTICS.register`. Its constants are the fields of a frozen dataclass.

    Attributes:
        name: The registry key.
        order: Heuristics run in ascending order. The default is after all built-in ones.
    """

    name: str
    order = 100

    def prune_average(self, average: ModelAverage) -> ModelAverage:
        """Change the learned terms of the full fit or of a fold, before any heuristic's `apply`.

        Args:
            average: One fit's model average. It must not be modified.

        Returns:
            The average to use. By default, the argument.
        """
        return average

    def apply(self, draft: FormulaDraft) -> None:
        """Edit the formula of the full fit or of a fold. The default does nothing.

        Args:
            draft: The formula with the changes of earlier heuristics, which is modified in place.
        """


HEURISTICS = Registry[RewardHeuristic]("heuristic")


def apply_heuristics(estimate: TermEstimate, heuristics: Sequence[RewardHeuristic], discount: float) -> FormulaDraft:
    """Call each heuristic's `apply` on the estimate's average.

    Args:
        estimate: The estimator's result, after pruning.
        heuristics: The heuristics, in order.
        discount: The policy's discount factor.

    Returns:
        The edited formula.
    """
    draft = FormulaDraft(estimate, discount, estimate.average)
    for heuristic in heuristics:
        heuristic.apply(draft)
    return draft


def get_heuristics(names: Iterable[str] | None = None) -> tuple[RewardHeuristic, ...]:
    """Look up registered heuristics.

    Args:
        names: Their names, in any order. By default, all.

    Returns:
        The heuristics in the order in which they run.

    Raises:
        TrexError: A name is not registered.
    """
    heuristics = HEURISTICS if names is None else map(HEURISTICS.get, set(names))
    return tuple(sorted(heuristics, key=lambda heuristic: (heuristic.order, heuristic.name)))
