"""The summary statistics that `ding-trex inspect` prints."""

from typing import Any

import numpy as np

from ding_trex.demos.episodes import Demos, format_shapes, get_shapes
from ding_trex.demos.ranking import PairRanking, Ranking, ScoreRanking


def summarize_demos(demos: Demos) -> dict[str, Any]:
    """Compute summary statistics of episodes and their ranking.

    Args:
        demos: The demos to summarise.

    Returns:
        The JSON-serialisable output of `ding-trex inspect --json`. A statistic that does not apply is None.
    """
    summary = {
        "episodes": len(demos),
        "duplicate_episodes": sum("~" in content_id for content_id in demos.content_ids),
        "steps": int(demos.steps.sum()),
        "observations": int(demos.lengths.sum()),
        "observation_shape": format_shapes(get_shapes(demos.observations)),
        "features": list(demos.feature_names) if demos.feature_names else None,
        "left_out": dict(demos.excluded_columns) or None,
        "lengths": _summarize_values(demos.steps),
        "terminated": int(demos.get_terminated().sum()),
        "guessed_endings": int(demos.get_inferred_termination_mask().sum()) or None,
        "returns": None if demos.returns is None else _summarize_values(demos.returns),
        "pairs": demos.ranking.pair_count if demos.ranking else 0,
    }
    return summary | _summarize_ranking(demos.ranking) if demos.ranking else summary


def _summarize_ranking(ranking: Ranking) -> dict[str, Any]:
    sources = ranking.sources
    summary: dict[str, Any] = {"ranked_by": [source.source for source in sources]}
    if isinstance(ranking, ScoreRanking) and ranking.level_count:
        summary |= {"scores": _summarize_values(ranking.scores), "levels": ranking.level_count}
    pairs = [source.pairs for source in sources if isinstance(source, PairRanking)]
    contradiction_count, cyclic_count = (
        _count_conflicts(np.concatenate(pairs), ranking.episode_count) if pairs else (0, 0)
    )
    return summary | {
        "ties": sum(source.tie_count for source in sources),
        "contradictions": contradiction_count,
        "episodes_in_cycles": cyclic_count,
        "unranked_episodes": int(np.sum(sum(source.comparison_counts for source in sources) == 0)),
    }


def _count_conflicts(pairs: np.ndarray, episode_count: int) -> tuple[int, int]:
    """Count the pairs that are labelled in both directions, and the episodes on a preference cycle."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    adjacency = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(episode_count, episode_count)).tocsr()
    _, components = connected_components(adjacency, connection="strong")
    contradiction_count = int(adjacency.multiply(adjacency.T).count_nonzero()) // 2
    return contradiction_count, int(np.sum(np.bincount(components)[components] > 1))


def _summarize_values(values: np.ndarray) -> dict[str, float]:
    return {"min": float(np.nanmin(values)), "median": float(np.nanmedian(values)), "max": float(np.nanmax(values))}
