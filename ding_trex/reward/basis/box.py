"""A smoothed indicator of a box, whose sides may be open."""

from collections.abc import Sequence

import numpy as np

from ding_trex.reward.basis.base import BASIS_FUNCTIONS, BasisFunction
from ding_trex.reward.basis.indicators import THRESHOLD, compute_soft_step
from ding_trex.reward.basis.text import format_sum
from ding_trex.reward.inputs import Inputs


class Box(BasisFunction):
    """f = max(1 - sum((1 + tanh(u)) / 2), 0), which is 1 where no input is positive."""

    name = "box"

    def transform_input(self, values: np.ndarray) -> np.ndarray:
        """Apply the sigmoid."""
        return compute_soft_step(values)

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Test whether no bound is exceeded."""
        return np.maximum(1 - sums, 0)

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write one threshold per bound."""
        bounds = [THRESHOLD.format_term((affine,), names)[1] for affine in inputs]
        return 1, f"max(1 - {format_sum(bounds)}, 0)"


BOX = BASIS_FUNCTIONS.register(Box())
