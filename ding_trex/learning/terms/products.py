"""Products of two step terms: their construction, and their screening by score tests.

There are too many products to list. Following the principle of weak heredity, one factor is a single feature or a term
that the ranking supports alone. The other is any of a fixed set of factors. Local search then refines both.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from ding_trex.learning.config import SearchConfig
from ding_trex.learning.score_test import ScoreTest
from ding_trex.learning.terms.feature_statistics import FeatureStatistics
from ding_trex.learning.terms.model_averaging import group_near_duplicates
from ding_trex.learning.terms.search import Model, find_largest
from ding_trex.reward.basis import DISTANCE, LINEAR, PROXIMITY, THRESHOLD, Product
from ding_trex.reward.inputs import AffineInput
from ding_trex.reward.term_table import TermTable
from ding_trex.reward.term_types import STEP
from ding_trex.reward.terms import Term
from ding_trex.reward.transitions import Transitions

_MAX_CHUNK_VALUES = 1 << 18
_MIN_RELATIVE_STD = 1e-4  # of a product's episode sums. Below it, they differ by float32 rounding error


def is_factor(term: Term) -> bool:
    """Test whether a term may be a factor of a product.

    Args:
        term: Any term.

    Returns:
        Whether it is a step term of one feature's value, a threshold or a radial function of at most three inputs.
    """
    is_scalar = term.basis in (LINEAR, THRESHOLD) and len(term.inputs) == 1
    return term.type is STEP and (is_scalar or (term.basis.is_radial and len(term.inputs) <= 3))


def get_factors(term: Term) -> list[Term]:
    """Split a product.

    Args:
        term: Any term.

    Returns:
        The two factors of a product, and otherwise the term itself.
    """
    if isinstance(term.basis, Product):
        return [Term(term.type, basis, inputs) for basis, inputs in term.basis.split_inputs(term.inputs)]
    return [term]


def get_main_effects(product: Term) -> Iterator[Term]:
    """Convert the factors of a product to the equivalent terms of the library.

    Args:
        product: A product.

    Returns:
        Each factor, without the centre of a feature and with a threshold in its ascending form.
    """
    for factor in get_factors(product):
        if factor.basis is LINEAR:
            yield factor._replace(inputs=(AffineInput(factor.inputs[0].feature),))
        else:
            yield _negate_threshold(factor) if factor.inputs[0].scale < 0 else factor


def has_product(model: Model) -> bool:
    """Test whether a model contains a product.

    Args:
        model: Any model.

    Returns:
        Whether any of its terms is one.
    """
    return any(isinstance(term.basis, Product) for term in model.terms)


def multiply_terms(first: Term, second: Term, statistics: FeatureStatistics) -> Term:
    """Build a product, which does not depend on the order of the factors.

    If it has a distance as a factor and a constant sign, it is oriented as a penalty. So no gate rewards an unbounded
    distance.

    Args:
        first: A factor.
        second: Another factor.
        statistics: Gives the range of each feature.

    Returns:
        A step term.
    """
    first, second = sorted((first, second), key=lambda term: (_is_penalty(term), term.basis.name, term.inputs))
    sign = -_get_sign(first, statistics) * _get_sign(second, statistics) * _is_penalty(second)
    basis = Product(first.basis, second.basis, len(first.inputs), sign or 1, has_non_negative_weight=bool(sign))
    return Term(STEP, basis, first.inputs + second.inputs)


class ProductScreening:
    """The fixed factors, and their values on the same number of steps from each episode.

    Args:
        transitions: The demos.
        statistics: Their features' statistics.
        factor_costs: The prior cost of each fixed factor, from `generate_factors`.
        config: The limits of screening.
    """

    def __init__(
        self,
        transitions: Transitions,
        statistics: FeatureStatistics,
        factor_costs: Mapping[Term, float],
        config: SearchConfig,
    ) -> None:
        self._statistics, self._config, self._step_counts = statistics, config, transitions.step_counts
        counts = transitions.step_counts[:, None]
        sample_count = max(config.product_screening_steps // len(counts), config.min_screening_steps_per_episode)
        samples = np.arange(min(sample_count, counts.max()))
        sample_counts = np.minimum(counts, len(samples))
        offsets = np.minimum((samples + 0.5) * counts / sample_counts, counts - 1).astype(int)
        self._obs = transitions.get_next_obs((transitions.starts[:, None] + offsets).ravel())
        self._step_weights = ((samples < sample_counts) * counts / sample_counts).astype(np.float32)
        self._factors, self._costs = list(factor_costs), np.fromiter(factor_costs.values(), np.float32)
        self._values = self._evaluate_factors(self._factors)
        features = [term for term in self._factors if term.basis is LINEAR]
        self._features = features if len(features) <= config.max_features_for_all_products else []

    def select_best_products(self, model: Model, supported_costs: Mapping[Term, float]) -> list[Term]:
        """Screen the products.

        Args:
            model: The current model.
            supported_costs: The prior costs of factors that the ranking supports.

        Returns:
            The best products to add, then the best to swap for each of the model's terms.
        """
        supported = list(supported_costs)
        seconds = [*supported, *self._factors]
        first_indices = [*range(len(supported)), *map(seconds.index, self._features)]
        first_indices = list(dict.fromkeys(first_indices))
        if not first_indices:
            return []
        values = np.concatenate([self._evaluate_factors(supported), self._values])
        costs = np.concatenate([np.array([supported_costs[term] for term in supported], np.float32), self._costs])
        costs *= self._config.pair_cost_fraction
        signs = np.array([_get_sign(term, self._statistics) for term in seconds], np.float32)
        is_penalty = np.array(list(map(_is_penalty, seconds)))
        test, gains = ScoreTest(model.regression), []
        chunk_size = max(_MAX_CHUNK_VALUES // (len(seconds) * len(self._step_counts)), 1)
        for start in range(0, len(first_indices), chunk_size):
            firsts = first_indices[start : start + chunk_size]
            orientations = (-signs[firsts, None] * signs * (is_penalty[firsts, None] | is_penalty)).ravel()
            columns = self._compute_columns(values[firsts], values, orientations < 0)
            gains.append(test.estimate_move_gains(columns, orientations != 0) - (costs[firsts, None] + costs).ravel())
        products = []
        for row in np.concatenate(gains, axis=1):
            for index in find_largest(row, self._config.product_shortlist_size):
                first, second = divmod(index, len(seconds))
                products.append(multiply_terms(seconds[first_indices[first]], seconds[second], self._statistics))
        return list(dict.fromkeys(products))

    def _evaluate_factors(self, factors: Sequence[Term]) -> np.ndarray:
        """Return (factors, episodes, samples), with each factor scaled to a magnitude of at most 1."""
        values = np.empty((len(factors), len(self._obs)), np.float32)
        table = TermTable(factors, self._statistics.count)
        chunk_size = max(_MAX_CHUNK_VALUES // max(len(factors), 1), 1)
        for start in range(0, len(self._obs), chunk_size):
            obs = self._obs[start : start + chunk_size]
            for indices, block in table.evaluate_blocks(obs, obs):
                values[indices, start : start + chunk_size] = block
        values /= np.abs(values).max(axis=1, keepdims=True) + 1e-30
        values[np.abs(values) < 1e-9] = 0  # products of such values would be subnormal, and slow
        return values.reshape(len(factors), *self._step_weights.shape)

    def _compute_columns(self, firsts: np.ndarray, seconds: np.ndarray, is_negated: np.ndarray) -> np.ndarray:
        """Return (firsts * seconds, episodes): the episode sums of all products, standardised as in `DesignMatrix`."""
        sums = (firsts * self._step_weights).transpose(1, 0, 2) @ seconds.transpose(1, 2, 0)
        sums, step_counts = sums.reshape(len(sums), -1), self._step_counts.astype(np.float32)
        squared_magnitudes = np.einsum("ij,ij->j", sums, sums)
        sums -= np.outer(step_counts, sums.sum(axis=0) / step_counts.sum())
        squares = np.einsum("ij,ij->j", sums, sums)
        varies = squares > _MIN_RELATIVE_STD**2 * squared_magnitudes + 1e-20
        sums *= np.where(is_negated, -1, 1).astype(np.float32) * varies / np.sqrt(squares / len(sums) + 1e-30)
        return sums.T


def generate_factors(costs: Mapping[Term, float], statistics: FeatureStatistics, limit: int) -> Iterator[Term]:
    """Choose the fixed factors.

    Args:
        costs: The prior cost of each term of the library.
        statistics: The features' statistics.
        limit: The largest number of factors of each kind.

    Returns:
        The features with the complements of binary ones, the distances between vectors or from the origin with their
        proximities, and both sides of a threshold at each feature's median.
    """
    terms = sorted(filter(is_factor, costs), key=costs.__getitem__)
    features = [term.inputs[0].feature for term in terms if term.basis is LINEAR][:limit]
    for feature in features:
        is_binary = statistics.is_binary[feature]
        for centre in (statistics.low, statistics.high) if is_binary else (statistics.origin,):
            yield Term(STEP, LINEAR, (AffineInput(feature, centre=float(centre[feature])),))
    distances = [term for term in terms if term.basis is DISTANCE and _has_default_centre(term, statistics)][:limit]
    yield from distances
    for groups in (
        group_near_duplicates(term for term in terms if term.basis is PROXIMITY),
        group_near_duplicates(term for term in terms if term.basis is THRESHOLD),
    ):
        medians = [group[len(group) // 2] for group in groups][:limit]
        yield from chain(medians, [_negate_threshold(term) for term in medians if term.basis is THRESHOLD])


def _negate_threshold(term: Term) -> Term:
    """Return the threshold 1 - f for a threshold f."""
    return term._replace(inputs=(term.inputs[0]._replace(scale=-term.inputs[0].scale),))


def _has_default_centre(term: Term, statistics: FeatureStatistics) -> bool:
    if len(term.inputs) == 1 and term.inputs[0].is_relative:
        return False  # differences of single features are numerous, and local search reaches them
    return all(affine.is_relative or affine.centre == statistics.origin[affine.feature] for affine in term.inputs)


def _is_penalty(term: Term) -> bool:
    return term.basis.has_non_negative_weight


def _get_sign(term: Term, statistics: FeatureStatistics) -> int:
    """Return 1 for a factor that is never negative in the demos, -1 for one that is never positive, and otherwise 0."""
    if term.basis is not LINEAR:
        return -1 if _is_penalty(term) else 1
    affine = term.inputs[0]
    return int(statistics.low[affine.feature] >= affine.centre) - int(statistics.high[affine.feature] <= affine.centre)
