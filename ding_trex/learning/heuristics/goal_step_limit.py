"""Bounds the learned step reward of a goal task from both sides, so that neither early failure nor delay is optimal.

Penalties above the potential range would favour failure. The positive reward that centring leaves would favour delay.
"""

from dataclasses import dataclass

from ding_trex.learning.heuristics.base import HEURISTICS, FormulaDraft
from ding_trex.learning.heuristics.goal_potential import GoalHeuristic, GoalPotential, compute_survival_reward
from ding_trex.reward.term_types import STEP
from ding_trex.reward.terms import STEP_CONSTANT


@dataclass(frozen=True)
class GoalStepLimit(GoalHeuristic):
    """Shrinks the learned non-constant step terms by a common factor, and lowers the step constant."""

    name = "goal_step_limit"
    order = 30

    max_episode_penalty: float = 0.25
    """The largest penalty of a mean episode relative to steps at the goal, as a fraction of the potential range."""

    def apply_to_goal(self, draft: FormulaDraft, goal: GoalPotential) -> None:
        """Limit the penalty of a mean episode, and then the reward at the goal to the established survival reward."""
        average = draft.average
        step_terms = {term: value for term, value in average.coefficients.items() if term.type is STEP and term.inputs}
        # The step terms have a mean of 0 in the demos, so their value at the goal is the penalty of a mean step.
        penalty = goal.evaluate_at_goal(average.compute_weights(step_terms)) * draft.transitions.step_counts.mean()
        limit = self.max_episode_penalty * goal.potential_range
        factor = float(limit / max(penalty, limit))
        shrunken = {term: factor * coefficient for term, coefficient in step_terms.items()}
        draft.average = average.replace_coefficients(average.coefficients | shrunken)
        excess = goal.evaluate_at_goal(draft.average.compute_weights()) - compute_survival_reward(draft.average)
        draft.add_terms({STEP_CONSTANT: -max(excess, 0)})


HEURISTICS.register(GoalStepLimit())
