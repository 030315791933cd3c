"""The interface of one kind of image feature."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np


class FeatureGroup(ABC):
    """Features that are computed together. A subclass is a dataclass whose fields are stored arrays.

    Attributes:
        describes_step: Whether the features count changes between two frames, as opposed to describing one frame.
        cumulative_prefix: The start of the names of the features that are amounts, if there are any.
    """

    describes_step: ClassVar[bool] = True
    cumulative_prefix: ClassVar[str | None] = None

    @abstractmethod
    def list_features(self, reader: Any) -> dict[str, str]:
        """Name the features.

        Args:
            reader: The `Palette` or the `GridPlanes` that the group was fitted with.

        Returns:
            A description by name, in the order of the columns of `compute_features`.
        """

    @abstractmethod
    def compute_features(self, steps: Any) -> np.ndarray:
        """Compute the features.

        Args:
            steps: A batch of pairs of frames, from the reader's `read_steps`.

        Returns:
            (rows, features).
        """

    @abstractmethod
    def locate_feature(self, steps: Any, column: int) -> np.ndarray:
        """Find the pixels that contribute to a feature.

        Args:
            steps: A batch of pairs of frames, from the reader's `read_steps`.
            column: The feature's index.

        Returns:
            (rows, height, width), boolean.
        """


def count_by_row(
    rows: np.ndarray, categories: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> np.ndarray:
    """Compute one histogram per row.

    Args:
        rows: (items,): the row of each item.
        categories: (items,): its category.
        shape: The number of rows and of categories.
        weights: (items,): the values to sum. By default the items are counted.

    Returns:
        An array of that shape.
    """
    return np.bincount(rows * shape[1] + categories, weights, shape[0] * shape[1]).reshape(shape)
