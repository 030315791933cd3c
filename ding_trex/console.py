"""The package's logger, which writes to standard error, and a rate limiter for progress messages."""

import logging
import sys
import time


class _StderrHandler(logging.StreamHandler):
    """Writes to the current `sys.stderr`, which a progress bar or a caller may have redirected."""

    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr
        super().emit(record)


logger = logging.getLogger("ding_trex")
_handler = _StderrHandler()
_handler.setFormatter(logging.Formatter("[trex] %(message)s"))
logger.addHandler(_handler)
logger.setLevel(logging.INFO)
logger.propagate = False  # DI-engine adds a console handler to the root logger, which would print each record again


class IntervalTimer:
    """Limits how often a loop runs a periodic task.

    Args:
        seconds: The minimum interval between two runs. The first interval starts at construction.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._interval_start = time.monotonic()

    def is_due(self) -> bool:
        """Check whether the interval has elapsed, and restart it if so.

        Returns:
            Whether the task should run now.
        """
        if time.monotonic() - self._interval_start < self._seconds:
            return False
        self._interval_start = time.monotonic()
        return True
