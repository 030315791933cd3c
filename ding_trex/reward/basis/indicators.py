"""Smoothed indicators of a half-space and of a ball."""

from collections.abc import Sequence

import numpy as np

from ding_trex.reward.basis.base import BASIS_FUNCTIONS, BasisFunction
from ding_trex.reward.basis.text import format_input, format_norm, format_sum
from ding_trex.reward.expressions import format_number
from ding_trex.reward.expressions.functions import compute_soft_ball
from ding_trex.reward.inputs import Inputs
from ding_trex.reward.term_types import STEP, TERMINAL


def compute_soft_step(values: np.ndarray) -> np.ndarray:
    """Apply the sigmoid (1 + tanh(x)) / 2.

    Args:
        values: An array of any shape.

    Returns:
        Values from 0 to 1, in the same shape.
    """
    return (1 + np.tanh(values)) / 2


class Threshold(BasisFunction):
    """f = (1 + tanh(u)) / 2, a sigmoid threshold on one input."""

    name = "above"
    prior_costs = {STEP: 2.5, TERMINAL: 4}
    is_refinable = True
    is_indicator = True

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Apply the sigmoid."""
        return compute_soft_step(sums)

    def is_inside(self, values: np.ndarray) -> np.ndarray:
        """Test whether the input is positive."""
        return values[0] > 0

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write the logistic function, which equals (1 + tanh(u)) / 2 at 2 * u."""
        return 1, f"sigmoid({format_sum([format_input(affine, names, 2) for affine in inputs])})"


class Ball(BasisFunction):
    """f = 1 / (1 + ||u||^8), a soft indicator of the unit ball."""

    name = "zone"
    prior_costs = {STEP: 3.0, TERMINAL: 4.0}
    is_refinable = True
    is_radial = True
    is_indicator = True

    def transform_input(self, values: np.ndarray) -> np.ndarray:
        """Square the inputs."""
        return np.square(values)

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Map the squared distance to a value from 0 to 1."""
        return compute_soft_ball(sums)

    def is_inside(self, values: np.ndarray) -> np.ndarray:
        """Test whether the norm is below 1."""
        return np.square(values).sum(axis=0) < 1

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write the distance and the radius."""
        unit, distance = format_norm(inputs, names)
        return 1, f"within({distance}, {format_number(1 / unit)})"


THRESHOLD = BASIS_FUNCTIONS.register(Threshold())
BALL = BASIS_FUNCTIONS.register(Ball())
