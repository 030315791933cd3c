"""Bayesian variable selection by best-first search with add, drop and swap moves.

log p(terms | ranking) = log p(ranking | terms) - sum of the terms' prior costs + constant
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ding_trex.learning.config import SearchConfig
from ding_trex.learning.likelihood import Likelihood
from ding_trex.learning.regression import Regression, fit_regression, fit_regressions
from ding_trex.learning.score_test import ScoreTest, estimate_log_bayes_factor
from ding_trex.learning.sign_constraints import truncate_negative_weights
from ding_trex.learning.terms.design_matrix import DesignMatrix
from ding_trex.reward.terms import Term


@dataclass(frozen=True)
class Model:
    """A set of terms, the posterior of their standardised coefficients, and its unnormalised log probability."""

    terms: tuple[Term, ...]
    regression: Regression
    log_posterior: float

    def drop_term(self, index: int) -> tuple[Term, ...]:
        """Remove one term.

        Args:
            index: The term's index.

        Returns:
            The other terms.
        """
        return self.terms[:index] + self.terms[index + 1 :]


class CandidatePool:
    """Candidate terms that are screened together.

    Args:
        costs: The prior cost of each candidate.
        design: A design matrix that contains the candidates.

    Attributes:
        varies: (candidates,): whether the candidate's sum differs between episodes.
    """

    def __init__(self, costs: Mapping[Term, float], design: DesignMatrix) -> None:
        self.terms = list(costs)
        self.indices = {term: index for index, term in enumerate(self.terms)}
        self.costs = np.fromiter(costs.values(), float)
        self.is_non_negative = np.array([term.basis.has_non_negative_weight for term in self.terms], bool)
        self._design, self._design_indices = design, np.array(design.get_indices(costs), int)
        self.varies = np.isfinite(design.stds[self._design_indices])

    def get_columns(self, indices: int | slice | np.ndarray) -> np.ndarray:
        """Copy candidates' columns.

        Args:
            indices: Indices into `terms`.

        Returns:
            (candidates, episodes), or (episodes,) for one index.
        """
        return self._design.values.take(self._design_indices[indices], axis=0)

    def estimate_gains(self, model: Model) -> np.ndarray:
        """Estimate the change in the log posterior that each candidate brings.

        Args:
            model: The current model.

        Returns:
            The result of `estimate_move_gains` minus the prior costs, with -inf for constant columns.
        """
        test, gains = ScoreTest(model.regression), np.empty((1 + len(model.terms), len(self.terms)), np.float32)
        for chunk in self._design.split_into_chunks(len(self.terms)):
            gains[:, chunk] = test.estimate_move_gains(self.get_columns(chunk), self.is_non_negative[chunk])
        gains -= np.where(self.varies, self.costs, np.inf).astype(np.float32)
        return gains

    def select_best_terms(self, model: Model, count: int) -> list[Term]:
        """Screen the candidates.

        Args:
            model: The current model.
            count: The number of candidates per move.

        Returns:
            The best candidates to add, then the best to swap for each of the model's terms.
        """
        return [self.terms[index] for row in self.estimate_gains(model) for index in find_largest(row, count)]


class ModelSearch:
    """The state of the search for one likelihood: its candidates, and all models that have been fitted.

    Args:
        likelihood: The likelihood of the ranking.
        design: The exact design matrix.
        config: The limits of the search.
        required_terms: Terms of the design matrix that every model contains, the null model too.

    Attributes:
        costs: The prior cost of each current candidate. The caller adds to it.
    """

    def __init__(
        self, likelihood: Likelihood, design: DesignMatrix, config: SearchConfig, required_terms: tuple[Term, ...] = ()
    ) -> None:
        self.likelihood, self.design, self.config = likelihood, design, config
        self.required_terms = required_terms
        self.costs: dict[Term, float] = dict.fromkeys(required_terms, 0.0)
        self._models: dict[frozenset[Term], Model | None] = {}
        self.fit_models([()], None)

    @property
    def models(self) -> list[Model]:
        """The valid models, most probable first."""
        return sorted(filter(None, self._models.values()), key=lambda model: -model.log_posterior)

    @property
    def null_model(self) -> Model:
        """The model with only the required terms."""
        return next(model for model in self.models if len(model.terms) == len(self.required_terms))

    def expand_models(
        self, pool: CandidatePool, initial_models: Sequence[Model], max_failures: int, excluded: Collection[Term] = ()
    ) -> Model:
        """Run a best-first search.

        Args:
            pool: The terms that moves may add, all of which are in `costs`.
            initial_models: The initial frontier.
            max_failures: The search ends after this many consecutive expansions that find no better model.
            excluded: Terms of the pool that moves may not add.

        Returns:
            The most probable model that this call reached.
        """
        frontier = {id(model): model for model in initial_models}
        best, failure_count = max(initial_models, key=_get_log_posterior), 0
        expanded: set[int] = set()
        while frontier and pool.terms and len(expanded) < self.config.expansion_count and failure_count < max_failures:
            model = frontier.pop(id(max(frontier.values(), key=_get_log_posterior)))
            expanded.add(id(model))
            moves = self._propose_moves(model, pool, excluded, best.log_posterior - model.log_posterior)
            children = self.fit_models(moves, model.regression)
            frontier |= {id(child): child for child in children if id(child) not in expanded}
            previous, best = best, max([best, *children], key=_get_log_posterior)
            has_improved = best.log_posterior > previous.log_posterior + self.config.min_improvement
            failure_count = 0 if has_improved else failure_count + 1
        return best

    def fit_models(self, term_sets: Iterable[tuple[Term, ...]], parent: Regression | None) -> list[Model]:
        """Fit and record models. A set of terms that has been fitted before is looked up.

        Args:
            term_sets: For each model, terms that are in `costs` and in the design matrix. Any required term that
                is missing is added.
            parent: The fit of a similar model, from whose scores the regressions start. With None, they start from 0.

        Returns:
            The models in which no weight violates its sign constraint.
        """
        completed = ((*(term for term in self.required_terms if term not in terms), *terms) for terms in term_sets)
        terms_by_key = {frozenset(terms): terms for terms in completed}
        signed = [term for term in self.required_terms if term.basis.has_non_negative_weight]
        new = {key: terms for key, terms in terms_by_key.items() if key not in self._models}
        scores = parent.scores if parent else np.zeros(len(self.design.transitions.step_counts))
        shrunken_scores = scores / max(scores.std() / self.config.max_initial_score_std, 1)
        parent_size = len(parent.weights) if parent else 0
        initial_scores = [shrunken_scores if len(terms) > parent_size else scores for terms in new.values()]
        regressions = fit_regressions(self.likelihood, [self.design[terms] for terms in new.values()], initial_scores)
        for (key, terms), unconstrained in zip(new.items(), regressions, strict=True):
            regression = truncate_negative_weights(unconstrained, map(terms.index, signed))
            is_valid = all(
                weight > 0 or not term.basis.has_non_negative_weight
                for term, weight in zip(terms, regression.weights.tolist(), strict=True)
            )
            log_posterior = regression.log_evidence - sum(self.costs[term] for term in terms)
            self._models[key] = Model(terms, regression, log_posterior) if is_valid else None
        return list(filter(None, map(self._models.get, terms_by_key)))

    def add_fitted_term(self, term: Term, other_terms: tuple[Term, ...], log_evidence: float) -> None:
        """Add a candidate whose inputs were fitted to this ranking, at a cost that removes the resulting optimism.

        Args:
            term: The candidate, which is in the design matrix.
            other_terms: The terms that were fitted together with it.
            log_evidence: The log marginal likelihood of that fit, in which its parameters were integrated out.
        """
        terms = (*other_terms, term)
        regression = fit_regression(self.likelihood, self.design[terms], np.zeros(len(terms)))
        self.costs[term] = max(regression.log_evidence - log_evidence, 0)
        self.fit_models([terms], regression)

    def _propose_moves(
        self, model: Model, pool: CandidatePool, excluded: Collection[Term], deficit: float
    ) -> list[tuple[Term, ...]]:
        """List the moves that may come close to the best model, which is `deficit` nats above this one."""
        terms, regression, config = model.terms, model.regression, self.config
        gains = pool.estimate_gains(model)
        gains[:, [pool.indices[term] for term in (*terms, *excluded) if term in pool.indices]] = -np.inf
        estimates = {}
        if len(terms) < config.max_terms + len(self.required_terms):
            for candidate in find_largest(gains[0], config.addition_count):
                estimates[*terms, pool.terms[candidate]] = gains[0, candidate]
        z_squared = regression.weights**2 / regression.covariance.diagonal()
        drop_losses = estimate_log_bayes_factor(z_squared) - [self.costs[term] for term in terms]
        for index, candidate in enumerate(gains[1:].argmax(axis=1).tolist()):
            if terms[index] in self.required_terms:
                continue
            other_terms = model.drop_term(index)
            estimates[other_terms] = -drop_losses[index]
            estimates[*other_terms, pool.terms[candidate]] = gains[1 + index, candidate] - drop_losses[index]
        expected_gain = config.best_gain_fraction * max(estimates.values(), default=0)
        min_gain = max(deficit, expected_gain) + config.min_estimated_gain
        return [move for move, gain in estimates.items() if gain > min_gain]


def find_largest(values: np.ndarray, count: int) -> list[int]:
    """Find the largest values without sorting all.

    Args:
        values: (values,).
        count: The maximum number of results.

    Returns:
        Their indices, largest value first, without those of -inf.
    """
    indices = np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
    indices = indices[np.argsort(-values[indices], kind="stable")]
    return indices[values[indices] > -np.inf].tolist()


def _get_log_posterior(model: Model) -> float:
    return model.log_posterior
