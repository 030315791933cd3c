"""The rewards of recorded episodes, per step and per term, computed in chunks of bounded size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ding_trex import trees
from ding_trex.demos import Demos, select_features
from ding_trex.reward.model import Reward
from ding_trex.reward.transitions import split_into_chunks


class StepChunk(NamedTuple):
    """Consecutive environment steps. Each attribute has one entry per step on its last axis.

    Attributes:
        episode_indices: The index of the step's episode.
        step_indices: The index of the step in its episode.
        terminals: Whether the step is the last of an episode that terminated.
        timeouts: Whether it is the last of any other episode.
        next_obs_missing: Whether the source lacks the observation after the step.
        contributions: (rows, steps): the reward from each of `Reward.rows`.
        progress: The progress after the step, or None if the reward has no progress component.
    """

    episode_indices: np.ndarray
    step_indices: np.ndarray
    terminals: np.ndarray
    timeouts: np.ndarray
    next_obs_missing: np.ndarray
    contributions: np.ndarray
    progress: np.ndarray | None

    @property
    def rewards(self) -> np.ndarray:
        """The reward of each step."""
        return self.contributions.sum(axis=0)


def iterate_steps(reward: Reward, demos: Demos) -> Iterator[StepChunk]:
    """Evaluate a reward on every environment step, in order. A missing `next_obs` is replaced by `obs`.

    Args:
        reward: The reward.
        demos: Episodes, which need no ranking.

    Yields:
        Chunks with `demos.steps.sum()` steps in total.

    Raises:
        TrexError: The observations do not match the reward's, or a term is undefined on a step.
    """
    demos = select_features(demos, reward.feature_names)
    step_counts, terminated = demos.steps, demos.get_terminated()
    ends = np.cumsum(step_counts)
    for chunk in split_into_chunks(int(ends[-1]), reward.layout):
        steps = np.arange(chunk.start, chunk.stop)
        episodes = np.searchsorted(ends, steps, side="right")
        step_indices = steps - ends[episodes] + step_counts[episodes]
        is_last = steps == ends[episodes] - 1
        terminals = is_last & terminated[episodes]
        has_next_obs = step_indices + 1 < demos.lengths[episodes]
        rows = demos.starts[episodes] + step_indices
        obs, next_obs = trees.take(demos.observations, rows), trees.take(demos.observations, rows + has_next_obs)
        contributions = np.reshape(list(reward.decompose(obs, next_obs, terminals).values()), (-1, len(steps)))
        progress = reward.compute_progress(next_obs, terminals) if reward.progress else None
        yield StepChunk(episodes, step_indices, terminals, is_last & ~terminals, ~has_next_obs, contributions, progress)


class SumOfSquares:
    """Accumulates the squared rewards of all steps, and of the terminal steps.

    Attributes:
        terminal_step_count: The number of terminal steps so far.
    """

    def __init__(self) -> None:
        self.terminal_step_count = 0
        self._total = self._terminal_total = 0.0

    def add_chunk(self, chunk: StepChunk) -> None:
        """Add steps to the sums.

        Args:
            chunk: The steps.
        """
        squares = chunk.rewards**2
        self.terminal_step_count += int(chunk.terminals.sum())
        self._total += float(squares.sum())
        self._terminal_total += float(squares[chunk.terminals].sum())

    @property
    def terminal_fraction(self) -> float:
        """The terminal steps' fraction of the sum. It is 0 if every reward is 0."""
        return self._terminal_total / (self._total or 1)
