"""NumPy's .npz and .npy files. An .npz in the native format goes to the strict native reader."""

from pathlib import Path
from typing import IO, Any

from ding_trex.demos import native
from ding_trex.demos.arrays import read_npy, read_npz
from ding_trex.demos.episodes import Demos
from ding_trex.demos.field_aliases import Role, get_role
from ding_trex.demos.format_detection import NPY, NPZ
from ding_trex.demos.importers.registry import register_file_importer
from ding_trex.demos.layouts.nested_lists import read_nested_data
from ding_trex.demos.read_options import ReadOptions
from ding_trex.demos.safe_pickle import load_pickle

_UNUSED_GROUPS = ("info", "infos", "env_infos", "agent_infos", "metadata")


@register_file_importer(NPZ)
def import_npz(path: Path, options: ReadOptions) -> Demos:
    """Read an .npz archive: the native format, or named arrays in another layout.

    Args:
        path: The file.
        options: What the caller states about it.

    Returns:
        The demos.

    Raises:
        TrexError: The file is corrupt, or its layout is invalid or ambiguous.
    """
    arrays = {name: array for name, array in read_npz(path, _load_objects).items() if array is not None}
    if native.is_native(arrays):
        return native.read_native(arrays, options.columns)
    return read_nested_data(arrays, options)


@register_file_importer(NPY)
def import_npy(path: Path, options: ReadOptions) -> Demos:
    """Read an .npy file of stacked episodes or segment pairs.

    Args:
        path: The file.
        options: What the caller states about it.

    Returns:
        The demos.

    Raises:
        TrexError: The file is corrupt, or its layout is invalid or ambiguous.
    """
    return read_nested_data(read_npy(path), options)


def _load_objects(name: str, file: IO[bytes]) -> Any:
    """Skip the arrays of objects that are never used, such as imitation's `infos`, whatever they hold."""
    group = name.partition("/")[0]
    return None if get_role(group) is Role.ACTION or group in _UNUSED_GROUPS else load_pickle(file)
