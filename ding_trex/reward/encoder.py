"""Standardises features for networks and for the distance from the demos."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from ding_trex.errors import TrexError
from ding_trex.reward.layout import ObservationLayout
from ding_trex.reward.transitions import Transitions


class Encoder:
    """Standardises vectors by feature and images by channel. Discrete states stay one-hot.

    Args:
        layout: The structure of the features.
        mask: Rectangles (top, bottom, left, right) of an image that are set to 0.

    Attributes:
        mean: (features,), or (channels, 1, 1) for an image.
        std: The same shape. It is infinite for a feature that is encoded as 0.

    Raises:
        TrexError: There is a mask, but the observations are not images.
    """

    def __init__(self, layout: ObservationLayout, mask: Sequence[tuple[int, int, int, int]] = ()) -> None:
        if mask and layout.kind != "image":
            raise TrexError("`mask` hides parts of images, but these observations are not images. Remove the key.")
        self.layout, self._mask = layout, mask
        channels, *sides = layout.encoded_shape
        self.mean: np.ndarray = np.zeros((channels, *(1 for _ in sides)), np.float32)
        self.std: np.ndarray = np.ones_like(self.mean)

    def calibrate(self, transitions: Transitions, ignored: Collection[int] = ()) -> None:
        """Estimate `mean` and `std`. A constant or ignored feature gets an infinite `std`, which encodes it as 0.

        Args:
            transitions: The demos.
            ignored: The indices of the features to hide.
        """
        if self.layout.kind != "discrete":
            counts, means, variances = [], [], []
            for steps in transitions.iterate_chunks():
                values = self.apply_mask(transitions.get_next_obs(steps)).swapaxes(0, 1).reshape(len(self.mean), -1)
                counts.append(values.shape[1])
                means.append(values.mean(axis=1, dtype=np.float64))
                variances.append(values.var(axis=1, dtype=np.float64))
            mean = np.average(means, axis=0, weights=counts)
            std = np.sqrt(np.average(variances + (means - mean) ** 2, axis=0, weights=counts))
            varies = std > 0.1 * transitions.resolution * abs(mean) + 1e-30
            self.mean = mean.astype(transitions.dtype).reshape(self.mean.shape)
            self.std = np.where(varies, std, math.inf).astype(np.float32).reshape(self.mean.shape)
        self.std[list(ignored)] = math.inf

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Mask and standardise a batch of features, (rows, *encoded_shape). The result is float32."""
        return ((self.apply_mask(features) - self.mean) / self.std).astype(np.float32, copy=False)

    def apply_mask(self, features: np.ndarray) -> np.ndarray:
        """Hide the masked rectangles.

        Args:
            features: (rows, *encoded_shape), which is not modified.

        Returns:
            A masked copy, or the argument if there is no mask.
        """
        masked = features.copy() if self._mask else features
        for top, bottom, left, right in self._mask:
            masked[:, :, top:bottom, left:right] = 0
        return masked
