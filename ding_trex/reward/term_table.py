"""The batched evaluation of the search's terms, in the data type of the features."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import cast

import numpy as np
from scipy.sparse import csr_array

from ding_trex.reward.basis import Product
from ding_trex.reward.inputs import NO_FEATURE, AffineInput
from ding_trex.reward.term_types import TERM_TYPES, TermType
from ding_trex.reward.terms import Term

_BLOCK_TERMS = 512


class _Block:
    """Terms with one basis function. An input that several of them share is computed once."""

    def __init__(self, terms: Sequence[Term], indices: list[int], feature_count: int) -> None:
        self.indices = np.array(indices)
        self._basis = terms[0].basis
        input_indices: dict[AffineInput, int] = {}
        columns = [input_indices.setdefault(affine, len(input_indices)) for term in terms for affine in term.inputs]
        row_bounds = np.cumsum([0, *(len(term.inputs) for term in terms)])
        ones = np.ones(len(columns), np.float32)
        self._membership = csr_array((ones, columns, row_bounds), shape=(len(terms), len(input_indices)))
        feature, other, centre, scale, is_difference = np.array([*input_indices], float).reshape(-1, 5).T
        row_offset = is_difference * feature_count
        self._feature_rows = (feature + row_offset).astype(int)
        self._other_rows = np.where(other == NO_FEATURE, -1, other + row_offset).astype(int)
        self._centres = centre[:, None]
        self._scales = scale[:, None]

    def __call__(self, variables: np.ndarray) -> np.ndarray:
        values = variables[self._feature_rows]
        values -= variables[self._other_rows]
        values -= self._centres.astype(values.dtype)
        values *= self._scales.astype(values.dtype)
        return self._basis.transform_sum(self._membership @ self._basis.transform_input(values))


class _ProductBlock:
    """Terms with one product of basis functions."""

    def __init__(self, terms: Sequence[Term], indices: list[int], feature_count: int) -> None:
        self.indices = np.array(indices)
        product = cast(Product, terms[0].basis)
        factors = [[Term(term.type, *factor) for factor in product.split_inputs(term.inputs)] for term in terms]
        self._first, self._second = (_Block(column, indices, feature_count) for column in zip(*factors, strict=True))
        self._sign = product.sign

    def __call__(self, variables: np.ndarray) -> np.ndarray:
        return self._sign * self._first(variables) * self._second(variables)


class TermTable:
    """Evaluates the basis functions of many terms at once.

    Args:
        terms: The terms. Their types are not applied.
        feature_count: The number of features of an observation.
    """

    def __init__(self, terms: Sequence[Term], feature_count: int) -> None:
        indices_by_basis = defaultdict(list)
        for index, term in enumerate(terms):
            indices_by_basis[term.basis].append(index)
        self._blocks = []
        for basis, indices in indices_by_basis.items():
            block_class = _ProductBlock if isinstance(basis, Product) else _Block
            for start in range(0, len(indices), _BLOCK_TERMS):
                block = indices[start : start + _BLOCK_TERMS]
                self._blocks.append(block_class([terms[index] for index in block], block, feature_count))
        self.uses_differences = any(affine.is_difference for term in terms for affine in term.inputs)
        self.final_potential_only = np.array([term.final_potential_only for term in terms], bool)

    def __len__(self) -> int:
        return len(self.final_potential_only)

    def evaluate_blocks(self, obs: np.ndarray, next_obs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the indices and the values of each block of terms, as `TermEvaluator` specifies."""
        # The rows are the features, then their differences if needed, then zeros for `NO_FEATURE`.
        differences = [(next_obs - obs).T] if self.uses_differences else []
        parts = [next_obs.T, *differences, np.zeros((1, len(obs)))]
        variables = np.concatenate(parts, out=np.empty((sum(map(len, parts)), len(obs)), obs.dtype))
        return ((block.indices, block(variables)) for block in self._blocks)


def build_term_tables(terms: Sequence[Term], feature_count: int) -> dict[TermType, tuple[np.ndarray, TermTable]]:
    """Group terms by type.

    Args:
        terms: Terms of any types.
        feature_count: The number of features of an observation.

    Returns:
        For each type in use, the indices of its terms and their table.
    """
    tables = {}
    for term_type in dict.fromkeys([*TERM_TYPES, *(term.type for term in terms)]):
        if indices := [index for index, term in enumerate(terms) if term.type is term_type]:
            tables[term_type] = np.array(indices), TermTable([terms[index] for index in indices], feature_count)
    return tables


def evaluate_weighted_terms(
    weights: Mapping[Term, float], obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray
) -> np.ndarray:
    """Compute the rewards of a weighted sum of terms.

    Args:
        weights: The weight of each term.
        obs: (steps, features), floating point.
        next_obs: (steps, features).
        terminated: (steps,), boolean.

    Returns:
        (steps,), float64.
    """
    rewards, values = np.zeros((1, len(obs))), np.fromiter(weights.values(), float)
    for term_type, (indices, table) in build_term_tables(list(weights), obs.shape[1]).items():
        term_type.add_rewards(rewards, partial(_sum_terms, table, values[indices]), obs, next_obs, terminated)
    return rewards[0]


def _sum_terms(table: TermTable, weights: np.ndarray, obs: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
    return np.asarray(sum(weights[None, indices] @ values for indices, values in table.evaluate_blocks(obs, next_obs)))
