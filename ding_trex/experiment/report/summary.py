"""The sentences that lead a report: what happened to the T-REX runs, and how they compare with each reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ding_trex.experiment import arms
from ding_trex.experiment.evaluate.scoring import SCORER_HINT, format_interval, format_score
from ding_trex.experiment.report.summary_statistics import (
    MIN_SEED_COUNT,
    ArmStatistics,
    RunResult,
    compute_arm_statistics,
    compute_difference_interval,
    get_best_demo_score,
    get_scorer_name,
    get_untrained_scores,
    group_by_arm,
)

Outcome = Literal["success", "failure", "neutral"]

_MIN_Z_SCORE = 2  # standard errors of the difference of two means
_TIE_TOLERANCE = 1e-6  # relative; the demos' returns may be sums in float32


@dataclass(frozen=True)
class ComparisonSummary:
    """The summary of a report.

    Attributes:
        outcome: The headline's category, which sets its colour on the page.
        lines: The headline, followed by supporting sentences.
    """

    outcome: Outcome
    lines: list[str]


def summarize_comparison(results: Sequence[RunResult]) -> ComparisonSummary:
    """State what happened to the T-REX runs, and how they compare with the demos and with each other arm.

    Args:
        results: The results of all runs.

    Returns:
        The headline, T-REX's scores, a line per other arm, and a caveat if any arm has too few runs.
    """
    trex_runs = group_by_arm(results).get(arms.TREX, [])
    error_count = sum(result["arm"] == arms.TREX and "error" in result for result in results)
    statistics = {entry.arm: entry for entry in compute_arm_statistics(results)}
    trex = statistics.pop(arms.TREX, None)
    outcome: Outcome
    if trex:
        outcome, headline = _describe_outcome(trex, results)
        lines = [headline, _describe_scores(trex, results)]
        if outcome != "failure" and get_best_demo_score(results) is None:
            lines += _explain_missing_demo_score(trex_runs)
        lines += [_compare_with_arm(trex, other) for other in statistics.values()]
    elif trex_runs:
        outcome, lines = "neutral", _describe_unscored_runs(trex_runs)
    elif error_count:
        outcome = "failure"
        lines = [f"T-REX has no result: {_format_count(error_count, 'run')} ended in an error, and none finished."]
    else:
        outcome, lines = "neutral", ["There is no finished T-REX run here, only runs to compare one with."]
    if trex_runs and error_count:
        lines.append(f"Not counted: {_format_count(error_count, 'T-REX run')} that ended in an error.")
    if trex and min(len(entry.scores) for entry in (trex, *statistics.values())) < MIN_SEED_COUNT:
        lines.append(f"These are too few seeds to test a difference for significance. Use at least {MIN_SEED_COUNT}.")
    return ComparisonSummary(outcome, lines)


def _describe_outcome(trex: ArmStatistics, results: Sequence[RunResult]) -> tuple[Outcome, str]:
    """Compare the runs with the best demonstration and, if none reaches it, with an untrained policy."""
    scores, run_count = np.array(trex.scores), len(trex.scores)
    best_demo_score = get_best_demo_score(results)
    if best_demo_score is not None:
        is_tied = np.isclose(scores, best_demo_score, rtol=_TIE_TOLERANCE, atol=0)
        if better_count := int(((scores > best_demo_score) & ~is_tied).sum()):
            return _describe_fraction("T-REX beat the best demonstration", better_count, run_count)

    improved_count = _count_improved_runs(results)
    policies_are = "its policy is" if run_count == 1 else f"{_format_all(run_count)} of its policies are"
    if improved_count == 0:
        return "failure", f"T-REX failed: {policies_are} no better than an untrained one."
    if best_demo_score is not None:
        if is_tied.any():
            return _describe_fraction("T-REX matched the best demonstration", int(is_tied.sum()), run_count)
        return "failure", f"T-REX fell short: {policies_are} worse than the best demonstration."

    subject = "T-REX"
    if _learned_without_demos(group_by_arm(results)[arms.TREX]):
        subject = "With no demonstrations, only a judge's comparisons, T-REX"
    if improved_count is None:
        return "neutral", f"{subject} reached a score of {format_score(trex.median.value)}."
    return _describe_fraction(f"{subject} improved on an untrained policy", improved_count, run_count)


def _count_improved_runs(results: Sequence[RunResult]) -> int | None:
    """Count the T-REX runs that score significantly above the untrained policies. None if those have no scores."""
    untrained_scores = get_untrained_scores(results)
    if not untrained_scores:
        return None
    untrained_variance = np.var(untrained_scores) / len(untrained_scores)
    improved_count = 0
    for result in group_by_arm(results)[arms.TREX]:
        if result["mean_return"] is not None:
            standard_error = np.sqrt(untrained_variance + result["std_return"] ** 2 / result["episodes"])
            improved_count += bool(result["mean_return"] - np.mean(untrained_scores) > _MIN_Z_SCORE * standard_error)
    return improved_count


def _describe_fraction(claim: str, count: int, run_count: int) -> tuple[Outcome, str]:
    """Qualify a claim that holds for `count` of `run_count` runs."""
    if count == run_count:
        return "success", f"{claim}." if run_count == 1 else f"{claim} in {_format_all(run_count)} runs."
    if 2 * count > run_count:
        return "success", f"{claim} in {count} of {run_count} runs."
    return "neutral", f"{claim} in only {count} of {run_count} runs."


def _describe_scores(trex: ArmStatistics, results: Sequence[RunResult]) -> str:
    references = []
    if (best_demo_score := get_best_demo_score(results)) is not None:
        references.append(f"{format_score(best_demo_score)} for the best demonstration")
    if untrained_scores := get_untrained_scores(results):
        references.append(f"{format_score(float(np.mean(untrained_scores)))} for an untrained policy")
    subject = "The trained policy scored" if len(trex.scores) == 1 else "The trained policies scored a median of"
    comparison = f", against {' and '.join(references)}" if references else ""
    scorer_name = get_scorer_name(results)
    definition = f"the result of {scorer_name}" if scorer_name else "the environment's own reward, summed"
    return (
        f"{subject} {format_score(trex.median.value)}{comparison}. "
        f"An episode's score is {definition}; higher is better."
    )


def _explain_missing_demo_score(trex_runs: Sequence[RunResult]) -> list[str]:
    if not any(result.get("has_demos", True) for result in trex_runs):
        return []
    if get_scorer_name(trex_runs):
        return ["The scoring function could not be applied to the demonstrations, so they are not compared."]
    return [f"The demonstrations record no true reward, so they are not compared. {SCORER_HINT}"]


def _describe_unscored_runs(trex_runs: Sequence[RunResult]) -> list[str]:
    policies = "a policy" if len(trex_runs) == 1 else f"{len(trex_runs)} policies"
    lines = [
        f"T-REX trained {policies}, but there is no true reward to measure the result by.",
        "The environment's own reward was always 0 or undefined: either it has none, or no policy ever earned any.",
    ]
    fits = [result["fit"] for result in trex_runs if result.get("fit")]
    if accuracies := [fit["accuracy"] for fit in fits if fit["held_out"]]:
        lines.append(
            f"On held-out pairs of episodes, the learned reward agrees with {np.median(accuracies):.0%} of the "
            "ranking. Chance is 50%."
        )
    return [*lines, f"To watch a policy, run `ding-trex play RUN --video FILE`. {SCORER_HINT}"]


def _learned_without_demos(trex_runs: Sequence[RunResult]) -> bool:
    return all(result.get("rounds") and not result["has_demos"] for result in trex_runs)


def _compare_with_arm(trex: ArmStatistics, other: ArmStatistics) -> str:
    line = f"{other.label}: median {format_score(other.median.value)}."
    if min(len(trex.scores), len(other.scores)) < MIN_SEED_COUNT:
        return line
    low, high = compute_difference_interval(trex.scores, other.scores)
    if low > 0:
        conclusion = "T-REX is better"
    elif high < 0:
        conclusion = "T-REX is worse"
    else:
        conclusion = "The difference is not significant"
    return f"{line} {conclusion}: the 95% interval of the difference of medians is {format_interval((low, high))}."


def _format_all(count: int) -> str:
    return "both" if count == 2 else f"all {count}"


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
