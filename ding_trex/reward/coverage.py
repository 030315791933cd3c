"""Out-of-distribution detection by nearest-neighbour distance: d(x) = min_i ||x - anchor_i|| / radius."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ding_trex.reward.encoder import Encoder
from ding_trex.reward.transitions import Transitions

_MAX_REFERENCE_POINTS = 1024
_POOLED_IMAGE_SIDE = 8  # pixels
_RADIUS_QUANTILE = 0.99
_MIN_RADIUS = 0.1  # standard deviations


@dataclass(frozen=True, eq=False)
class Coverage:
    """The distance to the nearest reference observation of the demos. The fields' names are stored.

    Attributes:
        anchors: (points, dimensions): the encoded reference observations.
        radius: The unit of the distance, a scalar.
    """

    anchors: np.ndarray
    radius: np.ndarray

    @classmethod
    def from_transitions(
        cls, transitions: Transitions, encoder: Encoder, step_features: Collection[int] = ()
    ) -> "Coverage":
        """Choose reference points, and calibrate the radius.

        Args:
            transitions: The demos.
            encoder: A calibrated encoder.
            step_features: The indices of the features that describe a step. They are 0 for a single observation.

        Returns:
            A coverage whose radius is the 99th percentile of the distance to the nearest point of another episode.
        """
        steps = transitions.subsample_steps(_MAX_REFERENCE_POINTS)
        features = transitions.get_next_obs(steps)
        features[:, list(step_features)] = 0
        points = _pool_images(encoder(features))
        episodes = transitions.get_episode_indices(steps)
        squared_distances = _compute_squared_distances(points, points)
        squared_distances[episodes[:, None] == episodes] = np.inf
        distances = np.nan_to_num(np.sqrt(squared_distances.min(axis=1).clip(0)), posinf=0)
        return cls(points, np.array(max(np.quantile(distances, _RADIUS_QUANTILE), _MIN_RADIUS), np.float32))

    def __call__(self, encoded: np.ndarray) -> np.ndarray:
        """Map encoded observations, (batch, ...), to distances in radii, (batch,)."""
        squared_distances = _compute_squared_distances(_pool_images(encoded), self.anchors)
        return np.sqrt(squared_distances.min(axis=1).clip(0)) / self.radius


def _compute_squared_distances(points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Return (points, anchors). Rounding can make an entry slightly negative."""
    squared_distances = points @ (-2 * anchors.T)
    squared_distances += np.square(anchors).sum(axis=1)
    squared_distances += np.square(points).sum(axis=1, keepdims=True)
    return squared_distances


def _pool_images(encoded: np.ndarray) -> np.ndarray:
    """Apply adaptive average pooling to images, and flatten them. Vectors are unchanged."""
    if encoded.ndim == 2:
        return encoded
    rows, columns = map(_build_pooling_matrix, encoded.shape[2:])
    return (rows @ encoded @ columns.T).reshape(len(encoded), -1)


def _build_pooling_matrix(side: int) -> np.ndarray:
    edges, pixels = np.arange(_POOLED_IMAGE_SIDE + 1)[:, None] * side / _POOLED_IMAGE_SIDE, np.arange(side)
    is_inside = (pixels >= np.floor(edges[:-1])) & (pixels < np.ceil(edges[1:]))
    return (is_inside / is_inside.sum(axis=1, keepdims=True)).astype(np.float32)
