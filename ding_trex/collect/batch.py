"""A columnar batch of transitions, which DI-engine's learners accept without collating it."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import torch
import treetensor.torch as ttorch

from ding_trex import trees


class Batch(ttorch.Tensor):
    """Store one tensor per key, with the length and the iteration of the equivalent list of transitions."""

    @classmethod
    def from_columns(cls, columns: dict[str, trees.Tree]) -> Self:
        """Create a batch without copying its tensors.

        Args:
            columns: Tensors, or nested dicts of them, with one row per transition. `done` determines the length.

        Returns:
            The batch.
        """
        batch = cls({})  # treetensor's constructor would format each column as a string, which takes milliseconds
        for key, column in columns.items():
            batch[key] = cls.from_columns(column) if isinstance(column, dict) else column
        return batch

    def __len__(self) -> int:
        return len(self["done"])

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        return map(partial(_RowView, self.json()), range(len(self)))


class _RowView(Mapping[str, Any]):
    """A lazy view of one transition. The learner iterates over each batch twice, only to look up absent keys."""

    __slots__ = ("_columns", "_index")

    def __init__(self, columns: dict[str, Any], index: int) -> None:
        self._columns = columns
        self._index = index

    def __getitem__(self, key: str) -> Any:
        return trees.take(self._columns[key], self._index)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self._columns else default

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def to_tensors(tree: trees.Tree) -> trees.Tree:
    """Convert arrays to tensors, casting float64 to float32 as DI-engine's collectors do.

    Args:
        tree: An array, or a nested dict of them.

    Returns:
        Tensors in the same structure. They share memory with the arrays that need no cast.
    """
    return trees.map_tree(lambda x: torch.as_tensor(x, dtype=torch.float32 if x.dtype == np.float64 else None), tree)
