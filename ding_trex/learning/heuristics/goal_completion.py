"""Completes the potential of `reward_form="goal"` in the features that the learned terms omit.

Each feature's slope per typical range is expected to equal the mean over the features. The fraction of the deficit that
is added has the prior N(1, 1 / prior_precision), and is updated by one Newton step on the likelihood.
"""

from dataclasses import dataclass

import numpy as np

from ding_trex.learning.heuristics.base import HEURISTICS, FormulaDraft, RewardHeuristic
from ding_trex.learning.heuristics.goal_potential import GoalPotential
from ding_trex.learning.score_test import ScoreTest
from ding_trex.learning.terms.design_matrix import compute_episode_sums
from ding_trex.reward.basis import DISTANCE
from ding_trex.reward.term_types import POTENTIAL
from ding_trex.reward.terms import Term


@dataclass(frozen=True)
class GoalCompletion(RewardHeuristic):
    """Adds a distance potential for each feature with a below-average slope, unless the ranking contradicts it."""

    name = "goal_completion"
    order = 20

    prior_precision: float = 4.0
    """The prior precision of the fraction that is added."""
    min_relative_weight: float = 0.05
    """Terms with a smaller weight, relative to the mean slope, are omitted."""

    def apply(self, draft: FormulaDraft) -> None:
        """Add the missing potentials if the estimator assumes a goal, even if it has learned none."""
        if not (draft.estimate.assumes_goal and (goal := GoalPotential(draft)).prior_inputs):
            return
        slopes = np.array(
            [
                sum(learned.scale for learned in goal.learned_inputs if prior.feature in learned.feature_pair)
                / prior.scale
                for prior in goal.prior_inputs
            ]
        )
        mean_slope = slopes.mean() or 1.0
        deficits = (mean_slope - slopes).clip(0)
        terms = [Term(POTENTIAL, DISTANCE, (prior,)) for prior in goal.prior_inputs]
        columns = compute_episode_sums(terms, draft.transitions) * deficits[:, None]
        columns = columns - columns.mean(axis=1, keepdims=True)
        gradient, information = ScoreTest(draft.average.models[0].regression).compute_statistics(columns)
        fractions = ((gradient + self.prior_precision) / (information + self.prior_precision)).clip(0, 1)
        for term, weight in zip(terms, fractions * deficits, strict=True):
            if weight > self.min_relative_weight * mean_slope:
                draft.add_terms({term: float(weight)})


HEURISTICS.register(GoalCompletion())
