"""Fits a formula that rewards similarity to the states of expert demos, for a task without a goal.

    r(s') = c - sum over features j of w[j] * abs(s'[j] - m[j]) / d[j],    w >= 0

m and d are the demos' median and mean absolute deviation. w maximises the Bradley-Terry likelihood that an expert's
step is preferred to a step of any other episode, under a Gaussian prior. Without other episodes, all w are equal.
The reward is concave with its maximum inside the demos, so extrapolation cannot be exploited. c makes it positive on
nearly all steps, since without a goal a termination is a failure.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ding_trex.learning.expert.config import ExpertConfig
from ding_trex.reward.expressions import format_number, quote_name
from ding_trex.reward.formula import CONSTANT_EXPRESSION, FormulaTerm
from ding_trex.reward.term_types import STEP


def fit_similarity_terms(
    expert_episodes: Sequence[np.ndarray],
    other_episodes: Sequence[np.ndarray],
    names: Sequence[str],
    *,
    rng: np.random.Generator,
    config: ExpertConfig,
) -> list[FormulaTerm]:
    """Fit the terms.

    Args:
        expert_episodes: Each (observations, features). Every feature must vary.
        other_episodes: Episodes that are worse than the experts'. There may be none.
        names: The name of each feature.
        rng: Samples the pairs of steps.
        config: The modelling constants.

    Returns:
        One term for each feature with a positive weight, and the constant. The experts' mean reward is 1.
    """
    expert_rows = _sample_rows(expert_episodes, config.step_pair_count, rng)
    centres = np.median(expert_rows, axis=0)
    scales = np.abs(np.concatenate(expert_episodes) - centres).mean(axis=0)
    expert_deviations = np.abs(expert_rows - centres) / scales
    initial_deviations = np.abs(np.array([rows[0] for rows in expert_episodes]) - centres) / scales
    weights, other_deviations = np.ones(len(names)), expert_deviations
    if other_episodes:
        other_deviations = np.abs(_sample_rows(other_episodes, config.step_pair_count, rng) - centres) / scales
        weights = _fit_weights(other_deviations - expert_deviations, config)
    expert_penalty = expert_deviations.mean(axis=0) @ weights
    worst_penalty = np.quantile(other_deviations @ weights, config.positive_reward_fraction)
    constant = config.survival_margin * max(worst_penalty, initial_deviations.mean(axis=0) @ weights, expert_penalty)
    unit = constant - expert_penalty or 1.0
    terms = [
        FormulaTerm(STEP, _format_deviation(names[index], centres[index]), -weight / scales[index] / unit, "learned")
        for index, weight in sorted(enumerate(weights.tolist()), key=lambda item: -item[1])
        if weight > 0
    ]
    return [*terms, FormulaTerm(STEP, CONSTANT_EXPRESSION, constant / unit, "heuristic")]


def _sample_rows(episodes: Sequence[np.ndarray], count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample steps, with the same probability for each episode."""
    indices = rng.integers(len(episodes), size=count)
    lengths = np.array(list(map(len, episodes)))
    return np.concatenate(episodes)[(np.cumsum(lengths) - lengths)[indices] + rng.integers(lengths[indices])]


def _fit_weights(differences: np.ndarray, config: ExpertConfig) -> np.ndarray:
    """Maximise the posterior, given (pairs, features): the worse step's deviations minus the expert step's."""

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = differences @ weights
        loss = np.logaddexp(0, -margins).mean() + config.weight_decay * weights @ weights / 2
        return loss, config.weight_decay * weights - expit(-margins) @ differences / len(margins)

    feature_count = differences.shape[1]
    bounds = [(0, None)] * feature_count
    weights = minimize(compute_loss, np.zeros(feature_count), jac=True, method="L-BFGS-B", bounds=bounds).x
    return weights if weights.any() else np.ones(feature_count)


def _format_deviation(name: str, centre: float) -> str:
    offset = f" {'-' if centre > 0 else '+'} {format_number(abs(centre))}" if centre else ""
    return f"abs({quote_name(name)}{offset})"
