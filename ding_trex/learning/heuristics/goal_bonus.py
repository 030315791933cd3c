"""Bonuses for staying and for terminating at a goal, which a ranking of failed episodes cannot identify."""

from dataclasses import dataclass

from ding_trex.learning.heuristics.base import HEURISTICS, FormulaDraft
from ding_trex.learning.heuristics.goal_kernels import GoalKernels
from ding_trex.learning.heuristics.goal_potential import GoalHeuristic, GoalPotential, compute_survival_reward
from ding_trex.reward.basis import CLIPPED_LAPLACIAN_KERNEL
from ding_trex.reward.basis.kernels import KERNEL_CLIP


@dataclass(frozen=True)
class GoalBonus(GoalHeuristic):
    """Rewards each step at rest at the goal, and termination there by more than the return from staying."""

    name = "goal_bonus"
    order = 50

    step_bonus: float = 0.01
    """The reward of a step at rest at the goal, as a fraction of the potential range."""
    horizon: float = 1000
    """The number of steps at the goal that the bonus must outweigh. It corresponds to a discount of 0.999."""
    margin: float = 2
    """The ratio of the bonus to the return of those steps."""

    def apply_to_goal(self, draft: FormulaDraft, goal: GoalPotential) -> None:
        """Add the step kernels and the terminal kernel, which is clipped if the policy's effective horizon is short."""
        kernels, step_bonus = GoalKernels(goal, self.config), self.step_bonus * goal.potential_range
        step_kernels, kernel = kernels.build_step_kernels(), kernels.build_terminal_kernel()
        draft.add_terms(dict.fromkeys(step_kernels, step_bonus / len(step_kernels)))
        step_reward = step_bonus + compute_survival_reward(draft.average)
        bonus = self.margin * self.horizon * step_reward
        if draft.discount > 1 - 1 / (KERNEL_CLIP * self.horizon):
            draft.add_terms({kernel: bonus})
        else:
            # Clipping keeps the reward of near misses, and removes large rare targets that destabilise SAC's critic.
            draft.add_terms({kernel._replace(basis=CLIPPED_LAPLACIAN_KERNEL): KERNEL_CLIP * bonus})


HEURISTICS.register(GoalBonus())
