"""Rao's score test, which estimates the effect of adding columns to a regression without refitting it.

For a candidate column x, let p = H^-1 X I x be its projection on the fitted columns X, and r = x - p @ X. Then

    z^2 = (x @ gradient)^2 / (r' I r + p' A p)
"""

import numpy as np

from ding_trex.learning.likelihood import MAX_DENSE_EPISODES, build_graph_laplacian
from ding_trex.learning.regression import VARIANCE_COST, Regression

_MIN_UNSHARED_INFORMATION = 0.05  # the fraction of a column's information that the other of a pair must not explain
_MIN_RELATIVE_INFORMATION = 1e-5  # of the information that the fitted columns explain
_MIN_INFORMATION = 1e-12
_SAMPLED_PAIRS_PER_EPISODE = 2


class ScoreTest:
    """Score tests against one fit, whose weights are nuisance parameters. The arithmetic is in float32.

    Args:
        regression: The current fit.
    """

    def __init__(self, regression: Regression) -> None:
        likelihood, scores = regression.likelihood, regression.scores
        worse, better, episode_count = likelihood.worse, likelihood.better, len(scores)
        _, residuals, pair_information = likelihood.evaluate_margins(scores[better] - scores[worse])
        if episode_count <= MAX_DENSE_EPISODES:
            information = build_graph_laplacian(worse, better, pair_information, episode_count)
            weighted_columns = regression.columns @ information
        else:
            weighted_columns = np.zeros(regression.columns.shape)
            for row, column in zip(weighted_columns, regression.columns, strict=True):
                row[:] = likelihood.sum_residuals(pair_information * (column[better] - column[worse]))
            pairs, weights = _sample_pairs(pair_information, _SAMPLED_PAIRS_PER_EPISODE * episode_count)
            information = build_graph_laplacian(worse[pairs], better[pairs], weights, episode_count)
        self._information = information.astype(np.float32)
        self._gradient = likelihood.sum_residuals(residuals).astype(np.float32)
        self._columns = regression.columns.astype(np.float32)
        self._projector = (regression.covariance @ weighted_columns).astype(np.float32)
        self._prior_precision = regression.prior_precision.astype(np.float32)
        self._column_information = (weighted_columns * regression.columns).sum(axis=1).astype(np.float32)
        self._weights = regression.weights.astype(np.float32)[:, None]
        self._variances = regression.covariance.diagonal().astype(np.float32)[:, None]

    def compute_statistics(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Test each candidate.

        Args:
            candidates: (candidates, episodes).

        Returns:
            The gradient at a weight of 0 and the efficient information, each (candidates,).
        """
        return candidates @ self._gradient, self._project_candidates(candidates)[0]

    def estimate_move_gains(self, candidates: np.ndarray, is_non_negative: np.ndarray) -> np.ndarray:
        """Estimate the log Bayes factor of adding each candidate, and of swapping it for each fitted column.

        Args:
            candidates: (candidates, episodes).
            is_non_negative: (candidates,): whether the weight must be positive.

        Returns:
            (1 + weights, candidates). Row 0 is for adding the candidate, and row i for adding it after column i - 1 is
            dropped. A violated sign constraint gives -inf.
        """
        information, projection, _ = self._project_candidates(candidates)
        zeros, relative_projection = np.zeros_like(information)[None], projection / self._variances
        gradient = candidates @ self._gradient + np.concatenate([zeros, relative_projection * self._weights])
        information = information + np.concatenate([zeros, relative_projection * projection])
        gains = estimate_log_bayes_factor(gradient**2 / information)
        return np.where(is_non_negative & (gradient <= 0), -np.inf, gains)

    def estimate_pair_gains(
        self, candidates: np.ndarray, is_non_negative: np.ndarray, first_indices: np.ndarray
    ) -> np.ndarray:
        """Estimate the log Bayes factor of adding two candidates at once, by their joint score test.

        Args:
            candidates: (candidates, episodes).
            is_non_negative: (candidates,): whether the weight must be positive.
            first_indices: The candidates that may be the first of a pair.

        Returns:
            (first_indices, candidates). A nearly collinear pair or a violated sign constraint gives -inf.
        """
        information, projection, residuals = self._project_candidates(candidates)
        stds = np.sqrt(information)
        z_scores = candidates @ self._gradient / stds
        first_z_scores = z_scores[first_indices, None]
        correlation = (self._information @ residuals[:, first_indices]).T @ residuals
        correlation += (projection[:, first_indices].T * self._prior_precision) @ projection
        correlation /= stds[first_indices, None] * stds
        # Each weight is proportional to its z-score given the other column.
        first_weight, second_weight = first_z_scores - correlation * z_scores, z_scores - correlation * first_z_scores
        unshared = 1 - correlation**2
        is_invalid = unshared < _MIN_UNSHARED_INFORMATION
        is_invalid |= is_non_negative[first_indices, None] & (first_weight <= 0)
        is_invalid |= is_non_negative & (second_weight <= 0)
        z_squared = first_z_scores**2 + second_weight**2 / np.maximum(unshared, _MIN_UNSHARED_INFORMATION)
        return np.where(is_invalid, -np.inf, estimate_log_bayes_factor(z_squared) - VARIANCE_COST)

    def _project_candidates(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the efficient information, p as (weights, candidates), and r as (episodes, candidates)."""
        projection = self._projector @ candidates.T
        residuals = self._columns.T @ projection
        np.subtract(candidates.T, residuals, out=residuals)
        squares = projection**2
        information = np.einsum("ij,ij->j", residuals, self._information @ residuals) + self._prior_precision @ squares
        floor = _MIN_RELATIVE_INFORMATION * (self._column_information @ squares) + _MIN_INFORMATION
        return np.maximum(information, floor), projection, residuals


def _sample_pairs(weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sample pairs in proportion to their weights, by systematic resampling. A short list is kept whole."""
    if len(weights) <= count:
        return np.arange(len(weights)), weights
    cumulative = np.cumsum(weights)
    spacing = cumulative[-1] / count
    return np.searchsorted(cumulative, (np.arange(count) + 0.5) * spacing), np.full(count, spacing)


def estimate_log_bayes_factor(z_squared: np.ndarray) -> np.ndarray:
    """Compute the log Bayes factor for a non-zero weight, with the prior variance that maximises it.

    Args:
        z_squared: The squared ratio of the weight to its standard error.

    Returns:
        (z^2 - 1 - log z^2) / 2 - VARIANCE_COST, with z^2 clipped below at 1.
    """
    clipped = np.maximum(z_squared, 1)
    return (clipped - 1 - np.log(clipped)) / 2 - VARIANCE_COST
