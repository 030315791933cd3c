"""A restricted unpickler that allows only containers, numbers, arrays and tensors."""

import codecs
import io
import math
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import numpy as np
from easydict import EasyDict

from ding_trex.errors import TrexError

_STORAGE_DTYPES = {"Float": "f4", "Double": "f8", "Half": "f2", "Long": "i8", "Int": "i4", "Short": "i2"}
_STORAGE_DTYPES |= {"Char": "i1", "Byte": "u1", "Bool": "?"}


def load_pickle(source: Path | IO[bytes]) -> Any:
    """Load a pickle without executing code in it.

    Args:
        source: A path, or an open binary file, which is closed afterwards.

    Returns:
        The content, with tensors converted to arrays and imitation's trajectories to dicts.

    Raises:
        TrexError: The pickle is corrupt, or refers to a class or function that is not allowed.
    """
    try:
        with source.open("rb") if isinstance(source, Path) else source as file:
            return _RestrictedUnpickler(file).load()
    except TrexError:
        raise
    except Exception as error:  # a corrupt pickle can raise almost any exception
        raise TrexError(f"this pickle is truncated or corrupt ({error!r}). Write or copy it again.") from None


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = _ALLOWED_GLOBALS.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}")
        if allowed is None:
            raise TrexError(
                f"this pickle calls {module}.{name}, which is not an array or tensor type and could run code. "
                "Save plain lists, dicts, arrays and tensors."
            )
        return allowed

    def persistent_load(self, persistent_id: Any) -> Any:
        return persistent_id


def _load_storage(blob: bytes) -> np.ndarray:
    """Parse the nested pickle of a tensor storage, which torch would load without restriction."""
    stream = io.BytesIO(blob)
    _magic, _protocol, _system, (_, dtype, _key, _device, size, *_), _keys = (
        _RestrictedUnpickler(stream).load() for _ in range(5)
    )
    return np.frombuffer(blob, _require_plain_dtype(dtype), size, offset=stream.tell() + 8)


def _rebuild_tensor(
    storage: np.ndarray, offset: int, shape: tuple[int, ...], stride: tuple[int, ...], *_: Any
) -> np.ndarray:
    item_size = storage.itemsize
    return np.ndarray(
        shape,
        _require_plain_dtype(storage.dtype),
        storage.data,
        offset * item_size,
        [step * item_size for step in stride],
    )


class _Record(dict):
    """Replaces a dataclass of another library, which is therefore not imported."""

    __setstate__ = dict.update


class _ObjectDtype(_Record):
    """Replaces `dtype(object)`. The pickle could alter a real one so that NumPy reads raw bytes as pointers."""

    def __setstate__(self, state: Any) -> None:  # type: ignore[override]
        pass


class _UnpickledArray(np.ndarray):
    """The array on which a NumPy pickle calls `__setstate__`."""

    def __setstate__(self, state: Any) -> None:
        version, shape, dtype, is_fortran, data = state
        if isinstance(dtype, _ObjectDtype):
            if type(data) is not list or len(data) != math.prod(shape):
                raise ValueError("an array of objects does not match its shape")
            dtype = np.dtype(object)
        super().__setstate__((version, shape, dtype, is_fortran, data))


def _require_plain_dtype(dtype: Any) -> np.dtype:
    if np.dtype(dtype).kind not in "biufSU":
        raise TrexError("this pickle holds an array of an unsupported type. Save arrays of numbers, in lists.")
    return np.dtype(dtype)


_ALLOWED_GLOBALS = {
    "numpy.ndarray": "ndarray",  # only ever an argument, so it need not be callable
    "numpy.dtype": lambda name, *_: _ObjectDtype() if name == "O8" else np.dtype(_require_plain_dtype(name), copy=True),
    "numpy.core.multiarray._reconstruct": lambda *_: _UnpickledArray(0),
    "numpy.core.multiarray.scalar": lambda dtype, data: np.frombuffer(data, _require_plain_dtype(dtype))[0],
    "numpy.core.numeric._frombuffer": lambda data, dtype, shape, order: np.frombuffer(
        data, _require_plain_dtype(dtype)
    ).reshape(shape, order=order),
    "_codecs.encode": lambda text, _: codecs.encode(text, "latin1"),
    "collections.OrderedDict": OrderedDict,
    "collections.deque": lambda items=(), _=None: list(items),
    "imitation.data.types.Trajectory": _Record,
    "imitation.data.types.TrajectoryWithRew": _Record,
    "easydict.EasyDict": EasyDict,
    "torch._utils._rebuild_tensor_v2": _rebuild_tensor,
    "torch.storage._load_from_bytes": _load_storage,
    **{f"torch.{name}Storage": code for name, code in _STORAGE_DTYPES.items()},
}
