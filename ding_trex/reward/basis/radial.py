"""Functions of a distance other than the distance itself: rings, and exponential proximity."""

from collections.abc import Sequence

import numpy as np

from ding_trex.reward.basis.base import BASIS_FUNCTIONS
from ding_trex.reward.basis.distances import Distance
from ding_trex.reward.basis.indicators import Ball
from ding_trex.reward.basis.text import format_norm
from ding_trex.reward.expressions import format_number
from ding_trex.reward.inputs import Inputs
from ding_trex.reward.term_types import STEP

_MAX_EXPONENT = 40  # the product of two such exponentials is still a normal float32


class Ring(Distance):
    """f = -| ||u|| - 1 |, the negative deviation from a given distance. The inputs' scale sets that distance."""

    name = "ring"
    prior_costs = {STEP: 4.0}

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Return the negative distance from the unit sphere."""
        return -np.abs(np.sqrt(sums) - 1)

    def is_inside(self, values: np.ndarray) -> np.ndarray:
        """Test whether the norm is below 1."""
        return np.square(values).sum(axis=0) < 1

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write the deviation in the units of the first feature."""
        unit, distance = format_norm(inputs, names)
        return -unit, f"abs({distance} - {format_number(1 / unit)})"


class SquaredRing(Ring):
    """f = -(||u|| - 1)^2."""

    name = "squared_ring"
    prior_costs = {STEP: 4.5}

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Return the negative squared distance from the unit sphere."""
        return -np.square(np.sqrt(sums) - 1)

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write the squared deviation in the squared units of the first feature."""
        unit, distance = format_norm(inputs, names)
        return -(unit**2), f"({distance} - {format_number(1 / unit)}) ** 2"


class Proximity(Ball):
    """f = exp(-||u||), a ball with a gradual boundary."""

    name = "proximity"
    prior_costs = {STEP: 4.0}

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Apply the exponential decay to the norm."""
        return np.exp(-np.minimum(np.sqrt(sums), _MAX_EXPONENT))

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write the distance and the length scale."""
        unit, distance = format_norm(inputs, names)
        return 1, f"exp(-{distance} / {format_number(1 / unit)})"


RING = BASIS_FUNCTIONS.register(Ring())
SQUARED_RING = BASIS_FUNCTIONS.register(SquaredRing())
PROXIMITY = BASIS_FUNCTIONS.register(Proximity())
