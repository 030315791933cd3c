"""The functions and operators of the expression language. Each is elementwise, and maps floats to floats."""

import ast
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

Operation = Callable[..., Any]

MAX_SQUARED_RADII = 1e3  # `within` saturates here, so that the fourth power fits in float32


class Function(NamedTuple):
    """A callable name of the language, with the bounds on its number of arguments."""

    operation: Operation
    min_arguments: int = 1
    max_arguments: float = 1


def compute_soft_ball(squared_distances: np.ndarray) -> np.ndarray:
    """Compute 1 / (1 + d^8), a soft indicator of d < 1.

    Args:
        squared_distances: d^2, in squared radii.

    Returns:
        Values from 0 to 1, in the same shape.
    """
    return 1 / (1 + np.square(np.square(np.minimum(squared_distances, MAX_SQUARED_RADII))))


def _compute_within(distance: np.ndarray, radius: np.ndarray) -> np.ndarray:
    return compute_soft_ball(np.square(distance / radius))


def _compute_sigmoid(values: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(values / 2)) / 2


def _compute_norm(*coordinates: np.ndarray) -> np.ndarray:
    return np.sqrt(reduce(np.add, map(np.square, coordinates)))


def _reduce_arguments(operation: Operation, *arguments: np.ndarray) -> np.ndarray:
    return reduce(operation, arguments)


def _apply_predicate(predicate: Operation, *arguments: np.ndarray) -> np.ndarray:
    return predicate(*arguments).astype(float)


FUNCTIONS = {
    "abs": Function(np.abs),
    "atan2": Function(np.arctan2, 2, 2),
    "clip": Function(np.clip, 3, 3),
    "cos": Function(np.cos),
    "exp": Function(np.exp),
    "log": Function(np.log),
    "max": Function(partial(_reduce_arguments, np.maximum), 2, math.inf),
    "min": Function(partial(_reduce_arguments, np.minimum), 2, math.inf),
    "norm": Function(_compute_norm, 1, math.inf),
    "sigmoid": Function(_compute_sigmoid),
    "sign": Function(np.sign),
    "sin": Function(np.sin),
    "sqrt": Function(np.sqrt),
    "sum": Function(partial(_reduce_arguments, np.add), 1, math.inf),
    "tanh": Function(np.tanh),
    "where": Function(np.where, 3, 3),
    "within": Function(_compute_within, 2, 2),
}

OPERATORS: dict[type[ast.AST], Operation] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: partial(_apply_predicate, np.less),
    ast.LtE: partial(_apply_predicate, np.less_equal),
    ast.Gt: partial(_apply_predicate, np.greater),
    ast.GtE: partial(_apply_predicate, np.greater_equal),
    ast.Eq: partial(_apply_predicate, np.equal),
    ast.NotEq: partial(_apply_predicate, np.not_equal),
    ast.Not: partial(_apply_predicate, np.logical_not),
    ast.And: partial(_apply_predicate, partial(_reduce_arguments, np.logical_and)),
    ast.Or: partial(_apply_predicate, partial(_reduce_arguments, np.logical_or)),
}
