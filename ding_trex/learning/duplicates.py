"""Merges the ranks of identical episodes, which are one observation of the reward and not several."""

import hashlib
from collections import Counter
from collections.abc import Hashable

import numpy as np

from ding_trex import trees
from ding_trex.demos import Demos, PairRanking, Ranking, ScoreRanking
from ding_trex.demos.ranking import MixedRanking, RankingSource
from ding_trex.learning.cross_validation import compute_midranks


def find_first_copies(demos: Demos, order: np.ndarray, checksums: np.ndarray) -> np.ndarray:
    """Group the episodes that have equal observations and the same termination flag.

    Args:
        demos: The episodes.
        order: A permutation of them, to which the result's indices and values refer.
        checksums: (episodes,), in the order of `demos`: equal for identical episodes. Only collisions are hashed.

    Returns:
        (episodes,): the index of the first episode of each one's group.
    """
    keys = list(zip(checksums.tolist(), demos.lengths.tolist(), demos.get_terminated().tolist(), strict=True))
    key_counts = Counter(keys)
    first_indices: dict[Hashable, int] = {}
    first_copies = np.arange(len(order))
    for index, episode in enumerate(order.tolist()):
        if key_counts[keys[episode]] > 1:
            leaves = trees.get_leaves(demos.episode(episode)).values()
            key = (keys[episode], *(hashlib.sha256(leaf.tobytes()).digest() for leaf in leaves))
            first_copies[index] = first_indices.setdefault(key, index)
    return first_copies


def merge_duplicate_ranks(ranking: Ranking, first_copies: np.ndarray) -> Ranking:
    """Move each group's preferences to its first episode, and leave its other episodes unranked.

    Args:
        ranking: The preferences.
        first_copies: The result of `find_first_copies`.

    Returns:
        A ranking of the same episodes. A group has its members' mean rank, and labels within a group are dropped.
    """
    if (first_copies == np.arange(len(first_copies))).all():
        return ranking
    sources = [_merge_source(source, first_copies) for source in ranking.sources]
    return MixedRanking(sources) if len(sources) > 1 else sources[0]


def _merge_source(source: RankingSource, first_copies: np.ndarray) -> RankingSource:
    size = source.episode_count
    if isinstance(source, PairRanking):
        return PairRanking(first_copies[source.pairs_in_label_order], size, first_copies[source.tied], source.source)
    is_ranked = source.comparison_counts > 0
    rank_sums = np.bincount(first_copies[is_ranked], compute_midranks(source.scores[is_ranked]), size)
    counts = np.bincount(first_copies[is_ranked], minlength=size)
    return ScoreRanking(np.divide(rank_sums, counts, out=np.full(size, np.nan), where=counts > 0), source.source)
