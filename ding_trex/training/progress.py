"""The progress display of a run, on standard error."""

import math
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from ding_trex.console import logger

_REFRESH_INTERVAL_SECONDS = 0.2
_FIRST_LOG_DELAY_SECONDS = 5
_MAX_LOG_INTERVAL_SECONDS = 60
_BAR_WIDTH = 20  # characters


class ProgressDisplay:
    """Show a progress bar on a terminal, and otherwise log lines at intervals that double up to a minute.

    Args:
        initial_step: The number of environment steps before this run, which do not count towards its speed.
        step_budget: The number of environment steps at which the run ends, or infinity.
    """

    def __init__(self, initial_step: int, step_budget: float) -> None:
        self._initial_step = initial_step
        self._step_budget = step_budget if math.isfinite(step_budget) else None
        self._is_terminal = sys.stderr.isatty()
        self._start_time = time.monotonic()
        self._next_update_seconds = 0.0 if self._is_terminal else _FIRST_LOG_DELAY_SECONDS
        self._bar = Progress(
            BarColumn(_BAR_WIDTH),
            TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=False)),
            console=Console(file=sys.stderr),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=self._step_budget)

    def update(self, env_step: int, metrics: Sequence[str]) -> None:
        """Show the progress, if an update is due.

        Args:
            env_step: The number of environment steps so far.
            metrics: Formatted metrics to show after the step count and the speed.
        """
        seconds = time.monotonic() - self._start_time
        if seconds <= self._next_update_seconds or env_step <= self._initial_step:
            return
        status = self._format_status(env_step, steps_per_second=(env_step - self._initial_step) / seconds)
        if self._is_terminal:
            self._bar.update(self._task, completed=env_step, description=f"{status}\n{' | '.join(metrics)}")
            self._bar.start()
            self._bar.refresh()
            self._next_update_seconds = seconds + _REFRESH_INTERVAL_SECONDS
        else:
            logger.info(" | ".join([status, *metrics]))
            self._next_update_seconds = seconds + min(seconds, _MAX_LOG_INTERVAL_SECONDS)

    def hide(self) -> None:
        """Remove the bar from the terminal until the next update."""
        if self._bar.live.is_started:
            self._bar.stop()

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Hide the bar, and exclude the block's duration from the speed."""
        self.hide()
        pause_time = time.monotonic()
        yield
        self._start_time += time.monotonic() - pause_time

    def _format_status(self, env_step: int, steps_per_second: float) -> str:
        speed = f"{steps_per_second:,.0f} steps/s"
        if self._step_budget is None:
            return f"step {env_step:,} | {speed}"
        remaining_seconds = max(0, self._step_budget - env_step) / steps_per_second
        return f"step {env_step:,} of {self._step_budget:,.0f} | {speed} | {remaining_seconds:,.0f} s left"
