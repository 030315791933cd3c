"""The figures of `report.html`."""

import base64
import io
import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from scipy.stats import spearmanr

from ding_trex.experiment import arms
from ding_trex.experiment.report.summary_statistics import RunResult, get_best_demo_score, get_scorer_name, group_by_arm
from ding_trex.runs import has_true_reward

_STYLE: Any = {
    "text.parse_math": False,  # labels contain the user's text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "axes.formatter.useoffset": False,
    "font.size": 11,
    "figure.constrained_layout.use": True,
}
_COLORS = ("#0b6bcb", "#444444", "#d97706", "#9333ea", "#15803d", "#be123c")
_WIDTH_INCHES = 5.4
_HEIGHT_INCHES = 4.4
_SALIENCY_HEIGHT_INCHES = 3.8
_CURVE_POINT_COUNT = 50
_MAX_TITLE_LENGTH = 24  # characters
_RELATIVE_ROUNDING_ERROR = 1e-5  # of a float32 sum over an episode, as a fraction of the largest value
_ABSOLUTE_ROUNDING_ERROR = 1e-4  # of a learned reward whose terms cancel, in its own units


def render_figures(results: Sequence[RunResult], median_run: RunResult | None) -> dict[str, str]:
    """Render each figure for which there is data.

    Args:
        results: The results of all runs.
        median_run: The T-REX run whose reward is shown in detail, if any finished.

    Returns:
        Base64-encoded SVG images, under some of the keys `curves`, `training`, `extrapolation` and `sensitivity`.
    """
    with matplotlib.rc_context(_STYLE):
        figures = {
            "curves": _plot_learning_curves(results),
            "training": _plot_training_metrics(group_by_arm(results).get(arms.TREX, [])),
        }
        if median_run:
            figures["extrapolation"] = _plot_extrapolation(median_run)
            sensitivity = median_run["explanation"]
            plot_sensitivity = _plot_saliency if "saliency" in sensitivity else _plot_partial_dependence
            figures["sensitivity"] = plot_sensitivity(sensitivity)
        return {name: _encode_svg(figure) for name, figure in figures.items() if figure}


def _plot_learning_curves(results: Sequence[RunResult]) -> Figure | None:
    figure = Figure((_WIDTH_INCHES, _HEIGHT_INCHES))
    axes = figure.subplots()
    for (arm, group), color in zip(group_by_arm(results).items(), cycle(_COLORS)):
        rewarded = [result for result in group if has_true_reward(result["curve"], 0)]
        _plot_quartiles(axes, rewarded, "true_return", color, arms.get_label(arm))
    if not axes.lines:
        return None
    best_demo_score = get_best_demo_score(results)
    if best_demo_score is not None and not get_scorer_name(results):
        axes.axhline(best_demo_score, color="black", linestyle=":", label="Best demonstration")
    axes.set(xlabel="Environment steps", ylabel="True return")
    figure.legend(loc="outside lower center", ncols=2, fontsize=10)
    return figure


def _plot_quartiles(axes: Any, results: Sequence[RunResult], metric: str, color: str, label: str | None = None) -> None:
    """Plot the median of a logged metric over runs as a line, and its interquartile range as a band."""
    curves = []
    for result in results:
        if points := [(record["env_step"], record[metric]) for record in result["curve"] if metric in record]:
            curves.append(np.array(points))
    if not curves:
        return
    first_step, last_step = min(curve[0, 0] for curve in curves), max(curve[-1, 0] for curve in curves)
    steps = np.linspace(first_step, last_step, _CURVE_POINT_COUNT)
    values = np.array([np.interp(steps, *curve.T) for curve in curves])
    values = _remove_rounding_noise(values, is_learned=not metric.startswith("true_"))
    lower, median, upper = np.percentile(values, [25, 50, 75], axis=0)
    axes.plot(steps, median, color=color, label=label)
    axes.fill_between(steps, lower, upper, color=color, alpha=0.15, linewidth=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _plot_training_metrics(results: Sequence[RunResult]) -> Figure | None:
    """Plot the metrics that indicate exploitation of the learned reward, in one panel each."""
    logged_metrics = {metric for result in results for record in result["curve"] for metric in record}
    quantity = "return" if "learned_return" in logged_metrics else "reward"
    labels = {f"learned_{quantity}": f"Learned\n{quantity}"}
    if any(has_true_reward(result["curve"], 0) for result in results):
        labels[f"true_{quantity}"] = f"True\n{quantity}"
    labels |= {"outside_demos": "Fraction out of\ndistribution", "disagreement": "Ensemble\ndisagreement"}
    labels = {metric: label for metric, label in labels.items() if metric in logged_metrics}
    if not labels:
        return None
    figure = Figure((_WIDTH_INCHES, 1.35 * len(labels) + 0.4))
    panels = figure.subplots(len(labels), sharex=True, squeeze=False)[:, 0]
    for axes, (metric, label) in zip(panels, labels.items(), strict=True):
        _plot_quartiles(axes, results, metric, _COLORS[0])
        axes.set_ylabel(label, fontsize=10)
    panels[-1].set_xlabel("Environment steps")
    return figure


def _plot_extrapolation(result: RunResult) -> Figure | None:
    """Plot the predicted against the true return, for the demos and for the final policy's episodes."""
    demos = result["demos"] or {}
    groups = {
        "Demonstrations": (demos.get("returns"), demos.get("predicted"), _COLORS[2]),
        "Final policy, held out": (result["returns"], result["predicted_returns"], _COLORS[0]),
    }
    groups = {name: group for name, group in groups.items() if group[0]}
    if not groups or result["returns"] is None:
        return None
    figure = Figure((_WIDTH_INCHES, _HEIGHT_INCHES))
    axes = figure.subplots()
    all_true = _remove_rounding_noise(np.concatenate([group[0] for group in groups.values()]), is_learned=False)
    all_predicted = _remove_rounding_noise(np.concatenate([group[1] for group in groups.values()]), is_learned=True)
    start = 0
    for name, (returns, _, color) in groups.items():
        true, predicted = all_true[start : start + len(returns)], all_predicted[start : start + len(returns)]
        axes.scatter(
            true, predicted, s=14, color=color, alpha=0.7, label=f"{name}: {_format_correlation(true, predicted)}"
        )
        start += len(returns)
    axes.set(xlabel=result.get("scored_by") or "True return", ylabel="Predicted return")
    axes.set_title(f"All episodes: {_format_correlation(all_true, all_predicted)}", fontsize=11)
    figure.legend(loc="outside lower center", fontsize=10)
    return figure


def _remove_rounding_noise(values: np.ndarray, *, is_learned: bool) -> np.ndarray:
    """Make values equal if they differ only by rounding, so that neither an axis nor a rank magnifies the difference.

    A true return can have any scale, so only a learned quantity has an absolute tolerance.
    """
    tolerance = max(_RELATIVE_ROUNDING_ERROR * np.abs(values).max(), _ABSOLUTE_ROUNDING_ERROR if is_learned else 0)
    ordered = np.sort(values, axis=None)
    cluster_minima = ordered[np.diff(ordered, prepend=-np.inf) > tolerance]
    merged = cluster_minima[np.searchsorted(cluster_minima, values, side="right") - 1]
    return np.where(np.abs(merged) <= tolerance, 0, merged)


def _format_correlation(true: np.ndarray, predicted: np.ndarray) -> str:
    if np.ptp(predicted) == 0:
        return "equal predicted returns"
    if np.ptp(true) == 0:
        return "equal scores"
    return f"rank correlation {spearmanr(true, predicted).statistic:.2f}"


def _plot_saliency(sensitivity: dict[str, Any]) -> Figure | None:
    figure = Figure((_WIDTH_INCHES, _SALIENCY_HEIGHT_INCHES))
    for axes, key, colormap in zip(figure.subplots(1, 2), ("frame", "saliency"), ("gray", "inferno"), strict=True):
        axes.imshow(sensitivity[key], cmap=colormap)
        axes.set(title=key.capitalize(), xticks=[], yticks=[])
    return figure


def _plot_partial_dependence(sensitivity: dict[str, Any]) -> Figure | None:
    curves = [curve for curve in sensitivity["features"] if np.ptp(curve["response"]) > _ABSOLUTE_ROUNDING_ERROR]
    if not curves:
        return None
    column_count = min(3, len(curves))
    row_count = math.ceil(len(curves) / column_count)
    figure = Figure((_WIDTH_INCHES, 1.6 * row_count + 0.3))
    panels = figure.subplots(row_count, column_count, sharey=True, squeeze=False).ravel()
    for axes, curve in zip(panels, curves, strict=False):
        axes.plot(curve["values"], curve["response"], color=_COLORS[0])
        axes.set_title(curve["name"][:_MAX_TITLE_LENGTH], fontsize=10)
    for axes in panels[len(curves) :]:
        axes.remove()
    return figure


def _encode_svg(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg")
    return base64.b64encode(buffer.getvalue()).decode()
