"""Detection of episodes that a reward was fitted on, from the sample of training transitions that it stores."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ding_trex.demos import Demos, select_features
from ding_trex.reward.model import Reward
from ding_trex.reward.transitions import Transitions

_MIN_DISTINCT_FRACTION = 0.5  # of the sample. Below it, as in a grid world, unrelated episodes share transitions
_MIN_MATCHED_FRACTION = 0.95  # of the sample, which may hold imputed outliers
_HASH_SEED = 0


@dataclass(frozen=True)
class TrainingOverlap:
    """How a set of episodes relates to a reward's training data.

    Attributes:
        status: `same` if they are the training episodes, `partial` if some contain a sampled training transition,
            `none` if none does, and `unknown` if the reward has no sample that identifies episodes.
        matched_episode_count: The number of episodes that contain a sampled transition. None if `unknown`.
    """

    status: Literal["same", "partial", "none", "unknown"]
    matched_episode_count: int | None = None


def detect_training_overlap(reward: Reward, demos: Demos) -> TrainingOverlap:
    """Search episodes for the training transitions that a reward stores.

    Args:
        reward: The reward. One from a TOML file, or for images or discrete states, stores none.
        demos: Episodes that match the reward's observations.

    Returns:
        The result of the search.
    """
    if not reward.sample:
        return TrainingOverlap("unknown")
    hashes, counts = np.unique(_hash_transitions(reward.sample["obs"], reward.sample["next_obs"]), return_counts=True)
    hashes = hashes[counts == 1]  # a transition that recurs, such as a state at rest, identifies no episode
    if len(hashes) < _MIN_DISTINCT_FRACTION * counts.sum():
        return TrainingOverlap("unknown")

    demos = select_features(demos, reward.feature_names)
    transitions = Transitions(demos, reward.layout, dtype=reward.sample["obs"].dtype.type)
    is_hash_matched, is_episode_matched = np.zeros(len(hashes), bool), np.zeros(len(demos), bool)
    for steps in transitions.iterate_chunks():
        step_hashes = _hash_transitions(transitions.get_obs(steps), transitions.get_next_obs(steps))
        indices = np.searchsorted(hashes, step_hashes).clip(max=len(hashes) - 1)
        is_match = hashes[indices] == step_hashes
        is_hash_matched[indices[is_match]] = True
        is_episode_matched[transitions.get_episode_indices(steps[is_match])] = True
    matched_count = int(is_episode_matched.sum())
    if is_hash_matched.mean() >= _MIN_MATCHED_FRACTION and len(demos) == reward.report.episodes:
        return TrainingOverlap("same", matched_count)
    return TrainingOverlap("partial" if matched_count else "none", matched_count)


def _hash_transitions(obs: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
    """Return a multilinear hash, modulo 2**64, of each row's bits."""
    words = np.ascontiguousarray(np.hstack([obs, next_obs])).view(np.uint32)
    return words @ np.random.default_rng(_HASH_SEED).integers(2**64, size=words.shape[1], dtype=np.uint64)
