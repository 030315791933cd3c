"""The goal that a formula's distance potentials imply, and the base class of the heuristics that need one.

potential(x) = -sum_i slope_i * |x_i - goal_i|
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ding_trex.learning.heuristics.base import FormulaDraft, RewardHeuristic
from ding_trex.learning.terms.model_averaging import ModelAverage
from ding_trex.reward.basis import (
    L1_DISTANCE,
)
from ding_trex.reward.inputs import AffineInput, Inputs
from ding_trex.reward.term_table import evaluate_weighted_terms
from ding_trex.reward.term_types import POTENTIAL, STEP
from ding_trex.reward.terms import STEP_CONSTANT, Term


@dataclass(frozen=True)
class GoalConfig:
    """The constants that the goal heuristics share."""

    min_importance: float = 1 / 3
    """The relative importance of distance potentials above which a task with terminations has a goal."""
    distance_decay: float = 10.0
    """The exponent of a goal kernel per potential range."""
    coarse_speed_decay: float = 4.0
    """The exponent of a wide kernel per root mean square of the one-step difference."""
    fine_speed_decay: float = 20.0
    """The same for a narrow kernel."""
    min_goal_shift: float = 0.5
    """The distance from the prior estimate at which the goal has moved, both in typical ranges and in the exponent."""
    rejection_exponent: float = 5.0
    """The exponent that a kernel should have at a state that is known not to be the goal."""
    max_narrowing: float = 2.0
    """The largest factor by which the terminal kernel is narrowed to exclude the demos' terminations."""
    min_impact_speed: float = 3.0
    """The median terminal difference, in root mean squares, above which the demos end in collisions."""


class GoalPotential:
    """An L1 approximation of the distance potentials in a draft, both learned and heuristic.

    Args:
        draft: The formula so far.

    Attributes:
        learned_inputs: For each feature of the learned potentials, an input with the goal as its centre and the
            potential's slope as its scale.
        inputs: Those, followed by the same for the heuristic potentials.
        prior_inputs: The inputs of the goal estimate that does not use the ranking.
    """

    def __init__(self, draft: FormulaDraft) -> None:
        self.transitions, self.statistics = draft.transitions, draft.statistics
        self.prior_inputs = draft.estimate.library.goal_term.inputs
        self.learned_inputs = self._merge_potentials(draft.average.compute_weights())
        self.inputs = self.learned_inputs + self._merge_potentials(draft.heuristic_weights)

    @cached_property
    def potential_range(self) -> float:
        """The mean potential to gain from the demos' initial or final observations, whichever is larger."""
        distance = {Term(STEP, L1_DISTANCE, self.inputs): -1.0}
        initial, final = self.transitions.get_initial_obs(), self.transitions.get_final_nonterminal_obs()
        return max(*(self._evaluate_at_rest(distance, obs).mean() for obs in (initial, final)), 1e-9)

    def evaluate_at_goal(self, weights: Mapping[Term, float]) -> float:
        """Compute the reward of a non-terminal step at rest at the goal.

        Args:
            weights: A formula.

        Returns:
            Its reward. Features without a goal value are at their means.
        """
        obs = self.statistics.mean.copy()
        for affine in [*self.prior_inputs, *sorted(self.inputs, key=lambda affine: affine.scale)]:
            obs[affine.feature] = affine.centre + (obs[affine.other] if affine.is_relative else 0)
        return self._evaluate_at_rest(weights, obs[None]).item()

    def _merge_potentials(self, weights: Mapping[Term, float]) -> Inputs:
        """Sum the slopes on each feature, and average the centres by slope."""
        contributions = defaultdict(list)
        for term in filter(_is_distance_potential, weights):
            for affine in term.inputs:
                relative_slope = term.basis.compute_relative_slope(affine.scale * self.statistics.std[affine.feature])
                slope = weights[term] * affine.scale * relative_slope
                contributions[affine.feature_pair].append((slope, affine.centre))
        inputs = []
        for (feature, other), pairs in contributions.items():
            slopes, centres = np.array(pairs).T
            if slopes.sum() > 0:
                inputs.append(AffineInput(feature, other, float(slopes @ centres / slopes.sum()), float(slopes.sum())))
        return tuple(inputs)

    def _evaluate_at_rest(self, weights: Mapping[Term, float], obs: np.ndarray) -> np.ndarray:
        return evaluate_weighted_terms(weights, obs, obs, np.zeros(len(obs), bool))


@dataclass(frozen=True)
class GoalHeuristic(RewardHeuristic, ABC):
    """A heuristic that applies only to tasks with a goal."""

    config: GoalConfig = GoalConfig()

    def apply(self, draft: FormulaDraft) -> None:
        """Call `apply_to_goal` if the draft has a goal potential."""
        if _has_goal_potential(draft, self.config) and (goal := GoalPotential(draft)).inputs:
            self.apply_to_goal(draft, goal)

    @abstractmethod
    def apply_to_goal(self, draft: FormulaDraft, goal: GoalPotential) -> None:
        """Edit the formula.

        Args:
            draft: The formula so far, which is modified in place.
            goal: Its goal potential, which has at least one input.
        """


def _has_goal_potential(draft: FormulaDraft, config: GoalConfig) -> bool:
    """Whether the estimator assumes a goal, or episodes terminate and distance potentials are important enough."""
    coefficients = draft.estimate.average.coefficients
    potential_sum = sum(coefficient for term, coefficient in coefficients.items() if _is_distance_potential(term))
    is_important = potential_sum > config.min_importance * sum(map(abs, coefficients.values()))
    return draft.estimate.assumes_goal or bool(draft.transitions.terminated.any() and is_important)


def compute_survival_reward(average: ModelAverage) -> float:
    """Compute the reward per step that the ranking confidently assigns to time itself.

    Args:
        average: The learned terms.

    Returns:
        The mean step reward if it is positive and the step constant is established, and otherwise 0.
    """
    return max(average.mean_step_reward, 0) * average.is_confident(STEP_CONSTANT)


def _is_distance_potential(term: Term) -> bool:
    return term.type is POTENTIAL and term.basis.has_non_negative_weight
