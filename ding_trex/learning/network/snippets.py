"""The training pairs of T-REX, as ranges of steps."""

from dataclasses import dataclass

import numpy as np

from ding_trex.demos import Ranking
from ding_trex.reward.options import FitOptions

_EPISODE_STRIDE_RANGE = (3, 7)  # steps, with the upper bound excluded


@dataclass(frozen=True)
class Snippets:
    """Pairs of snippets, with the worse one first.

    Attributes:
        episodes: (pairs, 2): the episode indices.
        start: (pairs, 2): the first step, counted within the episode.
        stop: (pairs, 2): one more than the last step.
        stride: (pairs,): the divisor of the scores, which equals keeping one step in `stride` in expectation.
    """

    episodes: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    stride: np.ndarray

    def __len__(self) -> int:
        return len(self.episodes)


def sample_snippets(
    step_counts: np.ndarray, ranking: Ranking, options: FitOptions, rng: np.random.Generator
) -> Snippets:
    """Sample pairs of snippets of equal length, in which the better snippet starts no earlier than the worse one.

    Args:
        step_counts: (episodes,): the number of steps of each episode.
        ranking: The preferences, of which there is at least one.
        options: Gives the numbers of pairs and the snippet lengths.
        rng: The source of randomness.

    Returns:
        `num_snippets` pairs of snippets, then `num_trajs` pairs of whole episodes. A pair with an episode shorter than
        `min_snippet_length` also consists of whole episodes.
    """
    pair_count = options.num_snippets + options.num_trajs
    episodes = ranking.sample(pair_count, rng)
    episode_lengths = step_counts[episodes]
    shorter_length = episode_lengths.min(axis=1)
    max_length = np.minimum(options.max_snippet_length, shorter_length)
    length = rng.integers(np.minimum(options.min_snippet_length, max_length), max_length + 1)
    worse_start = rng.integers(0, shorter_length - length + 1)
    better_start = rng.integers(worse_start, episode_lengths[:, 1] - length + 1)
    start = np.stack([worse_start, better_start], axis=1)

    is_downsampled = np.arange(pair_count) >= options.num_snippets
    is_whole = (is_downsampled | (shorter_length < options.min_snippet_length))[:, None]
    return Snippets(
        episodes,
        start=np.where(is_whole, 0, start),
        stop=np.where(is_whole, episode_lengths, start + length[:, None]),
        stride=np.where(is_downsampled, rng.integers(*_EPISODE_STRIDE_RANGE, size=pair_count), 1),
    )
