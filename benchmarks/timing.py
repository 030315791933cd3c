"""Timers that the cases of ding-trex and of stock DI-engine share. This module must not import `ding_trex`."""

import math
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from ding.entry import serial_pipeline
from ding.utils import SERIAL_EVALUATOR_REGISTRY
from ding.worker import InteractionSerialEvaluator

from benchmarks.fit_task import FEATURE_COUNT
from benchmarks.measure import Metrics

_REPEAT_COUNT = 30


class _TrainingTimeoutError(Exception):
    """Raised in the evaluator to stop the pipeline."""


def time_fastest_call(function: Callable[[], Any]) -> float:
    """Time repeated calls of a function.

    Args:
        function: The function, which takes no arguments.

    Returns:
        The minimum wall-clock time of one call, in seconds.
    """
    return min(timeit.repeat(function, number=1, repeat=_REPEAT_COUNT))


def time_estimate(reward_model: Any, transition_count: int) -> float:
    """Time a reward model's `estimate` on random transitions, on one thread.

    Args:
        reward_model: A DI-engine reward model for LunarLander's observations.
        transition_count: The number of transitions in one call.

    Returns:
        The minimum wall-clock time of one call, in seconds.
    """
    torch.set_num_threads(1)
    transitions = [
        dict(
            obs=torch.randn(FEATURE_COUNT),
            next_obs=torch.randn(FEATURE_COUNT),
            action=torch.randn(2),
            reward=torch.zeros(1),
            done=False,
        )
        for _ in range(transition_count)
    ]
    return time_fastest_call(lambda: reward_model.estimate(list(transitions)))


def time_to_stop_value(configs: tuple[Any, Any], seed: int, timeout_seconds: float) -> Metrics:
    """Train with `serial_pipeline` until an evaluation reaches the config's `stop_value`.

    Args:
        configs: The main config and the create config. The main config's evaluator type is replaced.
        seed: The seed of the run.
        timeout_seconds: The run stops at the first evaluation after this time.

    Returns:
        `reached_stop_value`, `env_steps`, `total_seconds`, `evaluation_seconds` and `training_seconds` at the last
        evaluation. The total and training times are infinite if the step budget ends before the stop value is reached.
    """
    metrics: Metrics = {"evaluation_seconds": 0.0}

    @SERIAL_EVALUATOR_REGISTRY.register("timed")
    class TimedEvaluator(InteractionSerialEvaluator):
        def eval(self, save_checkpoint: Any, train_iter: int, envstep: int) -> tuple[bool, Any]:
            evaluation_start_time = time.perf_counter()
            should_stop, episode_info = super().eval(save_checkpoint, train_iter, envstep)
            end_time = time.perf_counter()
            metrics["evaluation_seconds"] += end_time - evaluation_start_time
            metrics["total_seconds"] = end_time - start_time
            metrics.update(reached_stop_value=bool(should_stop), env_steps=int(envstep))
            if metrics["total_seconds"] > timeout_seconds:
                raise _TrainingTimeoutError
            return should_stop, episode_info

    configs[0].policy.eval.evaluator.type = "timed"
    start_time = time.perf_counter()
    with suppress(_TrainingTimeoutError):
        serial_pipeline(configs, seed=seed)
        if not metrics["reached_stop_value"]:
            metrics["total_seconds"] = math.inf
    return {**metrics, "training_seconds": metrics["total_seconds"] - metrics["evaluation_seconds"]}
