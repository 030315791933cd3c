"""Evenly spaced subsampling."""

import numpy as np


def subsample_indices(count: int, limit: int, *, nearest: bool = False) -> np.ndarray:
    """Return at most `limit` evenly spaced indices from `range(count)`, in ascending order.

    Args:
        count: The length of the sequence to subsample.
        limit: The maximum number of indices. With two or more, the first and the last index are included.
        nearest: Round fractional indices to the nearest integer. By default they are rounded down.

    Returns:
        An int64 array of `min(count, limit)` distinct indices.
    """
    indices = np.linspace(0, count - 1, min(limit, count))
    return (indices.round() if nearest else indices).astype(np.int64)
