"""Counts of the pixels that change in a step: by their colours, by their position, and by their permanence."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ding_trex.features.feature_group import FeatureGroup, count_by_row
from ding_trex.features.palette import Palette, PixelSteps

_MAX_TRANSITIONS = 80
_BAND_COUNT = 12  # per axis
_MIN_PERMANENT_SAMPLES = 10
_MAX_REVERSAL_FRACTION = 0.1
_MIN_RETENTION_FRACTION = 0.6
_MIN_INITIAL_FRACTION = 0.7
_MAX_PERMANENT_CLASSES = 6


@dataclass(frozen=True)
class ColourTransitions(FeatureGroup):
    """The number of pixels that change from one colour to another.

    Attributes:
        pairs: (features, 2): the labels before and after the step.
    """

    pairs: np.ndarray

    @classmethod
    def fit(cls, steps: PixelSteps) -> Self:
        """Keep the most frequent transitions.

        Args:
            steps: A sample of the demos.

        Returns:
            The group.
        """
        label_count, (before, after) = len(steps.palette.names), steps.changed_labels
        codes = _find_most_frequent((before * label_count + after)[before != after], _MAX_TRANSITIONS)
        return cls(np.column_stack(np.divmod(codes, label_count)))

    def list_features(self, reader: Palette) -> dict[str, str]:
        """Name each feature after its two colours."""
        pairs = ((reader.names[before], reader.names[after]) for before, after in self.pairs)
        return {f"from_{old}_to_{new}": f"the pixels that change from #{old} to #{new}" for old, new in pairs}

    def compute_features(self, steps: PixelSteps) -> np.ndarray:
        """Count the changed pixels by their pair of labels."""
        label_count, (before, after) = len(steps.palette.names), steps.changed_labels
        counts = count_by_row(steps.changed.row, before * label_count + after, (len(steps), label_count**2))
        return counts[:, self.pairs @ [label_count, 1]]

    def locate_feature(self, steps: PixelSteps, column: int) -> np.ndarray:
        """Find the pixels with this pair of labels."""
        return steps.mark_changed_pixels((np.column_stack(steps.changed_labels) == self.pairs[column]).all(axis=1))


@dataclass(frozen=True)
class BandMotion(FeatureGroup):
    """The number of changed pixels in each horizontal and each vertical band of the frame."""

    def list_features(self, reader: Palette) -> dict[str, str]:
        """Number the bands from the top and from the left."""
        return {
            f"motion_{axis}[{index}]": f"the changed pixels in band {index + 1} of {_BAND_COUNT} from the {edge}"
            for axis, edge in (("row", "top"), ("column", "left"))
            for index in range(_BAND_COUNT)
        }

    def compute_features(self, steps: PixelSteps) -> np.ndarray:
        """Count the changed pixels by band."""
        shape = (len(steps), _BAND_COUNT)
        return np.hstack([count_by_row(steps.changed.row, bands, shape) for bands in self._get_bands(steps)])

    def locate_feature(self, steps: PixelSteps, column: int) -> np.ndarray:
        """Find the changed pixels in the band."""
        axis, band = divmod(column, _BAND_COUNT)
        return steps.mark_changed_pixels(self._get_bands(steps)[axis] == band)

    def _get_bands(self, steps: PixelSteps) -> tuple[np.ndarray, np.ndarray]:
        _, height, width = steps.is_changed.shape
        return steps.changed.y * _BAND_COUNT // height, steps.changed.x * _BAND_COUNT // width


@dataclass(frozen=True)
class PermanentChanges(FeatureGroup):
    """The net number of pixels that reach an absorbing colour, as where an item is collected or a tile is painted.

    A pixel's progress is -1 in its initial colour, +1 in its final one, and 0 in any other, such as a passing object's.
    A feature sums half the change of the progress. A direct change from the final colour to the initial one is a reset
    of the scene, and does not count.

    Attributes:
        initial: (height, width): each pixel's label early in an episode.
        final: (height, width): its absorbing label.
        pairs: (classes, 2): the most frequent initial and final labels. Each has a feature, after the total.
        is_permanent: (height, width): whether the pixel has an absorbing label.
    """

    initial: np.ndarray
    final: np.ndarray
    pairs: np.ndarray
    is_permanent: np.ndarray

    @classmethod
    def fit(cls, labels: np.ndarray) -> Self:
        """Find the pixels that rarely return to their initial colour once they have had another.

        Args:
            labels: (episodes, times, height, width), at evenly spaced times of each episode.

        Returns:
            The group.
        """
        values, quarter = np.arange(labels.max() + 1)[:, None, None], labels.shape[1] // 4
        early, late = (
            np.array([np.mean(frames == value, axis=(0, 1)) for value in values])
            for frames in (labels[:, 1:3], labels[:, -quarter:])
        )
        initial = early.argmax(axis=0).astype(np.uint8)
        final = np.where(values == initial, -np.inf, late - early).argmax(axis=0).astype(np.uint8)
        is_initial, is_final = labels[:, 2:] == initial, labels[:, 1:] == final
        was_final = np.logical_or.accumulate(is_final, axis=1)[:, :-1]
        sample_count, retained, reversed_count = (
            np.count_nonzero(mask, axis=(0, 1))
            for mask in (was_final, was_final & is_final[:, 1:], was_final & is_initial)
        )
        is_permanent = (retained >= _MIN_PERMANENT_SAMPLES) & (early.max(axis=0) > _MIN_INITIAL_FRACTION)
        is_permanent &= retained > _MIN_RETENTION_FRACTION * sample_count
        is_permanent &= reversed_count < _MAX_REVERSAL_FRACTION * retained
        codes = initial[is_permanent].astype(int) * len(values) + final[is_permanent]
        pairs = np.column_stack(np.divmod(_find_most_frequent(codes, _MAX_PERMANENT_CLASSES), len(values)))
        return cls(initial, final, pairs, is_permanent)

    def list_features(self, reader: Palette) -> dict[str, str]:
        """Name the total, and then each class after its two colours."""
        pairs = ((reader.names[initial], reader.names[final]) for initial, final in self.pairs)
        return {"permanent": "the pixels that change permanently"} | {
            f"permanent_{old}_to_{new}": f"the pixels that change permanently from #{old} to #{new}"
            for old, new in pairs
        }

    def compute_features(self, steps: PixelSteps) -> np.ndarray:
        """Sum the change of the progress, over all permanent pixels and by class."""
        progress, membership = self._compute_progress(steps)
        rows = steps.changed.row
        return np.column_stack([np.bincount(rows, progress * is_member, len(steps)) for is_member in membership])

    def locate_feature(self, steps: PixelSteps, column: int) -> np.ndarray:
        """Find the pixels whose progress changes."""
        progress, membership = self._compute_progress(steps)
        return steps.mark_changed_pixels((progress != 0) & membership[column])

    def _compute_progress(self, steps: PixelSteps) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return half the change of each changed pixel's progress, and for each feature whether the pixel counts."""
        initial, final, is_permanent = (
            array[steps.changed[1:]] for array in (self.initial, self.final, self.is_permanent)
        )
        before, after = (0.5 * (labels == final) - 0.5 * (labels == initial) for labels in steps.changed_labels)
        progress = np.where(is_permanent & (after - before > -1), after - before, 0)
        return progress, [is_permanent, *((initial == old) & (final == new) for old, new in self.pairs)]


def _find_most_frequent(codes: np.ndarray, limit: int) -> np.ndarray:
    values, counts = np.unique(codes, return_counts=True)
    return values[np.argsort(-counts, kind="stable")[:limit]]
