"""The internals of DI-engine's console output, log files and TensorBoard writer."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ding
import ditk.logging
from ding.utils import registry
from ditk.logging.file import LoggingFileHandler
from ditk.logging.terminal import LoggingTerminalHandler
from tensorboardX import FileWriter

from ding_trex.console import logger

_ENGINE_DIRECTORY = Path(ding.__file__).parent
_COMPONENT_LOGGERS = ("learner_logger", "collector_logger", "evaluator_logger", "buffer_logger")


def get_console_handlers() -> list[logging.Handler]:
    """Return the root logger's console handlers, including the one that DI-engine adds on first use."""
    root = ditk.logging.try_init_root()
    return [handler for handler in root.handlers if type(handler) in (LoggingTerminalHandler, logging.StreamHandler)]


def is_engine_record(record: logging.LogRecord) -> bool:
    """Return whether DI-engine's own code logged `record`."""
    return Path(record.pathname).is_relative_to(_ENGINE_DIRECTORY)


def get_component_file_handlers() -> list[tuple[logging.Logger, logging.Handler]]:
    """Return each file handler of DI-engine's components with its logger. DI-engine never removes them."""
    return [
        (component_logger, handler)
        for component_logger in map(logging.getLogger, _COMPONENT_LOGGERS)
        for handler in component_logger.handlers
        if isinstance(handler, LoggingFileHandler)
    ]


def disable_registry_hint() -> None:
    """Stop DI-engine from printing a constructor's signature at the first error in it, whatever the cause."""
    registry._innest_error = False


def guard_event_writes(tb_logger: Any) -> None:
    """Make a failed write of TensorBoard events log a warning.

    Otherwise a full disk ends tensorboardX's writer thread, and the next event blocks forever on its queue.

    Args:
        tb_logger: The learner's TensorBoard writer. One that has no tensorboardX event file is left unchanged.
    """
    file_writer = getattr(tb_logger, "file_writer", None)
    if isinstance(file_writer, FileWriter):
        events_writer = file_writer.event_writer._ev_writer
        events_writer._py_recordio_writer = _GuardedRecordWriter(events_writer._py_recordio_writer)


class _GuardedRecordWriter:
    """A proxy that catches the `OSError`s of a record writer's methods, and reports the first."""

    def __init__(self, writer: Any) -> None:
        self._writer = writer
        self._has_failed = False

    def __getattr__(self, name: str) -> Callable[..., None]:
        return partial(self._call_method, name)

    def _call_method(self, name: str, *arguments: Any) -> None:
        try:
            getattr(self._writer, name)(*arguments)
        except OSError as error:
            if not self._has_failed:
                logger.warning(f"WARNING: cannot write TensorBoard events to {self._writer.path}: {error.strerror}")
            self._has_failed = True
