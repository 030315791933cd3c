"""Non-negativity constraints on weights that cannot be dropped from a model.

A weight with the Laplace posterior N(m, s^2) is truncated at 0. With z = m / s, its mean becomes
m + s * phi(z) / Phi(z), and the log marginal likelihood changes by log Phi(z).
"""

import dataclasses
import math
from collections.abc import Iterable

from scipy.special import log_ndtr

from ding_trex.learning.regression import Regression


def truncate_negative_weights(regression: Regression, indices: Iterable[int]) -> Regression:
    """Replace each non-positive mode with the mean of its truncated posterior, and condition the other weights on it.

    Args:
        regression: The unconstrained fit.
        indices: The weights that must be positive.

    Returns:
        A fit in which they are. It is the argument itself if they were already.
    """
    indices = list(indices)
    for index in indices:
        if regression.weights[index] > 0:
            continue
        std = math.sqrt(regression.covariance[index, index])
        z_score = regression.weights[index] / std
        log_mass = float(log_ndtr(z_score))
        shift = std * math.exp(-(z_score**2) / 2 - log_mass) / math.sqrt(2 * math.pi)
        slopes = regression.covariance[index] / std**2
        slopes[indices] = slopes[indices].clip(0)  # no other constrained weight may decrease
        weights = regression.weights + shift * slopes
        regression = dataclasses.replace(regression, weights=weights, log_evidence=regression.log_evidence + log_mass)
    return regression
