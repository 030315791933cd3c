"""A ranking that is passed separately from its demos."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ding_trex.demos import format_detection, preference_labels
from ding_trex.demos.arrays import load_array, read_npy, read_npz
from ding_trex.demos.episodes import Demos
from ding_trex.demos.field_aliases import SCORE_ROLES, Role, format_names, get_role, normalize_name
from ding_trex.demos.layouts import segment_pairs
from ding_trex.demos.ranking import EXPERT_SOURCE, SUCCESS_SOURCE, PairRanking, Ranking, ScoreRanking, merge_rankings
from ding_trex.demos.safe_pickle import load_pickle
from ding_trex.errors import TrexError

if TYPE_CHECKING:
    from ding_trex.demos.tables.table import Table

BY_TIME = "time"
BY_FILE = "files"
RANKING_KEYWORDS = (BY_TIME, BY_FILE, EXPERT_SOURCE, SUCCESS_SOURCE)
"""The values of `ranking` that are not paths."""
_ARRAY_READERS: dict[format_detection.FileFormat, Callable[[Path], Any]] = {
    format_detection.NPY: read_npy,
    format_detection.NPZ: read_npz,
    format_detection.PICKLE: load_pickle,
}


def read_ranking(ranking: Any) -> "np.ndarray | Table | Ranking | str | None":
    """Read the `ranking` argument of `load_demos`. It comes before the demos, since its size can show their layout.

    Args:
        ranking: A path, one of `RANKING_KEYWORDS`, a `Ranking`, array-like scores, pairs or labels, or None.

    Returns:
        An array or a table, or else the argument itself.

    Raises:
        TrexError: The file is not a ranking.
    """
    if not isinstance(ranking, str | os.PathLike):
        return ranking if isinstance(ranking, Ranking | None) else np.atleast_1d(load_array(ranking))
    if os.fspath(ranking) in RANKING_KEYWORDS:
        return os.fspath(ranking)
    path = Path(ranking).expanduser()
    file_format = format_detection.detect_format(path)
    if file_format in _ARRAY_READERS:
        return _extract_array(_ARRAY_READERS[file_format](path))
    if file_format not in (format_detection.TEXT, format_detection.PARQUET):
        raise TrexError("a ranking must be a CSV, Parquet, .npy, .npz or pickle file. Convert it.")
    from ding_trex.demos.ranking_table import read_ranking_table

    return read_ranking_table(path)


def apply_ranking(
    demos: Demos, ranking: "np.ndarray | Table | Ranking | str | None", source_sizes: Sequence[int]
) -> Demos:
    """Replace the ranking of demos.

    Args:
        demos: The episodes that the ranking refers to.
        ranking: The result of `read_ranking`.
        source_sizes: The number of episodes from each of the demos' sources, in order.

    Returns:
        The demos with this ranking. With None they keep their own or, failing that, get that of their success flags.

    Raises:
        TrexError: The ranking does not match the episodes.
    """
    if isinstance(ranking, np.ndarray):
        return _apply_array(demos, ranking)
    if isinstance(ranking, str):
        ranking = _create_keyword_ranking(demos, ranking, source_sizes)
    has_preferences = demos.ranking is not None and demos.ranking.pair_count > 0
    if ranking is None and not has_preferences and demos.successes is not None and np.ptp(demos.successes * 1):
        ranking = ScoreRanking(demos.successes, SUCCESS_SOURCE)
    if isinstance(ranking, Ranking | None):
        return demos.replace(ranking=ranking or demos.ranking)
    from ding_trex.demos.ranking_table import parse_ranking_sources

    return demos.replace(ranking=merge_rankings(parse_ranking_sources(ranking, demos)))


def _create_keyword_ranking(demos: Demos, keyword: str, source_sizes: Sequence[int]) -> Ranking:
    if keyword == BY_TIME:
        times = np.arange(len(demos)) if demos.checkpoints is None else demos.checkpoints
        return ScoreRanking.from_complete_scores(times, BY_TIME)
    if keyword == BY_FILE:
        if len(source_sizes) < 2:
            raise TrexError("this ranking orders whole files, and there is only one. List them from worst to best.")
        return ScoreRanking(np.repeat(np.arange(len(source_sizes)), source_sizes), BY_FILE)
    if keyword == SUCCESS_SOURCE:
        if demos.successes is None:
            raise TrexError(
                "the demos have no success flag of 0 or 1. Name it `success` or `is_success` in every source, or "
                "select it with fields='success=KEY'."
            )
        if not demos.successes.all():
            return ScoreRanking(demos.successes, SUCCESS_SOURCE)
    return ScoreRanking(np.ones(len(demos)), EXPERT_SOURCE)


def _extract_array(content: Any) -> np.ndarray:
    """Return the file's only ranking array. Ranks are converted to scores."""
    if not hasattr(content, "keys"):
        return np.atleast_1d(load_array(content))
    names = (*preference_labels.LABEL_NAMES, "pairs", "arr_0")
    keys = [key for key in content if normalize_name(key) in names or get_role(key) in SCORE_ROLES]
    if len(keys) != 1:
        raise TrexError(
            f"it holds {format_names(content)}. Give one array, named `labels`, `scores`, `ranks` or `pairs`."
        )
    values = np.atleast_1d(load_array(content[keys[0]]))
    return ScoreRanking.from_ranks(values).scores if get_role(keys[0]) is Role.RANK else values


def _apply_array(demos: Demos, values: np.ndarray) -> Demos:
    has_two_columns = values.shape[1:] == (2,)
    are_labels = preference_labels.are_labels(values)
    if segment_pairs.are_segment_pairs(demos) and (are_labels if has_two_columns else len(values) != len(demos)):
        return segment_pairs.apply_labels(demos, values)
    if not has_two_columns:
        return demos.replace(ranking=ScoreRanking.from_complete_scores(values))
    if len(values) > 2 and len(demos) > 2 and are_labels:
        raise TrexError(
            "its rows may be one-hot labels, or episodes 0 and 1 as (worse, better). Labels need segments of shape "
            "(pairs, 2, steps, features); for judgements of episodes, use a table `worse,better`."
        )
    return demos.replace(ranking=PairRanking(values, len(demos)))
