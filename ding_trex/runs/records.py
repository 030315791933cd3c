"""Readers of a run's config, learning curve and summary."""

import json
import math
from pathlib import Path
from typing import Any

from easydict import EasyDict

from ding_trex.errors import TrexError, add_error_context
from ding_trex.files import require_known_version
from ding_trex.runs.config_parser import parse_config
from ding_trex.runs.layout import CONFIG, FORMAT_VERSION, PROGRESS, SUMMARY, find_runs


def read_config(run: Path) -> EasyDict:
    """Read the compiled config that DI-engine saved, without executing it.

    Args:
        run: The run directory.

    Returns:
        The config, with all defaults merged in.

    Raises:
        TrexError: `run` has no saved config, or it cannot be parsed.
    """
    path = run / CONFIG
    if not path.is_file():
        nested_runs = ", ".join(map(str, find_runs(run)))
        hint = f"one of the runs inside it: {nested_runs}" if nested_runs else "the directory that `ding` created."
        raise TrexError(f"{run}: this is not a run directory, because it has no {CONFIG}. Pass {hint}")
    with add_error_context(path):
        return parse_config(path.read_text(encoding="utf-8").removeprefix("exp_config = "))


def read_progress(run: Path) -> list[dict[str, float]]:
    """Read a run's learning curve.

    Args:
        run: The run directory.

    Returns:
        The metrics of each log point, oldest first. A last line that a kill has truncated is skipped.
    """
    path = run / PROGRESS
    text = path.read_text(encoding="utf-8") if path.is_file() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def read_summary(run: Path) -> dict[str, Any]:
    """Read the summary of a finished run.

    Args:
        run: The run directory.

    Returns:
        The contents of `summary.json`.

    Raises:
        TrexError: The file is missing, malformed, or of a newer format version.
    """
    with add_error_context(run / SUMMARY):
        try:
            summary = json.loads((run / SUMMARY).read_bytes())
        except (OSError, ValueError) as error:
            raise TrexError(f"cannot read it ({error}). Only a finished ding-trex run has one.") from None
        require_known_version(summary.get("format_version"), FORMAT_VERSION)
    return summary


def has_true_reward(progress: list[dict[str, float]], final_return: float) -> bool:
    """Return whether a run's environment has a reward. One that has none returns only zeros or NaN.

    Args:
        progress: The run's learning curve, from `read_progress`.
        final_return: The final policy's mean true return.

    Returns:
        True if `final_return` is finite, and it or any logged true reward is non-zero.
    """
    logged_reward = any(point.get("true_reward") or point.get("true_return") for point in progress)
    return math.isfinite(final_return) and bool(final_return or logged_reward)
