"""The scalar inputs of a basis function."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

NO_FEATURE = -1


class AffineInput(NamedTuple):
    """The scalar `scale * (x[feature] - x[other] - centre)`.

    Attributes:
        feature: The index of a feature.
        other: The index of a feature to subtract, or `NO_FEATURE`.
        centre: A constant to subtract, in the feature's units.
        scale: The factor, in the reciprocal of the feature's units.
        is_difference: If true, x is `next_obs - obs`. Otherwise x is `next_obs`.
    """

    feature: int
    other: int = NO_FEATURE
    centre: float = 0.0
    scale: float = 1.0
    is_difference: bool = False

    @property
    def feature_pair(self) -> tuple[int, int]:
        """The indices `(feature, other)`."""
        return self.feature, self.other

    @property
    def is_relative(self) -> bool:
        """Whether a second feature is subtracted."""
        return self.other != NO_FEATURE


Inputs = tuple[AffineInput, ...]


def make_centred_inputs(features: Iterable[int], centres: np.ndarray) -> Inputs:
    """Build the input `x[i] - centres[i]` for each feature index i.

    Args:
        features: Feature indices.
        centres: A value for every feature of the observation.

    Returns:
        One input per index, with a scale of 1.
    """
    return tuple(AffineInput(feature, centre=float(centres[feature])) for feature in features)


def scale_inputs(inputs: Inputs, factor: float) -> Inputs:
    """Multiply the scale of each input.

    Args:
        inputs: The inputs to copy.
        factor: The multiplier.

    Returns:
        The rescaled inputs.
    """
    return tuple(
        AffineInput(feature, other, centre, scale * factor, is_difference)
        for feature, other, centre, scale, is_difference in inputs
    )
