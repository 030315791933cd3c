"""Atomic writes, and the check of a stored format's version."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ding_trex.errors import TrexError

PathLike = str | os.PathLike[str]


def require_unused_path(path: PathLike) -> None:
    """Check that writing to a path would overwrite nothing.

    Args:
        path: The output path.

    Raises:
        TrexError: It is a file, or a directory that is not empty.
    """
    path = Path(path)
    if path.is_file() or (path.is_dir() and any(path.iterdir())):
        raise TrexError(f"{path}: already exists. Choose another path, or remove it first.")


@contextmanager
def write_atomically(path: PathLike, *, replace: bool = False) -> Iterator[Path]:
    """Provide a temporary path, and move it to `path` if the block succeeds.

    Args:
        path: The output file or directory. Missing parents are created.
        replace: Overwrite an existing file.

    Yields:
        A path on the same file system, at which the block creates the file or directory.

    Raises:
        TrexError: `path` is in use and `replace` is false.
    """
    path = Path(path).absolute()
    if not replace:
        require_unused_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        yield temporary_path
        os.replace(temporary_path, path)


def write_text(path: PathLike, text: str) -> None:
    """Create or replace a UTF-8 file atomically.

    Args:
        path: The output file.
        text: Its content.
    """
    with write_atomically(path, replace=True) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def require_known_version(version: object, latest_version: int) -> None:
    """Check that this release can read a stored format.

    Args:
        version: The value that the file holds.
        latest_version: The highest version that the reader supports.

    Raises:
        TrexError: `version` is not an integer from 1 to `latest_version`.
    """
    if version not in range(1, latest_version + 1):
        raise TrexError(
            f"this has format version {version}, and this ding-trex reads up to {latest_version}. Upgrade ding-trex."
        )
