"""Reading of Arrow and Parquet files, and conversion of their columns to arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ding_trex import trees
from ding_trex.demos.jpeg import decode_jpegs
from ding_trex.errors import TrexError, import_optional_module


@contextmanager
def translate_arrow_errors() -> Iterator[ModuleType]:
    """Import pyarrow, and convert the errors that corrupt data raises in the block.

    Yields:
        The `pyarrow` module.

    Raises:
        TrexError: pyarrow is not installed, or the data is corrupt.
    """
    pyarrow = import_optional_module("pyarrow", "arrow")
    try:
        yield pyarrow
    except TrexError:
        raise
    except (pyarrow.ArrowException, OSError, LookupError, ValueError) as error:
        raise TrexError(f"the data is corrupt or lacks a column ({error}). Copy or export it again.") from None


def read_arrow_files(paths: Sequence[Path]) -> Any:
    """Read and concatenate the shards of a table.

    Args:
        paths: Parquet files, Arrow IPC files or Arrow IPC streams.

    Returns:
        One `pyarrow.Table`.
    """
    import pyarrow

    return pyarrow.concat_tables([_read_arrow_file(path) for path in paths], promote_options="permissive")


def _read_arrow_file(path: Path) -> Any:
    from pyarrow import ipc, parquet

    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return parquet.ParquetFile(path).read()
    return (ipc.open_file if magic == b"ARRO" else ipc.open_stream)(str(path)).read_all()


def get_list_depth(column: Any) -> int:
    """Count the nested list levels of a column's type.

    Args:
        column: A pyarrow array.

    Returns:
        0 for scalars and structs, 1 for lists of those, and so on.
    """
    depth, data_type = 0, column.type
    while hasattr(data_type, "value_field"):
        depth, data_type = depth + 1, data_type.value_type
    return depth


def convert_arrow_column(column: Any) -> trees.Tree:
    """Convert a column to NumPy.

    Args:
        column: A pyarrow array of numbers, nested lists of equal length, JPEG images, or structs of those.

    Returns:
        An array of shape (rows, ...), or a dict of them for a struct.

    Raises:
        TrexError: The lists differ in length, or an image is invalid.
    """
    from pyarrow import types

    column = column.combine_chunks() if hasattr(column, "chunks") else column
    if types.is_struct(column.type):
        children = zip(column.type, column.flatten(), strict=True)
        return {field.name: convert_arrow_column(child) for field, child in children}
    if types.is_binary(column.type):
        return decode_jpegs(column.to_pylist())
    if not types.is_nested(column.type):
        return column.to_numpy(zero_copy_only=False)
    if not types.is_fixed_size_list(column.type) and np.ptp(column.value_lengths().to_numpy()):
        raise TrexError("the observations differ in shape. Give every step the same shape.")
    elements = convert_arrow_column(column.flatten())
    return trees.map_tree(lambda rows: rows.reshape(len(column), -1, *rows.shape[1:]), elements)
