"""Redirection of DI-engine's tables and of library warnings from the console to the run's log file."""

import logging
from contextlib import ExitStack, suppress
from logging.handlers import MemoryHandler
from pathlib import Path

from ding_trex.compat.loggers import get_component_file_handlers, get_console_handlers, is_engine_record

_LOG_FORMAT = "[%(asctime)s][%(levelname)s] %(message)s"


class RunLog:
    """A context manager that redirects the root logger. Records from the user's own code still reach the console."""

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._buffer = MemoryHandler(capacity=1)  # it keeps all records until it has a target

    def __enter__(self) -> None:
        for handler in get_console_handlers():
            handler.addFilter(_is_user_record)
            self._cleanup.callback(handler.removeFilter, _is_user_record)
        logging.root.addHandler(self._buffer)
        self._cleanup.callback(_remove_handler, logging.root, self._buffer)
        logging.captureWarnings(True)
        self._cleanup.callback(logging.captureWarnings, False)
        # Otherwise every record would print a traceback on a full disk.
        self._cleanup.callback(setattr, logging, "raiseExceptions", logging.raiseExceptions)
        logging.raiseExceptions = False

    def open_file(self, path: Path) -> None:
        """Append the buffered records, and all later ones, to the file `path`."""
        path.parent.mkdir(parents=True, exist_ok=True)
        file_handler = logging.FileHandler(path, encoding="utf-8")
        file_handler.setFormatter(logging.Formatter(_LOG_FORMAT))
        self._buffer.setTarget(file_handler)
        self._buffer.flush()
        self._cleanup.callback(_remove_handler, logging.root, file_handler)

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        # Otherwise a later run in this process would also write to this run's files.
        for logger, handler in get_component_file_handlers():
            _remove_handler(logger, handler)


def _is_user_record(record: logging.LogRecord) -> bool:
    return not (record.name == "py.warnings" or is_engine_record(record))


def _remove_handler(logger: logging.Logger, handler: logging.Handler) -> None:
    logger.removeHandler(handler)
    with suppress(OSError):  # closing flushes, which fails on the full disk that the run is about to report
        handler.close()
