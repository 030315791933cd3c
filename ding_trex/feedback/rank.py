"""`ding-trex rank`: label pairs of existing episodes on the page."""

import contextlib
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ding_trex.console import logger
from ding_trex.demos import load_demos
from ding_trex.errors import TrexError
from ding_trex.feedback.page import PageJudge
from ding_trex.feedback.preference_log import PreferenceLog
from ding_trex.feedback.query_loop import QueryLoop
from ding_trex.feedback.video_matching import find_user_videos
from ding_trex.feedback.videos import find_recorded_clips
from ding_trex.learning.fitting import fit_posterior
from ding_trex.reward.report import TARGET_ACCURACY, FitReport


def rank_episodes(
    sources: Sequence[Path], output_path: Path, video_directory: Path | None = None, port: int = 0, **read_options: Any
) -> int:
    """Serve the page and collect labels, until the user finishes or interrupts, or no unqueried pair is left.

    The labels replace any ranking that the demos have, so that ranking and the true returns are ignored.

    Args:
        sources: The demos, as paths that `load_demos` accepts.
        output_path: The CSV file of labels. An existing one is continued.
        video_directory: The user's videos of the episodes. By default, clips stored beside `sources` are used.
        port: The page's TCP port, or 0 for any free one.
        **read_options: Keyword arguments of `load_demos`, such as `columns` and `step_limit`.

    Returns:
        The number of labels in `output_path`, skips included.

    Raises:
        TrexError: There are fewer than 2 episodes, an input is invalid, the port is unavailable, or another process
            is writing to `output_path`.
    """
    demos = load_demos(sources, **read_options).replace(ranking=None, returns=None)
    if len(demos) < 2:
        raise TrexError(f"{sources[0]}: there is only one episode, and a comparison needs two. Record more episodes.")
    if video_directory:
        clip_paths = find_user_videos(video_directory, demos)
    else:
        clip_paths = find_recorded_clips(sources, len(demos), **read_options)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(FileLock(output_path.with_name(f".{output_path.name}.lock"), timeout=0))
        except Timeout:
            raise TrexError(
                f"{output_path}: another `ding-trex rank` is writing to this file. Use its page, or stop it."
            ) from None
        preference_log = PreferenceLog(output_path, demos)
        judge = PageJudge(port, demos.feature_names)
        stack.callback(judge.close)
        query_loop = QueryLoop(judge, preference_log, partial(fit_posterior, seed=0), seed=0)
        stack.callback(query_loop.close)
        judge.update_status(labels_path=str(output_path), busy_message="Fitting the reward to your labels.")
        all_indices = range(len(demos))
        with contextlib.suppress(KeyboardInterrupt):
            query_loop.collect_labels(all_indices, all_indices, clip_paths, math.inf)
            judge.update_status(query=None, exit_reason="finished" if query_loop.is_stopped else "exhausted")
            if not query_loop.is_stopped:
                logger.info(f"every pair of the {len(demos)} episodes is labelled")
            _log_fit_quality(query_loop.fit_reward().report)
        preference_log.synchronise_file()
    total = len(preference_log.labels)
    logger.info(f"{output_path} contains {total} labels. Use it with --ranking, or as reward_model.ranking.")
    return total


def _log_fit_quality(report: FitReport) -> None:
    if failure := report.describe_failed_test():
        logger.warning(f"{failure}. A run would not start from these labels.")
    else:
        logger.info(f"estimated ranking accuracy: {report.accuracy:.2f} (target {TARGET_ACCURACY})")
