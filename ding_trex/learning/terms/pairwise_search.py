"""Two-term moves, which find suppressor variables: terms that the ranking supports only together.

An example is a hand's distance from an object, and the object's distance from its target.
"""

from collections.abc import Iterator

import numpy as np

from ding_trex.learning.config import SearchConfig
from ding_trex.learning.score_test import ScoreTest
from ding_trex.learning.terms.search import CandidatePool, Model, ModelSearch, find_largest
from ding_trex.reward.terms import Term


def propose_pair_swaps(search: ModelSearch, pool: CandidatePool) -> Iterator[tuple[Term, ...]]:
    """Propose models in which two candidates join the best model, or replace one of its main terms.

    Args:
        search: The search so far.
        pool: The candidates.

    Returns:
        Sets of terms, each with the new pair last.
    """
    best = search.models[0]
    indices = [index for index, term in enumerate(best.terms) if term not in search.required_terms]
    if len(indices) + 2 <= search.config.max_terms:
        yield from _propose_pair_additions(best, pool, search.config)
    indices = sorted(indices, key=lambda index: -abs(best.regression.weights[index]))[: search.config.pair_swap_count]
    for reduced in search.fit_models(map(best.drop_term, indices), best.regression):
        yield from _propose_pair_additions(reduced, pool, search.config)


def _propose_pair_additions(model: Model, pool: CandidatePool, config: SearchConfig) -> Iterator[tuple[Term, ...]]:
    test, columns = ScoreTest(model.regression), pool.get_columns(slice(None))
    costs = np.where(pool.varies, pool.costs, np.inf).astype(np.float32)
    costs[[pool.indices[term] for term in model.terms if term in pool.indices]] = np.inf
    single_gains = test.estimate_move_gains(columns, pool.is_non_negative)[0] - costs
    first_indices = np.array(find_largest(single_gains, config.pair_first_count), int)
    if not len(first_indices):
        return
    gains = test.estimate_pair_gains(columns, pool.is_non_negative, first_indices)
    gains -= config.pair_cost_fraction * (costs[first_indices, None] + costs)
    for row in find_largest(gains.max(axis=1), config.pair_count):
        yield *model.terms, pool.terms[first_indices[row]], pool.terms[gains[row].argmax()]
