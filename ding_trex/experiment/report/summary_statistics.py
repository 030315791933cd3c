"""Summary statistics of each arm's scores, with percentile-bootstrap confidence intervals.

A run's score is its final policy's mean return. The 95% interval of a statistic T is the 2.5th to the 97.5th percentile
of T over resamples of the runs, with replacement. T-REX differs significantly from another arm if the interval of

    median(T-REX's scores) - median(the arm's scores)

excludes 0. The interquartile mean is the mean of the scores without the lowest and the highest 25%.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import bootstrap, trim_mean

from ding_trex.experiment import arms
from ding_trex.experiment.evaluate.scoring import format_interval, format_score

RunResult = dict[str, Any]
"""A run's `arm` and its assessment or, for a failed job, its `arm`, `seed` and `error`.

A run with the same config and seed as another has that run's name as `duplicate_of`.
"""

MIN_SEED_COUNT = 5  # runs per arm, below which differences are not tested


@dataclass(frozen=True)
class Estimate:
    """A statistic of the scores of an arm.

    Attributes:
        value: The point estimate.
        interval: The 95% confidence interval, or None if there is only one run.
    """

    value: float
    interval: tuple[float, float] | None

    def __str__(self) -> str:
        if self.interval is None:
            return format_score(self.value)
        return f"{format_score(self.value)} {format_interval(self.interval)}"


@dataclass(frozen=True)
class ArmStatistics:
    """The scores of an arm. The field names are keys of `results.json`.

    Attributes:
        arm: The arm's identifier.
        label: The arm's name in the report.
        scores: One score per finished run.
        median: The median of `scores`.
        interquartile_mean: The interquartile mean of `scores`.
    """

    arm: str
    label: str
    scores: list[float]
    median: Estimate
    interquartile_mean: Estimate


def group_by_arm(results: Sequence[RunResult]) -> dict[str, list[RunResult]]:
    """Group the results of finished runs by arm.

    Args:
        results: The results of all runs. Failed ones and duplicates are omitted.

    Returns:
        The non-empty groups, in the order of `arms.LABELS`, followed by any other arms.
    """
    groups: dict[str, list[RunResult]] = {arm: [] for arm in arms.LABELS}
    for result in results:
        if "error" not in result and "duplicate_of" not in result:
            groups.setdefault(result["arm"], []).append(result)
    return {arm: group for arm, group in groups.items() if group}


def compute_arm_statistics(results: Sequence[RunResult]) -> list[ArmStatistics]:
    """Compute the median and the interquartile mean of each arm's scores.

    Args:
        results: The results of all runs.

    Returns:
        The statistics of each arm that has a score, in the order of `group_by_arm`.
    """
    statistics = []
    for arm, group in group_by_arm(results).items():
        if scores := [result["mean_return"] for result in group if result["mean_return"] is not None]:
            median = _compute_estimate(np.median, scores)
            interquartile_mean = _compute_estimate(partial(trim_mean, proportiontocut=0.25), scores)
            statistics.append(ArmStatistics(arm, arms.get_label(arm), scores, median, interquartile_mean))
    return statistics


def get_best_demo_score(results: Sequence[RunResult]) -> float | None:
    """Return the score of the best demonstration.

    Args:
        results: The results of all runs.

    Returns:
        The score, or None if no demonstration is scored on the same scale as the T-REX runs.
    """
    scored = [result for result in group_by_arm(results).get(arms.TREX, []) if result["mean_return"] is not None]
    return max((result["best_demo"] for result in scored if result.get("best_demo") is not None), default=None)


def get_scorer_name(results: Sequence[RunResult]) -> str | None:
    """Return the name of the function that scored the episodes.

    Args:
        results: The results of all runs.

    Returns:
        The function's import path, or None if the scores are true returns.
    """
    return next((result["scored_by"] for result in results if result.get("scored_by")), None)


def get_untrained_scores(results: Sequence[RunResult]) -> list[float]:
    """Pool the episode scores of the T-REX runs' untrained policies.

    Args:
        results: The results of all runs.

    Returns:
        One score per episode. Empty if no run has any.
    """
    trex_results = group_by_arm(results).get(arms.TREX, [])
    return [score for result in trex_results for score in result.get("untrained_returns") or ()]


def compute_difference_interval(first: list[float], second: list[float]) -> tuple[float, float]:
    """Compute the 95% interval of `median(first) - median(second)`.

    Args:
        first: One arm's scores, at least two.
        second: Another arm's scores, at least two.

    Returns:
        The lower and the upper bound.
    """
    return _compute_interval(_subtract_medians, first, second)


def _subtract_medians(first: np.ndarray, second: np.ndarray, axis: int) -> np.ndarray:
    return np.median(first, axis) - np.median(second, axis)


def _compute_estimate(statistic: Callable[..., Any], scores: list[float]) -> Estimate:
    interval = _compute_interval(statistic, scores) if len(scores) > 1 else None
    return Estimate(float(statistic(scores, axis=0)), interval)


def _compute_interval(statistic: Callable[..., Any], *samples: list[float]) -> tuple[float, float]:
    low, high = bootstrap(samples, statistic, method="percentile", rng=np.random.default_rng(0)).confidence_interval
    return float(low), float(high)
