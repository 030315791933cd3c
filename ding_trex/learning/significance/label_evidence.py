"""The e-value of pairwise labels: a Bayes factor against fair coin flips.

    E = sum over score functions f of prior(f) * product over labels of 2 P(label | f)

If each label is a coin flip given the earlier ones, every product is a martingale with mean 1, however the pairs were
chosen. By Ville's inequality, E then ever exceeds 1 / alpha with a probability of at most alpha, so 1 / E is an
anytime-valid p-value. Summing over only some of the functions lowers E.

Half of the prior is a fixed sample of formulas, which covers the many that fit a few labels. The other half is
integrated by importance sampling around the models that the search found, which dominate once there are more labels.
"""

import math

import numpy as np
from scipy.special import logsumexp

from ding_trex.learning.likelihood import apply_algebraic_link
from ding_trex.learning.significance.candidates import Candidates
from ding_trex.learning.terms.estimator import TermEstimate
from ding_trex.learning.terms.search import Model

_NOISE_RATE = 0.02
_FORMULA_COUNT = 10_000
_FORMULA_SCALES = (1.5, 8.0)  # log-odds: the bounds of a log-uniform prior on the scores' standard deviation
_MODEL_COUNT = 60
_MODEL_SIZE_PROBABILITY = 0.2  # the parameter of a geometric prior on the number of terms
_WEIGHT_SCALE = 3.0  # log-odds: the scale of a Cauchy prior on each standardised coefficient
_IMPORTANCE_SAMPLE_COUNT = 64
_PROPOSAL_WIDTH = 1.3  # posterior standard deviations


def compute_log_e_value(
    pairs: np.ndarray, candidates: Candidates, estimate: TermEstimate | None, rng: np.random.Generator
) -> float:
    """Compute the log Bayes factor of the labels against coin flips.

    Args:
        pairs: (labels, 2): the strict labels as rows of (worse, better).
        candidates: The summands of the formulas that are sampled from the prior.
        estimate: The search for terms, or None if the reward has none.
        rng: The source of the Monte Carlo samples.

    Returns:
        log E, in nats.
    """
    if not len(candidates.columns):
        return 0.0
    low, high = np.log(_FORMULA_SCALES).tolist()
    scales = np.exp(rng.uniform(low, high, (_FORMULA_COUNT, 1))).astype(np.float32)
    margins = scales * (candidates.sample_formulas(_FORMULA_COUNT, rng) @ _compute_margins(candidates.columns, pairs))
    log_e_values = [logsumexp(_compute_log_likelihood_ratios(margins)) - math.log(_FORMULA_COUNT)]
    if estimate is not None:
        log_e_values.append(_integrate_found_models(pairs, estimate, rng))
    return float(logsumexp(log_e_values)) - math.log(len(log_e_values))


def _integrate_found_models(pairs: np.ndarray, estimate: TermEstimate, rng: np.random.Generator) -> float:
    """Sum prior * marginal likelihood ratio over the best models. The search's own prior is not normalised."""
    costs = estimate.search.costs
    log_normaliser = logsumexp([0, *-estimate.candidates.costs])
    summands = [-math.inf]
    for model in [model for model in estimate.search.models if model.terms][:_MODEL_COUNT]:
        selected = [term for term in model.terms if not term.basis.is_given]
        optional_count = len(selected) - (len(selected) == len(model.terms))  # a model needs at least one term
        log_size_prior = math.log(_MODEL_SIZE_PROBABILITY) + optional_count * math.log1p(-_MODEL_SIZE_PROBABILITY)
        log_term_prior = math.lgamma(len(selected) + 1) - sum(costs[term] + log_normaliser for term in selected)
        summands.append(log_size_prior + log_term_prior + _integrate_weights(pairs, model, rng))
    return float(logsumexp(summands))


def _integrate_weights(pairs: np.ndarray, model: Model, rng: np.random.Generator) -> float:
    """Estimate a model's marginal likelihood ratio without bias, with its Laplace approximation as the proposal."""
    regression = model.regression
    factor = _PROPOSAL_WIDTH * np.linalg.cholesky(regression.covariance)
    noise = rng.standard_normal((_IMPORTANCE_SAMPLE_COUNT, len(factor)))
    weights = regression.weights + noise @ factor.T
    log_proposal = -(noise**2 / 2 + np.log(math.sqrt(2 * math.pi) * factor.diagonal())).sum(axis=1)
    prior = 1 / (math.pi * _WEIGHT_SCALE * (1 + (weights / _WEIGHT_SCALE) ** 2))
    is_non_negative = [term.basis.has_non_negative_weight for term in model.terms]
    prior = np.where(is_non_negative, 2 * prior * (weights > 0), prior).prod(axis=1)
    log_ratios = _compute_log_likelihood_ratios(weights @ _compute_margins(regression.columns, pairs))
    return float(logsumexp(log_ratios - log_proposal, b=prior / _IMPORTANCE_SAMPLE_COUNT))


def _compute_margins(columns: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return columns[:, pairs[:, 1]] - columns[:, pairs[:, 0]]


def _compute_log_likelihood_ratios(margins: np.ndarray) -> np.ndarray:
    """Sum log(2 P(label)) over the last axis."""
    link, _ = apply_algebraic_link(margins / 2)
    return np.log(1 + (1 - 2 * _NOISE_RATE) * link).sum(axis=-1, dtype=float)
