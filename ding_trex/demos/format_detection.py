"""Detection of a file's format from its suffix and its magic bytes."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ding_trex.demos.arrays import require_size_limit
from ding_trex.errors import TrexError


@dataclass(frozen=True)
class FileFormat:
    """How to recognise a file format.

    Attributes:
        name: The name in error messages.
        suffixes: The file name suffixes, in lower case.
        signatures: The magic bytes with which a file may begin. Empty for text, and for video containers.
    """

    name: str
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...] = ()


NPZ = FileFormat("npz", (".npz",), (b"PK",))
NPY = FileFormat("npy", (".npy",), (b"\x93NUMPY",))
HDF5 = FileFormat("hdf5", (".hdf5", ".h5"), (b"\x89HDF",))
PARQUET = FileFormat("parquet", (".parquet", ".pq"), (b"PAR1",))
ARROW = FileFormat("arrow", (".arrow",), (b"ARROW1", b"\xff\xff\xff\xff"))
PICKLE = FileFormat("pickle", (".pkl", ".pickle"), (b"\x80",))
TEXT = FileFormat("text", (".csv", ".tsv", ".txt"))
VIDEO = FileFormat("video", (".mp4", ".webm", ".mov", ".mkv", ".avi", ".gif"))
_BUILT_IN_FORMATS = (NPZ, NPY, HDF5, PARQUET, ARROW, PICKLE, TEXT)


def detect_format(path: Path, formats: Collection[FileFormat] = _BUILT_IN_FORMATS) -> FileFormat:
    """Identify a file's format. With an unknown suffix, the magic bytes alone decide.

    Args:
        path: The file.
        formats: The candidates.

    Returns:
        The matching candidate.

    Raises:
        TrexError: The file is unreadable, empty or too large, has no known format, or contradicts its suffix.
    """
    head, suffix = read_file_head(path), path.suffix.lower()
    by_suffix = next((candidate for candidate in formats if suffix in candidate.suffixes), None)
    by_content = next((candidate for candidate in formats if head.startswith(candidate.signatures)), None)
    if by_suffix is not None:
        if head.startswith(by_suffix.signatures) or not (by_suffix.signatures or by_content):
            return by_suffix
        content = f"{by_content.name} data" if by_content else "other data"
        raise TrexError(
            f"it is named {suffix}, but it is no {by_suffix.name} file: it holds {content}. Rename or rewrite it."
        )
    if suffix in (".xlsx", ".xls", ".ods"):
        raise TrexError("workbooks are not supported. Save the sheet as CSV UTF-8.")
    if by_content is None:
        supported = ", ".join(sorted(candidate.suffixes[0] for candidate in formats))
        raise TrexError(f"its format is not supported. The supported formats are {supported}.")
    return by_content


def read_file_head(path: Path) -> bytes:
    """Read the beginning of a data file.

    Args:
        path: The file.

    Returns:
        Up to 64 bytes.

    Raises:
        TrexError: The file is unreadable, empty, too large, or a Git LFS pointer.
    """
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError as error:
        raise TrexError(f"cannot open it: {error.strerror}. Check the path; it is relative to {Path.cwd()}.") from None
    require_size_limit(path.stat().st_size)
    if not head:
        raise TrexError("the file is empty. Write or copy it again.")
    if head.startswith(b"version https://git-lfs"):
        raise TrexError("this is a Git LFS pointer, not an archive or other data. Fetch the data with `git lfs pull`.")
    return head
