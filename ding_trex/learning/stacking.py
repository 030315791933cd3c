"""Stacked generalisation of the formula and a network, with weights that are fitted to out-of-fold scores.

    score = a * formula score + b * episode length + c * network score

The network is used if c is positive, and the log Bayes factor for it is significant.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ding_trex.learning.assessment import assess_fit
from ding_trex.learning.config import SIGNIFICANT_LOG_BAYES_FACTOR, StackingConfig
from ding_trex.learning.likelihood import Likelihood
from ding_trex.learning.regression import fit_regression
from ding_trex.learning.terms.estimator import TermEstimate
from ding_trex.learning.training_data import TrainingData
from ding_trex.reward.formula import Formula
from ding_trex.reward.model import Reward

if TYPE_CHECKING:
    from ding_trex.reward.networks import NetworkComponent, NetworkFactory


@dataclass(frozen=True)
class CandidateNetwork:
    """A trained network that may join the formula.

    Attributes:
        component: The network, whose outputs are standardised on the demos.
        returns: (members, episodes): its predicted returns.
        losses: Its mean training loss in each epoch.
    """

    component: "NetworkComponent"
    returns: np.ndarray
    losses: list[float]


def train_candidate_network(
    data: TrainingData, estimate: TermEstimate, network_factory: "NetworkFactory", config: StackingConfig
) -> CandidateNetwork | None:
    """Train a network if the user has set one of its keys, or if the formula leaves structure unexplained.

    Args:
        data: The demos.
        estimate: The pruned estimate of the formula.
        network_factory: Builds the untrained network.
        config: The conditions for training it without a request.

    Returns:
        The network, or None if none was trained.
    """
    is_requested = bool(data.options.explicit_network_keys) and not data.is_provisional
    if not (is_requested or _has_residual_structure(data, estimate, config)):
        return None
    from ding_trex.learning.network.trainer import NetworkTrainer  # torch is slow to import

    trainer = NetworkTrainer(data, network_factory, "clipped")
    losses = trainer.train()
    trainer.normalise_output(centre=True)
    return CandidateNetwork(trainer.component, trainer.compute_scores(), losses)


def format_comparison(data: TrainingData, estimate: TermEstimate, network: CandidateNetwork, *, is_used: bool) -> str:
    """State the accuracy of the formula and of the network, each alone.

    Args:
        data: The demos.
        estimate: The pruned estimate of the formula.
        network: The trained network.
        is_used: Whether the reward includes it.

    Returns:
        A note for the fit's report.
    """
    validation = data.cross_validation
    accuracies = (
        f"{'held-out' if validation.held_out else 'training'} accuracy on the given preferences: "
        f"formula {validation.evaluate_accuracy(estimate.fold_scores):.2f}, "
        f"network {validation.evaluate_accuracy(network.returns):.2f}"
    )
    if is_used:
        return f"{accuracies}. The reward is their weighted sum"
    return f"{accuracies}. No held-out evidence supports adding the network. reward_form='state' uses it alone"


def fit_stacked_reward(
    data: TrainingData,
    estimate: TermEstimate,
    create_formula: Callable[[float, float, float], Formula],
    network: CandidateNetwork,
) -> Reward | None:
    """Add a network to the formula, if that significantly improves the held-out ranking.

    Args:
        data: The demos.
        estimate: The pruned estimate of the formula.
        create_formula: Builds the formula from the `scale`, `offset` and `total_importance` of `build_formula`.
        network: The trained network. If it is used, its weight is set.

    Returns:
        The reward before normalisation, or None if the formula is to be used alone.
    """
    validation, step_counts = data.cross_validation, data.transitions.step_counts
    if not validation.held_out:
        return None
    formula_scores, lengths = standardise_rows(estimate.fold_scores), standardise_rows(step_counts)
    baseline = _compute_baseline_columns(data, estimate)
    network_scores = standardise_rows(network.returns)
    out_of_fold = validation.select_out_of_fold(network_scores)
    likelihood = Likelihood(data.ranking, data.rng, ~np.isnan(out_of_fold), estimate.config.likelihood)
    log_bayes_factor, weights = _test_added_columns(likelihood, baseline, np.nan_to_num([out_of_fold]))
    formula_weight, length_weight, network_weight = max(weights[0], 1e-9), weights[1], weights[2]
    if log_bayes_factor < SIGNIFICANT_LOG_BAYES_FACTOR or network_weight <= 0:
        return None

    network.component.module.weight.fill_(network_weight / network.returns.std(axis=1).mean())
    scale = formula_weight / (estimate.average.scores.std() or 1)
    offset = length_weight / max(step_counts.std(), 1)
    formula = create_formula(scale, offset, formula_weight / (formula_weight + network_weight))
    fit_count = min(len(network_scores), len(formula_scores))
    heuristic_scores = estimate.fold_heuristic_scores / np.maximum(
        estimate.fold_scores.std(axis=1, keepdims=True), 1e-9
    )
    fold_scores = (
        formula_weight * (formula_scores + heuristic_scores)[:fit_count]
        + length_weight * lengths
        + network_weight * network_scores[:fit_count]
    )
    report = assess_fit(data, estimate, fold_scores)
    data.notes.append(format_comparison(data, estimate, network, is_used=True))
    return data.build_reward("terms and network", (formula, network.component), report, network.losses)


def standardise_rows(scores: np.ndarray) -> np.ndarray:
    """Standardise along the last axis.

    Args:
        scores: (..., episodes).

    Returns:
        Rows with a mean of 0 and, unless they are constant, a standard deviation of 1.
    """
    centred = scores - scores.mean(axis=-1, keepdims=True)
    return centred / np.maximum(centred.std(axis=-1, keepdims=True), 1e-9)


def _has_residual_structure(data: TrainingData, estimate: TermEstimate, config: StackingConfig) -> bool:
    """Return whether the formula is inaccurate, and random features significantly improve its held-out ranking."""
    validation = data.cross_validation
    if not validation.held_out or validation.evaluate_accuracy(estimate.fold_scores) >= config.sufficient_accuracy:
        return False
    baseline = _compute_baseline_columns(data, estimate)
    random_features = _compute_random_feature_sums(data, config.random_feature_count)
    log_bayes_factor, _ = _test_added_columns(estimate.search.likelihood, baseline, random_features)
    return log_bayes_factor >= SIGNIFICANT_LOG_BAYES_FACTOR


def _compute_baseline_columns(data: TrainingData, estimate: TermEstimate) -> np.ndarray:
    """Return the formula's out-of-fold scores and the episode lengths, both standardised: (2, episodes)."""
    formula_scores = data.cross_validation.select_out_of_fold(standardise_rows(estimate.fold_scores))
    return np.array([formula_scores, standardise_rows(data.transitions.step_counts)])


def _compute_random_feature_sums(data: TrainingData, count: int) -> np.ndarray:
    """Sum the units |w @ x + b| of an untrained layer over each episode. They test for residual structure cheaply."""
    transitions, input_size = data.transitions, data.layout.encoded_shape[0]
    weights = data.rng.standard_normal((input_size, count), np.float32) / np.float32(np.sqrt(input_size))
    biases = data.rng.standard_normal(count, np.float32)
    sums = transitions.sum_by_episode(
        lambda steps: np.abs(data.encoder(transitions.get_next_obs(steps)) @ weights + biases)
    )
    return standardise_rows(sums.T - np.outer(sums.sum(axis=0), transitions.step_counts) / len(transitions))


def _test_added_columns(likelihood: Likelihood, baseline: np.ndarray, added: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the log Bayes factor for the added columns, which share a prior variance, and the weights of all."""
    reduced = fit_regression(likelihood, baseline, np.zeros(len(baseline)))
    initial_weights = np.pad(reduced.weights, (0, len(added)))
    full = fit_regression(likelihood, np.vstack([baseline, added]), initial_weights, len(baseline))
    return full.log_evidence - reduced.log_evidence, full.weights
