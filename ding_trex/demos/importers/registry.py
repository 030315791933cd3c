"""The registry of importers, and the dispatch of a path to one of them."""

from collections.abc import Callable
from pathlib import Path

from ding_trex.demos.episodes import Demos
from ding_trex.demos.format_detection import FileFormat, detect_format, read_file_head
from ding_trex.demos.read_options import ReadOptions
from ding_trex.errors import TrexError

FileImporter = Callable[[Path, ReadOptions], Demos]
DirectoryImporter = Callable[[list[Path], ReadOptions], Demos]

_SUBDIRECTORIES = ("", "data", "rounds", "train")
_file_importers: dict[FileFormat, FileImporter] = {}
_directory_importers: dict[str, DirectoryImporter] = {}


def register_file_importer(*formats: FileFormat) -> Callable[[FileImporter], FileImporter]:
    """Register a function `(path, options) -> Demos` that reads one file.

    Args:
        *formats: The formats that the function reads.

    Returns:
        A decorator that registers the function and returns it unchanged.
    """

    def register(importer: FileImporter) -> FileImporter:
        _file_importers.update(dict.fromkeys(formats, importer))
        return importer

    return register


def register_directory_importer(pattern: str) -> Callable[[DirectoryImporter], DirectoryImporter]:
    """Register a function `(paths, options) -> Demos` that reads a dataset directory.

    Args:
        pattern: A glob pattern for the dataset's files, relative to the directory or to its `data`, `rounds` or `train`
            subdirectory. The function receives the sorted matches. If several patterns match, the longest is used.

    Returns:
        A decorator that registers the function and returns it unchanged.
    """

    def register(importer: DirectoryImporter) -> DirectoryImporter:
        _directory_importers[pattern] = importer
        return importer

    return register


def import_demos(path: Path, options: ReadOptions) -> Demos:
    """Read a file or a dataset directory with the importer that is registered for it.

    Args:
        path: The file or directory.
        options: Passed to the importer.

    Returns:
        The demos.

    Raises:
        TrexError: No importer matches, or the importer rejects the data.
    """
    if not path.is_dir():
        return _file_importers[detect_format(path, _file_importers)](path, options)
    patterns = sorted(_directory_importers, key=len, reverse=True)
    for pattern in patterns:
        for subdirectory in _SUBDIRECTORIES:
            if paths := sorted((path / subdirectory).glob(pattern)):
                read_file_head(paths[0])
                return _directory_importers[pattern](paths, options)
    raise TrexError(
        "this directory holds no Minari, LeRobot, imitation or DI-engine demonstrations, no videos, and no rounds of a "
        "run. Name the files themselves."
    )
