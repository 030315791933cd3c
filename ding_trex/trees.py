"""Operations on trees: observations and actions that are arrays, or nested mappings of arrays.

Every object with a `keys` method is an inner node, which includes `EasyDict`, DI-engine's tensor trees and HDF5 groups.
Everything else is a leaf, lists and tuples too.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Tree = Any


def map_tree(function: Callable[..., Any], *trees: Tree) -> Tree:
    """Apply a function to the corresponding leaves of trees with the same structure.

    Args:
        function: Takes one leaf of each tree.
        *trees: The trees. The first one determines the keys and their order.

    Returns:
        The results, in nested dicts with the structure of the first tree.
    """
    if hasattr(trees[0], "keys"):
        return {key: map_tree(function, *(tree[key] for tree in trees)) for key, _ in trees[0].items()}
    return function(*trees)


def get_leaves(tree: Tree, prefix: str = "") -> dict[str, Any]:
    """Flatten a tree.

    Args:
        tree: The tree.
        prefix: A string to prepend to each path.

    Returns:
        The leaves by their slash-separated paths, sorted by path. A bare array has the path `""`.
    """
    if not hasattr(tree, "keys"):
        return {prefix.removesuffix("/"): tree}
    leaves: dict[str, Any] = {}
    for key, subtree in tree.items():
        leaves |= get_leaves(subtree, f"{prefix}{key}/")
    return dict(sorted(leaves.items()))


def count_rows(batch: Tree) -> int:
    """Count the rows of a batch.

    Args:
        batch: A tree whose leaves have the same length.

    Returns:
        That length.
    """
    return len(next(iter(get_leaves(batch).values())))


def to_matrix(batch: Tree) -> np.ndarray:
    """Flatten each row of a batch.

    Args:
        batch: A tree of arrays with the same length.

    Returns:
        An array of shape (rows, features), with the features in the order of `get_leaves`.
    """
    return np.concatenate([leaf.reshape(len(leaf), -1) for leaf in get_leaves(batch).values()], axis=1)


def stack(trees: Sequence[Tree]) -> Tree:
    """Stack trees along a new first axis, like `numpy.stack`.

    Args:
        trees: Trees with the same structure and shapes.

    Returns:
        A batch with one row per tree. It shares no memory with `trees`.
    """
    return map_tree(lambda *rows: np.array(rows), *trees)


def concatenate(batches: Sequence[Tree]) -> Tree:
    """Concatenate batches along their first axis, like `numpy.concatenate`.

    Args:
        batches: Batches with the same structure.

    Returns:
        A batch with the rows of all of them.
    """
    return map_tree(lambda *blocks: np.concatenate(blocks), *batches)


def take(tree: Tree, index: Any) -> Tree:
    """Index every leaf.

    Args:
        tree: A tree of arrays or tensors.
        index: Any NumPy index. `None` adds a batch axis.

    Returns:
        The tree of `leaf[index]`.
    """
    return map_tree(lambda leaf: leaf[index], tree)
