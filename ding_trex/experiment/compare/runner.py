"""Parallel execution of jobs, each in its own process."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from joblib import cpu_count

from ding_trex.console import logger
from ding_trex.experiment.compare.job import ERROR_FILE, LOG_FILE, RESULT_FILE, Job, read_completed_steps
from ding_trex.experiment.compare.progress import JobProgress, ProgressCallback

JobExecutor = Callable[[Path, ProgressCallback, threading.Event], str | None]
"""Runs one job, with the parameters and the return value of `run_local_job`."""

_SINGLE_THREAD_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_POLL_INTERVAL_SECONDS = 0.3


def run_local_job(directory: Path, on_progress: ProgressCallback, stop_event: threading.Event) -> str | None:
    """Run a job in a subprocess, and wait for it to exit. Its output is appended to its `log.txt`.

    Args:
        directory: The job's directory.
        on_progress: Called periodically while the job runs.
        stop_event: When set, the job saves a checkpoint and exits.

    Returns:
        None if the job has a result. Otherwise the error that it wrote or, failing that, its exit status.
    """
    command = [sys.executable, "-m", "ding_trex.experiment.compare.job_process"]
    environment = os.environ | _SINGLE_THREAD_ENVIRONMENT
    with FileLock(directory / ".lock"), (directory / LOG_FILE).open("a") as log:
        (directory / ERROR_FILE).unlink(missing_ok=True)
        # Leaving this block closes the job's standard input, which terminates it.
        with subprocess.Popen(
            command, cwd=directory, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log
        ) as process:
            while process.poll() is None and not stop_event.is_set():
                on_progress(read_completed_steps(directory))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_INTERVAL_SECONDS)
        return None if (directory / RESULT_FILE).exists() else _describe_failure(directory, process.returncode)


def run_jobs(
    directories: Sequence[Path], max_parallel_jobs: int | None = None, executor: JobExecutor = run_local_job
) -> list[dict[str, Any]]:
    """Run every job that has no result yet. The failure of one job does not stop the others.

    Args:
        directories: The jobs' prepared directories.
        max_parallel_jobs: The number of jobs that run at a time. By default, one per core.
        executor: Runs one job, on this machine or on a cluster.

    Returns:
        Each job's result, in the order of `directories`. That of a failed job has only `arm`, `seed` and `error`.
    """
    stop_event = threading.Event()
    progress = JobProgress(len(directories))

    def complete_job(directory: Path) -> dict[str, Any]:
        job, name = Job.read(directory), "/".join(directory.parts[-2:])
        result_path = directory / RESULT_FILE
        error = None
        if not result_path.exists() and not stop_event.is_set():
            with progress.track_job(name, job.env_step) as on_progress:
                error = executor(directory, on_progress, stop_event)
            failure_status = "stopped" if stop_event.is_set() else "FAILED"
            logger.info(f"{name}: {'finished' if result_path.exists() else failure_status}")
        progress.count_completed_job()
        if result_path.exists():
            return json.loads(result_path.read_bytes())
        log_hint = f" (see {directory / LOG_FILE})" if (directory / LOG_FILE).exists() else ""
        return {"arm": job.arm, "seed": job.seed, "error": f"{error or 'the job was stopped'}{log_hint}"}

    with progress, ThreadPoolExecutor(max_parallel_jobs or cpu_count()) as pool:
        try:
            return list(pool.map(complete_job, directories))
        finally:
            stop_event.set()


def _describe_failure(directory: Path, exit_status: int) -> str:
    if (directory / ERROR_FILE).exists():
        return (directory / ERROR_FILE).read_text(encoding="utf-8").strip()
    if exit_status < 0:
        return f"the job's process was terminated by signal {-exit_status} ({signal.strsignal(-exit_status)})"
    return f"the job's process exited with status {exit_status} and wrote no result"
