"""Where dizoo's LunarLander PPO config spends its time: `python -m benchmarks.ppo_profile [parts|threads|exhaust]...`.

`threads` shows an effect only while other processes keep the cores busy.
"""

import copy
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import click
import gym
import psutil
import torch
from ding.entry import serial_pipeline_onpolicy
from ding.model import VAC
from ding.policy import ppo
from ding.worker import BaseLearner, SampleSerialCollector
from ding.worker.learner.learner_hook import LogShowHook
from dizoo.box2d.lunarlander.config.lunarlander_ppo_config import create_config, main_config
from gym.envs.box2d.lunar_lander import heuristic

from ding_trex import launch, with_true_reward
from ding_trex.collect.collector import BatchedCollector
from ding_trex.configs.lunarlander import without_exhaust

PROFILED_STEP_COUNT = 2560
THREADED_UPDATE_COUNT = 10


def profile_parts() -> None:
    """Print the CPU milliseconds per environment step of each part: stock, and in a ding-trex run with two managers."""
    for name, manager_type in (("stock", "subprocess"), ("ding-trex", "subprocess"), ("ding-trex", "trex")):
        main, create = copy.deepcopy((main_config, create_config))
        create.env_manager.type = manager_type
        with _time_parts() as seconds, TemporaryDirectory() as directory, chdir(directory), redirect_stdout(sys.stderr):
            if name == "stock":
                serial_pipeline_onpolicy([main, create], max_env_step=PROFILED_STEP_COUNT)
            else:
                launch(*with_true_reward(main, create), max_env_step=PROFILED_STEP_COUNT)
        step_count, sample_count = seconds.pop("steps"), seconds.pop("samples")
        milliseconds = {part: round(1000 * value / step_count, 3) for part, value in seconds.items()}
        print(name, manager_type, f"{step_count} steps, {sample_count} samples", milliseconds, flush=True)


@contextmanager
def _time_parts() -> Iterator[dict[str, float]]:
    """Accumulate the CPU seconds of the pipeline's parts. A collection's include those of its worker processes."""
    seconds: dict[str, float] = Counter()

    def get_total_cpu_seconds() -> float:
        return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())

    def add_timer(function: Callable[..., Any], part: str) -> Callable[..., Any]:
        read_clock = get_total_cpu_seconds if part == "collection" else time.process_time

        def call_timed(*args: Any, **kwargs: Any) -> Any:
            start_time = read_clock()
            result = function(*args, **kwargs)
            seconds[part] += read_clock() - start_time
            if part == "collection":
                seconds["steps"] = int(args[0].envstep)
                seconds["samples"] += len(result)
            return result

        return call_timed

    with ExitStack() as stack:
        for owner, attribute, part in (
            (SampleSerialCollector, "collect", "collection"),
            (BatchedCollector, "collect", "collection"),
            (BaseLearner, "train", "updates"),
            (ppo, "gae", "GAE in updates"),
            (LogShowHook, "__call__", "logging in updates"),
        ):
            stack.enter_context(patch.object(owner, attribute, add_timer(getattr(owner, attribute), part)))
        yield seconds


def profile_threads() -> None:
    """Print the milliseconds of one minibatch's forward and backward pass, with one torch thread and with two."""
    model, obs = VAC(**main_config.policy.model), torch.zeros(main_config.policy.learn.batch_size, 8)

    def compute_gradients() -> None:
        output = model(obs, "compute_actor_critic")
        (output["logit"].log_softmax(1).sum() + output["value"].sum()).backward()

    for thread_count in (1, 2):
        torch.set_num_threads(thread_count)
        compute_gradients()
        cpu_start, wall_start = time.process_time(), time.perf_counter()
        for _ in range(THREADED_UPDATE_COUNT):
            compute_gradients()
        cpu_ms = 1000 * (time.process_time() - cpu_start) / THREADED_UPDATE_COUNT
        wall_ms = 1000 * (time.perf_counter() - wall_start) / THREADED_UPDATE_COUNT
        print(f"{thread_count} threads: CPU {cpu_ms:.1f} ms, wall clock {wall_ms:.1f} ms", flush=True)
    torch.set_num_threads(1)


def profile_exhaust() -> None:
    """Print the CPU milliseconds per step of a random policy and of one that hovers, with and without particles."""

    def hover(env: gym.Env, obs: Any) -> int:
        return heuristic(env, obs - [0, 1, 0, 0, 0, 0, 0, 0])  # gym's controller, aimed above the landing pad

    for name, select_action in (("random", lambda env, _: env.action_space.sample()), ("hovering", hover)):
        for has_exhaust in (True, False):
            env = gym.make("LunarLander-v2", disable_env_checker=True)
            env = env if has_exhaust else without_exhaust(env)
            env.action_space.seed(0)
            obs, done, durations = env.reset(seed=0), False, []
            while not done:
                action, start_time = select_action(env, obs), time.process_time()
                obs, _, done, _ = env.step(action)
                durations.append(time.process_time() - start_time)
            mean_ms = 1000 * sum(durations) / len(durations)
            print(f"{name}, exhaust={has_exhaust}: {len(durations)} steps, {mean_ms:.3f} ms each", flush=True)


PROFILES = {"exhaust": profile_exhaust, "threads": profile_threads, "parts": profile_parts}


@click.command()
@click.argument("names", type=click.Choice(PROFILES), nargs=-1)
def main(names: tuple[str, ...]) -> None:
    """Run the profiles in NAMES, or all of them."""
    torch.set_num_threads(1)
    for name in names or PROFILES:
        PROFILES[name]()


if __name__ == "__main__":
    main()
