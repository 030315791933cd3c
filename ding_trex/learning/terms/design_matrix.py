"""The design matrix: each term's sum over each episode, on which an episode's score depends linearly."""

from collections.abc import Iterable, Sequence

import numpy as np

from ding_trex.reward.basis import CONSTANT
from ding_trex.reward.term_table import build_term_tables
from ding_trex.reward.term_types import TERM_TYPES
from ding_trex.reward.terms import Term
from ding_trex.reward.transitions import Transitions

_MAX_CHUNK_VALUES = 1 << 19


def compute_episode_sums(terms: Sequence[Term], transitions: Transitions, stride: int = 1) -> np.ndarray:
    """Sum each term's unweighted reward over each episode.

    Args:
        terms: Terms of any types.
        transitions: The episodes.
        stride: The sums of step terms are estimated from one step in `stride`. With 1 they are exact.

    Returns:
        (terms, episodes).
    """
    sums = np.zeros((len(terms), len(transitions.step_counts)))
    for term_type, (indices, table) in build_term_tables(terms, transitions.layout.encoded_shape[0]).items():
        sums[indices] = term_type.sum_over_episodes(table, transitions, stride)
    return sums


class DesignMatrix:
    """Standardised episode sums of a growing set of terms. Indexing with terms gives their columns, one per row.

    Args:
        transitions: The episodes.
        terms: The initial terms.
        stride: As in `compute_episode_sums`.

    Attributes:
        values: (terms, episodes), with mean 0 and standard deviation 1, or all 0 if the sums do not vary.
        means: (terms,): the mean per step or per termination. It is subtracted from each occurrence of the term, so
            that the column is not confounded with the episode's length or its termination.
        stds: (terms,): the divisor of each column, infinite if the sums do not vary.
    """

    def __init__(self, transitions: Transitions, terms: Sequence[Term] = (), stride: int = 1) -> None:
        self.transitions, self._stride = transitions, stride
        self._episode_count = len(transitions.step_counts)
        self._indices: dict[Term, int] = {}
        self.values = np.zeros((0, self._episode_count), np.float32)
        self.means, self.stds = np.zeros(0), np.zeros(0)
        self.add_terms(terms)

    def __getitem__(self, terms: Iterable[Term]) -> np.ndarray:
        return self.values[self.get_indices(terms)]

    def add_terms(self, terms: Iterable[Term]) -> None:
        """Compute the columns that are missing.

        Args:
            terms: Terms, which may repeat or be present already.
        """
        new_terms = [term for term in dict.fromkeys(terms) if term not in self._indices]
        start = len(self._indices)
        self._indices.update({term: index for index, term in enumerate(new_terms, start)})
        self.values.resize((len(self._indices), self._episode_count), refcheck=False)  # in place, to limit peak memory
        self.means, self.stds = np.pad(self.means, (0, len(new_terms))), np.pad(self.stds, (0, len(new_terms)))
        values, means, stds = self.values[start:], self.means[start:], self.stds[start:]
        for chunk in self.split_into_chunks(len(new_terms)):
            values[chunk], means[chunk], stds[chunk] = self._compute_columns(new_terms[chunk])

    def get_indices(self, terms: Iterable[Term]) -> list[int]:
        """Look up terms that have been added.

        Args:
            terms: The terms.

        Returns:
            Their indices in `values`, `means` and `stds`.
        """
        return [self._indices[term] for term in terms]

    def split_into_chunks(self, term_count: int) -> list[slice]:
        """Split terms into chunks whose columns are small enough to copy.

        Args:
            term_count: The number of terms.

        Returns:
            Consecutive slices that cover `range(term_count)`.
        """
        size = max(_MAX_CHUNK_VALUES // self._episode_count, 1)
        return [slice(start, start + size) for start in range(0, term_count, size)]

    def _compute_columns(self, terms: list[Term]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sums = np.nan_to_num(compute_episode_sums(terms, self.transitions, self._stride), posinf=0, neginf=0)
        magnitudes = np.abs(sums).max(axis=1)
        means = np.zeros(len(terms))
        for term_type in TERM_TYPES:
            if (occurrences := term_type.count_occurrences(self.transitions)) is not None:
                mask = np.array([term.type is term_type and term.basis is not CONSTANT for term in terms])
                means[mask] = sums[mask].sum(axis=1) / max(occurrences.sum(), 1)
                sums[mask] -= means[mask, None] * occurrences
        sums -= sums.mean(axis=1, keepdims=True)
        stds = sums.std(axis=1)
        stds = np.where(stds > self.transitions.resolution * magnitudes + 1e-20, stds, np.inf)
        return (sums / stds[:, None]).astype(np.float32), means, stds
