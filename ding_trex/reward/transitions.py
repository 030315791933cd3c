"""The demos' transitions, as indices into observations that are stored once."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ding_trex import trees
from ding_trex.demos import Demos
from ding_trex.reward.layout import ObservationLayout
from ding_trex.subsampling import subsample_indices

_MAX_CHUNK_VALUES = 1 << 20
_MAX_IMAGE_CHUNK_VALUES = 1 << 22
_MAX_CHUNK_ROWS = 1 << 13
_RESOLUTIONS: dict[type[np.floating], float] = {np.float32: 1e-6, np.float64: 1e-13}


def split_into_chunks(row_count: int, layout: ObservationLayout) -> Iterator[slice]:
    """Split a batch into chunks that are small enough to encode at once.

    Args:
        row_count: The number of observations.
        layout: Gives the size of one observation.

    Returns:
        Consecutive slices that cover `range(row_count)`.
    """
    has_matrices = any(len(shape) > 1 for shape in layout.shapes.values())
    max_values = _MAX_IMAGE_CHUNK_VALUES if has_matrices else _MAX_CHUNK_VALUES
    size = min(max(1, max_values // math.prod(layout.encoded_shape)), _MAX_CHUNK_ROWS)
    return (slice(start, min(start + size, row_count)) for start in range(0, row_count, size))


class Transitions:
    """The steps of all episodes, numbered consecutively. An episode of one observation has one self-transition.

    Args:
        demos: The episodes.
        layout: Converts their observations to features.
        order: A permutation of the episodes. The default is the demos' order.
        dtype: The data type of vector features.

    Attributes:
        step_counts: (episodes,): the number of steps.
        starts: (episodes,): the index of the first step.
        ends: (episodes,): one more than the index of the last step.
        terminated: (episodes,): whether the last step is terminal.
        resolution: The relative variation below which a feature or a sum is constant, up to rounding error.
    """

    def __init__(
        self,
        demos: Demos,
        layout: ObservationLayout,
        order: np.ndarray | None = None,
        dtype: type[np.floating] = np.float32,
    ) -> None:
        order = np.arange(len(demos)) if order is None else order
        self.layout, self.dtype = layout, dtype
        self.resolution = _RESOLUTIONS[dtype]
        self.step_counts = np.maximum(demos.lengths[order] - 1, 1)
        self.ends = np.cumsum(self.step_counts)
        self.starts = self.ends - self.step_counts
        self.terminated = demos.get_terminated()[order]
        self._observations = demos.observations
        self._first_rows = demos.starts[order]
        self._has_next_row = demos.lengths[order] > 1

    def __len__(self) -> int:
        return int(self.ends[-1])

    def __getitem__(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `obs`, `next_obs` and `terminated` for an array of step indices."""
        episodes = self.get_episode_indices(steps)
        terminated = self.terminated[episodes] & (steps == self.ends[episodes] - 1)
        return self.get_obs(steps), self.get_next_obs(steps), terminated

    def get_episode_indices(self, steps: np.ndarray) -> np.ndarray:
        """Find the episode of each step.

        Args:
            steps: Step indices.

        Returns:
            An episode index per step.
        """
        return np.searchsorted(self.ends, steps, side="right")

    def get_obs(self, steps: np.ndarray) -> np.ndarray:
        """Get the observation before each step.

        Args:
            steps: Step indices.

        Returns:
            (steps, *encoded_shape).
        """
        return self._get_features(steps, is_next=False)

    def get_next_obs(self, steps: np.ndarray) -> np.ndarray:
        """Get the observation after each step.

        Args:
            steps: Step indices.

        Returns:
            (steps, *encoded_shape).
        """
        return self._get_features(steps, is_next=True)

    def get_initial_obs(self) -> np.ndarray:
        """Get each episode's first observation.

        Returns:
            (episodes, *encoded_shape).
        """
        return self.get_obs(self.starts)

    def get_final_nonterminal_obs(self) -> np.ndarray:
        """Get each episode's last observation, or the one before it if the episode terminated.

        Returns:
            (episodes, features).
        """
        return np.where(self.terminated[:, None], self.get_obs(self.ends - 1), self.get_next_obs(self.ends - 1))

    def iterate_chunks(self) -> Iterator[np.ndarray]:
        """Iterate over all steps in chunks that are small enough to encode at once.

        Returns:
            Arrays of step indices.
        """
        return (np.arange(chunk.start, chunk.stop) for chunk in split_into_chunks(len(self), self.layout))

    def subsample_steps(self, limit: int) -> np.ndarray:
        """Choose evenly spaced steps.

        Args:
            limit: The maximum number of steps.

        Returns:
            Step indices in ascending order.
        """
        return subsample_indices(len(self), limit)

    def sum_by_episode(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Sum a function of the steps over each episode.

        Args:
            function: Maps step indices to an array of shape (steps, ...).

        Returns:
            (episodes, ...), float64.
        """
        sums = None
        for steps in self.iterate_chunks():
            values = function(steps)
            episodes, first_indices = np.unique(self.get_episode_indices(steps), return_index=True)
            if sums is None:
                sums = np.zeros((len(self.step_counts), *values.shape[1:]))
            sums[episodes] += np.add.reduceat(values, first_indices, dtype=np.float64)
        return np.asarray(sums)

    def _get_features(self, steps: np.ndarray, *, is_next: bool) -> np.ndarray:
        episodes = self.get_episode_indices(steps)
        rows = self._first_rows[episodes] + steps - self.starts[episodes]
        if is_next:
            rows = rows + self._has_next_row[episodes]
        return self.layout.to_features(trees.take(self._observations, rows), self.dtype)
