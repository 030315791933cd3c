"""Reading of NumPy files without executing code, and arrays that may exceed memory."""

import math
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from ding_trex.demos.safe_pickle import load_pickle
from ding_trex.errors import TrexError, add_error_context

MAX_SOURCE_BYTES = 64 << 30
MAX_IN_MEMORY_BYTES = 16 << 30
MEMORY_MAP_THRESHOLD_BYTES = 256 << 20
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the header's two variable-length fields


def require_size_limit(byte_count: int, limit: int = MAX_SOURCE_BYTES) -> None:
    """Check a declared size before it is allocated.

    Args:
        byte_count: The size of the data, in bytes.
        limit: The maximum size, in bytes.

    Raises:
        TrexError: `byte_count` exceeds `limit`.
    """
    if byte_count > limit:
        raise TrexError(
            f"it declares {byte_count / 2**30:,.0f} GiB of data, above the limit of {limit >> 30} GiB. Use less data."
        )


def read_npy(path: Path) -> np.ndarray:
    """Read an .npy file.

    Args:
        path: The file.

    Returns:
        The array, memory-mapped if it is large. An array of objects is read by the restricted unpickler.

    Raises:
        TrexError: The file is corrupt, too large, or holds objects that are not allowed.
    """
    try:
        with path.open("rb") as file:
            return _read_array(file, path.stat().st_size, path, 0, load_pickle)
    except (EOFError, ValueError) as error:
        raise _make_read_error(".npy file", error) from None


def read_npz(path: Path, load_objects: Callable[[str, IO[bytes]], Any] | None = None) -> dict[str, np.ndarray]:
    """Read an .npz archive.

    Args:
        path: The file.
        load_objects: Reads an array of objects, given its name and its pickle. By default such an array is an error.

    Returns:
        The arrays by name. Large uncompressed arrays are memory-mapped.

    Raises:
        TrexError: The archive is corrupt, too large, or holds pickled objects.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            arrays = {}
            for name, member in members.items():
                with add_error_context(f"array `{name}`"):
                    arrays[name] = _read_member(archive, member, path, load_objects and partial(load_objects, name))
            return arrays
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, RuntimeError) as error:
        raise _make_read_error(".npz archive", error) from None


def load_array(values: Any) -> np.ndarray:
    """Convert array-like values to an array.

    Args:
        values: An array, a nested list or an HDF5 dataset.

    Returns:
        The values as an array. An array is not copied.

    Raises:
        TrexError: A list is ragged, or a dataset is too large.
    """
    if hasattr(values, "read_direct"):
        require_size_limit(math.prod(values.shape or ()) * values.dtype.itemsize, MAX_IN_MEMORY_BYTES)
        values = values[()]
    try:
        return np.asarray(values)
    except ValueError:
        raise TrexError("the entries of one list differ in shape. Give every step the same shape.") from None


def load_strings(values: Any) -> tuple[str, ...]:
    """Convert array-like values to strings.

    Args:
        values: Strings, UTF-8 bytes or numbers, in any shape.

    Returns:
        One string per element, in row-major order.
    """
    elements = load_array(values).ravel().tolist()
    return tuple(element.decode() if isinstance(element, bytes) else str(element) for element in elements)


def concatenate_blocks(*blocks: Any) -> np.ndarray:
    """Concatenate along the first axis, reading one block at a time.

    Args:
        *blocks: Arrays or HDF5 datasets that differ only in their first axis.

    Returns:
        The concatenation. Large image data is memory-mapped to a temporary file.

    Raises:
        TrexError: The result is too large.
    """
    dtype = np.result_type(*{block.dtype for block in blocks})
    lengths = [len(block) for block in blocks]
    shape = (sum(lengths), *blocks[0].shape[1:])
    byte_count = math.prod(shape) * dtype.itemsize
    require_size_limit(byte_count)
    if byte_count >= MEMORY_MAP_THRESHOLD_BYTES and len(shape) > 2:
        with tempfile.TemporaryFile() as file:
            result: np.ndarray = np.memmap(file, dtype, "w+", shape=shape)
    else:
        require_size_limit(byte_count, MAX_IN_MEMORY_BYTES)
        result = np.empty(shape, dtype)
    for block, end, length in zip(blocks, np.cumsum(lengths), lengths, strict=True):
        result[end - length : end] = block[:]
    return result


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path, load_objects: Any) -> np.ndarray:
    offset = None
    if member.compress_type == zipfile.ZIP_STORED:
        with path.open("rb") as raw_file:
            raw_file.seek(member.header_offset)
            header = raw_file.read(_ZIP_LOCAL_HEADER.size).ljust(_ZIP_LOCAL_HEADER.size)
        offset = member.header_offset + _ZIP_LOCAL_HEADER.size + sum(_ZIP_LOCAL_HEADER.unpack(header))
    with archive.open(member) as file:
        return _read_array(file, member.file_size, path, offset, load_objects)


def _read_array(file: IO[bytes], file_size: int, path: Path, offset: int | None, load_objects: Any) -> np.ndarray:
    """Validate the header, then read. `offset` is the array's byte offset in `path`, or None if it is compressed."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    if dtype.hasobject:
        if load_objects is None:
            raise TrexError("it holds pickled Python objects, which could run code. Save an array of numbers.")
        require_size_limit(file_size, MAX_IN_MEMORY_BYTES)
        return load_objects(file)
    byte_count = math.prod(shape) * dtype.itemsize
    require_size_limit(byte_count, MAX_IN_MEMORY_BYTES if offset is None else MAX_SOURCE_BYTES)
    if byte_count > file_size - file.tell():
        raise EOFError(f"it is truncated: the header declares {byte_count:,} bytes")
    if byte_count >= MEMORY_MAP_THRESHOLD_BYTES and offset is not None:
        return np.memmap(path, dtype, "r", offset + file.tell(), shape, "F" if fortran_order else "C")
    file.seek(0)
    return npy.read_array(file)


def _make_read_error(file_type: str, error: Exception) -> TrexError:
    if isinstance(error, TrexError):
        return error
    return TrexError(f"this is not a readable {file_type} ({error}). Write or copy it again.")
