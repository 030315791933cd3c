"""The alternative hypotheses of the significance test: columns of episode sums, fixed before the ranking is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp

from ding_trex.learning.terms.estimator import TermEstimate
from ding_trex.reward.encoder import Encoder
from ding_trex.reward.terms import Term
from ding_trex.reward.transitions import Transitions

_MAX_CANDIDATES = 2000
_FORMULA_SIZES = (1, 2, 4, 8)  # terms
_RANDOM_FEATURE_COUNT = 64
_RANDOM_FEATURE_STEPS = 16  # per episode
_RANDOM_FEATURE_MASS = 0.5  # of the prior. The episode's length and termination share the rest


@dataclass(frozen=True)
class Candidates:
    """Possible summands of the episodes' scores, with a prior.

    Attributes:
        columns: (candidates, episodes), standardised.
        log_prior: (candidates,): log probabilities that sum to 1.
        is_non_negative: (candidates,): whether the weight must be positive.
    """

    columns: np.ndarray
    log_prior: np.ndarray
    is_non_negative: np.ndarray

    @classmethod
    def from_terms(cls, estimate: TermEstimate, given_terms: Sequence[Term]) -> Self:
        """Select the user's terms, which share half of the prior, and the library's most probable ones.

        Args:
            estimate: Supplies the library and the columns. Its posterior is not read.
            given_terms: The regressors of the user's terms.

        Returns:
            The candidates, without constant columns.
        """
        pool = estimate.candidates
        indices = np.argsort(pool.costs, kind="stable")[:_MAX_CANDIDATES]
        given_weight = max(np.exp(-pool.costs[indices]).sum(), 1) / max(len(given_terms), 1)
        given_signs = np.array([term.basis.has_non_negative_weight for term in given_terms], bool)
        return cls._from_columns(
            np.vstack([estimate.search.design[given_terms], pool.get_columns(indices)]),
            np.r_[np.full(len(given_terms), np.log(given_weight)), -pool.costs[indices]],
            np.r_[given_signs, pool.is_non_negative[indices]],
        )

    @classmethod
    def from_random_features(cls, transitions: Transitions, encoder: Encoder, rng: np.random.Generator) -> Self:
        """Sum the rectified units of an untrained layer over each episode, for a reward that has no terms.

        Args:
            transitions: The episodes.
            encoder: Standardises the observations, and hides masked and ignored features.
            rng: Samples the layer's weights.

        Returns:
            The length, the termination flag and the units' mean activations.
        """
        input_size = int(np.prod(transitions.layout.encoded_shape))
        weights = rng.standard_normal((input_size, _RANDOM_FEATURE_COUNT), np.float32)
        activations = []
        for start, end in zip(transitions.starts, transitions.ends, strict=True):
            steps = np.linspace(start, end - 1, _RANDOM_FEATURE_STEPS).round().astype(int)
            inputs = encoder(transitions.get_next_obs(steps)).reshape(len(steps), -1)
            activations.append(np.maximum(inputs @ weights, 0).mean(axis=0))
        columns = np.vstack([transitions.step_counts, transitions.terminated, np.transpose(activations)])
        masses = [(1 - _RANDOM_FEATURE_MASS) / 2, _RANDOM_FEATURE_MASS / _RANDOM_FEATURE_COUNT]
        log_weights = np.log(np.repeat(masses, [2, _RANDOM_FEATURE_COUNT]))
        return cls._from_columns(normalise_rows(columns) * np.sqrt(columns.shape[1]), log_weights, log_weights > 0)

    @classmethod
    def _from_columns(cls, columns: np.ndarray, log_weights: np.ndarray, is_non_negative: np.ndarray) -> Self:
        varies = columns.any(axis=1)
        log_prior = log_weights[varies] - (logsumexp(log_weights[varies]) if varies.any() else 0)
        return cls(columns[varies].astype(np.float32), log_prior, is_non_negative[varies])

    def sample_formulas(self, count: int, rng: np.random.Generator) -> csr_array:
        """Sample sparse weighted sums of the candidates from the prior.

        Args:
            count: The number of formulas.
            rng: The source of randomness.

        Returns:
            (count, candidates): weights, whose squares sum to about 1 in each row.
        """
        sizes = rng.choice(_FORMULA_SIZES, count)
        rows = np.repeat(np.arange(count), sizes)
        terms = rng.choice(len(self.columns), len(rows), p=np.exp(self.log_prior))
        weights = rng.standard_normal(len(rows))
        weights = np.where(self.is_non_negative[terms], np.abs(weights), weights)
        weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
        return csr_array((weights.astype(np.float32), (rows, terms)), shape=(count, len(self.columns)))


def normalise_rows(values: np.ndarray) -> np.ndarray:
    """Centre each row and scale it to unit length, so that a dot product of rows is their correlation.

    Args:
        values: (..., episodes).

    Returns:
        The rows. A constant row becomes 0.
    """
    centred = values - values.mean(axis=-1, keepdims=True)
    norms = np.linalg.norm(centred, axis=-1, keepdims=True)
    varies = np.ptp(values, axis=-1, keepdims=True) > 0
    return np.divide(centred, norms, out=np.zeros_like(centred), where=varies)
