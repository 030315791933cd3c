"""Recognition of image arrays, and their conversion to the frames that the built-in extractors read."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ding_trex import trees
from ding_trex.demos import Demos
from ding_trex.errors import TrexError
from ding_trex.subsampling import subsample_indices

MAX_INTENSITY = 255
_MIN_IMAGE_SIDE = 8  # pixels
_MIN_GRID_SIDE = 5  # cells
_MAX_CHANNELS = 16
_STACK_TEST_STEPS = 64


def is_image_shape(shape: tuple[int, ...], is_uint8: bool) -> bool:
    """Decide whether an array is an image that the network reads, and that any extractor replaces.

    Args:
        shape: Its shape in one observation.
        is_uint8: Whether its data type is uint8.

    Returns:
        Whether it has three axes, or two and is uint8, and two of them are long enough.
    """
    return (len(shape) == 3 or (len(shape) == 2 and is_uint8)) and sorted(shape)[-2] >= _MIN_IMAGE_SIDE


def find_image_paths(observations: trees.Tree) -> list[str]:
    """Find the arrays that the built-in extractors replace.

    Args:
        observations: A batch: an array, or a dict of arrays.

    Returns:
        The paths of the images, of the stacks of colour images, and of the small integer grids with a channel axis.
    """
    paths = []
    for path, leaf in trees.get_leaves(observations).items():
        shape = leaf.shape[1:]
        is_grid = len(shape) == 3 and sorted(shape)[-2] >= _MIN_GRID_SIDE and _has_integer_values(leaf)
        is_colour_stack = len(shape) == 4 and is_image_shape(shape[1:], False)
        if is_grid or is_colour_stack or is_image_shape(shape, leaf.dtype == np.uint8):
            paths.append(path)
    return paths


def require_image_paths(observations: trees.Tree) -> list[str]:
    """Find the images for an extractor that needs at least one.

    Args:
        observations: A batch: an array, or a dict of arrays.

    Returns:
        The result of `find_image_paths`.

    Raises:
        TrexError: That is empty.
    """
    if not (paths := find_image_paths(observations)):
        raise TrexError("this extractor reads images, and these observations have none. Remove the key.")
    return paths


def view_channels_last(batch: np.ndarray) -> np.ndarray:
    """Move the channel axis of images to the end, or add one.

    Args:
        batch: (rows, height, width), with a channel axis before or after the sides, and optionally a stack axis first.

    Returns:
        A view of shape (rows, height, width, channels), or (rows, stack, height, width, channels).
    """
    if batch.ndim == 3:
        return batch[..., None]
    first, second, last = batch.shape[-3:]
    is_channels_last = first == second or (second != last and last < min(first, _MAX_CHANNELS + 1))
    return batch if is_channels_last else np.moveaxis(batch, -3, -1)


def sample_step_rows(demos: Demos, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Choose evenly spaced steps. An episode of one observation has one self-transition.

    Args:
        demos: The episodes.
        limit: The maximum number of steps.

    Returns:
        The row in `demos.observations` before each step, and the row after it.
    """
    rows = np.delete(np.arange(demos.lengths.sum()), demos.starts[demos.lengths > 1])
    rows = rows[subsample_indices(len(rows), limit)]
    return rows - ~np.isin(rows, demos.starts), rows


@dataclass(frozen=True)
class FrameFormat:
    """The conversion of one array of an observation to its newest frame. The fields' names are stored.

    Attributes:
        channels: The start and the stop of the frame's channels.
        stride: One pixel in `stride` is kept along each side.
        value_range: The values that become the intensities 0 and 255.
    """

    channels: np.ndarray
    stride: np.ndarray
    value_range: np.ndarray

    @classmethod
    def fit(cls, demos: Demos, path: str, max_side: int) -> Self:
        """Detect a frame stack, and choose the resolution and the range of values.

        Args:
            demos: The episodes.
            path: The path of an image array.
            max_side: The largest side of a frame, in pixels.

        Returns:
            The format.
        """
        leaf = trees.get_leaves(demos.observations)[path]
        before, after = (_drop_stack_axis(leaf[rows]) for rows in sample_step_rows(demos, _STACK_TEST_STEPS))
        low, high = (0, MAX_INTENSITY) if leaf.dtype == np.uint8 else (min(leaf.min(), 0), leaf.max())
        if low == 0 and high <= MAX_INTENSITY:
            high = MAX_INTENSITY if high > 1 or _has_integer_values(leaf) else 1
        stride = -(-max(after.shape[1:3]) // max_side)
        return cls(np.array(_find_newest_channels(before, after)), np.array(stride), np.array([low, high], float))

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """Convert a batch to contiguous uint8 frames of shape (rows, height, width, channels)."""
        stride, (low, high) = int(self.stride), self.value_range
        frames = _drop_stack_axis(batch)[:, ::stride, ::stride, slice(*self.channels)]
        if frames.dtype != np.uint8:
            frames = np.rint((frames - np.float32(low)) * np.float32(MAX_INTENSITY / (high - low or 1)))
            frames = frames.clip(0, MAX_INTENSITY)
        return np.ascontiguousarray(frames, np.uint8)


def convert_to_rgb(frames: np.ndarray) -> np.ndarray:
    """Give frames three channels.

    Args:
        frames: (..., channels).

    Returns:
        (..., 3): the first three channels, or copies of the first if there are fewer.
    """
    return frames[..., :3] if frames.shape[-1] >= 3 else frames[..., [0, 0, 0]]


def convert_to_grey(pixels: np.ndarray) -> np.ndarray:
    """Average the channels.

    Args:
        pixels: (..., channels), uint8.

    Returns:
        (...), int16.
    """
    channels = np.moveaxis(pixels, -1, 0)
    return sum(channels[1:], channels[0].astype(np.int16)) // len(channels)


def encode_text(text: str) -> np.ndarray:
    """Convert text for an extractor's state, which holds only arrays of numbers.

    Args:
        text: Any text.

    Returns:
        Its UTF-8 bytes, uint8.
    """
    return np.array(bytearray(text.encode()), np.uint8)


def decode_text(array: np.ndarray) -> str:
    """Invert `encode_text`.

    Args:
        array: UTF-8 bytes, uint8.

    Returns:
        The text.
    """
    return array.tobytes().decode()


def _drop_stack_axis(batch: np.ndarray) -> np.ndarray:
    frames = view_channels_last(batch)
    return frames[:, -1] if frames.ndim == 5 else frames


def _has_integer_values(leaf: np.ndarray) -> bool:
    """A run records every array as float32, so the data type alone does not decide."""
    return leaf.dtype.kind != "f" or not (leaf[subsample_indices(len(leaf), _STACK_TEST_STEPS)] % 1).any()


def _find_newest_channels(before: np.ndarray, after: np.ndarray) -> tuple[int, int]:
    """In a frame stack, a step shifts the channels by those of one frame. Otherwise return all channels."""
    count = after.shape[-1]
    for shift in (shift for shift in range(1, count // 2 + 1) if count % shift == 0):
        if np.array_equal(after[..., :-shift], before[..., shift:]):
            return count - shift, count
        if np.array_equal(after[..., shift:], before[..., :-shift]):
            return 0, shift
    return 0, count
