"""Execution of jobs on a Dask cluster. Directories are transferred as ZIP archives, so no shared disk is needed."""

import io
import tempfile
import threading
import uuid
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ding_trex.errors import TrexError, import_optional_module
from ding_trex.experiment.compare.job import ERROR_FILE, RESULT_FILE, link_inputs
from ding_trex.experiment.compare.progress import ProgressCallback
from ding_trex.experiment.compare.runner import JobExecutor, run_local_job

_CONNECT_TIMEOUT_SECONDS = 10
_POLL_INTERVAL_SECONDS = 0.5


@contextmanager
def connect_to_cluster(address: str, input_directory: Path) -> Iterator[JobExecutor]:
    """Connect to a Dask scheduler for the duration of the block.

    If a worker dies, Dask reschedules its job, which restarts from the client's copy of the job's directory.

    Args:
        address: The scheduler's address, such as `tcp://HOST:PORT`.
        input_directory: The inputs that every job links to. They are uploaded once.

    Yields:
        An executor that runs a job on a worker, and copies the job's directory back.

    Raises:
        TrexError: The `cluster` extra is missing, or the scheduler cannot be reached.
    """
    distributed = import_optional_module("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TrexError(f"there is no Dask scheduler at {address} ({error}). Check --scheduler.") from None
    topic = f"trex-{uuid.uuid4().hex}"
    steps_by_task: dict[str, int] = {}
    client.subscribe_topic(topic, lambda event: steps_by_task.update(event[1]))
    with warnings.catch_warnings():
        # Dask recommends `scatter` for large data, but scattered data is lost when its worker dies.
        warnings.filterwarnings("ignore", "Sending large graph")
        input_archive = client.submit(bytes, _pack_directory(input_directory), key=f"{topic}-inputs")

    def run_task(*arguments: Any) -> tuple[bytes, str | None]:
        # A nested function is pickled by value, so the scheduler can deserialise it without ding-trex.
        from ding_trex.experiment.compare.cluster import run_job_on_worker

        return run_job_on_worker(*arguments)

    def run_remote_job(directory: Path, on_progress: ProgressCallback, stop_event: threading.Event) -> str | None:
        (directory / ERROR_FILE).unlink(missing_ok=True)
        task_key = f"trex-{uuid.uuid4().hex}"
        future = client.submit(run_task, _pack_directory(directory), input_archive, topic, task_key, key=task_key)
        while not future.done():
            on_progress(steps_by_task.get(task_key, 0))
            if stop_event.wait(_POLL_INTERVAL_SECONDS):
                future.cancel()
                return "the job was cancelled"
        try:
            job_archive, job_error = future.result()
            _unpack_archive(job_archive, directory)
        except Exception as error:
            hint = " Install ding-trex on every worker." if isinstance(error, ImportError) else ""
            return f"the cluster could not run the job: {error!r}.{hint}"
        return job_error

    with client:
        yield run_remote_job


def run_job_on_worker(job_archive: bytes, input_archive: bytes, topic: str, task_key: str) -> tuple[bytes, str | None]:
    """Run a job in a temporary directory of the current Dask worker.

    Args:
        job_archive: The job's directory, as a ZIP archive.
        input_archive: The inputs that the job links to, as a ZIP archive.
        topic: The Dask event topic on which progress is published.
        task_key: The key of this Dask task, which identifies its progress events.

    Returns:
        The job's directory after the run, as a ZIP archive, and the job's error, or None if it succeeded.
    """
    from distributed import get_worker

    worker, stop_event = get_worker(), threading.Event()

    def publish_progress(completed_steps: int) -> None:
        worker.log_event(topic, {task_key: completed_steps})
        if worker.state.tasks[task_key].state == "cancelled":
            stop_event.set()

    with tempfile.TemporaryDirectory(dir=worker.local_directory) as temporary_directory:
        job_directory, input_directory = Path(temporary_directory, "job"), Path(temporary_directory, "inputs")
        _unpack_archive(job_archive, job_directory)
        _unpack_archive(input_archive, input_directory)
        link_inputs(job_directory, {path.name: path for path in input_directory.glob("*")})
        error = run_local_job(job_directory, publish_progress, stop_event)
        return _pack_directory(job_directory), error


def _pack_directory(directory: Path) -> bytes:
    """Archive a directory without its symbolic links. The result is last, so a partial extraction has no result."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(directory.rglob("*"), key=lambda path: path.name == RESULT_FILE):
            relative_path = path.relative_to(directory)
            if not (path.is_symlink() or (directory / relative_path.parts[0]).is_symlink()):
                archive.write(path, relative_path)
    return buffer.getvalue()


def _unpack_archive(content: bytes, directory: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.extractall(directory)
