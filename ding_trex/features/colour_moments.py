"""Where objects are: the image moments of order 0 and 1 of each colour, after background subtraction."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from ding_trex.features.feature_group import FeatureGroup, count_by_row
from ding_trex.features.palette import Palette, PixelSteps
from ding_trex.subsampling import subsample_indices

_OUTLINE_TEST_FRAMES = 128
_MIN_OUTLINE_CONTACT = 0.7  # the fraction of a colour's pixels
_MAX_BLEND_DISTANCE = 0.5  # palette radii


def compute_moments(
    rows: np.ndarray, categories: np.ndarray, pixels: np.ndarray, shape: tuple[int, ...], category_count: int
) -> np.ndarray:
    """Compute the centroid and the area of sets of pixels.

    Args:
        rows: (pixels,): the index of each pixel's frame.
        categories: (pixels,): the index of its set.
        pixels: (pixels,): its index in the flattened frame.
        shape: (frames, height, width).
        category_count: The number of sets.

    Returns:
        (frames, 3 * sets): x and y of each set, and then each area. The origin is the frame's centre, where an empty
        set lies too. The x axis points right, and the y axis up.
    """
    frame_count, height, width = shape
    y, x = np.divmod(pixels, width)
    areas, *sums = (
        count_by_row(rows, categories, (frame_count, category_count), weights)
        for weights in (None, x - (width - 1) / 2, (height - 1) / 2 - y)
    )
    centroids = np.stack(sums, axis=2) / np.maximum(areas, 1)[..., None]
    return np.hstack([centroids.reshape(frame_count, -1), areas])


def get_moment_category(column: int, category_count: int) -> int:
    """Find the set that a moment describes.

    Args:
        column: A column of the result of `compute_moments`.
        category_count: The number of sets.

    Returns:
        The set's index.
    """
    return column // 2 if column < 2 * category_count else column - 2 * category_count


@dataclass(frozen=True)
class ColourMoments(FeatureGroup):
    """The centroid and the area of each colour's foreground pixels.

    Attributes:
        background: (height, width): each pixel's background label.
        labels: The labels that occur in the foreground, without those of blurred outlines.
    """

    describes_step = False
    cumulative_prefix = "area_"

    background: np.ndarray
    labels: np.ndarray

    @classmethod
    def fit(cls, steps: PixelSteps) -> Self:
        """Estimate the background.

        Each pixel's label frequencies are weighted by those of the whole frame. An object that is usually at rest
        therefore stays in the foreground.

        Args:
            steps: A sample of the demos.

        Returns:
            The group.
        """
        labels = steps.palette.compute_labels(steps.after)
        counts = np.array([np.count_nonzero(labels == label, axis=0) for label in range(len(steps.palette.names))])
        background = (counts * counts.sum(axis=(1, 2), keepdims=True)).argmax(axis=0).astype(np.uint8)
        colour_count = len(steps.palette.colours)
        foreground = np.where(labels == background, colour_count, labels)
        sample = foreground[subsample_indices(len(foreground), _OUTLINE_TEST_FRAMES)]
        occurring = np.unique(foreground[foreground < colour_count])
        return cls(background, np.array([x for x in occurring if not _is_outline(x, sample, steps.palette)], int))

    def list_features(self, reader: Palette) -> dict[str, str]:
        """Name each feature after its colour."""
        colours = [reader.names[label] for label in self.labels]
        positions = {
            f"{axis}_{colour}": f"the position of the colour #{colour}, in pixels {direction} the centre"
            for colour in colours
            for axis, direction in (("x", "right of"), ("y", "above"))
        }
        return positions | {f"area_{colour}": f"the foreground pixels of the colour #{colour}" for colour in colours}

    def compute_features(self, steps: PixelSteps) -> np.ndarray:
        """Compute the moments of the frames after the steps."""
        labels, label_count = steps.palette.compute_labels(steps.after), len(steps.palette.names)
        indices = np.flatnonzero(labels != self.background)
        rows, pixels = np.divmod(indices, self.background.size)
        moments = compute_moments(rows, labels.take(indices), pixels, labels.shape, label_count)
        return moments[:, np.append(2 * self.labels[:, None] + [0, 1], 2 * label_count + self.labels)]

    def locate_feature(self, steps: PixelSteps, column: int) -> np.ndarray:
        """Find the colour's foreground pixels."""
        label = self.labels[get_moment_category(column, len(self.labels))]
        return (steps.palette.compute_labels(steps.after) == label) & (self.background != label)


def _is_outline(label: int, foreground: np.ndarray, palette: Palette) -> bool:
    """Test whether an RGB colour is a blend of two others, and mostly touches an object of one of them.

    Anti-aliasing gives each object several such colours, whose positions would nearly duplicate the object's.
    """
    if palette.colours.shape[1] == 1:  # every grey level lies between two others
        return False
    starts = palette.colours[:, None].astype(float) - palette.colours[label]
    directions = starts.swapaxes(0, 1) - starts
    fractions = -(starts * directions).sum(axis=2) / np.maximum(np.square(directions).sum(axis=2), 1)
    distances = np.linalg.norm(starts + fractions[..., None] * directions, axis=2)
    is_blend = (fractions > 0) & (fractions < 1) & (distances < _MAX_BLEND_DISTANCE * palette.radius)
    is_object = np.isin(foreground, np.flatnonzero(is_blend.any(axis=1))) & (foreground != label)
    has_contact = scipy.ndimage.maximum_filter(is_object, (1, 3, 3))[foreground == label]
    return bool(has_contact.sum() > _MIN_OUTLINE_CONTACT * len(has_contact))
