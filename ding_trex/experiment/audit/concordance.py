"""Pairwise accuracy and Kendall's tau-b, for scores and for pairwise labels.

Of the compared pairs, C are concordant and D discordant, P are tied only in the prediction and R only in the ranking:

    accuracy = (C + P / 2) / (C + D + P)
    tau_b = (C - D) / sqrt((C + D + P) * (C + D + R))

Scores compare every two scored episodes, which gives the usual tau-b. Each label compares one pair.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ding_trex.demos import PairRanking, ScoreRanking
from ding_trex.demos.ranking import RankingSource


@dataclass(frozen=True)
class Concordance:
    """The counts of a comparison between predictions and a ranking.

    Attributes:
        preference_count: C + D + P, the number of the ranking's strict preferences.
        discordant_count: D.
        prediction_tie_count: P.
        ranking_tie_count: R.
        overrated_counts: Per episode, the preferences that it loses although its prediction is not lower.
        underrated_counts: Per episode, the preferences that it wins although its prediction is not higher.
        episode_preference_counts: Per episode, the strict preferences that involve it.
    """

    preference_count: int
    discordant_count: int
    prediction_tie_count: int
    ranking_tie_count: int
    overrated_counts: np.ndarray
    underrated_counts: np.ndarray
    episode_preference_counts: np.ndarray

    @property
    def accuracy(self) -> float | None:
        """The fraction of the preferences that are predicted, where a tie counts as half. None if there are none."""
        error_count = self.discordant_count + self.prediction_tie_count / 2
        return 1 - error_count / self.preference_count if self.preference_count else None

    @property
    def tau_b(self) -> float | None:
        """Kendall's tau-b. None if the predictions or the ranking tie every pair."""
        untied_count = self.preference_count - self.prediction_tie_count
        denominator = math.sqrt(self.preference_count * (untied_count + self.ranking_tie_count))
        return (untied_count - 2 * self.discordant_count) / denominator if denominator else None


def compute_concordance(predictions: np.ndarray, sources: Sequence[RankingSource]) -> Concordance:
    """Count every pair exactly, in O(n log² n) time for n scores.

    Args:
        predictions: One finite number per episode. Higher is better.
        sources: At least one ranking of those episodes. No pair spans two sources.

    Returns:
        The counts, summed over the sources.
    """
    parts = [
        _compare_labels(predictions, source)
        if isinstance(source, PairRanking)
        else _compare_scores(predictions, source)
        for source in sources
    ]
    return Concordance(**{name: sum(vars(part)[name] for part in parts) for name in vars(parts[0])})


def list_better_episodes(episode: int, sources: Sequence[RankingSource], *, reverse: bool = False) -> np.ndarray:
    """List the episodes that a ranking prefers to one episode.

    Args:
        episode: The episode's index.
        sources: The rankings.
        reverse: List the worse episodes instead.

    Returns:
        One episode index per preference, so an index can repeat.
    """
    indices = []
    for source in sources:
        if isinstance(source, PairRanking):
            own_side, other_side = source.pairs.T[::-1] if reverse else source.pairs.T
            indices.append(other_side[own_side == episode])
        else:
            scores = -source.scores if reverse else source.scores
            indices.append(np.flatnonzero(scores > scores[episode]))
    return np.concatenate(indices)


def _compare_labels(predictions: np.ndarray, ranking: PairRanking) -> Concordance:
    worse, better = ranking.pairs.T
    margins = predictions[better] - predictions[worse]
    episode_count = len(predictions)
    return Concordance(
        ranking.pair_count,
        int(np.sum(margins < 0)),
        int(np.sum(margins == 0)),
        int(np.sum(predictions[ranking.tied[:, 0]] != predictions[ranking.tied[:, 1]])),
        np.bincount(worse[margins <= 0], minlength=episode_count),
        np.bincount(better[margins <= 0], minlength=episode_count),
        np.bincount(ranking.pairs.ravel(), minlength=episode_count),
    )


def _compare_scores(predictions: np.ndarray, ranking: ScoreRanking) -> Concordance:
    is_scored = ~np.isnan(ranking.scores)
    scores, predictions = ranking.scores[is_scored], predictions[is_scored]
    _, score_ranks, group_sizes = np.unique(scores, return_inverse=True, return_counts=True)
    prediction_ranks = np.unique(predictions, return_inverse=True)[1]
    joint_tie_count = _count_tied_pairs(score_ranks * len(scores) + prediction_ranks)
    prediction_tie_count = _count_tied_pairs(prediction_ranks) - joint_tie_count
    overrated, underrated, preference_counts = np.zeros((3, len(is_scored)), np.int64)
    overrated[is_scored] = _count_overrated_pairs(score_ranks, prediction_ranks)
    underrated[is_scored] = _count_overrated_pairs(len(group_sizes) - score_ranks, len(scores) - prediction_ranks)
    preference_counts[is_scored] = len(scores) - group_sizes[score_ranks]
    return Concordance(
        ranking.pair_count,
        int(overrated.sum()) - prediction_tie_count,
        prediction_tie_count,
        ranking.tie_count - joint_tie_count,
        overrated,
        underrated,
        preference_counts,
    )


def _count_tied_pairs(values: np.ndarray) -> int:
    counts = np.unique(values, return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2


def _count_overrated_pairs(score_ranks: np.ndarray, prediction_ranks: np.ndarray) -> np.ndarray:
    """For each i, count the j with a higher score rank and a prediction rank that is not higher.

    Each pair is counted once, at the most significant bit in which its score ranks differ. Ranks are from 0 to n.
    """
    counts = np.zeros(len(score_ranks), np.int64)
    for bit in range(int(score_ranks.max(initial=0)).bit_length()):
        has_bit = (score_ranks >> bit) & 1 == 1
        group_offsets = (score_ranks >> (bit + 1)) * (len(score_ranks) + 1)
        keys = group_offsets + prediction_ranks
        higher_keys = np.sort(keys[has_bit])
        group_starts = np.searchsorted(higher_keys, group_offsets[~has_bit])
        counts[~has_bit] += np.searchsorted(higher_keys, keys[~has_bit], side="right") - group_starts
    return counts
