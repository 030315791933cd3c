"""Laplacian kernels that measure being at rest at a goal: exp(-(distance exponent + speed exponent))."""

import numpy as np

from ding_trex.learning.heuristics.goal_potential import GoalConfig, GoalPotential
from ding_trex.learning.terms.design_matrix import compute_episode_sums
from ding_trex.reward.basis import L1_DISTANCE, LAPLACIAN_KERNEL
from ding_trex.reward.inputs import AffineInput, Inputs, scale_inputs
from ding_trex.reward.term_types import STEP, TERMINAL
from ding_trex.reward.terms import Term


class GoalKernels:
    """Builds the kernels for one goal.

    Args:
        goal: The goal potential.
        config: The rates of decay.
    """

    def __init__(self, goal: GoalPotential, config: GoalConfig) -> None:
        self._goal, self._config = goal, config
        self._distance_inputs = tuple(map(self._scale_distance_input, goal.inputs))

    def build_step_kernels(self) -> list[Term]:
        """Build the kernels of the per-step bonus.

        Returns:
            Two step terms, wide and narrow in speed, so that there is a gradient at both scales.
        """
        decays = (self._config.coarse_speed_decay, self._config.fine_speed_decay)
        return [
            Term(STEP, LAPLACIAN_KERNEL, self._distance_inputs + self._make_speed_inputs(decay)) for decay in decays
        ]

    def build_terminal_kernel(self) -> Term:
        """Build the kernel of the terminal bonus.

        Returns:
            A terminal term, narrowed to exclude the demos' terminations, whose value the ranking already determines.
        """
        inputs = self._distance_inputs + self._make_terminal_speed_inputs()
        target = self._config.rejection_exponent
        min_exponent = float(self._compute_terminal_exponents(inputs).min(initial=target))
        factor = target / max(min_exponent, target / self._config.max_narrowing)
        return Term(TERMINAL, LAPLACIAN_KERNEL, scale_inputs(inputs, factor))

    def _scale_distance_input(self, affine: AffineInput) -> AffineInput:
        """If the ranking has moved the goal, narrow the kernel so that it excludes the prior estimate."""
        config = self._config
        scale = affine.scale * config.distance_decay / self._goal.potential_range
        for prior in self._goal.prior_inputs:
            shift = abs(affine.centre - prior.centre)
            has_moved = shift * prior.scale > config.min_goal_shift and shift * scale > config.min_goal_shift
            if affine.feature_pair == prior.feature_pair and has_moved:
                scale = max(scale, config.rejection_exponent / shift)
        return affine._replace(scale=float(scale))

    def _make_speed_inputs(self, decay: float) -> Inputs:
        rms = self._goal.statistics.rms_difference
        features = [prior.feature for prior in self._goal.prior_inputs if rms[prior.feature] > 0]
        return tuple(
            AffineInput(feature, scale=float(decay / len(features) / rms[feature]), is_difference=True)
            for feature in features
        )

    def _make_terminal_speed_inputs(self) -> Inputs:
        """A system without velocities cannot decelerate. If the demos end in collisions, only rest counts."""
        if not self._goal.statistics.is_velocity.any():
            return ()
        config = self._config
        speeds = self._compute_terminal_exponents(self._make_speed_inputs(1.0))
        has_collisions = len(speeds) and np.median(speeds) > config.min_impact_speed
        return self._make_speed_inputs(config.fine_speed_decay if has_collisions else config.coarse_speed_decay)

    def _compute_terminal_exponents(self, inputs: Inputs) -> np.ndarray:
        transitions = self._goal.transitions
        return -compute_episode_sums([Term(TERMINAL, L1_DISTANCE, inputs)], transitions)[0, transitions.terminated]
