"""The likelihood of a ranking given the episodes' scores: Bradley-Terry with label noise.

    P(i is preferred to j) = 1/2 + (1/2 - noise_rate) * link((s_i - s_j) / 2)

With link = tanh and no noise, this is the Bradley-Terry model. Pairwise labels use a link with heavier tails.

Pairs that share an episode are dependent: if its score is wrong, all its pairs are. A source's summed cross-entropy L
therefore counts as the composite loss `tempering * n * log(1 + L / n)`, where the effective sample size n is about the
number of episodes. A few labels per episode count as independent.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr

from ding_trex.demos import PairRanking, Ranking, ScoreRanking
from ding_trex.learning.config import LikelihoodConfig

_MAX_ENUMERATED_PAIRS = 3000
_MAX_LABELS = 100_000
MAX_DENSE_EPISODES = 300
_RANK_BAND_GROWTH = 1.25  # the ratio between the bounds of consecutive strata of rank differences


class LikelihoodValue(NamedTuple):
    """The likelihood and its derivatives with respect to the scores.

    Attributes:
        loss: The negative log likelihood in nats, up to a constant.
        gradient: (episodes,): the gradient of the log likelihood.
        information: (episodes, episodes): the Fisher information, dense or sparse.
    """

    loss: float
    gradient: np.ndarray
    information: Any


class _Comparisons(NamedTuple):
    worse: np.ndarray
    better: np.ndarray
    labels: np.ndarray
    """1, or 0.5 for a tie."""
    multiplicities: np.ndarray
    """The number of pairs that each sampled pair represents."""
    noise_rate: float
    irreducible_loss: float
    """The expected loss of perfect scores."""
    link: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    """Maps half the score margin to a value from -1 to 1, and to that value's derivative."""


class Likelihood:
    """The likelihood of the preferences among some of the episodes.

    Args:
        ranking: The preferences among all episodes.
        rng: Samples the pairs of a large ranking.
        training_mask: (episodes,): whether an episode's rank may be used.
        config: The noise model.

    Attributes:
        worse: (pairs,): the index of each pair's worse episode.
        better: (pairs,): the index of each pair's better episode.
    """

    def __init__(
        self, ranking: Ranking, rng: np.random.Generator, training_mask: np.ndarray, config: LikelihoodConfig
    ) -> None:
        self._episode_count, self._config = ranking.episode_count, config
        self._sources: list[tuple[_Comparisons, float | None]] = []
        episodes = np.flatnonzero(training_mask)
        for source in ranking.select(episodes).sources:
            if isinstance(source, ScoreRanking):
                pairs = _sample_score_pairs(source, rng, config.score_noise_rate)
            else:
                pairs = _sample_labelled_pairs(source, rng, _estimate_noise_rate(source, config))
            if len(pairs.worse):
                pairs = pairs._replace(worse=episodes[pairs.worse], better=episodes[pairs.better])
                is_independent = (
                    isinstance(source, PairRanking)
                    and _count_labels_per_episode(source) <= config.max_independent_labels_per_episode
                )
                self._sources.append((pairs, None if is_independent else self._compute_effective_sample_size(pairs)))
        self.worse = np.concatenate([np.zeros(0, int), *(pairs.worse for pairs, _ in self._sources)])
        self.better = np.concatenate([np.zeros(0, int), *(pairs.better for pairs, _ in self._sources)])

    def __call__(self, scores: np.ndarray) -> LikelihoodValue:
        """Evaluate the likelihood.

        Args:
            scores: (episodes,), in log-odds.

        Returns:
            The loss, the gradient and the information.
        """
        loss, residuals, weights = self.evaluate_margins(scores[self.better] - scores[self.worse])
        information = build_graph_laplacian(self.worse, self.better, weights, len(scores))
        return LikelihoodValue(float(loss), self.sum_residuals(residuals), information)

    def evaluate_margins(self, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Evaluate the likelihood as a function of the pairs' margins, in their data type.

        Args:
            margins: (..., pairs): `scores[better] - scores[worse]` for any number of score vectors.

        Returns:
            The loss, (...); and the gradient of the log likelihood and the Fisher information of each margin.
        """
        dtype, start = margins.dtype, 0
        loss, residuals, information = np.zeros(margins.shape[:-1]), np.empty_like(margins), np.empty_like(margins)
        for pairs, sample_size in self._sources:
            part = np.s_[..., start : (start := start + len(pairs.worse))]
            link, link_derivative = pairs.link(margins[part] / 2)
            probability = 0.5 + (0.5 - pairs.noise_rate) * link
            complement = 1 - probability
            derivative = (0.25 - pairs.noise_rate / 2) * link_derivative
            log_likelihood = np.log(probability) @ (pairs.multiplicities * pairs.labels)
            if pairs.labels.min() < 1:
                log_likelihood += np.log(complement) @ (pairs.multiplicities * (1 - pairs.labels))
            source_loss, loss_derivative = self._temper_loss(-log_likelihood - pairs.irreducible_loss, sample_size)
            loss += source_loss
            weights = derivative / (probability * complement) * pairs.multiplicities.astype(dtype)
            weights *= np.asarray(loss_derivative, dtype)[..., None]
            np.multiply(weights, pairs.labels.astype(dtype) - probability, out=residuals[part])
            np.multiply(weights, derivative, out=information[part])
        return loss, residuals, information

    def sum_residuals(self, residuals: np.ndarray) -> np.ndarray:
        """Convert a gradient with respect to the margins to one with respect to the scores.

        Args:
            residuals: (pairs,).

        Returns:
            (episodes,).
        """
        size = self._episode_count
        return np.bincount(self.better, residuals, size) - np.bincount(self.worse, residuals, size)

    def _compute_effective_sample_size(self, pairs: _Comparisons) -> float:
        """Return the n at which, for equal scores, the information equals the variance of the gradient."""
        size, pair_count = self._episode_count, pairs.multiplicities.sum()
        wins = pairs.multiplicities * (2 * pairs.labels - 1)
        net_wins = np.bincount(pairs.better, wins, size) - np.bincount(pairs.worse, wins, size)
        pair_weight = min(self._config.max_pair_weight, 2 * pair_count / max(net_wins @ net_wins, 1))
        return max((pair_count * np.log(2) - pairs.irreducible_loss) * pair_weight / (1 - pair_weight), 1)

    def _temper_loss(self, loss: np.ndarray, sample_size: float | None) -> tuple[np.ndarray, np.ndarray | float]:
        """Return the composite loss and its derivative. A `sample_size` of None means independent pairs."""
        tempering = self._config.tempering
        if sample_size is None:
            return loss, 1
        ratio = np.maximum(loss, 0) / sample_size
        return tempering * (sample_size * np.log1p(ratio) + np.minimum(loss, 0)), tempering / (1 + ratio)


def _apply_logistic_link(half_margin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    value = np.tanh(half_margin)
    return value, 1 - value * value


def apply_algebraic_link(half_margin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Apply the link of pairwise labels. A label keeps a gradient even if another source has made all margins large.

    Args:
        half_margin: x, half the difference between two scores in log-odds.

    Returns:
        x / sqrt(1 + x^2), and its derivative.
    """
    factor = 1 / np.sqrt(1 + half_margin * half_margin)
    return half_margin * factor, factor * factor * factor


def _count_labels_per_episode(ranking: PairRanking) -> float:
    return ranking.pair_count / np.count_nonzero(ranking.comparison_counts)


def build_graph_laplacian(first: np.ndarray, second: np.ndarray, weights: np.ndarray, size: int) -> Any:
    """Build the matrix L for which x' L x = sum(weights * (x[first] - x[second]) ** 2).

    Args:
        first: (edges,): node indices.
        second: (edges,): node indices.
        weights: (edges,).
        size: The number of nodes.

    Returns:
        (size, size): dense up to `MAX_DENSE_EPISODES`, and otherwise sparse.
    """
    degrees = np.bincount(first, weights, size) + np.bincount(second, weights, size)
    if size <= MAX_DENSE_EPISODES:
        directed = np.bincount(first * size + second, -weights, size * size).reshape(size, size)
        return directed + directed.T + np.diag(degrees)
    diagonal = np.arange(size)
    rows, columns = np.r_[first, second, diagonal], np.r_[second, first, diagonal]
    return csr_array((np.r_[-weights, -weights, degrees], (rows, columns)))


def _sample_score_pairs(ranking: ScoreRanking, rng: np.random.Generator, noise_rate: float) -> _Comparisons:
    """List the strict preferences. Those of a large ranking are sampled in strata of the rank difference."""
    if ranking.pair_count <= _MAX_ENUMERATED_PAIRS:
        worse, better = ranking.get_pairs(np.arange(ranking.pair_count)).T
        multiplicities = np.ones(len(worse))
    else:
        ranked_count = int(ranking.comparison_counts.sum())
        order = np.lexsort((rng.random(ranking.episode_count), ranking.scores))[:ranked_count]
        bounds = np.unique(np.geomspace(1, len(order), int(np.log(len(order)) / np.log(_RANK_BAND_GROWTH))).round())
        widths = np.diff(bounds).astype(int)[:, None]
        rank_differences = bounds[:-1, None].astype(int) + rng.integers(widths, size=(len(widths), len(order)))
        upper_ranks = np.arange(len(order)) + rank_differences
        strata, lower_ranks = np.nonzero(upper_ranks < len(order))
        worse, better = order[lower_ranks], order[upper_ranks[strata, lower_ranks]]
        is_strict = ranking.scores[worse] < ranking.scores[better]
        worse, better, multiplicities = worse[is_strict], better[is_strict], widths[strata, 0].astype(float)[is_strict]
    irreducible_loss = -multiplicities.sum() * np.log1p(-noise_rate)
    labels = np.ones(len(worse))
    return _Comparisons(worse, better, labels, multiplicities, noise_rate, irreducible_loss, _apply_logistic_link)


def _sample_labelled_pairs(ranking: PairRanking, rng: np.random.Generator, noise_rate: float) -> _Comparisons:
    pairs = np.concatenate([ranking.pairs, ranking.tied])
    labels = np.repeat([1, 0.5], [ranking.pair_count, ranking.tie_count])
    sample = rng.permutation(len(pairs))[:_MAX_LABELS]
    irreducible_loss = ranking.pair_count * (entr(noise_rate) + entr(1 - noise_rate)) + ranking.tie_count * np.log(2)
    multiplicities = np.full(len(sample), len(pairs) / max(len(sample), 1))
    worse, better = pairs[sample, 0], pairs[sample, 1]
    return _Comparisons(
        worse, better, labels[sample], multiplicities, noise_rate, irreducible_loss, apply_algebraic_link
    )


def _estimate_noise_rate(ranking: PairRanking, config: LikelihoodConfig) -> float:
    """Among the half of the labels with the largest margins in win rate, measure the fraction that contradict them."""
    if not ranking.pair_count or _count_labels_per_episode(ranking) <= config.noise_estimation_labels_per_episode:
        return config.default_label_noise_rate
    margins = np.diff(ranking.win_rates[ranking.pairs])[:, 0]
    largest = margins[np.abs(margins) >= np.median(np.abs(margins))]
    return float(np.clip(np.mean(largest <= 0), config.score_noise_rate, config.max_label_noise_rate))
