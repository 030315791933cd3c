"""Display of a comparison's progress: bars on a terminal, and periodic log lines elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from ding_trex.console import IntervalTimer, logger

ProgressCallback = Callable[[int], None]
"""Receives the number of environment steps that a job has completed."""

_LOG_INTERVAL_SECONDS = 20


class JobProgress(Progress):
    """A progress display on standard error, with one bar for the comparison and one for each running job.

    Args:
        job_count: The number of jobs, including those that have already finished.
    """

    def __init__(self, job_count: int) -> None:
        console = Console(stderr=True)
        super().__init__(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
        self._overall_task = self.add_task("all runs", total=job_count)
        self._log_timer = IntervalTimer(_LOG_INTERVAL_SECONDS)

    @contextmanager
    def track_job(self, name: str, total_steps: int) -> Iterator[ProgressCallback]:
        """Show a job's progress for the duration of the block.

        Args:
            name: The label of the job's bar.
            total_steps: The environment steps at which the job is complete.

        Yields:
            The callback that updates the job's progress.
        """
        task = self.add_task(escape(name), total=total_steps)
        if self.disable:
            logger.info(f"{name}: started")

        def update_progress(completed_steps: int) -> None:
            self.update(task, completed=completed_steps)
            if self.disable and self._log_timer.is_due():
                logger.info(self._format_status())

        yield update_progress
        self.remove_task(task)

    def count_completed_job(self) -> None:
        """Advance the comparison's bar by one job."""
        self.advance(self._overall_task)

    def _format_status(self) -> str:
        overall, *running = self.tasks
        percentages = ", ".join(f"{task.description} {task.percentage:.0f}%" for task in running)
        return f"{overall.completed:.0f} of {overall.total} runs done; {percentages}"
