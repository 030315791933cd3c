"""The structure of an observation, and its conversion to features."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from ding_trex import trees
from ding_trex.demos import Shapes, format_shapes, get_shapes
from ding_trex.errors import TrexError
from ding_trex.features.frames import is_image_shape

_MAX_STATES = 4096
_MAX_CHANNELS = 16


@dataclass(frozen=True)
class ObservationLayout:
    """The structure of one observation. The fields' names are stored.

    Attributes:
        kind: How the observation is encoded.
        shapes: The shape of each array by its path. The path of a bare array is the empty string.
        first_state: The lowest value of a discrete observation.
        states: The number of values of a discrete observation, and 0 for the other kinds.
    """

    kind: Literal["vector", "discrete", "image"]
    shapes: Shapes
    first_state: int = 0
    states: int = 0

    @classmethod
    def from_observations(cls, observations: trees.Tree) -> "ObservationLayout":
        """Infer the layout from shapes and data types.

        Args:
            observations: A batch: an array, or a dict of arrays.

        Returns:
            The layout of one row.
        """
        shapes = get_shapes(observations)
        if "" not in shapes:
            return cls("vector", shapes)
        if shapes[""] in ((), (1,)) and observations.dtype.kind in "iu":
            low, high = int(observations.min()), int(observations.max())
            if high - low < _MAX_STATES:
                return cls("discrete", shapes, low, high - low + 1)
        return cls("image" if is_image_shape(shapes[""], observations.dtype == np.uint8) else "vector", shapes)

    @property
    def channels_last(self) -> bool:
        """Whether an image has the shape (height, width, channels)."""
        shape = self.shapes[""]
        return len(shape) == 3 and shape[2] < min(shape[0], _MAX_CHANNELS + 1)

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        """(features,), or (channels, height, width) for an image."""
        if self.kind != "image":
            return (self.states or sum(map(math.prod, self.shapes.values())),)
        shape = self.shapes[""]
        return (shape[2], *shape[:2]) if self.channels_last else (1, *shape)[-3:]

    @property
    def default_feature_names(self) -> tuple[str, ...]:
        """A name for each feature. An image has none."""
        if self.kind == "image":
            return ()
        if self.kind == "discrete":
            return tuple(f"state {self.first_state + index}" for index in range(self.states))
        sizes = {path or "obs": math.prod(shape) for path, shape in self.shapes.items()}
        return tuple(f"{path}[{index}]" for path, size in sizes.items() for index in range(size))

    def to_features(self, batch: trees.Tree, dtype: DTypeLike = np.float32) -> np.ndarray:
        """Convert observations to one array, without standardising them. A discrete state becomes one-hot.

        Args:
            batch: Observations with a leading batch axis.
            dtype: The data type for a vector. An image of bytes stays so, and all else is float32.

        Returns:
            (rows, *encoded_shape).
        """
        if self.kind != "vector":
            is_bytes = self.kind == "image" and getattr(batch, "dtype", None) == np.uint8
            dtype = np.uint8 if is_bytes else np.float32
        parts = [np.asarray(leaf, dtype) for leaf in trees.get_leaves(self.select_inputs(batch)).values()]
        if self.kind == "image":
            frames = parts[0].reshape(-1, *self.shapes[""])
            return frames.transpose(0, 3, 1, 2) if self.channels_last else frames.reshape(-1, *self.encoded_shape)
        flat = [part.reshape(-1, math.prod(shape)) for part, shape in zip(parts, self.shapes.values(), strict=True)]
        if self.kind == "discrete":
            return (flat[0] == np.arange(self.states) + self.first_state).astype(np.float32)
        return flat[0] if len(flat) == 1 else np.concatenate(flat, axis=1)

    def select_inputs(self, obs: trees.Tree) -> trees.Tree:
        """Drop the entries of a dict observation that the demos did not have, such as text.

        Args:
            obs: One observation or a batch.

        Returns:
            The arrays at the paths of `shapes`, or `obs` itself if it has no other entries.
        """
        leaves = trees.get_leaves(obs)
        return {path: leaves[path] for path in self.shapes} if leaves.keys() > self.shapes.keys() else obs

    def is_single(self, obs: trees.Tree) -> bool:
        """Distinguish one observation from a batch.

        Args:
            obs: One observation or a batch.

        Returns:
            Whether `obs` has no batch axis.
        """
        shapes = {path: tuple(np.shape(leaf)) for path, leaf in trees.get_leaves(obs).items()}
        return shapes == self.shapes or (set(shapes.values()) == {()} and _squeeze_shapes(self.shapes) == shapes)

    def check_shapes(self, shapes: Shapes) -> None:
        """Validate the shapes of an observation. Axes of length 1 and extra entries are ignored.

        Args:
            shapes: The shape of each array by its path, without a batch axis.

        Raises:
            TrexError: An array is missing or has another shape.
        """
        if not _squeeze_shapes(shapes).items() >= _squeeze_shapes(self.shapes).items():
            raise TrexError(
                f"the reward reads observations of shape {format_shapes(self.shapes)}, but it was given shape "
                f"{format_shapes(shapes)}. Use demonstrations from the same environment and wrappers, or correct "
                "`features` and `observation_shape` in a TOML file."
            )


def _squeeze_shapes(shapes: Shapes) -> Shapes:
    return {path: tuple(side for side in shape if side != 1) for path, shape in shapes.items()}
