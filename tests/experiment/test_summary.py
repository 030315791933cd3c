"""The sentences that lead a report, and the statistics behind them."""

import numpy as np
import pytest

from ding_trex.experiment.report.normalization import normalize_results
from ding_trex.experiment.report.summary import summarize_comparison
from ding_trex.experiment.report.summary_statistics import compute_arm_statistics, get_best_demo_score
from ding_trex.training.final_evaluation import compute_mean_interval

COVERAGE_WARNING = "the policy has left the demos' coverage: 90% of its observations lie where the reward is a guess"
WITHOUT_DEMOS = dict(best_demo=None, demos=None, rounds=[dict(answers=8)])


def make_results(scores, arm="trex", **overrides):
    """By default the best demonstration scores 10, and an untrained policy 0 with a standard error of 0.22."""
    defaults = dict(best_demo=10.0, demos=dict(returns=[1.0, 10.0]), untrained_returns=[-1.0, 1.0] * 10)
    defaults |= dict(episodes=4, std_return=0.0, curve=[], warnings=[])
    return [dict(defaults | overrides, arm=arm, seed=seed, mean_return=score) for seed, score in enumerate(scores)]


def summarize_results(results):
    return summarize_comparison(normalize_results(results))


def test_arm_statistics_with_outlier():
    (statistics,) = compute_arm_statistics(make_results([0, 1, 2, 3, 5, 10, 20, 1000]))
    assert (statistics.median.value, statistics.interquartile_mean.value) == (4, 5)
    assert 0 <= statistics.median.interval[0] < 4 < statistics.median.interval[1] <= 1000


@pytest.mark.parametrize("episode_count", [3, 30])
def test_mean_interval_coverage(episode_count):
    samples = np.random.default_rng(0).normal(5, 2, (1000, episode_count))
    coverage = np.mean([low < 5 < high for low, high in map(compute_mean_interval, samples)])
    assert coverage == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(
    ("baseline", "expected"),
    [
        ([0, 1, 2, 3, 4], "T-REX is better"),
        ([90, 91, 92, 93, 94], "T-REX is worse"),
        ([8, 21, 29, 41, 50], "not significant"),
        ([0, 1, 2], "too few seeds"),
    ],
)
def test_summary_claims_only_significant_differences(baseline, expected):
    lines = summarize_results(make_results([9, 20, 30, 40, 50]) + make_results(baseline, "baseline")).lines
    assert "in 4 of 5 runs" in lines[0]
    assert expected in lines[-1]


@pytest.mark.parametrize(
    ("scores", "overrides", "outcome", "headline"),
    [
        ([11, 12], {}, "success", "T-REX beat the best demonstration in both runs."),
        ([0, 0, 12], {}, "neutral", "T-REX beat the best demonstration in only 1 of 3 runs."),
        ([10 + 1e-7], {}, "success", "T-REX matched the best demonstration."),
        ([5, 0], {}, "failure", "T-REX fell short: both of its policies are worse than the best demonstration."),
        ([0.1, -5], {}, "failure", "T-REX failed: both of its policies are no better than an untrained one."),
        ([-5], dict(untrained_returns=None), "failure", "T-REX fell short: its policy is worse"),
        ([5], dict(best_demo=None, std_return=20.0), "failure", "T-REX failed: its policy is no better"),
        ([5], dict(best_demo=None), "success", "T-REX improved on an untrained policy."),
        ([5], WITHOUT_DEMOS, "success", "With no demonstrations, only a judge's comparisons, T-REX improved"),
        ([0], WITHOUT_DEMOS, "failure", "T-REX failed: its policy is no better"),
        ([None, None], {}, "neutral", "T-REX trained 2 policies, but there is no true reward"),
        ([1], dict(error="no demos"), "failure", "T-REX has no result: 1 run ended in an error"),
    ],
)
def test_headline_states_outcome(scores, overrides, outcome, headline):
    summary = summarize_results(make_results(scores, **overrides))
    assert summary.outcome == outcome
    assert summary.lines[0].startswith(headline)


def test_summary_counts_runs_that_ended_in_error():
    lines = summarize_results(make_results([11]) + make_results([0, 0], error="crash")).lines
    assert "Not counted: 2 T-REX runs that ended in an error." in lines


def test_runs_that_earned_no_sparse_reward_score_zero():
    unrewarded = make_results([None, None], best_demo=None, untrained_returns=None, curve=[dict(true_reward=0.0)])
    assert "in only 1 of 3 runs" in summarize_results(unrewarded + make_results([11])).lines[0]
    assert summarize_results(unrewarded + make_results([1], "baseline")).lines[0].startswith("T-REX failed")
    assert "no true reward" in summarize_results(unrewarded).lines[0]


@pytest.mark.parametrize(
    ("returns", "scored_by", "expected"), [([0.0, 0.0], None, None), ([-1.0, 0.0], None, 0), ([0.0, 0.0], "a:b", 0)]
)
def test_best_demo_of_zero_is_omitted_only_for_all_zero_reward_column(returns, scored_by, expected):
    results = make_results([5], best_demo=0.0, demos=dict(returns=returns), scored_by=scored_by)
    assert get_best_demo_score(normalize_results(results)) == expected


@pytest.mark.parametrize(("overrides", "expected"), [({}, [COVERAGE_WARNING]), (WITHOUT_DEMOS, [])])
def test_stored_coverage_warning_is_kept_only_with_demos(overrides, expected):
    (result,) = normalize_results(make_results([5], warnings=[COVERAGE_WARNING], **overrides))
    assert result["warnings"] == expected
