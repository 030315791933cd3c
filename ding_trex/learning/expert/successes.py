"""Decides whether a ranking shows successes to which its fitted reward gives no gradient."""

import numpy as np

from ding_trex.demos import SUCCESS_SOURCE, Ranking, ScoreRanking
from ding_trex.learning.expert.config import ExpertConfig
from ding_trex.learning.training_data import TrainingData
from ding_trex.reward.model import Reward
from ding_trex.reward.term_types import STEP, TERMINAL


def find_timed_successes(data: TrainingData, reward: Reward, config: ExpertConfig) -> np.ndarray:
    """Find the successes of a task whose reward only prefers an early termination, such as -1 on each step.

    Args:
        data: The ranked demos.
        reward: The reward that was fitted to them.
        config: The modelling constants.

    Returns:
        (episodes,): true for each episode that terminated. All false if the reward is of another kind.
    """
    importance = sum(
        term.importance or 0
        for term in reward.formula.terms
        if term.is_constant and ((term.type is STEP and term.weight < 0) or (term.type is TERMINAL and term.weight > 0))
    )
    return data.transitions.terminated & (reward.report.beats_chance and importance >= config.min_time_importance)


def find_sparse_successes(ranking: Ranking, config: ExpertConfig) -> tuple[np.ndarray, np.ndarray]:
    """Find the best episodes of a ranking by success flags, or of one in which most episodes tie for the worst score.

    Args:
        ranking: The preferences.
        config: The modelling constants.

    Returns:
        Two masks of shape (episodes,): the successes, and the episodes with the worst score. Both are all false if the
        ranking is of another kind.
    """
    for source in ranking.sources:
        if not (isinstance(source, ScoreRanking) and source.pair_count):
            continue
        scores = np.sort(source.scores[source.comparison_counts > 0])
        is_failure = source.scores == scores[0]
        if source.source == SUCCESS_SOURCE or is_failure.sum() >= config.min_failure_fraction * len(scores):
            min_score = scores[-config.graded_success_count :][0]
            return (source.scores >= min_score) & ~is_failure, is_failure
    return np.zeros(ranking.episode_count, bool), np.zeros(ranking.episode_count, bool)
