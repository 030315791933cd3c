"""The scatter plots of `ding-trex audit`: each reward's predicted return against the true return or the ranking."""

import math
import textwrap
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ding_trex.demos import Demos, ScoreRanking
from ding_trex.demos.ranking import RETURNS_SOURCE
from ding_trex.errors import TrexError
from ding_trex.experiment.audit.analysis import Document
from ding_trex.experiment.audit.text import escape_control_characters
from ding_trex.files import require_unused_path, write_atomically

_SUFFIXES = (".png", ".svg", ".pdf")
_RC_PARAMS: Any = {"text.parse_math": False, "axes.formatter.useoffset": False}  # labels contain the user's text
_PANEL_WIDTH_INCHES = 4.8
_PANEL_HEIGHT_INCHES = 4.2
_DOTS_PER_INCH = 120
_MAX_COLUMNS = 3
_TITLE_WIDTH = 44  # characters
_MAX_LABEL_COUNT = 15
_MAX_LABEL_LENGTH = 16  # characters
_MAX_VECTOR_POINTS = 2000  # more are drawn smaller, and rasterised in SVG and PDF


def require_plot_path(path: Path) -> None:
    """Check that a plot can be written to a path.

    Args:
        path: The value of `--out`.

    Raises:
        TrexError: The path exists, or its suffix is not that of a supported format.
    """
    require_unused_path(path)
    if path.suffix.lower() not in _SUFFIXES:
        raise TrexError(f"--out {path}: the suffix selects the plot's format. Use one of {', '.join(_SUFFIXES)}.")


def write_plot(audit: Document, demos: Demos, path: Path) -> None:
    """Write a figure with one panel per reward.

    Args:
        audit: The result of `audit_rewards`.
        demos: The audited episodes.
        path: A path that `require_plot_path` accepts.

    Raises:
        TrexError: The path exists.
    """
    results = audit["rewards"]
    row_count = math.ceil(len(results) / _MAX_COLUMNS)
    column_count = math.ceil(len(results) / row_count)
    references, reference_label = _select_references(demos)
    with matplotlib.rc_context(_RC_PARAMS), write_atomically(path) as temporary_path:
        figure = Figure((column_count * _PANEL_WIDTH_INCHES, row_count * _PANEL_HEIGHT_INCHES), layout="constrained")
        for number, result in enumerate(results, 1):
            axes = figure.add_subplot(row_count, column_count, number, xlabel=reference_label)
            _draw_panel(axes, result, references, demos.get_terminated())
        entries: dict[str, Any] = {}
        for axes in figure.axes:
            handles, labels = axes.get_legend_handles_labels()
            entries.update(zip(labels, handles, strict=True))
        figure.legend(
            list(entries.values()), list(entries), loc="outside lower center", ncols=len(entries), frameon=False
        )
        figure.savefig(temporary_path, dpi=_DOTS_PER_INCH)


def _select_references(demos: Demos) -> tuple[np.ndarray, str]:
    """Return each episode's horizontal coordinate, which is NaN if it is unranked, and the axis's label."""
    if demos.returns is not None:
        return demos.returns, "True return"
    ranking = demos.require_ranking()
    if isinstance(ranking, ScoreRanking) and ranking.source == RETURNS_SOURCE:
        return ranking.scores, "Score in the ranking"
    is_ranked = np.any([source.comparison_counts > 0 for source in ranking.sources], axis=0)
    label = "Episodes ranked lower" if isinstance(ranking, ScoreRanking) else "Win rate in the ranking"
    return np.where(is_ranked, ranking.rank_scores, np.nan), label


def _draw_panel(axes: Axes, result: Document, references: np.ndarray, terminated: np.ndarray) -> None:
    points = np.column_stack([references, result["predicted_returns"]])
    is_dense = len(points) > _MAX_VECTOR_POINTS
    for mask, label, color, marker in (
        (~terminated, "Truncated", "#0b6bcb", "o"),
        (terminated, "Terminated", "#d97706", "^"),
    ):
        if mask.any():
            style: dict[str, Any] = {"marker": marker, "alpha": 0.7, "linewidths": 0, "rasterized": is_dense}
            x, y = points[mask].T
            axes.scatter(x, y, s=6 if is_dense else 24, color=color, label=label, **style)
    _label_episodes(axes, result["disagreements"][:_MAX_LABEL_COUNT], points)

    tau_b = "undefined" if result["tau_b"] is None else f"{result['tau_b']:.2f}"
    statistics = f"tau-b {tau_b}, accuracy {result['accuracy']:.2f}"
    if result["training_overlap"]["status"] == "same":
        statistics += " (training episodes)"
    name = textwrap.fill(escape_control_characters(result["name"]), _TITLE_WIDTH)
    axes.set_title(f"{name}\n{statistics}", fontsize=10)
    axes.set_ylabel("Predicted return")
    axes.spines[["top", "right"]].set_visible(False)


def _label_episodes(axes: Axes, disagreements: list[Document], points: np.ndarray) -> None:
    """Circle episodes, and name them in the right margin, where the labels of close points do not overlap."""
    by_height = sorted(disagreements, key=lambda disagreement: disagreement["predicted_return"])
    for number, disagreement in enumerate(by_height, 1):
        point = tuple(points[disagreement["index"]])
        axes.scatter(
            point[0], point[1], s=80, facecolors="none", edgecolors="black", label="Episodes with the most errors"
        )
        text = escape_control_characters(disagreement["episode"])
        text = text if len(text) <= _MAX_LABEL_LENGTH else f"...{text[3 - _MAX_LABEL_LENGTH :]}"
        line_style = {"arrowstyle": "-", "color": "grey", "linewidth": 0.5, "shrinkB": 5, "relpos": (0, 0.5)}
        position = (1.02, number / (len(by_height) + 1))
        axes.annotate(text, point, position, textcoords="axes fraction", fontsize=8, arrowprops=line_style)
