import multiprocessing
import os
import sys
import time
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import psutil
import pytest
from easydict import EasyDict

from ding_trex import TrexError
from ding_trex.collect.envs import manager, processes
from ding_trex.collect.envs.gym_env import GymEnv
from ding_trex.collect.envs.processes import ProcessVectorEnv
from tests.support import Point, is_alive, run_program, wait_until


def open_vector_env(env_id="tests.collect.probes:Faulty-v0", settings=None, **make_kwargs):
    make_env = partial(GymEnv, dict(env_id=env_id, library="gymnasium", make_kwargs=make_kwargs))
    env_manager = manager.VectorEnvManager([make_env] * 2, EasyDict(manager.VectorEnvManager.config, **settings or {}))
    env_manager.seed(0)
    return closing(env_manager.create_vector_env())


def step_once(envs):
    envs.start_episodes()
    return envs.step(np.arange(2), np.ones(2, int))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("kill", "was killed"),
        ("exit", "exit status 3"),
        ("raise", "simulator disconnected"),
        ("hang", "hangs.*step_timeout"),
    ],
)
def test_worker_failure_reports_cause_and_leaves_no_process(fault, message):
    initial_children = set(multiprocessing.active_children())
    settings = dict(workers=2, step_timeout=0.5 if fault == "hang" else None)
    with (
        open_vector_env(settings=settings, parent_pid=os.getpid(), fault=fault) as envs,
        pytest.raises(TrexError, match=message),
    ):
        step_once(envs)
    assert set(multiprocessing.active_children()) <= initial_children


def step_hanging_worker():
    with open_vector_env(settings=dict(workers=2), parent_pid=os.getpid(), fault="hang") as envs:
        step_once(envs)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_hung_worker_exits_when_parent_killed():
    parent = multiprocessing.get_context("fork").Process(target=step_hanging_worker)
    parent.start()
    wait_until(psutil.Process(parent.pid).children)
    [worker] = psutil.Process(parent.pid).children()
    time.sleep(0.5)
    parent.kill()
    wait_until(lambda: not is_alive(worker))
    parent.join()


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_script_without_main_guard_runs_once(tmp_path):
    (tmp_path / "script.py").write_text(
        f"from {__name__} import open_vector_env, step_once\n"
        "open('runs.txt', 'a').write('x')\n"
        "with open_vector_env(settings=dict(workers=2)) as envs: step_once(envs)"
    )
    run_program("python", "script.py")
    assert (tmp_path / "runs.txt").read_text() == "x"


def test_workers_used_only_for_slow_environments(monkeypatch):
    monkeypatch.setattr(manager, "cpu_count", lambda: 2)
    with open_vector_env() as fast, open_vector_env(step_seconds=0.003) as slow:
        assert (isinstance(fast, ProcessVectorEnv), isinstance(slow, ProcessVectorEnv)) == (False, True)


def test_spawned_worker_receives_locally_registered_env(monkeypatch):
    class Local(Point):
        def step(self, action):
            return super().step(action)[0], os.getpid(), False, False, {}

    monkeypatch.setitem(gymnasium.registry, "Local-v0", gymnasium.envs.registration.EnvSpec("Local-v0", Local))
    monkeypatch.setattr(processes, "_PROCESS_CONTEXT", multiprocessing.get_context("spawn"))
    with open_vector_env("Local-v0", dict(workers=2)) as envs:
        local_pid, worker_pid = step_once(envs).true_reward
    assert local_pid == os.getpid() != worker_pid
