"""Observation spaces of envpool tasks, built from envpool's internal array specs.

Under NumPy 1, envpool fails to build the space of an unbounded scalar, which many dm_control tasks observe.
"""

from importlib import import_module
from typing import Any

import gymnasium
import numpy as np


def build_observation_space(spec: Any) -> gymnasium.Space:
    """Build the observation space of an envpool task.

    Args:
        spec: The task's envpool spec.

    Returns:
        A `Dict` space if the task has several observation arrays, and otherwise the space of its only array.
    """
    envpool_data = import_module("envpool.python.data")
    spaces = {}
    for key, array_spec in spec.state_array_spec.items():
        if not key.startswith("obs"):
            continue
        path = key.removeprefix("obs:").replace(":", ".")
        if np.issubdtype(array_spec.dtype, np.floating):
            shape = [size for size in array_spec.shape if size != -1]  # -1 is the batch axis
            spaces[path] = gymnasium.spaces.Box(array_spec.minimum, array_spec.maximum, shape, array_spec.dtype)
        else:
            spaces[path] = envpool_data.gym_spec_transform(key, array_spec, "obs")
    if len(spaces) > 1:
        return envpool_data.to_nested_dict(spaces, gymnasium.spaces.Dict)
    return next(iter(spaces.values()))


def initialise_spaces(pool: Any) -> None:
    """Fill a pool's cached spaces, which envpool would otherwise build during the first step.

    Args:
        pool: The result of `envpool.make_gymnasium`.
    """
    pool._gym_observation_space = build_observation_space(pool.spec)
    _ = pool.action_space  # the property builds and caches the space
