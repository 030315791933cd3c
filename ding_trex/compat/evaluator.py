"""Switches that DI-engine's evaluator lacks, implemented through its private fields."""

import math

from ding.worker import InteractionSerialEvaluator

_DISABLED_EVAL_FREQ = 10**9  # training iterations


def disable_return_based_selection(evaluator: InteractionSerialEvaluator) -> None:
    """Prevent `evaluator` from stopping the run or saving `ckpt_best` by the true return. It still reports it."""
    evaluator._stop_value = math.nan
    evaluator._max_episode_return = math.inf


def skip_initial_evaluation(evaluator: InteractionSerialEvaluator) -> None:
    """If `eval_freq` turns evaluation off, also skip that of the untrained policy, which `evaluator` always runs."""
    if evaluator._cfg.eval_freq >= _DISABLED_EVAL_FREQ:
        evaluator._last_eval_iter = 0
