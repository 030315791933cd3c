"""Bayesian linear regression of a ranking on columns of per-episode sums, by the Laplace approximation.

The scores are w @ X, and the prior is w ~ N(0, A^-1). The diagonal precision A is fitted too (automatic relevance
determination). Fisher scoring finds the mode w, and with the curvature H = X I X' + A, the log marginal likelihood is

    log p(ranking) = log p(ranking | w) - w' A w / 2 + (log det A - log det H) / 2 - VARIANCE_COST * groups

Small regressions are fitted in batches, since their cost is mostly the overhead of NumPy calls.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ding_trex.learning.likelihood import Likelihood

VARIANCE_COST = 1.0  # nats for each fitted prior variance
_MIN_PRIOR_VARIANCE = 0.25  # squared log-odds
_MAX_ITERATIONS = 30
_CONVERGENCE_TOLERANCE = 0.1  # nats
_STEP_SIZES = np.array([2, 1, 0.3, 0.05])  # Fisher scoring undershoots on nearly separable rankings
_MAX_NEW_WEIGHT = 0.01  # relative to the scores' standard deviation
_PROJECTION_RIDGE = 1e-3
_CURVATURE_JITTER = 1e-6  # relative to the diagonal. It covers the rounding error of float32 sums
_MAX_BATCH_VALUES = 1 << 18
_MAX_MARGIN_COLUMNS = 40  # with more columns, the curvature is cheaper to compute from the episodes than from the pairs

_Evaluation = tuple[np.ndarray, np.ndarray, np.ndarray]
"""For each regression of a batch: the loss, and the gradient and the Fisher information of its weights."""


@dataclass(frozen=True)
class Regression:
    """The Laplace approximation of a posterior.

    Attributes:
        columns: (weights, episodes): the regressors.
        weights: The posterior mode.
        covariance: The inverse curvature at the mode.
        prior_precision: (weights,): the diagonal of A.
        likelihood: The likelihood that was fitted.
        log_evidence: The log marginal likelihood, in nats.
    """

    columns: np.ndarray
    weights: np.ndarray
    covariance: np.ndarray
    prior_precision: np.ndarray
    likelihood: Likelihood
    log_evidence: float

    @property
    def scores(self) -> np.ndarray:
        """The episodes' scores at the mode, in log-odds."""
        return self.weights @ self.columns


def fit_regression(
    likelihood: Likelihood, columns: np.ndarray, initial_weights: np.ndarray, ungrouped_count: int | None = None
) -> Regression:
    """Fit the weights and their prior variances.

    Args:
        likelihood: The likelihood of the scores.
        columns: (weights, episodes), standardised.
        initial_weights: The starting point, with 0 for a new column.
        ungrouped_count: The number of leading weights that each have their own prior variance. The rest share one.
            By default each has its own.

    Returns:
        The approximate posterior.
    """
    return _fit_batch(likelihood, [columns], columns[None], initial_weights[None], ungrouped_count)[0]


def fit_regressions(
    likelihood: Likelihood, column_sets: Sequence[np.ndarray], initial_scores: Sequence[np.ndarray]
) -> list[Regression]:
    """Fit several regressions, in which each weight has its own prior variance.

    Args:
        likelihood: The likelihood of the scores.
        column_sets: For each regression, (weights, episodes), standardised.
        initial_scores: For each regression, (episodes,). It starts from their least-squares projection on its columns.

    Returns:
        The approximate posteriors.
    """
    width = max(map(len, column_sets), default=0)
    batch_size = max(_MAX_BATCH_VALUES // max(width * len(likelihood.worse), 1), 1)
    regressions = []
    for start in range(0, len(column_sets), batch_size):
        batch, scores = column_sets[start : start + batch_size], np.array(initial_scores[start : start + batch_size])
        padded = np.zeros((len(batch), width, scores.shape[1]))
        for rows, columns in zip(padded, batch, strict=True):
            rows[: len(columns)] = columns
        gram = padded @ padded.swapaxes(1, 2) + _PROJECTION_RIDGE * np.eye(width)
        weights = np.linalg.solve(gram, padded @ scores[..., None])[..., 0]
        regressions += _fit_batch(likelihood, batch, padded, weights, None)
    return regressions


def _fit_batch(
    likelihood: Likelihood,
    column_sets: Sequence[np.ndarray],
    padded: np.ndarray,
    weights: np.ndarray,
    ungrouped_count: int | None,
) -> list[Regression]:
    """Run Fisher scoring with backtracking. Rows of zeros in `padded` do not change the evidence."""
    batch_size, width = weights.shape
    evaluate, weights, identity = _create_evaluator(likelihood, padded), weights.astype(float), np.eye(width)
    shared_start = width if ungrouped_count is None else ungrouped_count
    loss, gradient, information = evaluate(slice(None), weights)
    # A new column starts with the variance of the current scores.
    score_variance = np.var(weights[:, None] @ padded, axis=2)
    variance = score_variance * (weights**2 <= _MAX_NEW_WEIGHT**2 * score_variance)
    rejection_counts = np.zeros(batch_size, int)
    for iteration in range(_MAX_ITERATIONS + 1):
        second_moments = weights**2 + variance
        if shared_start < width:
            second_moments[:, shared_start:] = second_moments[:, shared_start:].mean(axis=1, keepdims=True)
        precision = 1 / np.maximum(second_moments, _MIN_PRIOR_VARIANCE)
        curvature = information + identity * (precision[:, None] + _CURVATURE_JITTER * information)
        covariance = np.linalg.inv(curvature)
        variance = covariance.diagonal(axis1=1, axis2=2)
        posterior_gradient = gradient - precision * weights
        step = (covariance @ posterior_gradient[..., None])[..., 0]
        newton_decrement = (step * posterior_gradient).sum(axis=1)
        objective = loss + (precision * weights**2).sum(axis=1) / 2
        size_indices = rejection_counts + (newton_decrement <= 1)
        is_active = (newton_decrement >= _CONVERGENCE_TOLERANCE * bool(iteration)) & (size_indices < len(_STEP_SIZES))
        (active,) = is_active.nonzero()
        if not len(active) or iteration == _MAX_ITERATIONS:
            break
        trial = weights[active] + _STEP_SIZES[size_indices[active], None] * step[active]
        values = evaluate(active if len(active) < batch_size else slice(None), trial)
        is_better = values[0] + (precision[active] * trial**2).sum(axis=1) / 2 < objective[active]
        accepted = active[is_better]
        for state, trial_state in zip((weights, loss, gradient, information), (trial, *values), strict=True):
            state[accepted] = trial_state[is_better]
        rejection_counts[active] += 1
        rejection_counts[accepted] = 0
    log_evidence = (np.log(precision).sum(axis=1) - np.linalg.slogdet(curvature)[1]) / 2 - objective
    # With nearly collinear columns, rounding can make one triangle alone indefinite, and Cholesky reads only one.
    covariance = (covariance + covariance.swapaxes(1, 2)) / 2
    regressions = []
    for index, columns in enumerate(column_sets):
        used, group_count = np.s_[: len(columns)], min(len(columns), shared_start + 1)
        posterior = weights[index, used], covariance[index, used, used], precision[index, used]
        evidence = float(log_evidence[index] - VARIANCE_COST * group_count)
        regressions.append(Regression(columns, *posterior, likelihood, evidence))
    return regressions


def _create_evaluator(
    likelihood: Likelihood, padded: np.ndarray
) -> Callable[[np.ndarray | slice, np.ndarray], _Evaluation]:
    """Return a function of the indices of some regressions of a batch, and of their weights."""
    if padded.shape[1] > _MAX_MARGIN_COLUMNS:
        return partial(_evaluate_on_episodes, likelihood, padded.astype(float))
    columns = padded.astype(np.float32)
    differences = columns.take(likelihood.better, axis=2)
    differences -= columns.take(likelihood.worse, axis=2)
    return partial(_evaluate_on_pairs, likelihood, differences)


def _evaluate_on_pairs(
    likelihood: Likelihood, differences: np.ndarray, indices: np.ndarray | slice, weights: np.ndarray
) -> _Evaluation:
    differences = differences[indices]
    loss, residuals, information = likelihood.evaluate_margins(weights.astype(np.float32)[:, None] @ differences)
    gradient = (differences @ residuals.swapaxes(1, 2))[..., 0]
    # With so few rows, one matrix-vector product per row is about three times as fast as a matrix product.
    weight_information = (differences[:, None] @ (differences * information)[..., None])[..., 0]
    return loss[:, 0], gradient.astype(float), weight_information.astype(float)


def _evaluate_on_episodes(
    likelihood: Likelihood, padded: np.ndarray, indices: np.ndarray | slice, weights: np.ndarray
) -> _Evaluation:
    rows = []
    for columns, column_weights in zip(padded[indices], weights, strict=True):
        value = likelihood(column_weights @ columns)
        rows.append((value.loss, columns @ value.gradient, columns @ (value.information @ columns.T)))
    loss, gradient, information = map(np.array, zip(*rows, strict=True))
    return loss, gradient, information
