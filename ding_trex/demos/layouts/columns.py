"""The normal form of every container: one flat dict of columns, whose first axis indexes steps or episodes."""

import math
from collections import UserList
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from operator import length_hint, methodcaller
from types import NoneType
from typing import Any

import numpy as np

from ding_trex.demos.arrays import load_array

Columns = dict[str, Any]
"""An array, an HDF5 dataset or a list for each slash-separated path. None in a list marks a missing entry."""
LIST_TYPES = (list, tuple, UserList)
_SAMPLE_ROWS = (10, 1000)  # the minimum and the maximum
_SAMPLE_ELEMENTS = 1 << 20


class _DatasetList(UserList):
    """One HDF5 dataset per episode. They are opened on first use, since most columns are never read."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self._datasets = datasets

    @cached_property
    def data(self) -> list[Any]:  # type: ignore[override]
        """The datasets. Those with one number per step are read and closed, since an open one takes more memory."""
        return [load_array(entry) if getattr(entry, "ndim", None) == 1 else entry for entry in self._datasets]


def flatten_columns(node: Any, path: str = "") -> Columns:
    """Convert nested containers to columns. A list of dicts becomes one list per key, at any depth.

    Args:
        node: Dicts, HDF5 groups, lists and arrays.
        path: The path of `node`.

    Returns:
        The columns, without those whose value is None.
    """
    if isinstance(node := unpack_objects(node), _DatasetList):
        return {path: node}
    if hasattr(get_first_entry(unpack_objects(get_first_entry(node))), "keys"):
        node = [_transpose(steps) if isinstance(steps, list | tuple | np.ndarray) else None for steps in node]
    if hasattr(get_first_entry(node), "keys"):
        node = _transpose(node)
    if not hasattr(node, "keys"):
        is_missing = node is None or (isinstance(node, list) and node and get_first_entry(node) is None)
        return {} if is_missing else {path: node}
    children = (flatten_columns(node.get(key), f"{path}/{key}".removeprefix("/")) for key in node)
    return dict(chain.from_iterable(child.items() for child in children))


def unpack_objects(value: Any) -> Any:
    """Convert an array of objects to a list.

    Args:
        value: Any value. Only an array of objects is converted.

    Returns:
        The list, or a plain array if each object is one number.
    """
    if not isinstance(value, np.ndarray) or not value.dtype.hasobject:
        return value
    items = value.tolist()
    are_numbers = value.ndim and all(np.isscalar(item) or getattr(item, "shape", None) == (1,) for item in items)
    return np.hstack(items) if are_numbers else items


def get_first_entry(values: Any) -> Any:
    """Return the first entry of a list or tuple that is not missing.

    Args:
        values: Any value.

    Returns:
        The entry, or None if there is none or `values` has another type.
    """
    return next((entry for entry in values if entry is not None), None) if isinstance(values, LIST_TYPES) else None


def get_shape(values: Any) -> tuple[int, ...]:
    """Return the shape of a value without converting it.

    Args:
        values: A number, an array or nested lists. A dict counts as one number.

    Returns:
        The shape. That of a list continues with the shape of its first entry.
    """
    if isinstance(values, LIST_TYPES):
        return (len(values), *get_shape(get_first_entry(values)))
    return getattr(values, "shape", None) or ()


def is_ragged(column: Any) -> bool:
    """Test whether a column's entries differ in length.

    Args:
        column: Any column.

    Returns:
        True for a list of arrays or lists with different lengths.
    """
    is_nested_list = isinstance(column, LIST_TYPES) and len(get_shape(column)) > 1
    return is_nested_list and len({length_hint(entry) for entry in column if entry is not None}) > 1


def load_entries(values: Any) -> np.ndarray:
    """Convert a column, or one episode's part of it, to an array.

    Args:
        values: A number, an array, an HDF5 dataset or a list.

    Returns:
        The array, with NaN for each missing entry.

    Raises:
        TrexError: The entries differ in shape.
    """
    if isinstance(values, list | tuple) and NoneType in map(type, values):
        missing = np.full(get_shape(values)[1:], np.nan, np.float32)
        values = [missing if entry is None else entry for entry in values]
    return load_array(values)


def sample_array(values: Any) -> np.ndarray:
    """Convert the beginning of a column to an array.

    Args:
        values: A number, an array, an HDF5 dataset or a list.

    Returns:
        At most 1,000 rows, fewer if they are large, or an empty array if they differ in shape.
    """
    shape = get_shape(values)
    row_count = np.clip(_SAMPLE_ELEMENTS // max(1, math.prod(shape[1:])), *_SAMPLE_ROWS)
    try:
        return load_entries(values[:row_count] if shape else values)
    except ValueError:
        return np.empty(0)


def _transpose(records: Sequence[Any]) -> Columns:
    """Convert dicts to one list per key."""
    records = [record if hasattr(record, "keys") else {} for record in records]
    columns: Columns = {}
    for key in dict.fromkeys(chain.from_iterable(records)):
        if hasattr(records[0], "visit"):  # an HDF5 group
            paths = flatten_columns(records[0].get(key), key) or [key]
            columns |= {path: _DatasetList(map(methodcaller("get", path), records)) for path in paths}
        else:
            columns[key] = [record.get(key) for record in records]
    return columns
