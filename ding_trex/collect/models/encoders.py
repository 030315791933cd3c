"""Observation encoders: running standardisation, one-hot encoding and a convolutional network.

The running statistics use the parallel form of Welford's algorithm (Chan et al.). Merging a batch of m rows, with mean
b and variance v, into n rows with mean a and sum of squared deviations S gives

    a' = a + (b - a) * m / (n + m)
    S' = S + m * v + (b - a)**2 * n * m / (n + m)
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ding_trex import trees

ObservationShape = int | Sequence[Any]
"""A length, a shape, or `[path, shape]` pairs. Pairs replace a dict, since `EasyDict` breaks on a key like `items`."""

_VARIANCE_EPSILON = 1e-4  # limits the amplification of a nearly constant feature to 100
_MAX_STANDARD_SCORE = 10.0  # standard deviations
_CONV_LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # channels, kernel size and stride, from Mnih et al. (2015)
_MIN_IMAGE_SIDE = 36  # pixels; the smallest input that these layers accept
_IMAGE_EMBEDDING_SIZE = 256


def is_image(shape: Sequence[int]) -> bool:
    """Check whether an observation array is treated as an image.

    Args:
        shape: The shape of one observation array.

    Returns:
        Whether it has two axes of at least 36 pixels, and at most one other axis for channels.
    """
    return len(shape) in (2, 3) and sorted(shape)[-2] >= _MIN_IMAGE_SIDE


def get_leaf_shapes(obs_shape: ObservationShape) -> dict[str, list[int]]:
    """Convert any form of `obs_shape` to a dict.

    Args:
        obs_shape: A model's `obs_shape`.

    Returns:
        The shape of each array by its path in `trees.get_leaves`. A single array has the path "".
    """
    shape: list[Any] = [obs_shape] if isinstance(obs_shape, int) else list(obs_shape)
    return {"": shape} if isinstance(shape[0], int) else dict(shape)


def contains_image(obs_shape: ObservationShape) -> bool:
    """Check whether any array of an observation is an image.

    Args:
        obs_shape: A model's `obs_shape`.

    Returns:
        Whether `is_image` holds for at least one array.
    """
    return any(map(is_image, get_leaf_shapes(obs_shape).values()))


class RunningStandardiser(nn.Module):
    """Standardise each feature with the mean and standard deviation of all rows given to `update_statistics`.

    Args:
        feature_count: The size of the input's last axis.

    Attributes:
        totals: Each feature's row count, mean and sum of squared deviations, shape (3, feature_count).
        mean_and_std: The statistics that `forward` applies, shape (2, feature_count).
    """

    totals: Tensor

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.register_buffer("totals", torch.zeros(3, feature_count, dtype=torch.float64))
        # This is a parameter because DI-engine's soft updates of target networks skip buffers.
        identity = torch.stack([torch.zeros(feature_count), torch.ones(feature_count)])
        self.mean_and_std = nn.Parameter(identity, requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        """Return the standard scores of `x`, clipped to [-10, 10]."""
        mean, std = self.mean_and_std.unbind()
        return ((x - mean) / std).clamp(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)

    def update_statistics(self, batch: Tensor) -> None:
        """Merge a batch into the running statistics.

        Args:
            batch: The new rows, shape (n, feature_count).
        """
        count, mean, squared_deviations = self.totals  # views, updated in place
        batch_variance, batch_mean = torch.var_mean(batch, dim=0, correction=0)
        delta = batch_mean - mean
        batch_weight = len(batch) / (count + len(batch))
        squared_deviations += batch_variance * len(batch) + delta**2 * count * batch_weight
        mean += delta * batch_weight
        count += len(batch)
        self.mean_and_std.copy_(torch.stack([mean, (squared_deviations / count + _VARIANCE_EPSILON).sqrt()]))


class ImageEncoder(nn.Module):
    """Encode images with the network of Mnih et al. (2015), after standardising all pixels with one mean and scale.

    Args:
        shape: (height, width), optionally with a channel axis first or last.
    """

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self._shape = [1] * (3 - len(shape)) + list(shape)
        self._is_channels_last = self._shape[2] < self._shape[0]
        self.pixels = RunningStandardiser(1)
        channels, *sides = sorted(self._shape)
        self.layers = nn.Sequential()
        for out_channels, kernel_size, stride in _CONV_LAYERS:
            self.layers.extend([nn.Conv2d(channels, out_channels, kernel_size, stride), nn.ReLU()])
            channels = out_channels
            sides = [(side - kernel_size) // stride + 1 for side in sides]
        self.layers.extend([nn.Flatten(), nn.Linear(channels * math.prod(sides), _IMAGE_EMBEDDING_SIZE), nn.ReLU()])

    def forward(self, images: Tensor) -> Tensor:
        """Return the embeddings of a batch of images, shape (n, 256)."""
        images = self.pixels(images).reshape(-1, *self._shape)
        return self.layers(images.permute(0, 3, 1, 2) if self._is_channels_last else images)


class ObservationEncoder(nn.Module):
    """Concatenate the embeddings of an observation's images, its other features standardised, and one-hot vectors.

    Args:
        obs_shape: The shape of one observation.
        categories: `[index, lowest value, number of values]` for each feature that is also one-hot encoded. The index
            is into the flattened observation without its images.

    Attributes:
        output_size: The length of an encoded observation.
    """

    one_hot_indices: Tensor
    one_hot_values: Tensor

    def __init__(self, obs_shape: ObservationShape, categories: Sequence[Sequence[int]] = ()) -> None:
        super().__init__()
        shapes = get_leaf_shapes(obs_shape)
        self._image_paths = [path for path, shape in shapes.items() if is_image(shape)]
        self._vector_sizes = {path: math.prod(shape) for path, shape in shapes.items() if not is_image(shape)}
        feature_count = sum(self._vector_sizes.values())
        self.numbers = RunningStandardiser(feature_count)
        self.images: Any = nn.ModuleList(ImageEncoder(shapes[path]) for path in self._image_paths)
        one_hot_pairs = [(index, start + offset) for index, start, count in categories for offset in range(count)]
        indices, values = torch.tensor(one_hot_pairs).long().reshape(-1, 2).T
        self.register_buffer("one_hot_indices", indices, persistent=False)
        self.register_buffer("one_hot_values", values, persistent=False)
        self._has_categories = bool(one_hot_pairs)
        self.output_size = feature_count + len(one_hot_pairs) + _IMAGE_EMBEDDING_SIZE * len(self.images)

    def forward(self, obs: trees.Tree) -> Tensor:
        """Return the encodings of a batch of observations, shape (n, output_size)."""
        leaves = trees.get_leaves(obs)
        encodings = [encoder(leaves[path]) for path, encoder in zip(self._image_paths, self.images, strict=True)]
        if self._vector_sizes:
            features = self._flatten_features(leaves)
            encodings.append(self.numbers(features))
            if self._has_categories:
                encodings.append((features[:, self.one_hot_indices] == self.one_hot_values).float())
        return _concatenate_columns(encodings)

    def select_inputs(self, obs: trees.Tree) -> trees.Tree:
        """Drop the entries of a dict observation that `obs_shape` omits, such as a camera that only the reward reads.

        Args:
            obs: A batch of observations.

        Returns:
            The arrays that this encoder reads by their paths, or `obs` itself if it has no others.
        """
        leaves, paths = trees.get_leaves(obs), [*self._image_paths, *self._vector_sizes]
        return {path: leaves[path] for path in paths} if len(leaves) > len(paths) else obs

    def update_statistics(self, obs: trees.Tree) -> None:
        """Merge observations into the running statistics of the features and the pixels.

        Args:
            obs: A batch of observations, as tensors on the encoder's device.
        """
        leaves = trees.get_leaves(obs)
        if self._vector_sizes:
            self.numbers.update_statistics(self._flatten_features(leaves).float())
        for path, encoder in zip(self._image_paths, self.images, strict=True):
            encoder.pixels.update_statistics(leaves[path].reshape(-1, 1).float())

    def _flatten_features(self, leaves: dict[str, Tensor]) -> Tensor:
        return _concatenate_columns([leaves[path].reshape(-1, size) for path, size in self._vector_sizes.items()])


def _concatenate_columns(matrices: list[Tensor]) -> Tensor:
    """Concatenate along axis 1, without copying a single matrix."""
    return torch.cat(matrices, dim=1) if len(matrices) > 1 else matrices[0]
