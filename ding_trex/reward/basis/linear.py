"""The constant and the linear basis function."""

from collections.abc import Sequence

import numpy as np

from ding_trex.reward.basis.base import BASIS_FUNCTIONS, BasisFunction
from ding_trex.reward.basis.text import format_relative_inputs, format_sum
from ding_trex.reward.inputs import Inputs
from ding_trex.reward.term_types import POTENTIAL, STEP, TERMINAL


class Constant(BasisFunction):
    """f = 1. It has no inputs."""

    name = "constant"
    prior_costs = {STEP: 0, TERMINAL: 0}
    has_centre = False

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Return ones."""
        return np.ones_like(sums)

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write the number 1."""
        return 1, "1"


class Linear(BasisFunction):
    """f = sum(u): a feature, or a weighted sum of features."""

    name = "value"
    prior_costs = {STEP: 0, POTENTIAL: 1.5, TERMINAL: 3}
    has_centre = False

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write the sum in the units of the first feature."""
        unit, summands = format_relative_inputs(inputs, names)
        return unit, format_sum(summands)


CONSTANT = BASIS_FUNCTIONS.register(Constant())
LINEAR = BASIS_FUNCTIONS.register(Linear())
