"""The likelihood of labels from a consistent judge whose scores are independent of the observations.

    s_i ~ N(0, sigma^2) independently,    P(j is preferred to i) = Phi(s_j - s_i)

Such labels are more coherent than coin flips wherever pairs share episodes. The scores are integrated out by
expectation propagation, with one Gaussian site per label.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

_SCORE_STDS = (1.0, 4.0)  # in units of the label noise: a noisy judge and a nearly deterministic one
_MAX_ITERATIONS = 30
_DAMPING = 0.5  # the weight of a new site. All sites are updated at once, which can oscillate without damping
_TOLERANCE = 1e-3


class RandomEffectsFit(NamedTuple):
    """The model of random scores, at the most likely value of sigma.

    Attributes:
        log_ratio: The labels' log likelihood ratio against coin flips, in nats.
        score_draw: (episodes,): one posterior sample of s / sigma, with NaN for an episode without a label. If the
            model is true, its entries are independent standard normal, however the pairs were selected.
    """

    log_ratio: float
    score_draw: np.ndarray


def fit_random_effects(pairs: np.ndarray, episode_count: int, rng: np.random.Generator) -> RandomEffectsFit:
    """Fit random scores to labels.

    Args:
        pairs: (labels, 2): the strict labels as rows of (worse, better).
        episode_count: The number of episodes, including those without a label.
        rng: Samples the scores.

    Returns:
        The likelihood ratio and a sample of the scores.
    """
    episodes, indices = np.unique(pairs, return_inverse=True)
    worse, better = np.eye(len(episodes))[indices.reshape(pairs.shape).T]
    fits = [_integrate_scores(std * (better - worse)) for std in _SCORE_STDS]
    log_likelihood, mean, covariance = max(fits, key=lambda fit: fit[0])
    score_draw = np.full(episode_count, np.nan)
    score_draw[episodes] = rng.multivariate_normal(mean, covariance, method="cholesky")
    return RandomEffectsFit(log_likelihood + len(pairs) * math.log(2), score_draw)


def _integrate_scores(design: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Return log E[product of Phi(design @ s)] for standard normal s, and the posterior mean and covariance of s."""
    site_precisions, site_shifts = np.zeros((2, len(design)))
    for iteration in range(_MAX_ITERATIONS):
        precision = np.eye(design.shape[1]) + design.T @ (site_precisions[:, None] * design)
        covariance = np.linalg.inv(precision)
        projection = design @ covariance
        variances = np.einsum("ij,ij->i", projection, design)
        means = projection @ (design.T @ site_shifts)
        cavity_variances = 1 / (1 / variances - site_precisions)
        cavity_means = cavity_variances * (means / variances - site_shifts)

        total_variances = 1 + cavity_variances
        z = cavity_means / np.sqrt(total_variances)
        hazards = np.exp(-(z**2) / 2 - log_ndtr(z)) / math.sqrt(2 * math.pi)
        tilted_means = cavity_means + cavity_variances * hazards / np.sqrt(total_variances)
        tilted_variances = cavity_variances - cavity_variances**2 * hazards * (z + hazards) / total_variances
        if np.abs(tilted_means - means).max() < _TOLERANCE or iteration == _MAX_ITERATIONS - 1:
            break
        site_precisions += _DAMPING * (1 / tilted_variances - 1 / variances)
        site_shifts += _DAMPING * (tilted_means / tilted_variances - means / variances)

    log_site_normalisers = (
        log_ndtr(z)
        + np.log(cavity_variances / variances) / 2
        + (cavity_means**2 / cavity_variances - means**2 / variances) / 2
    )
    log_likelihood = log_site_normalisers.sum() + (site_shifts @ means - np.linalg.slogdet(precision)[1]) / 2
    return float(log_likelihood), site_shifts @ projection, covariance
