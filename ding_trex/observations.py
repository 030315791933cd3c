"""Conversion of an environment's observations to the format that policies and rewards take."""

from functools import partial
from typing import Any

import numpy as np

from ding_trex import trees


def convert_observation(obs: Any, *, keep_float64: bool = False, keep_bytes: bool = False) -> trees.Tree:
    """Convert one observation to float32 arrays.

    Args:
        obs: A number, an array, or a mapping or tuple of observations.
        keep_float64: Do not convert float64, whose precision a reward needs for values such as map coordinates.
        keep_bytes: Convert images, which are uint8 or boolean arrays of several axes, to uint8 instead.

    Returns:
        A new array with at least one dimension, or a dict of such arrays. A tuple is flattened into one vector.
    """
    if isinstance(obs, tuple):
        parts = (trees.get_leaves(convert_observation(part, keep_float64=keep_float64)) for part in obs)
        return np.concatenate([leaf.ravel() for leaves in parts for leaf in leaves.values()])
    if hasattr(obs, "keys"):
        convert = partial(convert_observation, keep_float64=keep_float64, keep_bytes=keep_bytes)
        return {key: convert(part) for key, part in obs.items()}
    if keep_bytes and isinstance(obs, np.ndarray) and obs.ndim > 1 and obs.dtype in (np.uint8, bool):
        return obs.astype(np.uint8)
    is_kept = keep_float64 and np.asarray(obs).dtype == np.float64
    return np.array(obs, dtype=np.float64 if is_kept else np.float32, ndmin=1)
