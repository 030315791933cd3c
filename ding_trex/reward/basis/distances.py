"""Negative distances. Their weights are non-negative, so no term rewards an unbounded distance."""

from collections.abc import Sequence

import numpy as np

from ding_trex.reward.basis.base import BASIS_FUNCTIONS, BasisFunction
from ding_trex.reward.basis.text import format_l1_norm, format_norm
from ding_trex.reward.inputs import Inputs
from ding_trex.reward.term_types import POTENTIAL, STEP


class Distance(BasisFunction):
    """f = -||u||, the negative Euclidean distance."""

    name = "distance"
    prior_costs = {STEP: 0.0, POTENTIAL: 0.0}
    has_non_negative_weight = True
    is_refinable = True
    is_radial = True

    def transform_input(self, values: np.ndarray) -> np.ndarray:
        """Square the inputs."""
        return np.square(values)

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Return the negative square root."""
        return -np.sqrt(sums)

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write the distance in the units of the first feature."""
        unit, text = format_norm(inputs, names)
        return -unit, text


class SquaredDistance(Distance):
    """f = -||u||^2."""

    name = "square"
    prior_costs = {STEP: 0.5, POTENTIAL: 2}

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Negate the sum of squares."""
        return np.negative(sums)

    def compute_relative_slope(self, input_std: float) -> float:
        """Return the secant slope between the centre and one standard deviation from it."""
        return input_std

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write the squared distance in the squared units of the first feature."""
        unit, text = format_norm(inputs, names)
        return -(unit**2), f"{text} ** 2"


class L1Distance(BasisFunction):
    """f = -sum(|u|), the negative weighted L1 distance from a goal."""

    name = "offsets"
    has_non_negative_weight = True

    def transform_input(self, values: np.ndarray) -> np.ndarray:
        """Return the absolute values."""
        return np.abs(values)

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Negate the sum."""
        return np.negative(sums)

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write the weighted sum of absolute values."""
        return -1, format_l1_norm(inputs, names)


DISTANCE = BASIS_FUNCTIONS.register(Distance())
SQUARED_DISTANCE = BASIS_FUNCTIONS.register(SquaredDistance())
L1_DISTANCE = BASIS_FUNCTIONS.register(L1Distance())
