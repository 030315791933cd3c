"""Reservation of a unique directory name for a new run."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from typing import Self

from ding_trex.errors import TrexError


def remove_timestamp(name: str) -> str:
    """Recover the name that a run asked for.

    Args:
        name: The name of the run's directory.

    Returns:
        `name` without the timestamps and counters that `DirectoryReservation` has appended.
    """
    return re.sub(r"(?<=.)(_\d{6}_\d{6}(_\d{1,3})?)+$", "", name)


class DirectoryReservation:
    """A context manager that reserves an unused directory name against concurrent runs.

    DI-engine must create the directory itself, so a lock directory beside it holds the name until then.

    Args:
        requested_path: The preferred path. If it is taken, a timestamp is appended, and then a counter.

    Attributes:
        path: The reserved path, set on entry.
    """

    path: Path

    def __init__(self, requested_path: Path) -> None:
        self._requested_path = requested_path
        self._lock: Path | None = None
        self._created_parents = list(takewhile(lambda parent: not parent.exists(), requested_path.parents))

    def __enter__(self) -> Self:
        for path in self._generate_candidates():
            lock = path.parent / f".{path.name}.starting"
            try:
                lock.mkdir(parents=True)
            except OSError as error:
                if isinstance(error, FileExistsError) and lock.parent.is_dir():
                    continue
                raise TrexError(
                    f"{path}: cannot create this directory ({error.strerror}). Set another exp_name."
                ) from None
            self.path, self._lock = path, lock
            if not path.exists():
                break
            self.release_lock()
        return self

    def __exit__(self, *_: object) -> None:
        self.release_lock()

    def release_lock(self) -> None:
        """Remove the lock, which is redundant once the directory exists. A second call does nothing."""
        if self._lock:
            with suppress(OSError):
                self._lock.rmdir()
            self._lock = None

    def remove_directory(self) -> None:
        """Delete the run directory, and any empty parents that were created for it."""
        shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            for parent in self._created_parents:
                parent.rmdir()

    def _generate_candidates(self) -> Iterator[Path]:
        yield self._requested_path
        timestamped = f"{self._requested_path}_{time.strftime('%y%m%d_%H%M%S')}"
        yield Path(timestamped)
        for suffix in count(2):
            yield Path(f"{timestamped}_{suffix}")
