"""The entry point for importers whose format has one record per episode."""

from collections.abc import Iterable, Sequence
from typing import Any

from ding_trex.demos.episodes import Demos
from ding_trex.demos.layouts.column_reader import read_columns
from ding_trex.demos.layouts.columns import flatten_columns
from ding_trex.demos.read_options import ReadOptions


def read_episode_records(episodes: Iterable[Any], options: ReadOptions, names: Sequence[str] | None = None) -> Demos:
    """Read one dict or HDF5 group per episode.

    Args:
        episodes: For each episode, its arrays under conventional names such as `observations` and `rewards`.
        options: What the caller states about the source.
        names: The episodes' names. By default they are the records' own ids, if those are unique.

    Returns:
        The demos, ranked if the records have rewards or scores.

    Raises:
        TrexError: A record is invalid, or the records differ in their fields.
    """
    return read_columns(flatten_columns(list(episodes)), options, names, are_episodes=True)
