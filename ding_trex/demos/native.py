"""The native demos format: one .npz archive with a fixed schema and no pickles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ding_trex import trees
from ding_trex.demos.arrays import load_array, load_strings
from ding_trex.demos.episodes import Demos
from ding_trex.demos.features import Observations
from ding_trex.demos.ranking import (
    RETURNS_SOURCE,
    SUCCESS_SOURCE,
    PairRanking,
    Ranking,
    RankingSource,
    ScoreRanking,
    merge_rankings,
)
from ding_trex.errors import TrexError
from ding_trex.files import PathLike, require_known_version, write_atomically

FORMAT_VERSION = 2
_RANKING_KEYS = ("returns", "ranks", "pairs")
_METADATA_KEYS = {
    *(*_RANKING_KEYS, "ties", "source", "ranking", "true_returns", "format_version"),
    *("names", "ids", "guessed", "checkpoints", "final_observations", "clip"),
}
_SCHEMA_KEYS = {*_METADATA_KEYS, "observations", "lengths", "terminated", "feature_names"}


def save_demos(demos: Demos, path: PathLike) -> None:
    """Write demos in the native format, atomically.

    Args:
        demos: The episodes, with their ranking and ids.
        path: The .npz file to create.

    Raises:
        TrexError: `path` already exists.
    """
    arrays = {f"observations/{key}".rstrip("/"): leaf for key, leaf in trees.get_leaves(demos.observations).items()}
    arrays |= {"format_version": FORMAT_VERSION, "lengths": demos.lengths, "true_returns": demos.returns}
    arrays |= {"terminated": demos.terminated, "guessed": demos.termination_inferred, "checkpoints": demos.checkpoints}
    arrays |= {"names" if demos.names else "ids": demos.ids, "feature_names": demos.feature_names}
    arrays |= {} if np.all(demos.final_observations) else {"final_observations": demos.final_observations}
    arrays |= {"clip": np.frombuffer(demos.clip, np.uint8)} if demos.clip else {}
    arrays |= _serialize_ranking(demos.ranking) if demos.ranking else {}
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, **{name: array for name, array in arrays.items() if array is not None})


def is_native(arrays: Mapping[str, Any]) -> bool:
    """Test whether an archive has the schema that `save_demos` writes.

    Args:
        arrays: The archive's arrays by name.

    Returns:
        True if it has `format_version`, `lengths` and observations, and no array outside the schema.
    """
    keys = {key.partition("/")[0] for key in arrays}
    return {"format_version", "lengths", "observations"} <= keys <= _SCHEMA_KEYS


def read_native(arrays: Mapping[str, np.ndarray], columns: Sequence[str] | None) -> Demos:
    """Read an archive in the native format, version 1 or 2. Nothing is inferred from names or shapes.

    Args:
        arrays: The archive's arrays by name, for which `is_native` holds.
        columns: The features to keep, or None for all.

    Returns:
        The demos as they were saved.

    Raises:
        TrexError: The version is unknown, or an array violates the schema.
    """
    validate_metadata(arrays)
    leaves = {key.partition("/")[2]: arrays[key] for key in arrays if key.partition("/")[0] == "observations"}
    feature_names = load_strings(arrays["feature_names"]) if "feature_names" in arrays else None
    observations = Observations(leaves.get("", leaves), feature_names=feature_names).select_columns(columns)
    demos = Demos(
        observations.rows,
        arrays["lengths"],
        ScoreRanking.from_complete_scores(arrays["returns"], RETURNS_SOURCE) if "returns" in arrays else None,
        terminated=arrays.get("terminated"),
        feature_names=observations.feature_names,
        is_stored=True,
        excluded_columns=observations.excluded_columns,
    )
    if "ranks" in arrays:
        demos = demos.replace(ranking=ScoreRanking.from_ranks(arrays["ranks"]))
    return apply_metadata(demos, arrays)


def validate_metadata(arrays: Mapping[str, Any]) -> None:
    """Check the format version, and that at most one array ranks the episodes.

    Args:
        arrays: A source's arrays by name.

    Raises:
        TrexError: The version is unknown, or there are two rankings.
    """
    require_known_version(load_array(arrays.get("format_version", 1)).tolist(), FORMAT_VERSION)
    ranking_keys = [key for key in _RANKING_KEYS if key in arrays]
    if len(ranking_keys) > 1:
        raise TrexError(f"`{ranking_keys[0]}` and `{ranking_keys[1]}` both rank the episodes. Keep one.")


def apply_metadata(demos: Demos, group: Mapping[str, Any]) -> Demos:
    """Add the native format's optional arrays, which a hand-made file of another layout may have too.

    Args:
        demos: The episodes that were read from `group`.
        group: The source's arrays by name.

    Returns:
        The demos with ids, checkpoints, true returns, clip and pairwise labels, where `group` has them.

    Raises:
        TrexError: An array does not match the episodes.
    """
    arrays = {key: load_array(group[key]) for key in group if str(key).partition("/")[0] in _METADATA_KEYS}
    attributes: dict[str, Any] = {"ranking": _parse_ranking(arrays, len(demos)) or demos.ranking}
    for key, attribute, convert in (
        ("guessed", "termination_inferred", np.asarray),
        ("checkpoints", "checkpoints", np.asarray),
        ("names", "names", load_strings),
        ("ids", "stored_ids", load_strings),
        ("clip", "clip", np.ndarray.tobytes),
    ):
        if key in arrays:
            attributes[attribute] = convert(arrays[key])
    if "final_observations" in arrays:
        has_final = np.isin(arrays["final_observations"], 1)
        attributes["final_observations"] = has_final if has_final.shape == (len(demos),) else bool(has_final.all())
    if (returns := _get_true_returns(arrays)) is not None:
        attributes["returns"] = ScoreRanking.from_complete_scores(returns).scores
    return demos.replace(**attributes)


def _serialize_ranking(ranking: Ranking) -> dict[str, Any]:
    if isinstance(ranking, ScoreRanking) and ranking.comparison_counts.all():
        if ranking.source == RETURNS_SOURCE:
            return {"returns": ranking.scores}
        if ranking.source != SUCCESS_SOURCE:  # ranks would not tell all successes from all failures
            return {"ranks": np.unique(-ranking.scores, return_inverse=True)[1] + 1, "source": ranking.source}
    if isinstance(ranking, PairRanking):
        return _serialize_source(ranking)
    sources = enumerate(map(_serialize_source, ranking.sources))
    return {f"ranking/{index}/{name}": array for index, arrays in sources for name, array in arrays.items()}


def _serialize_source(source: RankingSource) -> dict[str, Any]:
    if isinstance(source, ScoreRanking):
        return {"scores": source.scores, "source": source.source}
    return {"pairs": source.pairs_in_label_order, "ties": source.tied, "source": source.source}


def _get_true_returns(arrays: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """Version 1 stored true returns as `returns`. Integers from 0 to 10 there are grades, not true returns."""
    if "true_returns" not in arrays and arrays.get("format_version") == 1 and "returns" in arrays:
        return None if np.isin(arrays["returns"], range(11)).all() else arrays["returns"]
    return arrays.get("true_returns")


def _parse_ranking(arrays: Mapping[str, np.ndarray], episode_count: int) -> Ranking | None:
    if "pairs" in arrays or {"ranks", "source"} <= arrays.keys():
        return _parse_source(arrays, episode_count)
    groups: dict[str, dict[str, np.ndarray]] = {}
    for path, array in arrays.items():
        if path.startswith("ranking/"):
            group, _, name = path.rpartition("/")
            groups.setdefault(group, {})[name] = array
    return merge_rankings(_parse_source(group, episode_count) for group in groups.values())


def _parse_source(arrays: Mapping[str, np.ndarray], episode_count: int) -> RankingSource:
    if "ranks" in arrays:
        return ScoreRanking(ScoreRanking.from_ranks(arrays["ranks"]).scores, str(arrays.get("source", "ranks")))
    if "scores" in arrays:
        return ScoreRanking(arrays["scores"], str(arrays.get("source", "scores")))
    source = str(arrays.get("source", "judgements"))
    return PairRanking(arrays.get("pairs", ()), episode_count, arrays.get("ties", ()), source)
