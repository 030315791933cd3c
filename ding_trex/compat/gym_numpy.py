"""Adaptation of gym 0.25, which DI-engine pins and which was written for NumPy 1, to NumPy 2."""

from collections.abc import Callable
from typing import Any

import numpy as np
import wrapt

# These environments pass values computed from an action to Box2D or pygame, which reject a float32.
_ENVS_REQUIRING_PYTHON_FLOATS = {
    "gym.envs.box2d.lunar_lander": "LunarLander",
    "gym.envs.box2d.car_racing": "CarRacing",
    "gym.envs.classic_control.pendulum": "PendulumEnv",
}


def adapt_gym() -> None:
    """On NumPy 2, restore two aliases that gym uses, and make three of its environments read actions as floats."""
    if int(np.__version__.partition(".")[0]) < 2:
        return
    vars(np).update(bool8=np.bool_, float_=np.float64)  # for the checker in `gym.make`, and for Acrobot
    for module, class_name in _ENVS_REQUIRING_PYTHON_FLOATS.items():
        # The `?` defers the patch until the module is imported.
        wrapt.patch_function_wrapper(f"{module}?", f"{class_name}.step")(_step_with_python_floats)


class _PythonFloatArray(np.ndarray):
    """An array whose indexed elements are Python floats, also after a cast to another float type."""

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return float(item) if isinstance(item, np.floating) else item


def _step_with_python_floats(step: Callable[[Any], Any], env: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    (action,) = *args, *kwargs.values()
    is_float_array = isinstance(action, np.ndarray) and action.dtype.kind == "f"
    return step(action.view(_PythonFloatArray) if is_float_array else action)
