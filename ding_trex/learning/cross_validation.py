"""Stratified k-fold cross-validation by episode."""

import numpy as np

from ding_trex.demos import Ranking

FOLD_COUNT = 5
MIN_CROSS_VALIDATED_EPISODES = 20
_MIN_TEST_PAIRS = 10
_MAX_TEST_PAIRS = 50_000


class CrossValidation:
    """An assignment of episodes to folds.

    Args:
        ranking: The preferences.
        rng: Assigns the folds, and samples the test pairs of a large ranking.
        hold_out: If false, every fit trains on all episodes.

    Attributes:
        held_out: Whether episodes are held out. That also takes enough ranked episodes and preferences.
        folds: (episodes,): the fold of each episode.
    """

    def __init__(self, ranking: Ranking, rng: np.random.Generator, *, hold_out: bool = True) -> None:
        self._pairs = ranking.list_pairs(_MAX_TEST_PAIRS, rng)
        episode_count = len(np.unique(self._pairs))
        self._has_enough_data = episode_count >= MIN_CROSS_VALIDATED_EPISODES and len(self._pairs) >= _MIN_TEST_PAIRS
        self.held_out = hold_out and self._has_enough_data
        order = np.lexsort((rng.random(ranking.episode_count), ranking.rank_scores))
        self.folds = np.empty(ranking.episode_count, dtype=np.int64)
        self.folds[order] = np.concatenate([rng.permutation(FOLD_COUNT) for _ in order[::FOLD_COUNT]])[: len(order)]

    def enable_hold_out(self) -> None:
        """Hold out episodes in the fits that follow, if there are enough."""
        self.held_out = self._has_enough_data

    def get_training_masks(self, fit_count: int = FOLD_COUNT) -> np.ndarray:
        """Get the training episodes of each fit. Fit i holds out fold i modulo `FOLD_COUNT`.

        Args:
            fit_count: The number of fits.

        Returns:
            (fits, episodes): whether the fit may use the episode's rank.
        """
        return (self.folds != np.arange(fit_count)[:, None] % FOLD_COUNT) | (not self.held_out)

    def select_out_of_fold(self, scores: np.ndarray) -> np.ndarray:
        """Select each episode's score from the fit that held it out.

        Args:
            scores: (fits, episodes).

        Returns:
            (episodes,), with NaN where no fit held the episode out. If `held_out` is false, the mean over the fits.
        """
        if not self.held_out:
            return scores.mean(axis=0)
        selected = scores[np.minimum(self.folds, len(scores) - 1), np.arange(len(self.folds))]
        return np.where(self.folds < len(scores), selected, np.nan)

    def evaluate_accuracy(self, scores: np.ndarray) -> float:
        """Compare the out-of-fold scores with the preferences. Each fit's scores are converted to ranks first.

        Args:
            scores: (fits, episodes).

        Returns:
            The fraction of the preferences that are ordered correctly, or 0.5 if none can be tested.
        """
        margins = np.diff(self.select_out_of_fold(compute_midranks(scores))[self._pairs])[:, 0]
        margins = margins[~np.isnan(margins)]
        return float(np.sign(margins).mean() + 1) / 2 if len(margins) else 0.5


def compute_midranks(values: np.ndarray) -> np.ndarray:
    """Rank along the last axis. This avoids the slow import of `scipy.stats`.

    Args:
        values: (..., count), without NaN.

    Returns:
        Ranks from 0 to count - 1, in which equal values share their mean rank.
    """
    order = np.argsort(values, axis=-1)
    ascending, indices = np.take_along_axis(values, order, axis=-1), np.arange(values.shape[-1])
    is_first = np.ones(values.shape, bool)
    is_first[..., 1:] = ascending[..., 1:] != ascending[..., :-1]
    is_last = np.roll(is_first, -1, axis=-1)
    first_indices = np.maximum.accumulate(np.where(is_first, indices, 0), axis=-1)
    last_indices = np.minimum.accumulate(np.where(is_last, indices, len(indices))[..., ::-1], axis=-1)[..., ::-1]
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, order, (first_indices + last_indices) / 2, axis=-1)
    return ranks
