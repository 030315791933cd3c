"""Ids for episodes that have no names."""

import hashlib
from collections import Counter
from collections.abc import Iterable

import numpy as np

from ding_trex import trees


def compute_content_id(episode: trees.Tree) -> str:
    """Hash an episode's observations. Label files store these ids, so the algorithm must not change.

    Args:
        episode: The episode's rows.

    Returns:
        An id such as `ep-32adfd2e9c`. The prefix stops spreadsheets from parsing it as a number.
    """
    digest = hashlib.sha256()
    for leaf in trees.get_leaves(episode).values():
        digest.update(np.ascontiguousarray(leaf, np.uint8 if leaf.dtype == np.uint8 else "<f4").data)
    return f"ep-{digest.hexdigest()[:10]}"


def deduplicate_ids(ids: Iterable[str]) -> tuple[str, ...]:
    """Make ids unique.

    Args:
        ids: Ids that may repeat.

    Returns:
        The ids in order. The first occurrence is unchanged, and later ones get the suffixes `~2`, `~3` and so on.
    """
    unique_ids: dict[str, None] = {}
    repeat_counts: Counter[str] = Counter()
    for episode_id in ids:
        candidate = episode_id
        while candidate in unique_ids:
            repeat_counts[episode_id] += 1
            candidate = f"{episode_id}~{repeat_counts[episode_id] + 1}"
        unique_ids[candidate] = None
    return tuple(unique_ids)
