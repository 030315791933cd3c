"""The outputs of a report: a table for the terminal, `results.json` and `report.html`."""

import dataclasses
import json
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader
from tabulate import tabulate

from ding_trex.experiment import arms
from ding_trex.experiment.evaluate.scoring import format_interval, format_score
from ding_trex.experiment.report.destination import PAGE_FILE, RESULTS_FILE, require_replaceable_report
from ding_trex.experiment.report.figures import render_figures
from ding_trex.experiment.report.formula_table import is_definition, parse_formula
from ding_trex.experiment.report.normalization import normalize_results
from ding_trex.experiment.report.summary import summarize_comparison
from ding_trex.experiment.report.summary_statistics import (
    ArmStatistics,
    RunResult,
    compute_arm_statistics,
    get_best_demo_score,
    get_scorer_name,
    get_untrained_scores,
    group_by_arm,
)
from ding_trex.files import write_text
from ding_trex.reward.legend import FORMULA_LEGEND

FORMAT_VERSION = 1


def write_report(results: Sequence[RunResult], title: str, output_directory: Path) -> str:
    """Write `results.json` and `report.html`, replacing those of an earlier report.

    Args:
        results: The results of all runs, including failed ones.
        title: The heading of the page.
        output_directory: The directory for both files.

    Returns:
        The text for the terminal: the summary, the table of scores, failures, warnings and the page's path.

    Raises:
        TrexError: One of the two files exists, and is not from an earlier report.
    """
    require_replaceable_report(output_directory)
    results = normalize_results(results)
    statistics, references = compute_arm_statistics(results), _get_reference_scores(results)
    scorer_name, summary = get_scorer_name(results), summarize_comparison(results)
    document = {
        "format_version": FORMAT_VERSION,
        "title": title,
        "versions": _get_package_versions(),
        "seeds": sorted({result["seed"] for result in results}),
        "scored_by": scorer_name,
        "verdict": summary.lines,
        "best_demo": get_best_demo_score(results),
        "arms": [dataclasses.asdict(entry) for entry in statistics],
        "runs": [{key: value for key, value in result.items() if key != "clips"} for result in results],
    }
    write_text(output_directory / RESULTS_FILE, json.dumps(document, indent=1))

    warnings = _list_warnings(results)
    failures = [
        f"{arms.get_label(result['arm'])}, seed {result['seed']} failed: {result['error']}"
        for result in results
        if "error" in result
    ]
    median_run = _select_median_run(group_by_arm(results).get(arms.TREX, []))
    templates = Environment(loader=PackageLoader("ding_trex.experiment.report", "."), autoescape=True)
    page = templates.get_template("page.html").render(
        document,
        outcome=summary.outcome,
        references=references,
        statistics=statistics,
        warnings=failures + warnings,
        median_run=median_run,
        figures=render_figures(results, median_run),
        get_label=arms.get_label,
        format_score=format_score,
        format_interval=format_interval,
        parse_formula=parse_formula,
        is_definition=is_definition,
        legend=FORMULA_LEGEND,
    )
    write_text(output_directory / PAGE_FILE, page)

    lines = [*summary.lines, ""]
    if statistics:
        lines += [_format_table(statistics, references, scorer_name), ""]
    lines += [*failures, *(f"WARNING: {text}" for text in warnings)]
    return "\n".join([*lines, f"Report: {output_directory / PAGE_FILE}"])


def _get_reference_scores(results: Sequence[RunResult]) -> dict[str, float]:
    """Return the scores of an untrained policy and of the best demonstration, where known, by their labels."""
    untrained_scores = get_untrained_scores(results)
    scores = {
        "Untrained policy": float(np.mean(untrained_scores)) if untrained_scores else None,
        "Best demonstration": get_best_demo_score(results),
    }
    return {label: score for label, score in scores.items() if score is not None}


def _list_warnings(results: Sequence[RunResult]) -> list[str]:
    """List the duplicate runs, and the warnings of all other runs except the controls, which are expected to warn."""
    warnings = []
    for result in results:
        if "duplicate_of" in result:
            warnings.append(
                f"{result['name']} has the same config and seed ({result['seed']}) as {result['duplicate_of']}, so it "
                "is not an independent sample and the statistics omit it. Give each run its own seed."
            )
        elif result["arm"] not in arms.CONTROLS:
            prefix = f"{arms.get_label(result['arm'])}, seed {result['seed']}"
            warnings += [f"{prefix}: {text}" for text in result.get("warnings") or ()]
    return warnings


def _select_median_run(results: Sequence[RunResult]) -> RunResult | None:
    """Select the run that the page shows in detail. The lower median avoids a bias towards good runs."""
    if not results:
        return None
    return sorted(results, key=lambda result: result["mean_return"] or 0)[(len(results) - 1) // 2]


def _format_table(statistics: list[ArmStatistics], references: dict[str, float], scorer_name: str | None) -> str:
    rows = [[label, "", format_score(score), ""] for label, score in references.items()]
    for entry in statistics:
        rows.append([entry.label, str(len(entry.scores)), str(entry.median), str(entry.interquartile_mean)])
    headers = [scorer_name or "true return", "runs", "median [95%]", "interquartile mean [95%]"]
    return tabulate(rows, headers, disable_numparse=True)


def _get_package_versions() -> dict[str, str]:
    packages = ("ding-trex", "DI-engine", "torch", "numpy", "gym", "gymnasium")
    return {"python": platform.python_version(), **{name: version(name) for name in packages}}
