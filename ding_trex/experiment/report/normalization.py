"""Corrections to the results of runs before they are reported. They also apply to results that were stored earlier."""

from collections.abc import Sequence

from ding_trex.experiment.report.summary_statistics import RunResult

_COVERAGE_WARNING_PREFIX = "the policy has left the demos' coverage"


def normalize_results(results: Sequence[RunResult]) -> list[RunResult]:
    """Fill in `has_demos`, remove what does not apply to a run, and score the runs that earned no sparse reward.

    Args:
        results: The results of all runs. They are not modified.

    Returns:
        The results in the same order. Those of failed jobs are unchanged.
    """
    has_true_reward = any(result.get("mean_return") is not None for result in results)
    return [result if "error" in result else _normalize_result(dict(result), has_true_reward) for result in results]


def _normalize_result(result: RunResult, has_true_reward: bool) -> RunResult:
    has_score = result["mean_return"] is not None
    result.setdefault("has_demos", not (result.get("rounds") and has_score and result["demos"] is None))
    if result.get("rounds") and not result["has_demos"]:
        result["warnings"] = [text for text in result["warnings"] or () if _COVERAGE_WARNING_PREFIX not in text]

    # A reward column of zeros is a placeholder. A scoring function's zeros are scores.
    demos = result["demos"] or {}
    if result["best_demo"] == 0 and not any(demos.get("returns") or ()) and not result.get("scored_by"):
        result |= {"best_demo": None, "demos": {**demos, "returns": None}}

    # In isolation, a run that never earned a sparse reward is indistinguishable from one that has no reward.
    # Omitting it from the statistics would bias them towards the successful runs.
    if has_true_reward and not has_score and any(record.get("true_reward") == 0 for record in result["curve"]):
        returns = [0.0] * result["episodes"]
        result |= {"mean_return": 0.0, "std_return": 0.0, "returns": returns, "untrained_returns": returns}
    return result
