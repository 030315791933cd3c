"""Rankings: sets of pairwise preferences among episodes, from scores or from pairwise labels."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ding_trex.errors import TrexError

RETURNS_SOURCE = "returns"
"""Scores that are true returns."""
EXPERT_SOURCE = "expert"
"""Scores that are all equal, and only mark their episodes as doing the task well."""
SUCCESS_SOURCE = "success"
"""Scores that are 1 for a success and 0 for a failure."""
_COMPARABLE_SOURCES = (RETURNS_SOURCE, EXPERT_SOURCE, SUCCESS_SOURCE)
_MAX_LISTED_PAIRS = 1_000_000


class Ranking(ABC):
    """Preferences among `episode_count` episodes. A pair is a row `(worse, better)` of episode indices."""

    episode_count: int

    @property
    @abstractmethod
    def sources(self) -> tuple["RankingSource", ...]:
        """The independent sources of preferences, which the learner weights separately."""

    @property
    @abstractmethod
    def pair_count(self) -> int:
        """The number of strict preferences."""

    @property
    @abstractmethod
    def rank_scores(self) -> np.ndarray:
        """One number per episode, higher for better episodes, which depends only on their order."""

    @abstractmethod
    def get_pairs(self, indices: np.ndarray) -> np.ndarray:
        """Return strict preferences by index.

        Args:
            indices: Integers from 0 to `pair_count - 1`.

        Returns:
            Pairs of shape (len(indices), 2).
        """

    @abstractmethod
    def select(self, episodes: np.ndarray) -> "Ranking":
        """Restrict the ranking to a subset of the episodes.

        Args:
            episodes: The indices of the episodes to keep.

        Returns:
            The preferences among them, in which episode `episodes[i]` has index `i`.
        """

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Sample strict preferences uniformly, with replacement.

        Args:
            size: The number of pairs.
            rng: The random number generator.

        Returns:
            Pairs of shape (size, 2).
        """
        return self.get_pairs(rng.integers(self.pair_count, size=size))

    def list_pairs(self, limit: int, rng: np.random.Generator) -> np.ndarray:
        """Return all strict preferences, or a sample if there are too many.

        Args:
            limit: The maximum number of pairs.
            rng: The random number generator for the sample.

        Returns:
            Pairs of shape (min(pair_count, limit), 2).
        """
        return self.get_pairs(np.arange(self.pair_count)) if self.pair_count <= limit else self.sample(limit, rng)

    def listed(self) -> np.ndarray:
        """Return all strict preferences, or a fixed sample of one million.

        Returns:
            Pairs of shape (pairs, 2).
        """
        return self.list_pairs(_MAX_LISTED_PAIRS, np.random.default_rng(0))


class ScoreRanking(Ranking):
    """The preferences that one score per episode implies. The quadratic number of pairs is never stored.

    Args:
        scores: Shape (episodes,). Higher is better, equal scores tie, and NaN marks an unranked episode.
        source: The name of the scores' origin.

    Raises:
        TrexError: `scores` has another shape, is not numeric, or has an infinite value.
    """

    def __init__(self, scores: ArrayLike, source: str = "scores") -> None:
        self.scores, self.source = _convert_to_floats(scores, "the ranking"), source
        if self.scores.ndim == 2 and self.scores.shape[1] == 1:
            self.scores = self.scores[:, 0]
        if self.scores.ndim != 1:
            raise TrexError(f"the ranking has shape {self.scores.shape}. Give one number per episode.")
        self._reject_scores(np.isinf(self.scores))
        self.episode_count = len(self.scores)
        self.comparison_counts = 1.0 - np.isnan(self.scores)
        self._order = np.argsort(self.scores, kind="stable")  # NaN sorts last
        self._win_counts = np.searchsorted(self.scores[self._order], self.scores) * (self.comparison_counts > 0)
        self._cumulative_win_counts = np.cumsum(self._win_counts)

    @classmethod
    def from_complete_scores(cls, scores: ArrayLike, source: str = "scores") -> "ScoreRanking":
        """Create a ranking in which every episode must have a score.

        Args:
            scores: Shape (episodes,). Higher is better.
            source: The name of the scores' origin.

        Returns:
            The ranking.

        Raises:
            TrexError: A score is not a finite number.
        """
        ranking = cls(scores, source)
        ranking._reject_scores(np.isnan(ranking.scores))
        return ranking

    @classmethod
    def from_ranks(cls, ranks: ArrayLike) -> "ScoreRanking":
        """Create a ranking from ranks.

        Args:
            ranks: Shape (episodes,). Rank 1 is best.

        Returns:
            The ranking, whose scores are the negated ranks.

        Raises:
            TrexError: A rank is not a finite number.
        """
        return cls.from_complete_scores(-_convert_to_floats(ranks, "the ranking"), "ranks")

    @property
    def sources(self) -> tuple["ScoreRanking"]:
        """This ranking alone."""
        return (self,)

    @property
    def pair_count(self) -> int:
        """The number of pairs with different scores."""
        return int(self._win_counts.sum())

    @property
    def tie_count(self) -> int:
        """The number of pairs with equal scores."""
        ranked_count = int(self.comparison_counts.sum())
        return ranked_count * (ranked_count - 1) // 2 - self.pair_count

    @property
    def rank_scores(self) -> np.ndarray:
        """The number of worse episodes. An unranked episode gets the median rank."""
        median_rank = self.comparison_counts.sum() // 2
        return np.where(self.comparison_counts > 0, self._win_counts, median_rank).astype(np.int64)

    @property
    def win_rates(self) -> np.ndarray:
        """The rank scores, scaled into the interval (0, 1)."""
        return (self.rank_scores + 0.5) / max(self.comparison_counts.sum(), 1)

    @property
    def level_count(self) -> int:
        """The number of distinct scores."""
        return len(np.unique(self.scores[self.comparison_counts > 0]))

    def get_pairs(self, indices: np.ndarray) -> np.ndarray:
        """Compute the preferences with these indices."""
        better = np.searchsorted(self._cumulative_win_counts, indices, side="right")
        return np.stack([self._order[self._cumulative_win_counts[better] - indices - 1], better], axis=1)

    def select(self, episodes: np.ndarray) -> "ScoreRanking":
        """Keep the scores of `episodes`."""
        return ScoreRanking(self.scores[episodes], self.source)

    def shift_indices(self, offset: int, episode_count: int) -> "ScoreRanking":
        """Embed the ranking in a larger set of episodes.

        Args:
            offset: The new index of episode 0.
            episode_count: The size of the larger set.

        Returns:
            A ranking in which the other episodes are unranked.
        """
        padding = (offset, episode_count - offset - self.episode_count)
        return ScoreRanking(np.pad(self.scores, padding, constant_values=np.nan), self.source)

    def _reject_scores(self, is_invalid: np.ndarray) -> None:
        if is_invalid.any():
            episode = is_invalid.argmax()
            raise TrexError(f"episode {episode} has the score {self.scores[episode]}. Correct it or drop the episode.")


class PairRanking(Ranking):
    """Pairwise labels. A repeated label adds weight; missing pairs, contradictions and cycles are allowed.

    Args:
        pairs: Rows `(worse, better)` of episode indices. A comparison of an episode with itself is dropped.
        episode_count: The number of episodes.
        tied: Rows of two episode indices that were labelled as equal.
        source: The name of the annotator.

    Raises:
        TrexError: A row is not two valid episode indices.
    """

    def __init__(self, pairs: ArrayLike, episode_count: int, tied: ArrayLike = (), source: str = "judgements") -> None:
        self.episode_count, self.source = episode_count, source
        self.pairs_in_label_order = _validate_pairs(pairs, episode_count, "pair")
        """The strict labels in the order given, which the sequential significance test reads."""
        self.pairs = _sort_rows(self.pairs_in_label_order)
        """The same rows sorted, so that the fitted weights do not depend on the order."""
        self.tied = _sort_rows(_validate_pairs(tied, episode_count, "tie"))

    @classmethod
    def from_outcomes(
        cls, pairs: np.ndarray, outcomes: np.ndarray, episode_count: int, source: str = "judgements"
    ) -> "PairRanking":
        """Create a ranking from unordered pairs and their outcomes.

        Args:
            pairs: Rows `(first, second)` of episode indices.
            outcomes: Per row, 1 if the second is better, 0 if the first is, and 0.5 for a tie.
            episode_count: The number of episodes.
            source: The name of the annotator.

        Returns:
            The ranking.
        """
        ordered = np.where(outcomes[:, None] == 0, pairs[:, ::-1], pairs)
        return cls(ordered[outcomes != 0.5], episode_count, ordered[outcomes == 0.5], source)

    @property
    def sources(self) -> tuple["PairRanking"]:
        """This ranking alone."""
        return (self,)

    @property
    def pair_count(self) -> int:
        """The number of labels that are not ties."""
        return len(self.pairs)

    @property
    def tie_count(self) -> int:
        """The number of labels that are ties."""
        return len(self.tied)

    @cached_property
    def comparison_counts(self) -> np.ndarray:
        """The number of labels that involve each episode."""
        return np.bincount(np.concatenate([self.pairs, self.tied]).ravel(), minlength=self.episode_count)

    @cached_property
    def win_rates(self) -> np.ndarray:
        """Each episode's Laplace-smoothed win rate. A tie counts as half a win."""
        losses, wins = (np.bincount(side, minlength=self.episode_count) for side in self.pairs.T)
        return ((self.comparison_counts + wins - losses) / 2 + 1) / (self.comparison_counts + 2)

    @property
    def rank_scores(self) -> np.ndarray:
        """The win rates."""
        return self.win_rates

    def get_pairs(self, indices: np.ndarray) -> np.ndarray:
        """Return these rows of `pairs`."""
        return self.pairs[indices]

    def select(self, episodes: np.ndarray) -> "PairRanking":
        """Keep the labels of which both episodes are in `episodes`."""
        new_indices = np.full(self.episode_count, -1)
        new_indices[episodes] = np.arange(len(episodes))
        renumbered = new_indices[self.pairs_in_label_order], new_indices[self.tied]
        pairs, tied = (rows[(rows >= 0).all(axis=1)] for rows in renumbered)
        return PairRanking(pairs, len(episodes), tied, self.source)

    def shift_indices(self, offset: int, episode_count: int) -> "PairRanking":
        """Embed the ranking in a larger set of episodes.

        Args:
            offset: The new index of episode 0.
            episode_count: The size of the larger set.

        Returns:
            A ranking in which the other episodes are unranked.
        """
        return PairRanking(self.pairs_in_label_order + offset, episode_count, self.tied + offset, self.source)


RankingSource = ScoreRanking | PairRanking


class MixedRanking(Ranking):
    """The union of several sources of preferences.

    Args:
        sources: Rankings of the same episodes.
    """

    def __init__(self, sources: Iterable[RankingSource]) -> None:
        self._sources = tuple(sources)
        self.episode_count = self._sources[0].episode_count
        self._pair_counts = np.array([source.pair_count for source in self._sources])

    @property
    def sources(self) -> tuple[RankingSource, ...]:
        """The rankings that were passed to the constructor."""
        return self._sources

    @property
    def pair_count(self) -> int:
        """The total over all sources."""
        return int(self._pair_counts.sum())

    @cached_property
    def rank_scores(self) -> np.ndarray:
        """Each episode's mean win rate over the sources that rank it."""
        margins = sum((source.comparison_counts > 0) * (source.win_rates - 0.5) for source in self.sources)
        return 0.5 + margins / np.maximum(sum(source.comparison_counts > 0 for source in self.sources), 1)

    def get_pairs(self, indices: np.ndarray) -> np.ndarray:
        """Index the concatenation of the sources' preferences."""
        ends = np.cumsum(self._pair_counts)
        source_indices = np.searchsorted(ends, indices, side="right")
        pairs = np.empty((len(indices), 2), np.int64)
        for index, source in enumerate(self.sources):
            mask = source_indices == index
            pairs[mask] = source.get_pairs(indices[mask] - ends[index] + source.pair_count)
        return pairs

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Sample so that N scores have the weight of N labels, not of the N(N-1)/2 pairs that they imply."""
        weights = np.minimum(self._pair_counts, [source.comparison_counts.sum() for source in self.sources])
        source_indices = rng.choice(len(weights), size, p=weights / weights.sum())
        last_indices = np.cumsum(self._pair_counts)[source_indices] - 1
        return self.get_pairs(last_indices - rng.integers(self._pair_counts[source_indices]))

    def select(self, episodes: np.ndarray) -> "MixedRanking":
        """Restrict each source to `episodes`."""
        return MixedRanking(source.select(episodes) for source in self.sources)


def merge_rankings(sources: Iterable[RankingSource]) -> Ranking | None:
    """Merge rankings of the same episodes.

    Args:
        sources: The rankings. Returns, success flags and expert marks are comparable across files, so each kind is
            merged. So are labels of the same annotator.

    Returns:
        A `MixedRanking` if several sources remain, the only source if one does, and None if there is none.
    """
    groups: dict[object, list] = {}
    for index, source in enumerate(sources):
        is_mergeable = isinstance(source, PairRanking) or source.source in _COMPARABLE_SOURCES
        groups.setdefault((type(source), source.source) if is_mergeable else index, []).append(source)
    merged = [group[0] if len(group) == 1 else _merge_group(group) for group in groups.values()]
    return MixedRanking(merged) if len(merged) > 1 else next(iter(merged), None)


def _merge_group(group: list) -> RankingSource:
    first = group[0]
    if isinstance(first, ScoreRanking):
        return ScoreRanking(np.fmax.reduce([part.scores for part in group]), first.source)
    pairs = np.concatenate([part.pairs_in_label_order for part in group])
    tied = np.concatenate([part.tied for part in group])
    return PairRanking(pairs, first.episode_count, tied, first.source)


def _validate_pairs(pairs: ArrayLike, episode_count: int, name: str) -> np.ndarray:
    """Return int64 rows of two different episode indices."""
    values = _convert_to_floats(pairs, f"`{name}s`")
    values = values if values.size else values.reshape(0, 2)
    if values.ndim != 2 or values.shape[1] != 2:
        raise TrexError(f"`{name}s` has shape {values.shape}. Give rows of (worse, better).")
    is_valid = (values >= 0) & (values < episode_count) & (values == np.round(values))
    if not is_valid.all():
        row, side = np.argwhere(~is_valid)[0]
        raise TrexError(f"{name} {row} names episode {values[row, side]:g}. Use indices from 0 to {episode_count - 1}.")
    return values[values[:, 0] != values[:, 1]].astype(np.int64)


def _sort_rows(rows: np.ndarray) -> np.ndarray:
    return rows[np.lexsort(rows.T)]


def _convert_to_floats(values: ArrayLike, name: str) -> np.ndarray:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise TrexError(f"{name} must hold numbers only ({error}).") from None
