"""Iterated screening and search, for the full ranking and for each cross-validation fold.

Each iteration screens the whole library by score tests on a subsample of the steps, adds the neighbours of the best
terms, and then searches the shortlist with exact sums.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from ding_trex.console import IntervalTimer, logger
from ding_trex.learning.config import EstimatorConfig
from ding_trex.learning.likelihood import Likelihood
from ding_trex.learning.terms.dense_terms import fit_dense_terms
from ding_trex.learning.terms.design_matrix import DesignMatrix
from ding_trex.learning.terms.model_averaging import group_near_duplicates
from ding_trex.learning.terms.pairwise_search import propose_pair_swaps
from ding_trex.learning.terms.products import (
    ProductScreening,
    generate_factors,
    get_factors,
    get_main_effects,
    has_product,
    is_factor,
)
from ding_trex.learning.terms.search import CandidatePool, Model, ModelSearch
from ding_trex.learning.terms.term_library import TermLibrary
from ding_trex.learning.terms.term_neighbours import generate_extensions, generate_neighbours, is_refinable
from ding_trex.reward.basis import BALL
from ding_trex.reward.inputs import AffineInput
from ding_trex.reward.term_types import POTENTIAL, STEP
from ding_trex.reward.terms import STEP_CONSTANT, Term
from ding_trex.reward.transitions import Transitions

_PROGRESS_INTERVAL = 4  # seconds

TermFilter = Callable[[Term], bool]
"""Whether the search may select a term."""


class TermSelection:
    """The candidates and the design matrices that all searches share. Those do not leak one fold's ranks to another.

    Args:
        transitions: The demos.
        library: The candidate library.
        term_filter: Restricts the library.
        config: The constants of the estimator.
        assumes_goal: Whether the goal potential is a candidate even if no episode terminates.
        required_terms: Terms that every model contains.

    Attributes:
        screening_pool: The whole library, with episode sums from a subsample of the steps.
    """

    def __init__(
        self,
        transitions: Transitions,
        library: TermLibrary,
        term_filter: TermFilter,
        config: EstimatorConfig,
        *,
        assumes_goal: bool,
        required_terms: tuple[Term, ...] = (),
    ) -> None:
        self._library, self._term_filter = library, term_filter
        self._required_terms = required_terms
        self._config, self._dense_term_cost = config.search, config.prior.dense_term_cost
        self._progress_timer = IntervalTimer(_PROGRESS_INTERVAL)
        self._neighbour_costs: dict[tuple[Term, AffineInput | None], dict[Term, float]] = {}
        fixed_costs = self._compute_costs(_add_potential_variants(library.generate_fixed_terms()))
        goal_term = library.goal_term
        if (transitions.terminated.any() or assumes_goal) and term_filter(goal_term) and goal_term.inputs:
            fixed_costs |= dict.fromkeys(_add_potential_variants([goal_term]), config.prior.goal_potential_cost)
        self._costs = self._compute_costs(library.generate_parametric_terms()) | fixed_costs
        self._initial_terms = sorted(fixed_costs, key=fixed_costs.__getitem__)[: self._config.max_initial_terms]

        min_steps = self._config.min_screening_steps_per_episode * len(transitions.step_counts)
        stride = -(-len(transitions) // max(self._config.screening_steps, min_steps))
        screening_design = DesignMatrix(transitions, list(self._costs), stride)
        pairwise_terms = sorted(self._costs, key=self._costs.__getitem__)[: self._config.max_pairwise_terms]
        self.screening_pool = CandidatePool(self._costs, screening_design)
        self._pairwise_pool = CandidatePool({term: self._costs[term] for term in pairwise_terms}, screening_design)
        factor_costs = self._compute_costs(
            generate_factors(self._costs, library.statistics, self._config.max_fixed_factors)
        )
        self._product_screening = ProductScreening(transitions, library.statistics, factor_costs, self._config)
        self._tries_products = True
        self._pair_searched_terms: dict[ModelSearch, tuple[Term, ...]] = {}
        self._design = DesignMatrix(transitions, [STEP_CONSTANT, *self._initial_terms, *required_terms])

    def run_searches(self, likelihoods: Sequence[Likelihood]) -> list[ModelSearch]:
        """Run one search per likelihood.

        Args:
            likelihoods: That of the full ranking, then those of the folds, which get a smaller budget. They try
                products only if the best model of the full ranking has one.

        Returns:
            The finished searches, in the same order.
        """
        config = self._config
        searches = [ModelSearch(likelihood, self._design, config, self._required_terms) for likelihood in likelihoods]
        self._iterate_searches(searches[:1], config.restart_count, config.max_failures, "the full ranking")
        self._tries_products = has_product(searches[0].models[0])
        self._iterate_searches(searches[1:], config.fold_restart_count, config.fold_max_failures, "the folds")
        return searches

    def _iterate_searches(
        self, searches: Sequence[ModelSearch], restart_count: int, max_failures: int, title: str
    ) -> None:
        """Run searches in lockstep, so that each pass over the demos serves all of them."""
        config, initial_costs = self._config, {term: self._costs[term] for term in self._initial_terms}
        initial_pool = CandidatePool(initial_costs, self._design)
        for search in searches:
            search.costs |= initial_costs
            search.expand_models(initial_pool, [search.null_model], 1)
        for iteration in range(config.iteration_count):
            thresholds = [search.models[0].log_posterior + config.min_improvement for search in searches]
            for search in searches:
                if self._progress_timer.is_due():
                    logger.info(
                        f"searching for terms on {title}: iteration {iteration + 1} of at most {config.iteration_count}"
                    )
                search.costs |= self._build_shortlist(search.models[0] if iteration else search.null_model)
                if self._tries_products and iteration == 1:
                    # Additive terms that approximate a product hide it, so the null model is tested too.
                    search.costs |= self._screen_products(search.models[0].terms, search.null_model)
            self._design.add_terms(term for search in searches for term in search.costs)
            if iteration == 1:
                self._add_dense_terms(searches)
            if iteration in config.pair_iterations:
                self._add_pair_swaps(list(filter(self._needs_restarts, searches)))
            for search in searches:
                pool = CandidatePool(search.costs, self._design)
                frontier = search.models[: config.expansion_count]
                if iteration < min(restart_count, len(frontier[0].terms) + 1) and self._needs_restarts(search):
                    frontier.append(self._restart_search(search, pool, iteration))
                search.expand_models(pool, frontier, max_failures)
            if iteration + 1 >= config.min_iteration_count:
                pairs = zip(searches, thresholds, strict=True)
                searches = [search for search, threshold in pairs if search.models[0].log_posterior > threshold]

    def _needs_restarts(self, search: ModelSearch) -> bool:
        return len(search.likelihood.worse) <= self._config.max_restart_pairs

    def _restart_search(self, search: ModelSearch, pool: CandidatePool, iteration: int) -> Model:
        """Escape a local optimum: search from the null model, without the goal potential and one main term."""
        best = search.models[0]
        order = np.argsort(-np.abs(best.regression.weights))
        excluded = [best.terms[index] for index in order[iteration - 1 : iteration]]
        excluded += _add_potential_variants([self._library.goal_term])
        return search.expand_models(pool, [search.null_model], 1, excluded)

    def _build_shortlist(self, model: Model) -> dict[Term, float]:
        library = self._library
        screened = self.screening_pool.select_best_terms(model, self._config.shortlist_size)
        radial = [term for term in [*model.terms, *screened] if term.basis.is_radial and is_refinable(term, library)]
        unit_inputs = dict.fromkeys(affine._replace(scale=1.0) for term in radial for affine in term.inputs)
        extensions = list(unit_inputs)[: self._config.extension_input_count]
        costs: dict[Term, float] = {}
        for term in [*model.terms, *screened[:2]]:
            for extension in (None, *extensions):
                costs |= self._get_neighbour_costs(term._replace(final_potential_only=False), extension)
        if self._tries_products:
            costs |= self._screen_products([*model.terms, *screened], model)
        return costs | {term: self._costs[term] for term in screened}

    def _screen_products(self, supported_terms: Sequence[Term], model: Model) -> dict[Term, float]:
        """Return the costs of the best products for moves from a model, and of their factors as separate terms."""
        supported_costs = self._compute_costs(self._generate_supported_factors(supported_terms))
        products = self._product_screening.select_best_products(model, supported_costs)
        return self._compute_costs([*products, *(term for product in products for term in get_main_effects(product))])

    def _generate_supported_factors(self, terms: Sequence[Term]) -> Iterator[Term]:
        """Yield the terms' factors, each radial one followed by proximities and a ball on the same vector."""
        library = self._library
        factors = (factor for term in terms for factor in get_factors(term) if is_factor(factor))
        for factor, *_ in group_near_duplicates(factors)[: self._config.supported_factor_count]:
            yield factor
            if factor.basis.is_radial:
                yield from library.generate_distance_functions(factor.inputs, rings=())
                radial = library.generate_radial_terms(factor.inputs, library.config.ball_fractions[-1:], STEP)
                yield from (term for term in radial if term.basis is BALL)

    def _get_neighbour_costs(self, term: Term, extension: AffineInput | None) -> dict[Term, float]:
        """Look up or generate a term's extensions by one input or, for None, its other neighbours."""
        if (key := (term, extension)) not in self._neighbour_costs:
            if extension is None:
                neighbours = generate_neighbours(term, self._library)
            else:
                neighbours = generate_extensions(term, extension, self._library)
            self._neighbour_costs[key] = self._compute_costs(_add_potential_variants(neighbours))
        return self._neighbour_costs[key]

    def _add_dense_terms(self, searches: Sequence[ModelSearch]) -> None:
        fits = [
            (search, fit)
            for search in searches
            for fit in fit_dense_terms(search, self._library.statistics, self._dense_term_cost)
            if self._term_filter(fit.term)
        ]
        self._design.add_terms(fit.term for _, fit in fits)
        for search, fit in fits:
            search.add_fitted_term(*fit)

    def _add_pair_swaps(self, searches: Sequence[ModelSearch]) -> None:
        pending = [search for search in searches if self._pair_searched_terms.get(search) != search.models[0].terms]
        self._pair_searched_terms |= {search: search.models[0].terms for search in pending}
        swaps = {search: list(propose_pair_swaps(search, self._pairwise_pool)) for search in pending}
        self._design.add_terms(term for term_sets in swaps.values() for terms in term_sets for term in terms)
        for search, term_sets in swaps.items():
            search.costs |= {term: self._costs[term] for terms in term_sets for term in terms[-2:]}
            search.fit_models(term_sets, search.models[0].regression)

    def _compute_costs(self, terms: Iterable[Term]) -> dict[Term, float]:
        return {term: self._library.prior.compute_cost(term) for term in terms if self._term_filter(term)}


def _add_potential_variants(terms: Iterable[Term]) -> Iterator[Term]:
    """Yield each potential term with both values of `final_potential_only`, and other terms unchanged."""
    for term in terms:
        if term.type is POTENTIAL:
            yield term._replace(final_potential_only=False)
            yield term._replace(final_potential_only=True)
        else:
            yield term
