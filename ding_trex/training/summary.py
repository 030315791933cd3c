"""The summary of a finished run, as a file and as text."""

import json
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from ding_trex import runs
from ding_trex.compat.evaluator_envs import EvaluatorEnvs
from ding_trex.demos import Demos
from ding_trex.feedback.history import read_round_records
from ding_trex.files import write_text
from ding_trex.reward.model import Reward
from ding_trex.reward.report import EXPERT_FORMS, UNFITTED_FORMS
from ding_trex.subsampling import subsample_indices
from ding_trex.training.context import RunContext
from ding_trex.training.final_evaluation import FinalEvaluation, compute_mean_interval, evaluate_final_policy

_OUT_OF_DISTRIBUTION_WARNING_FRACTION = 0.25  # of the policy's observations
_RECENT_LOG_POINTS = 5  # over which that fraction is averaged
_RECENT_ROUNDS = 3  # over which the prequential accuracy is reported
_MAX_SUMMARISED_DEMOS = 500


def write_demo_summary(directory: Path, reward: Reward, demos: Demos) -> None:
    """Store what reports show of the demos, so that a run does not need the demos after its start.

    Args:
        directory: The run directory.
        reward: The reward that scores the demos.
        demos: The run's demos.
    """
    indices = subsample_indices(len(demos), _MAX_SUMMARISED_DEMOS)
    # A reward column of zeros is a placeholder, so it gives no true returns.
    returns = demos.returns if demos.returns is not None and demos.returns.any() else None
    summary = {
        "best_demo": None if returns is None else float(returns.max()),
        "demos": {
            "returns": None if returns is None else returns[indices].tolist(),
            "predicted": reward.score(demos)[indices].tolist(),
        },
    }
    write_text(directory / runs.DEMO_SUMMARY, json.dumps(summary))
    if demos.clip:
        (directory / runs.DEMO_CLIP).write_bytes(demos.clip)


def write_summary(context: RunContext, reward: Reward | None, evaluator_envs: EvaluatorEnvs | None) -> dict[str, Any]:
    """Evaluate the final policy, and write `summary.json`.

    Args:
        context: The context of a run that has finished training.
        reward: The learned reward, or None in a run on the true reward.
        evaluator_envs: The environments to evaluate in, or None if the pipeline has no evaluator.

    Returns:
        The contents of the file.
    """
    directory, learner = context.directory, context.pipeline.learner
    seconds = context.monitor.elapsed_seconds
    evaluation = FinalEvaluation()
    if evaluator_envs:
        evaluation = evaluate_final_policy(evaluator_envs, context.seed, learner.collector_envstep)
    progress = runs.read_progress(directory)
    demo_summary_path = directory / runs.DEMO_SUMMARY
    demo_summary = {"best_demo": None, "demos": None}
    if demo_summary_path.exists():
        demo_summary = json.loads(demo_summary_path.read_bytes())
    fit_warnings = _get_fit_warnings(reward, has_rounds=bool(read_round_records(directory))) if reward else []
    summary: dict[str, Any] = {
        "format_version": runs.FORMAT_VERSION,
        "env_step": learner.collector_envstep,
        "seconds": round(seconds, 1),
        **demo_summary,
        "final_return": evaluation.mean_return,
        "final_return_interval": compute_mean_interval(evaluation.returns),
        "final_episodes": len(evaluation.returns),
        "warnings": fit_warnings + (_get_coverage_warnings(progress) if context.monitor.has_demos else []),
    }
    if evaluator_envs and evaluation.cut_count:
        summary["warnings"].append(
            f"{evaluation.cut_count} of the final policy's {len(evaluation.returns)} episodes had not ended after "
            f"{evaluator_envs.max_steps:,} steps, and were cut there (env.max_rollout_steps)"
        )
    if runs.has_true_reward(progress, evaluation.mean_return):
        learner.tb_logger.add_scalar("trex/final_return", evaluation.mean_return, learner.collector_envstep)
    else:
        summary.update(final_return=None, final_return_interval=None, best_demo=None)
    write_text(directory / runs.SUMMARY, json.dumps(summary, indent=1))
    return summary


def format_summary(summary: dict[str, Any], directory: Path, reward: Reward | None) -> str:
    """Format a run's summary for the console.

    Args:
        summary: The result of `write_summary`.
        directory: The run directory.
        reward: The learned reward, or None in a run on the true reward.

    Returns:
        A title, a table and the warnings, on several lines.
    """
    rows = {}
    if reward:
        rows["reward"] = _describe_accuracy(reward, read_round_records(directory))
    if summary["best_demo"] is not None:
        rows["best demonstration"] = f"{summary['best_demo']:.1f}"
    if summary["final_return"] is None:
        rows["final policy"] = "no true return to score it by. `ding-trex play` shows it"
    else:
        rows["final policy"] = f"{summary['final_return']:.1f} over {summary['final_episodes']} episodes"
        if interval := summary["final_return_interval"]:
            rows["final policy"] += f" (95% confidence interval {interval[0]:.1f} to {interval[1]:.1f})"
    rows["run directory"] = str(directory.resolve())
    rows["final checkpoint"] = str(directory.resolve() / runs.FINAL)
    table = tabulate(rows.items(), tablefmt="plain", disable_numparse=True)
    body = "\n".join([table, *(f"WARNING: {warning}" for warning in summary["warnings"])])
    run_type = "T-REX" if reward else "True-reward"
    title = f"{run_type} run finished: {summary['env_step']:,} steps in {summary['seconds']:.0f} s"
    return f"{title}\n{textwrap.indent(body, '  ')}"


def _get_fit_warnings(reward: Reward, *, has_rounds: bool) -> list[str]:
    if not has_rounds:
        return reward.report.warnings()
    if reward.report.form == "constant":
        return ["no reward was learned, because the judge preferred no episode to another"]
    failure = reward.report.describe_failed_test()
    return [f"after the last round, {failure}: do not trust this reward"] if failure else []


def _get_coverage_warnings(progress: list[dict[str, float]]) -> list[str]:
    fractions = [point["outside_demos"] for point in progress if "outside_demos" in point]
    fraction = np.mean(fractions[-_RECENT_LOG_POINTS:] or [0])
    if fraction < _OUT_OF_DISTRIBUTION_WARNING_FRACTION:
        return []
    return [
        f"the policy has left the demos' coverage: {fraction:.0%} of its observations are out of distribution, "
        "where the reward is extrapolated"
    ]


def _describe_accuracy(reward: Reward, round_records: list[dict[str, Any]]) -> str:
    if reward.report.form in (*UNFITTED_FORMS, *EXPERT_FORMS):
        return reward.report.form
    if not round_records:
        return f"{reward.report.form}, {reward.report.accuracy_kind} ranking accuracy {reward.report.accuracy:.2f}"
    description = f"{round_records[-1]['answers']} answers in {len(round_records)} rounds"
    recent_records = round_records[-_RECENT_ROUNDS:]
    hit_count = sum(record["predicted"] for record in recent_records)
    if query_count := sum(record["of"] for record in recent_records):
        description += f"; it predicted {hit_count:g} of the last {query_count}, on the most uncertain pairs"
    return description
