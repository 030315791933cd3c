"""The active run of this process. DI-engine builds the collector and the reward model separately, and both join it."""

import atexit
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any

from ding_trex.compat.dizoo import diagnose_missing_name
from ding_trex.compat.frames import find_compiling_pipeline, find_pipeline_by_logger
from ding_trex.compat.loggers import disable_registry_hint
from ding_trex.compat.pipeline import Pipeline
from ding_trex.errors import TrexError
from ding_trex.training.leakage_checks import relabels_rewards
from ding_trex.training.run import Run

_active_run: Run | None = None


def create_run_if_compiling() -> None:
    """Create the active run if a training pipeline is compiling its config, and otherwise do nothing."""
    if pipeline := find_compiling_pipeline():
        _create_run(pipeline)


def join_run(tb_logger: Any) -> Run | None:
    """Return the run of the calling pipeline, and create it if needed.

    Args:
        tb_logger: The TensorBoard writer that the pipeline passes to all its components, or None.

    Returns:
        The run, attached to its learner. None if no calling pipeline has a learner that uses `tb_logger`.
    """
    if tb_logger is None:
        return None
    run = _active_run
    if run is None or not run.pipeline.uses_logger(tb_logger):
        if not (pipeline := find_pipeline_by_logger(tb_logger)):
            return None
        run = _create_run(pipeline)
    run.attach_to_learner()
    return run


def is_relabelling_collections() -> bool:
    """Return whether a run is active whose collector replaces each step's reward with the learned one."""
    run = _active_run
    return run is not None and run.has_learned_reward and relabels_rewards(run.pipeline.collector)


@contextmanager
def stop_on_error() -> Iterator[None]:
    """If the block raises, stop the run that is active by then, and raise the error that `Run.stop` returns."""
    try:
        yield
    except BaseException as error:
        if (diagnosed := _stop_run(error)) is not error:
            raise diagnosed from error
        raise


def install_exception_hook() -> None:
    """Make an uncaught error stop the active run, and make a `TrexError` print its message without a traceback."""
    previous_hook = sys.excepthook

    def report_error(error_type: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        diagnosed = diagnose_missing_name(_stop_run(error))
        if isinstance(diagnosed, TrexError):
            print(f"error: {diagnosed}", file=sys.stderr)
        else:
            previous_hook(error_type, error, traceback)

    sys.excepthook = report_error


def _create_run(pipeline: Pipeline) -> Run:
    global _active_run
    _close_run()
    disable_registry_hint()
    _active_run = run = Run(pipeline)
    with run.stop_on_error():
        run.prepare()
    return run


def _stop_run(error: BaseException) -> BaseException:
    return _active_run.stop(error) if _active_run else error


@atexit.register
def _close_run() -> None:
    global _active_run
    run, _active_run = _active_run, None
    if run:
        run.close()
