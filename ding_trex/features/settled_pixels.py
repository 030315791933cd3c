"""Permanent changes of any contrast, which colour quantisation may miss."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from ding_trex.features.feature_group import FeatureGroup
from ding_trex.features.frames import MAX_INTENSITY, convert_to_grey
from ding_trex.features.palette import Palette, PixelSteps

_RETENTION_FRACTIONS = (0.65, 0.8)
_MIN_RETAINED_SAMPLES = 8
_MIN_FREQUENCY_GROWTH = 0.01
_MAX_EARLY_FREQUENCY = 0.8
_TOLERANCE_PER_THRESHOLD = 0.34
_LIMIT_QUANTILE = 0.9
_LIMIT_FACTOR = 4
_UNITS = ("pixels", "regions", "contrast")


@dataclass(frozen=True)
class SettledPixels(FeatureGroup):
    """The net amount of pixels that reach their final intensity, which they rarely leave again.

    Attributes:
        final: (height, width): the intensity whose frequency grows most during an episode.
        weights: (features, height, width): 1, the reciprocal of the region's area, or the change of intensity, for
            each minimum retention. It is 0 for a pixel that does not settle.
        limits: (features,): a larger change in one step is a flash or a new scene, and counts as 0.
    """

    final: np.ndarray
    weights: np.ndarray
    limits: np.ndarray

    @classmethod
    def fit(cls, frames: np.ndarray, steps: PixelSteps) -> Self:
        """Find the pixels that settle.

        Args:
            frames: (episodes, times, height, width, channels), at evenly spaced times of each episode.
            steps: A sample of the demos' steps.

        Returns:
            The group.
        """
        grey = convert_to_grey(frames[:, 1:])
        early, late = _compute_histograms(grey[:, :2]), _compute_histograms(grey[:, -(grey.shape[1] // 4) :])
        final = (late - early).argmax(axis=2).astype(np.int16)
        is_final = _is_final(grey, final, steps.palette)
        was_final = np.logical_or.accumulate(is_final, axis=1)[:, :-1]
        sample_count, retained = (np.count_nonzero(x, axis=(0, 1)) for x in (was_final, was_final & is_final[:, 1:]))
        is_candidate = ((late - early).max(axis=2) > _MIN_FREQUENCY_GROWTH) & (retained >= _MIN_RETAINED_SAMPLES)
        is_candidate &= is_final[:, :2].mean(axis=(0, 1)) < _MAX_EARLY_FREQUENCY
        weights = []
        for fraction in _RETENTION_FRACTIONS:
            settles = is_candidate & (retained > fraction * sample_count)
            regions = scipy.ndimage.label(settles)[0]
            areas, contrast = np.bincount(regions.ravel())[regions], np.abs(final - early.argmax(axis=2))
            weights += [settles, settles / areas, settles * contrast / MAX_INTENSITY]
        unlimited = cls(final, np.array(weights, np.float32), np.full(len(weights), np.inf))
        changes = (values[values > 0] for values in np.abs(unlimited.compute_features(steps)).T)
        limits = [_LIMIT_FACTOR * np.quantile(values, _LIMIT_QUANTILE) if len(values) else 0 for values in changes]
        return cls(final, unlimited.weights, np.array(limits, float))

    def list_features(self, reader: Palette) -> dict[str, str]:
        """Name each feature after its unit, and number the retentions."""
        return {
            f"settled_{unit}[{index}]": f"the change that usually lasts to the end of an episode, in {unit}"
            for index in range(len(_RETENTION_FRACTIONS))
            for unit in _UNITS
        }

    def compute_features(self, steps: PixelSteps) -> np.ndarray:
        """Sum the weights of the pixels that arrive, minus those of the pixels that leave."""
        rows, y, x = steps.changed
        amounts = self.weights[:, y, x] * self._compute_arrivals(steps)
        sums = np.column_stack([np.bincount(rows, values, len(steps)) for values in amounts])
        return np.where(np.abs(sums) <= self.limits, sums, 0)

    def locate_feature(self, steps: PixelSteps, column: int) -> np.ndarray:
        """Find the pixels that arrive or leave."""
        return steps.mark_changed_pixels(self.weights[column][steps.changed[1:]] * self._compute_arrivals(steps) != 0)

    def _compute_arrivals(self, steps: PixelSteps) -> np.ndarray:
        """Return +1, -1 or 0 for each changed pixel."""
        final = self.final[steps.changed[1:]]
        before, after = (_is_final(convert_to_grey(x), final, steps.palette) for x in steps.changed_colours)
        return after.astype(np.int8) - before


def _is_final(intensities: np.ndarray, final: np.ndarray, palette: Palette) -> np.ndarray:
    return np.abs(intensities - final) <= _TOLERANCE_PER_THRESHOLD * palette.change_threshold


def _compute_histograms(grey: np.ndarray) -> np.ndarray:
    """Map (episodes, times, height, width) to each pixel's frequency of each intensity, (height, width, 256)."""
    *_, height, width = grey.shape
    level_count = MAX_INTENSITY + 1
    bins = np.arange(height * width).reshape(height, width) * level_count + grey
    counts = np.bincount(bins.ravel(), minlength=height * width * level_count)
    return counts.reshape(height, width, level_count) * (height * width / grey.size)
