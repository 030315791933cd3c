"""Proxies for the cost of actions, which a reward cannot observe."""

from collections.abc import Sequence

import numpy as np

from ding_trex.reward.basis.base import BASIS_FUNCTIONS, BasisFunction
from ding_trex.reward.basis.indicators import compute_soft_step
from ding_trex.reward.basis.text import format_input, format_sum
from ding_trex.reward.expressions import format_number
from ding_trex.reward.inputs import Inputs
from ding_trex.reward.term_types import STEP


class MotionPenalty(BasisFunction):
    """f = -sum(min(u^2, max_square)), where u are one-step differences divided by their root mean square."""

    name = "motion"
    prior_costs = {STEP: 0.5}
    has_non_negative_weight = True
    has_centre = False
    is_control_cost = True
    max_square = 25.0

    def transform_input(self, values: np.ndarray) -> np.ndarray:
        """Square and clip the inputs."""
        return np.minimum(np.square(values), np.float32(self.max_square))

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Negate the sum."""
        return np.negative(sums)

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write the sum of clipped squares."""
        limit = format_number(self.max_square)
        return -1, format_sum([f"min(({format_input(affine, names)}) ** 2, {limit})" for affine in inputs])


class EffortPenalty(MotionPenalty):
    """A motion penalty with a lower clip. Actions are bounded, so larger differences are attributed to collisions."""

    name = "effort"
    prior_costs = {STEP: 0}
    max_square = 4.0


class JointLimitPenalty(BasisFunction):
    """f = -sum((1 + tanh(u)) / 2): the negative soft count of joints that are at a limit. Stored rewards use it."""

    name = "stops"
    merges_across_features = True

    def transform_input(self, values: np.ndarray) -> np.ndarray:
        """Apply the sigmoid."""
        return compute_soft_step(values)

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Negate the count."""
        return np.negative(sums)

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write the sum of sigmoids."""
        return -1, format_sum([f"sigmoid({format_input(affine, names, 2)})" for affine in inputs])


MOTION_PENALTY = BASIS_FUNCTIONS.register(MotionPenalty())
EFFORT_PENALTY = BASIS_FUNCTIONS.register(EffortPenalty())
BASIS_FUNCTIONS.register(JointLimitPenalty())
