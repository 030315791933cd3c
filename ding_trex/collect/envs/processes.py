"""Groups of environments that step in parallel, one group per process."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from ding.utils import CloudPickleWrapper

from ding_trex import trees
from ding_trex.collect.envs.vector import ActionBatch, VectorEnv, VectorStep
from ding_trex.errors import TrexError

_STARTUP_TIMEOUT_SECONDS = 600
_MIN_STEP_TIMEOUT_SECONDS = 60
_STEP_TIMEOUT_FACTOR = 5  # times the slowest call so far
_EXIT_TIMEOUT_SECONDS = 2
_POLLS_PER_TIMEOUT = 20
_PR_SET_PDEATHSIG = 1  # from <linux/prctl.h>
# The other start methods import torch again in each worker, and rerun the user's script.
_PROCESS_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else None)


class ProcessVectorEnv:
    """A `VectorEnv` that steps its first group in this process, and each other group in a worker process.

    A call raises `TrexError` if a worker raises, exits or times out.

    Args:
        group_factories: For each group, a function that creates its environments.
        group_sizes: The number of environments in each group. Environment indices are consecutive across groups.
        step_timeout: The seconds to wait for a worker's step. None adapts it to the slowest call so far.
    """

    def __init__(
        self, group_factories: Sequence[Callable[[], VectorEnv]], group_sizes: Sequence[int], step_timeout: float | None
    ) -> None:
        self._group_ends = np.cumsum(group_sizes)
        self._workers = [_Worker(create_group, step_timeout) for create_group in group_factories[1:]]
        self._local_group = group_factories[0]()

    def start_episodes(self) -> trees.Tree:
        """Return each environment's first observation."""
        for worker in self._workers:
            worker.send_request("start_episodes")
        local_obs = self._local_group.start_episodes()
        return trees.concatenate([local_obs, *(worker.receive_result() for worker in self._workers)])

    def step(self, env_ids: np.ndarray, actions: ActionBatch) -> VectorStep:
        """Step the environments `env_ids` in their groups' processes, and reset those whose episodes end."""
        row_ends = np.searchsorted(env_ids, self._group_ends).tolist()
        active_workers = []
        for worker, first_id, start, end in zip(self._workers, self._group_ends, row_ends, row_ends[1:], strict=False):
            if start < end:
                worker.send_request("step", env_ids[start:end] - first_id, actions[start:end])
                active_workers.append(worker)
        local_end = row_ends[0]
        local_steps = [self._local_group.step(env_ids[:local_end], actions[:local_end])] if local_end else []
        return VectorStep.concatenate([*local_steps, *(worker.receive_result() for worker in active_workers)])

    def close(self) -> None:
        """Close all environments, and end the worker processes."""
        for worker in self._workers:
            worker.close()
        self._local_group.close()


class _Worker:
    """A process that owns one group of environments, and calls their methods on request."""

    def __init__(self, create_group: Callable[[], VectorEnv], step_timeout: float | None) -> None:
        self._step_timeout = step_timeout
        self._max_call_seconds = 0.0
        self._connection, child_connection = multiprocessing.Pipe()
        # cloudpickle serialises what a config defines by value, since a spawned process could not import it.
        arguments = (CloudPickleWrapper(create_group), child_connection)
        self._process = _PROCESS_CONTEXT.Process(target=_serve_requests, args=arguments, daemon=True)
        self._process.start()
        child_connection.close()

    def send_request(self, method_name: str, *arguments: Any) -> None:
        self._request_time = time.monotonic()
        with suppress(ConnectionError):  # `receive_result` reports how the process ended
            self._connection.send((method_name, arguments))

    def receive_result(self) -> Any:
        timeout = self._get_timeout()
        # With several short polls, a suspended run (Ctrl-Z) uses up only one of them.
        if not any(self._connection.poll(timeout / _POLLS_PER_TIMEOUT) for _ in range(_POLLS_PER_TIMEOUT)):
            self._process.kill()
            raise TrexError(
                f"an environment hangs: its worker process did not respond for {timeout:.0f} s. "
                "If a step or a reset can take that long, increase env.manager.step_timeout."
            )
        try:
            result, error_traceback = self._connection.recv()
        except (EOFError, ConnectionError):
            raise TrexError(f"an environment's worker process {self._describe_exit()}.") from None
        if error_traceback:
            raise TrexError(f"an environment failed in a worker process:\n{error_traceback}")
        self._max_call_seconds = max(self._max_call_seconds, time.monotonic() - self._request_time)
        return result

    def close(self) -> None:
        self.send_request("close")
        self._process.join(_EXIT_TIMEOUT_SECONDS)
        self._process.kill()
        self._process.join()

    def _get_timeout(self) -> float:
        if not self._max_call_seconds:  # the first call creates the environments
            return _STARTUP_TIMEOUT_SECONDS
        return self._step_timeout or max(_MIN_STEP_TIMEOUT_SECONDS, _STEP_TIMEOUT_FACTOR * self._max_call_seconds)

    def _describe_exit(self) -> str:
        self._process.join(_EXIT_TIMEOUT_SECONDS)
        exit_code = self._process.exitcode or 0
        if exit_code == -signal.SIGKILL:
            return "was killed, probably for lack of memory. Free memory, or lower env.collector_env_num"
        cause = f"on the signal '{signal.strsignal(-exit_code)}'" if exit_code < 0 else f"with exit status {exit_code}"
        return f"ended {cause}. To debug it in a single process, set env.manager.workers = 1"


def _serve_requests(create_group: CloudPickleWrapper, connection: Connection) -> None:
    """Reply to each request with its result or its traceback, until the request is "close"."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _exit_with_parent()
    group = None
    method_name = ""
    with suppress(EOFError, ConnectionError):  # the parent has exited
        while method_name != "close":
            method_name, arguments = connection.recv()
            try:
                group = group or create_group.data()
                reply: tuple[Any, str | None] = getattr(group, method_name)(*arguments), None
            except Exception:
                reply = None, traceback.format_exc()
            connection.send(reply)


def _exit_with_parent() -> None:
    """Arrange for this process to exit when its parent does."""

    def wait_for_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()
    if sys.platform == "linux":  # this also works if native code hangs while it holds the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
