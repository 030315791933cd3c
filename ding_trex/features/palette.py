"""Colour quantisation by mode seeking, and the detection of the pixels that change in a step."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy

from ding_trex.features.frames import convert_to_rgb

_MAX_COLOURS = 12
_BIN_WIDTH_BY_CHANNEL_COUNT = {1: 1, 3: 8}  # intensity levels
_MIN_RADIUS_BY_CHANNEL_COUNT = {1: 14, 3: 40}  # intensity levels
_MIN_PIXELS_PER_FRAME = 0.02  # a rarer colour is not listed
_MIN_CHANGE = 3  # intensity levels
_MAX_CHANGE_THRESHOLD = 120  # intensity levels
_NOISE_QUANTILE = 0.9
_THRESHOLD_PER_NOISE_QUANTILE = 3  # for Gaussian noise, 5 standard deviations of the difference of two frames
_NOISE_STD_PER_THRESHOLD = 0.14
_RADIUS_PER_THRESHOLD = 0.7
_MAX_BACKGROUND_FRAMES = 256


@dataclass(frozen=True)
class Palette:
    """The dominant colours of the foreground, and of the background behind it. The fields' names are stored.

    A pixel's label is the index of the nearest colour, or the number of colours if none is within `radius`.

    Attributes:
        colours: (colours, channels), with 1 or 3 channels.
        radius: The smallest Euclidean distance between two colours, in intensity levels.
        change_threshold: The largest difference of a channel between two frames that counts as noise.
    """

    colours: np.ndarray
    radius: np.ndarray
    change_threshold: np.ndarray

    @classmethod
    def fit(cls, before: np.ndarray, after: np.ndarray) -> Self:
        """Estimate the noise, and then take the modes of the colour histogram with non-maximum suppression.

        Args:
            before: (steps, height, width, channels), uint8.
            after: The frames one step later.

        Returns:
            The palette, with the most frequent colour first.
        """
        channel_count, stride = after.shape[-1], 1 + len(after) // _MAX_BACKGROUND_FRAMES
        threshold = _estimate_change_threshold(before[::stride], after[::stride])
        radius = max(_MIN_RADIUS_BY_CHANNEL_COUNT[channel_count], _RADIUS_PER_THRESHOLD * threshold)
        background = np.quantile(after[::stride], 0.5, axis=0, method="lower")
        rows, *pixels = np.nonzero(_find_differences(after, background, int(_RADIUS_PER_THRESHOLD * threshold)))
        values = np.concatenate([after[rows, *pixels], background[*pixels], background[0, :1]])

        bin_colours, bin_width = _list_bin_colours(channel_count), _BIN_WIDTH_BY_CHANNEL_COUNT[channel_count]
        counts = np.bincount(_compute_bins(values), minlength=len(bin_colours)).astype(float)
        histogram = counts.reshape([256 // bin_width] * channel_count)
        density = scipy.ndimage.gaussian_filter(histogram, _NOISE_STD_PER_THRESHOLD * threshold / bin_width).ravel()
        colours: list[np.ndarray] = []
        while len(colours) < _MAX_COLOURS and counts.any():
            mode = bin_colours[np.argmax(density * (counts > 0))]
            is_near = np.linalg.norm(bin_colours - mode, axis=1) <= radius
            if colours and counts[is_near].sum() < _MIN_PIXELS_PER_FRAME * len(after):
                break
            colours.append(mode)
            counts[is_near] = 0
        return cls(np.array(colours, np.uint8), np.array(radius), np.array(threshold))

    @cached_property
    def names(self) -> list[str]:
        """The hexadecimal RGB code of each label, and `other` for the last."""
        return [*(colour.tobytes().hex() for colour in convert_to_rgb(self.colours)), "other"]

    @cached_property
    def _label_by_bin(self) -> np.ndarray:
        distances = np.linalg.norm(_list_bin_colours(self.colours.shape[1])[:, None] - self.colours, axis=2)
        return np.where(distances.min(1) <= self.radius, distances.argmin(1), len(self.colours)).astype(np.uint8)

    def compute_labels(self, pixels: np.ndarray) -> np.ndarray:
        """Quantise colours.

        Args:
            pixels: (..., channels), uint8.

        Returns:
            The labels, (...), uint8.
        """
        if pixels.shape[-1] == 1:  # several times as fast as `take`, which converts the indices to 64 bits
            labels = pixels.tobytes().translate(self._label_by_bin.tobytes())
            return np.frombuffer(labels, np.uint8).reshape(pixels.shape[:-1])
        return self._label_by_bin.take(_compute_bins(pixels))

    def read_steps(self, before: np.ndarray, after: np.ndarray) -> "PixelSteps":
        """Pair frames.

        Args:
            before: (rows, height, width, channels), uint8.
            after: The frames one step later.

        Returns:
            The input of the feature groups for pixels.
        """
        return PixelSteps(self, before, after)

    def draw_frames(self, frames: np.ndarray) -> np.ndarray:
        """Convert frames to RGB, (rows, height, width, 3)."""
        return convert_to_rgb(frames)


class ChangedPixels(NamedTuple):
    """The pixels that change in a batch of steps, with one entry each. `row` is the index in the batch."""

    row: np.ndarray
    y: np.ndarray
    x: np.ndarray


@dataclass(frozen=True)
class PixelSteps:
    """Pairs of frames of shape (rows, height, width, channels), and the results that feature groups share."""

    palette: Palette
    before: np.ndarray
    after: np.ndarray

    def __len__(self) -> int:
        return len(self.after)

    @cached_property
    def is_changed(self) -> np.ndarray:
        """(rows, height, width): whether a pixel changes by more than the noise."""
        return _find_differences(self.before, self.after, int(self.palette.change_threshold))

    @cached_property
    def changed(self) -> ChangedPixels:
        """The indices of `is_changed`."""
        lines, x = np.divmod(np.flatnonzero(self.is_changed), self.is_changed.shape[2])
        row, y = np.divmod(lines, self.is_changed.shape[1])
        return ChangedPixels(row, y, x)

    @cached_property
    def changed_colours(self) -> tuple[np.ndarray, np.ndarray]:
        """The colour of each changed pixel before the step, and after it, each (pixels, channels)."""
        return self.before[self.changed], self.after[self.changed]

    @cached_property
    def changed_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The label of each changed pixel before the step, and after it."""
        before, after = map(self.palette.compute_labels, self.changed_colours)
        return before.astype(int), after.astype(int)

    def mark_changed_pixels(self, is_selected: np.ndarray) -> np.ndarray:
        """Convert one flag per changed pixel to a mask of shape (rows, height, width)."""
        mask = np.zeros_like(self.is_changed)
        mask[self.changed] = is_selected
        return mask


def _find_differences(first: np.ndarray, second: np.ndarray, threshold: int) -> np.ndarray:
    """Return whether any channel differs by more than `threshold`. NumPy reduces a short last axis slowly."""
    exceeds = np.maximum(first, second) - np.minimum(first, second) > threshold
    return exceeds[..., 0] if exceeds.shape[-1] == 1 else exceeds[..., 0] | exceeds[..., 1] | exceeds[..., 2]


def _estimate_change_threshold(before: np.ndarray, after: np.ndarray) -> int:
    """Frames count as noisy if most of their values change in a step."""
    differences = np.maximum(before, after) - np.minimum(before, after)
    cumulative = np.bincount(differences.ravel()).cumsum() / differences.size
    noise = int(np.searchsorted(cumulative, _NOISE_QUANTILE)) if cumulative[0] < 0.5 else 0
    return min(max(_THRESHOLD_PER_NOISE_QUANTILE * noise, _MIN_CHANGE), _MAX_CHANGE_THRESHOLD)


def _compute_bins(pixels: np.ndarray) -> np.ndarray:
    """Map (..., channels) to indices into `_list_bin_colours`."""
    if pixels.shape[-1] == 1:
        return pixels[..., 0]
    levels = (pixels >> 3).astype(np.uint16)
    return levels[..., 0] << 10 | levels[..., 1] << 5 | levels[..., 2]


def _list_bin_colours(channel_count: int) -> np.ndarray:
    """Return the centre of each bin of the colour histogram, (bins, channels)."""
    width = _BIN_WIDTH_BY_CHANNEL_COUNT[channel_count]
    return np.indices([256 // width] * channel_count).reshape(channel_count, -1).T * width + width // 2
