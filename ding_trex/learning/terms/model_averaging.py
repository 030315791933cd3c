"""Bayesian model averaging over the models that a search has fitted.

coefficient(term) = sum over models m of p(m | ranking) * coefficient of the term in m
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy

import numpy as np
from scipy.special import softmax

from ding_trex.learning.config import AveragingConfig
from ding_trex.learning.terms.design_matrix import DesignMatrix
from ding_trex.learning.terms.search import Model
from ding_trex.reward.basis import CONSTANT
from ding_trex.reward.terms import STEP_CONSTANT, Term


class ModelAverage:
    """A posterior over formulas, and its truncated mean.

    Args:
        models: The models, most probable first.
        design: The design matrix of their terms.
        config: The truncation.
        fold_averages: The averages of the cross-validation folds, if this is the average of the full ranking.

    Attributes:
        probabilities: The posterior probability of each of `models`.
        coefficients: The mean coefficients on the standardised columns, in log-odds, largest first.
        coefficient_norm: The sum of the absolute mean coefficients before any term was dropped.
    """

    def __init__(
        self,
        models: Sequence[Model],
        design: DesignMatrix,
        config: AveragingConfig,
        fold_averages: Sequence["ModelAverage"] = (),
    ) -> None:
        self._fold_averages = fold_averages
        self.models, self.design, self.config = models[: config.max_models], design, config
        self.probabilities = softmax([model.log_posterior for model in self.models])
        means: dict[Term, float] = defaultdict(float)
        for model, probability in zip(self.models, self.probabilities, strict=True):
            for term, coefficient in zip(model.terms, model.regression.weights, strict=True):
                means[term] += probability * coefficient
        self.coefficient_norm = sum(map(abs, means.values()))
        largest = sorted(means, key=lambda term: -abs(means[term]))[: config.max_terms]
        threshold = config.min_importance * self.coefficient_norm
        self.coefficients = {term: means[term] for term in largest if abs(means[term]) > threshold}
        self.coefficients |= {term: mean for term, mean in means.items() if term.basis.is_given}

    @property
    def scores(self) -> np.ndarray:
        """The episodes' scores, in log-odds."""
        return np.fromiter(self.coefficients.values(), float) @ self.design[self.coefficients]

    @property
    def mean_step_reward(self) -> float:
        """The mean of the step terms in the demos: the weight of the constant, since the others are centred."""
        return self.compute_weights({STEP_CONSTANT: self.coefficients.get(STEP_CONSTANT, 0)})[STEP_CONSTANT]

    def replace_coefficients(self, coefficients: dict[Term, float]) -> "ModelAverage":
        """Change the mean, and keep the posterior.

        Args:
            coefficients: Standardised coefficients of terms in the design matrix.

        Returns:
            A shallow copy with these coefficients.
        """
        result = copy(self)
        result.coefficients = coefficients
        return result

    def compute_weights(self, coefficients: Mapping[Term, float] | None = None) -> dict[Term, float]:
        """Convert standardised coefficients to weights in the terms' own units.

        Args:
            coefficients: By default, those of the average.

        Returns:
            A weight per term, plus the constants that undo the centring of the columns.
        """
        weights: dict[Term, float] = defaultdict(float)
        for term, coefficient in (self.coefficients if coefficients is None else coefficients).items():
            (index,) = self.design.get_indices([term])
            weight = coefficient / self.design.stds[index]
            weights[term] += weight
            if self.design.means[index]:
                weights[Term(term.type, CONSTANT)] -= weight * self.design.means[index]
        return dict(weights)

    def compute_inclusion_probability(self, term: Term) -> float:
        """Compute the posterior probability that the formula has this term or a near-duplicate.

        Args:
            term: Any term.

        Returns:
            The summed probability of the models with a term of the same type, basis function and features.
        """
        key = _get_group_key(term)
        return float(self.probabilities @ [key in map(_get_group_key, model.terms) for model in self.models])

    def is_confident(self, term: Term) -> bool:
        """Test whether a term is established.

        Args:
            term: Any term.

        Returns:
            Whether its inclusion probability reaches `config.confident_probability`, and exceeds 0.5 in most folds.
        """
        recurrence_count = sum(fold.compute_inclusion_probability(term) > 0.5 for fold in self._fold_averages)
        if 2 * recurrence_count < len(self._fold_averages):
            return False
        return self.compute_inclusion_probability(term) >= self.config.confident_probability

    def sample_coefficients(self, rng: np.random.Generator) -> tuple[Model, np.ndarray]:
        """Sample from the posterior.

        Args:
            rng: The source of randomness.

        Returns:
            A model, and standardised coefficients of its terms.
        """
        model = self.models[rng.choice(len(self.models), p=self.probabilities)]
        mode, covariance = model.regression.weights, model.regression.covariance
        noise = np.linalg.cholesky(covariance) @ rng.standard_normal(len(mode))
        # Most variance is in the overall scale. That component is made log-normal, so that it cannot flip the sign.
        direction = np.linalg.solve(covariance, mode)
        log_scale = noise @ direction / (mode @ direction + 1)
        return model, (mode + noise - log_scale * mode) * np.exp(log_scale)

    def sample_weights(self, rng: np.random.Generator) -> dict[Term, float]:
        """Sample a formula from the posterior.

        Args:
            rng: The source of randomness.

        Returns:
            Weights in the terms' own units.
        """
        model, coefficients = self.sample_coefficients(rng)
        return self.compute_weights(dict(zip(model.terms, coefficients, strict=True)))


def group_near_duplicates(terms: Iterable[Term]) -> list[list[Term]]:
    """Group the terms that differ only in their centres and scales.

    Args:
        terms: Any terms.

    Returns:
        The groups, and the terms within each, in the order of first occurrence.
    """
    groups = defaultdict(list)
    for term in terms:
        groups[_get_group_key(term)].append(term)
    return list(groups.values())


def _get_group_key(term: Term) -> Hashable:
    return term.type, term.basis, None if term.basis.merges_across_features else term.features
