"""Conversion between an environment's spaces and the shapes and values that policies use.

Spaces are recognised by class name, because gym and gymnasium define separate classes with the same names.
"""

import math
from typing import Any

import numpy as np
import torch

from ding_trex import trees
from ding_trex.collect.models.encoders import ObservationShape, is_image
from ding_trex.errors import TrexError

_MAX_FINITE_BOUND = 1e30  # some environments write an infinite bound as the largest float
_MAX_CATEGORY_COUNT = 4096  # a discrete feature with more values is treated as numeric


def get_observation_shape(space: Any) -> ObservationShape:
    """Derive a model's `obs_shape` from an observation space.

    Args:
        space: A gym or gymnasium space.

    Returns:
        The length of a vector, the shape of an array, or a `[path, shape]` pair for each leaf of a `Dict`.

    Raises:
        TrexError: The space is not numeric with a fixed shape.
    """
    if _is_space(space, "Dict"):
        return [[path, _get_leaf_shape(leaf)] for path, leaf in _get_leaf_spaces(space).items()]
    shape = _get_leaf_shape(space)
    return shape if len(shape) > 1 else shape[0]


def find_categorical_features(space: Any) -> list[list[int]]:
    """Derive a model's `categories` from an observation space.

    Args:
        space: A gym or gymnasium space.

    Returns:
        `[index, lowest value, number of values]` for each feature of a `Discrete` or `MultiDiscrete` space. The index
        is into the flattened observation without its images.

    Raises:
        TrexError: The space is not numeric with a fixed shape.
    """
    leaves = [leaf for leaf in _get_leaf_spaces(space).values() if not is_image(_get_leaf_shape(leaf))]
    features = []
    offset = 0
    for subspace in (subspace for leaf in leaves for subspace in _flatten_tuple_space(leaf)):
        if _is_space(subspace, "Discrete", "MultiDiscrete"):
            for index, (start, count) in enumerate(zip(*_get_discrete_ranges(subspace), strict=True), offset):
                if count <= _MAX_CATEGORY_COUNT:
                    features.append([index, int(start), int(count)])
        offset += math.prod(_get_leaf_shape(subspace))
    return features


class ActionMap:
    """Convert a policy's actions to an environment's: clip(action * scale + offset, low, high).

    A policy numbers discrete choices from 0, and uses [-1, 1] for each dimension that has two finite bounds.

    Args:
        space: The environment's action space.

    Attributes:
        space: The environment's action space.
        is_continuous: Whether the space is a `Box`.
        policy_shape: The model's `action_shape`: the number of dimensions of a `Box`, the number of choices of a
            `Discrete`, and otherwise the number of choices of each component.

    Raises:
        TrexError: The space is not a `Box`, `Discrete`, `MultiDiscrete` or `MultiBinary`.
    """

    def __init__(self, space: Any) -> None:
        self.space = space
        self.is_continuous = _is_space(space, "Box")
        if self.is_continuous:
            low, high = (np.ravel(bound).astype(float) for bound in (space.low, space.high))
            is_bounded = np.maximum(-low, high) < _MAX_FINITE_BOUND
            start, end = np.where(is_bounded, low, -1), np.where(is_bounded, high, 1)
            scale, offset = (end - start) / 2, (end + start) / 2
            self.policy_shape: int | list[int] = len(low)
        elif _is_space(space, "Discrete", "MultiDiscrete", "MultiBinary"):
            start, counts = _get_discrete_ranges(space)
            scale, offset = np.ones(1), start.astype(float)
            low, high = np.full(1, -np.inf), np.full(1, np.inf)
            self.policy_shape = counts.tolist() if space.shape else counts.item()
        else:
            raise TrexError(
                f"the action space {space} is not supported. Wrap the environment so that it takes a Box, "
                'Discrete, MultiDiscrete or MultiBinary action, with env.wrapper = "module:function".'
            )
        self._coefficients = (scale, offset, low, high)

    def __call__(self, actions: Any) -> Any:
        """Convert a batch of actions.

        Args:
            actions: The policy's actions, as an array or a tensor with one row each.

        Returns:
            An array or a tensor, like `actions`, with the space's dtype and the shape (n, *space.shape).
        """
        is_tensor = isinstance(actions, torch.Tensor)
        scale, offset, low, high = map(torch.as_tensor, self._coefficients) if is_tensor else self._coefficients
        rows = (actions if is_tensor else np.asarray(actions)).reshape(-1, len(offset))
        converted = (rows * scale + offset).clip(low, high)
        dtype = self.space.dtype
        if dtype.kind != "f":
            converted = converted.round()
        converted = converted.reshape(-1, *self.space.shape)
        return converted.to(getattr(torch, dtype.name)) if is_tensor else converted.astype(dtype)

    def to_env_actions(self, actions: Any) -> list[Any]:
        """Convert a batch of actions to arguments of the environment's `step`.

        Args:
            actions: The policy's actions, one row each.

        Returns:
            An array per action, or a Python number if the space is scalar.
        """
        return list(self(actions)) if self.space.shape else self(actions).tolist()


def _is_space(space: Any, *class_names: str) -> bool:
    return any(space_class.__name__ in class_names for space_class in type(space).__mro__)


def _get_leaf_spaces(space: Any) -> dict[str, Any]:
    """Return the non-`Dict` subspaces by path, in the order of `trees.get_leaves`."""

    def convert_to_tree(node: Any) -> trees.Tree:
        return {key: convert_to_tree(child) for key, child in node.spaces.items()} if _is_space(node, "Dict") else node

    return trees.get_leaves(convert_to_tree(space))


def _flatten_tuple_space(space: Any) -> list[Any]:
    """Return the subspaces of a `Tuple` in the order in which their values are concatenated, or else `[space]`."""
    if not _is_space(space, "Tuple"):
        return [space]
    leaves = [leaf for child in space.spaces for leaf in _get_leaf_spaces(child).values()]
    return [subspace for leaf in leaves for subspace in _flatten_tuple_space(leaf)]


def _get_leaf_shape(leaf: Any) -> list[int]:
    if _is_space(leaf, "Tuple"):
        return [sum(math.prod(_get_leaf_shape(subspace)) for subspace in _flatten_tuple_space(leaf))]
    if not _is_space(leaf, "Box", "Discrete", "MultiDiscrete", "MultiBinary"):
        raise TrexError(
            f"the observation space {leaf} is not numeric with a fixed shape. "
            'Wrap the environment so that it observes a Box, or a Dict of them, with env.wrapper = "module:function".'
        )
    return [int(size) for size in leaf.shape] or [1]


def _get_discrete_ranges(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest value and the number of values of each component of a discrete space."""
    if _is_space(space, "MultiBinary"):
        counts = np.full(space.shape, 2).ravel()
    else:
        counts = np.ravel(space.nvec if space.shape else space.n)
    return np.broadcast_to(np.ravel(getattr(space, "start", 0)), counts.shape), counts
