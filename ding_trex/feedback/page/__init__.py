"""The interactive judge: a person who labels pairs on a local web page."""

import queue
import secrets
import tempfile
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Unpack

from ding_trex.console import logger
from ding_trex.feedback.judges import Judge, JudgeCommand, JudgeStatus, QueryEpisode
from ding_trex.feedback.page.feature_plots import build_feature_plots
from ding_trex.feedback.page.server import PageServer
from ding_trex.feedback.page.video_cache import VideoCache
from ding_trex.feedback.quality import DISPLAYED_LEGEND

_REVIEW_TIMEOUT_SECONDS = 10  # finite, so that a run goes on if the judge leaves after a round's last label
_RESPONSES: dict[str, float | JudgeCommand | None] = {
    "left": 0.0,
    "right": 1.0,
    "tie": 0.5,
    "skip": None,
    **{command.value: command for command in JudgeCommand},
}


class PageJudge(Judge):
    """A judge that serves a page. All tabs show the same query, and only the first response with its key counts.

    Args:
        port: The TCP port on 127.0.0.1, or 0 for any free one.
        feature_names: The names of the flattened observation's features, for the plots' titles.

    Attributes:
        url: The page's URL, which includes the access token.

    Raises:
        TrexError: The port is unavailable.
    """

    is_interactive = True

    def __init__(self, port: int, feature_names: Sequence[str] | None) -> None:
        self._feature_names = feature_names
        self._responses: queue.SimpleQueue[tuple[Any, Any]] = queue.SimpleQueue()
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="ding-trex-clips-")
        self._video_cache = VideoCache(Path(self._temporary_directory.name))
        self._server = PageServer(port, self._responses.put, self._video_cache.get_playable_path)
        self.url = self._server.url
        self.update_status(formula_legend=DISPLAYED_LEGEND)
        logger.info(f"compare episodes at {self.url}")

    def compare(self, first: QueryEpisode, second: QueryEpisode) -> float | JudgeCommand | None:
        """Display the pair, and block until a tab sends a valid response to it."""
        query_key = secrets.token_hex(8)
        episodes = [self._serialise_episode(first), self._serialise_episode(second)]
        plots = build_feature_plots(first.episode, second.episode, self._feature_names)
        self.update_status(query={"key": query_key, "episodes": episodes, **plots})
        return _RESPONSES[self._wait_for_response(query_key, _RESPONSES)]

    def review_last_label(self) -> JudgeCommand | None:
        """Display the last label, and block until a tab undoes or confirms it, or the timeout expires."""
        review_key = secrets.token_hex(8)
        self.update_status(query=None, review={"key": review_key, "timeout_seconds": _REVIEW_TIMEOUT_SECONDS})
        try:
            deadline = time.monotonic() + _REVIEW_TIMEOUT_SECONDS
            response = self._wait_for_response(review_key, ("undo", "continue"), deadline)
        except queue.Empty:
            response = "continue"
        self.update_status(review=None)
        return JudgeCommand.UNDO if response == "undo" else None

    def update_status(self, **status: Unpack[JudgeStatus]) -> None:
        """Send the changed entries to every open tab."""
        self._server.publish_changes(dict(status))

    def close(self) -> None:
        """Notify the tabs, stop the server and delete the encoded videos."""
        self.update_status(query=None, review=None, is_closed=True)
        self._server.close()
        self._temporary_directory.cleanup()

    def _wait_for_response(self, key: str, valid_responses: Collection[str], deadline: float | None = None) -> str:
        """Return the first valid response with `key`. Raise `queue.Empty` at `deadline`, a `time.monotonic` value."""
        while True:
            timeout = None if deadline is None else max(0, deadline - time.monotonic())
            response_key, response = self._responses.get(timeout=timeout)
            if response_key == key and isinstance(response, str) and response in valid_responses:
                return response

    def _serialise_episode(self, query_episode: QueryEpisode) -> dict[str, Any]:
        return {
            "id": query_episode.id,
            "steps": query_episode.episode.steps,
            "terminated": query_episode.episode.terminated,
            "clip_index": self._video_cache.register_episode(query_episode),
        }
