"""Which local changes happen in a step: a bag of visual words, with a vocabulary from k-means.

Each connected region of changed pixels gives a patch of both frames around its centroid. The patch is assigned to the
nearest word of two vocabularies: by its appearance, and by its sorted intensities, which do not depend on the pose.
"""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from ding_trex.features.feature_group import FeatureGroup, count_by_row
from ding_trex.features.palette import Palette, PixelSteps

_PATCH_RADIUS = 5  # pixels
_WINDOW_STD = 2.5  # pixels
_HISTOGRAM_MARGIN = 2  # pixels of each edge of a patch that the sorted intensities omit
_HISTOGRAM_STRIDE = 3
_APPEARANCE_WORD_COUNT = 192
_HISTOGRAM_WORD_COUNT = 128
_MAX_TRAINING_PATCHES = 8000
_KMEANS_ITERATIONS = 8

_OFFSETS = np.arange(-_PATCH_RADIUS, _PATCH_RADIUS + 1)
_WINDOW = np.exp(-(_OFFSETS[:, None] ** 2 + _OFFSETS**2) / (2 * _WINDOW_STD**2)).astype(np.float32)


@dataclass(frozen=True)
class ChangeWords(FeatureGroup):
    """The number of changed regions that are nearest to each word.

    Attributes:
        appearance: (words, dimensions): the centres for the patches' square roots under a Gaussian window.
        histogram: (words, dimensions): the centres for their sorted intensities.
    """

    appearance: np.ndarray
    histogram: np.ndarray

    @classmethod
    def fit(cls, steps: PixelSteps, size_fraction: float) -> Self:
        """Cluster the distinct patches, so that frequent motion does not take all the words.

        Args:
            steps: A sample of the demos, in which at least one pixel changes.
            size_fraction: The factor on the sizes of the vocabularies.

        Returns:
            The group.
        """
        rng = np.random.default_rng(0)
        patches = _extract_patches(steps)[2]
        keys = patches.reshape(len(patches), -1).view(f"V{patches[0].size}")
        indices = rng.permutation(np.unique(keys, return_index=True)[1])[:_MAX_TRAINING_PATCHES]
        sizes = (int(size_fraction * size) for size in (_APPEARANCE_WORD_COUNT, _HISTOGRAM_WORD_COUNT))
        return cls(*map(_find_centres, _compute_descriptors(patches[indices]), sizes))

    def list_features(self, reader: Palette) -> dict[str, str]:
        """Number the words of both vocabularies consecutively."""
        criteria = ["shapes"] * len(self.appearance) + ["intensities"] * len(self.histogram)
        return {
            f"change[{index}]": f"the changed regions in one cluster of similar {criterion}"
            for index, criterion in enumerate(criteria)
        }

    def compute_features(self, steps: PixelSteps) -> np.ndarray:
        """Count the regions by word."""
        _, rows, patches = _extract_patches(steps)
        shape = (len(steps), len(self.appearance) + len(self.histogram))
        return count_by_row(np.tile(rows, 2), self._assign_words(patches).ravel(), shape)

    def locate_feature(self, steps: PixelSteps, column: int) -> np.ndarray:
        """Find the regions that are assigned to the word."""
        regions, _, patches = _extract_patches(steps)
        return steps.mark_changed_pixels((self._assign_words(patches) == column).any(axis=0)[regions])

    def _assign_words(self, patches: np.ndarray) -> np.ndarray:
        """Return each patch's two feature indices, (2, patches)."""
        appearance, histogram = map(_find_nearest, _compute_descriptors(patches), (self.appearance, self.histogram))
        return np.stack([appearance, len(self.appearance) + histogram])


def _extract_patches(steps: PixelSteps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each changed pixel's region, each region's row, and its patch, (regions, 2, channels, side, side)."""
    side, (row, y, x) = 2 * _PATCH_RADIUS + 1, steps.changed
    if not len(row):
        return row, row, np.zeros((0, 2, steps.after.shape[-1], side, side), np.uint8)
    _, height, width, channel_count = steps.after.shape
    # All frames are labelled as one image. Each run of unchanged lines, or a frame's edge, becomes one blank line.
    lines = np.cumsum(np.minimum(np.diff(row * (height + 1) + y, prepend=0), 2))
    mask = np.zeros((lines[-1] + 1, width), bool)
    mask[lines, x] = True
    regions = scipy.ndimage.label(mask, np.ones((3, 3)))[0][lines, x] - 1
    areas = np.bincount(regions)
    rows, centre_y, centre_x = (np.rint(np.bincount(regions, index) / areas).astype(int) for index in (row, y, x))
    patch_lines = rows[:, None] * height + (centre_y[:, None] + _OFFSETS).clip(0, height - 1)
    pixels = patch_lines[:, :, None] * width + (centre_x[:, None] + _OFFSETS).clip(0, width - 1)[:, None]
    patches = [frames.reshape(-1, channel_count).take(pixels, axis=0) for frames in (steps.before, steps.after)]
    return regions, rows, np.ascontiguousarray(np.moveaxis(np.stack(patches, axis=1), -1, 2))


def _compute_descriptors(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the appearance and the sorted intensities, each (patches, dimensions). The root emphasises dim objects."""
    count, _, channel_count, side, _ = patches.shape
    appearance = np.sqrt(patches, dtype=np.float32) * _WINDOW
    inner = np.s_[_HISTOGRAM_MARGIN:-_HISTOGRAM_MARGIN]
    values = patches[..., inner, inner].reshape(count, 2 * channel_count, (side - 2 * _HISTOGRAM_MARGIN) ** 2)
    quantiles = np.sort(values.astype(np.float32))[..., ::_HISTOGRAM_STRIDE]
    return (
        appearance.reshape(count, 2 * channel_count * side**2),
        quantiles.reshape(count, 2 * channel_count * quantiles.shape[2]),
    )


def _find_centres(points: np.ndarray, count: int) -> np.ndarray:
    """Run k-means from the first points, which are in random order, and drop the empty clusters."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        centres, labels = scipy.cluster.vq.kmeans2(
            points, points[: max(count, 1)].copy(), _KMEANS_ITERATIONS, minit="matrix"
        )
    return centres[np.unique(labels)]


def _find_nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (np.square(centres).sum(axis=1) / 2 - points @ centres.T).argmin(axis=1)
