"""The Bayesian estimator of a formula: variable selection and model averaging under a Bradley-Terry likelihood.

    p(terms, weights | ranking) is proportional to p(ranking | weights @ episode sums) * p(weights) * p(terms)

It applies no heuristics.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import softmax

from ding_trex.learning.config import EstimatorConfig
from ding_trex.learning.likelihood import Likelihood
from ding_trex.learning.score_test import ScoreTest
from ding_trex.learning.terms.feature_statistics import FeatureStatistics
from ding_trex.learning.terms.model_averaging import ModelAverage
from ding_trex.learning.terms.products import has_product
from ding_trex.learning.terms.search import CandidatePool, ModelSearch
from ding_trex.learning.terms.selection import TermFilter, TermSelection
from ding_trex.learning.terms.term_library import TermLibrary
from ding_trex.learning.training_data import TrainingData
from ding_trex.reward.terms import Term
from ding_trex.reward.transitions import Transitions

_MAX_UNCONFIRMED_PROBABILITY = 0.9


@dataclass(frozen=True)
class TermEstimate:
    """The result of `BayesianTermEstimator.estimate`.

    Attributes:
        average: The model average on the full ranking, conditional on a non-empty model.
        fold_averages: The same for each cross-validation fold. Empty if nothing is held out.
        search: The search on the full ranking.
        library: The candidates, the features' statistics and the estimated goal.
        config: The estimator's constants.
        assumes_goal: Whether the task is declared to have a goal, whatever the ranking shows.
        candidates: The library's terms and columns, which do not depend on the ranking.
        heuristic_scores: (episodes,): what heuristics add to `average.scores`.
        fold_heuristic_scores: (fits, episodes): what they add to `fold_scores`.
    """

    average: ModelAverage
    fold_averages: tuple[ModelAverage, ...]
    search: ModelSearch
    library: TermLibrary
    config: EstimatorConfig
    assumes_goal: bool
    candidates: CandidatePool
    heuristic_scores: np.ndarray | float = 0.0
    fold_heuristic_scores: np.ndarray | float = 0.0

    @cached_property
    def fold_scores(self) -> np.ndarray:
        """(fits, episodes): the scores of each fold's average, or of the full one if nothing is held out."""
        return np.array([average.scores for average in self.fold_averages or [self.average]])

    def compute_bagged_inclusion_probability(self, term: Term) -> float:
        """Average a term's inclusion probability over the full fit and the folds (a bagged posterior).

        One search is certain of a term that happens to separate a few episodes, since it visits few of the equally
        good alternatives. Such a term does not recur in the folds. The lowest value is omitted, because a fold's
        smaller search sometimes misses a true term.

        Args:
            term: Any term.

        Returns:
            The probability to print, which is at most 0.9 if there are no folds to confirm the term.
        """
        averages = [self.average, *self.fold_averages]
        lowest, *others = sorted(average.compute_inclusion_probability(term) for average in averages)
        return float(np.mean(others)) if others else min(lowest, _MAX_UNCONFIRMED_PROBABILITY)

    def sample_scores(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample the episodes' scores from the posterior, which includes the null model.

        Each sample has one more random term, which represents the models that the search did not visit.

        Args:
            count: The number of samples.
            rng: The source of randomness.

        Returns:
            (count, episodes), in log-odds.
        """
        search, best = self.search, self.search.models[0]
        posterior = ModelAverage(search.models, search.design, self.config.averaging)
        samples = (posterior.sample_coefficients(rng) for _ in range(count))
        scores = np.array([coefficients @ model.regression.columns for model, coefficients in samples])
        pool = CandidatePool(search.costs, search.design)
        gains = pool.estimate_gains(best)[0]
        if np.isfinite(gains).any():
            columns = pool.get_columns(rng.choice(len(gains), count, p=softmax(gains))).astype(float)
            gradient, information = ScoreTest(best.regression).compute_statistics(columns)
            precision = information + 1  # with a standard normal prior
            scores += rng.normal(gradient / precision, precision**-0.5)[:, None] * columns
        return scores


@dataclass(frozen=True)
class BayesianTermEstimator:
    """Selects terms from a library, and averages over the selections.

    Attributes:
        term_filter: Restricts the library. By default every term is allowed.
        library_factory: Builds the candidate library and its prior.
        assumes_goal: Declares that the task has a goal, even if no episode terminates.
        config: The modelling constants.
    """

    term_filter: TermFilter | None = None
    library_factory: Callable[[Transitions, FeatureStatistics, EstimatorConfig], TermLibrary] = TermLibrary
    assumes_goal: bool = False
    config: EstimatorConfig = field(default_factory=EstimatorConfig)

    def estimate(self, data: TrainingData) -> TermEstimate:
        """Fit the full ranking, and repeat the whole search for each cross-validation fold.

        Args:
            data: Demos with vector or discrete observations.

        Returns:
            The posterior of each fit.
        """
        config, transitions = self.config, data.transitions
        if (feature_count := data.layout.encoded_shape[0]) > config.library.max_related_features:
            data.notes.append(
                f"with {feature_count:,} features, more than {config.library.max_related_features:,}, the search tried "
                "no distances, regions or thresholds. Pass fewer features to include them"
            )
        library = self.library_factory(
            transitions, FeatureStatistics(transitions, data.ignored, config.library), config
        )
        term_filter = self.term_filter or (lambda term: True)
        selection = TermSelection(
            transitions,
            library,
            term_filter,
            config,
            assumes_goal=self.assumes_goal,
            required_terms=data.given_terms.regressors,
        )
        masks = [np.ones(data.ranking.episode_count, bool)]
        if data.cross_validation.held_out:
            masks.extend(data.cross_validation.get_training_masks())
        searches = selection.run_searches(
            [Likelihood(data.ranking, data.rng, mask, config.likelihood) for mask in masks]
        )
        fold_averages = tuple(map(self._average_non_empty_models, searches[1:]))
        average = self._average_non_empty_models(searches[0], fold_averages)
        return TermEstimate(
            average, fold_averages, searches[0], library, config, self.assumes_goal, selection.screening_pool
        )

    def _average_non_empty_models(self, search: ModelSearch, folds: tuple[ModelAverage, ...] = ()) -> ModelAverage:
        models = [model for model in search.models if model.terms] or search.models
        if not has_product(models[0]):
            # A product may grow quadratically outside the demos, where even a small averaged weight would dominate.
            models = [model for model in models if not has_product(model)]
        return ModelAverage(models, search.design, self.config.averaging, folds)
