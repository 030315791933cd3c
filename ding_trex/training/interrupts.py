"""Handling of SIGINT and SIGTERM during a run."""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

_SIGNAL_EXIT_CODE_BASE = 128


class InterruptHandler:
    """A context manager that turns SIGINT and SIGTERM into a callback and an exit.

    The first signal restores the previous handlers, so a second one is never deferred.

    Args:
        on_interrupt: Called before the exit, to save a checkpoint.

    Attributes:
        is_deferring: Whether signals are deferred, so that no checkpoint contains a partial update.
    """

    def __init__(self, on_interrupt: Callable[[], None]) -> None:
        self.is_deferring = False
        self._on_interrupt = on_interrupt
        self._pending_signal: int | None = None
        self._previous_handlers: dict[int, Any] = {}

    def __enter__(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                self._previous_handlers[signal_number] = signal.signal(signal_number, self._handle_signal)

    def __exit__(self, *_: object) -> None:
        while self._previous_handlers and threading.current_thread() is threading.main_thread():
            signal.signal(*self._previous_handlers.popitem())

    def start_deferring(self) -> None:
        """Defer signals until `stop_deferring`."""
        self.is_deferring = True

    def stop_deferring(self) -> None:
        """Stop deferring signals, and act on a pending one.

        Raises:
            KeyboardInterrupt: SIGINT is pending.
            SystemExit: SIGTERM is pending.
        """
        self.is_deferring = False
        if self._pending_signal is None:
            return
        self._on_interrupt()
        if self._pending_signal == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(_SIGNAL_EXIT_CODE_BASE + self._pending_signal)

    def _handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        self._pending_signal = signal_number
        self.__exit__()
        if not self.is_deferring:
            self.stop_deferring()
