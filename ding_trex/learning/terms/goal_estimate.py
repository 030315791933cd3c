"""A prior estimate of a goal state, from the demos' movements and without their ranking."""

import numpy as np

from ding_trex.learning.config import LibraryConfig
from ding_trex.learning.terms.feature_statistics import FeatureStatistics
from ding_trex.reward.basis import L1_DISTANCE
from ding_trex.reward.inputs import AffineInput
from ding_trex.reward.term_types import POTENTIAL
from ding_trex.reward.terms import Term
from ding_trex.reward.transitions import Transitions


def estimate_goal(transitions: Transitions, statistics: FeatureStatistics, config: LibraryConfig) -> np.ndarray:
    """Estimate each feature's value at the goal.

    A velocity is at rest. Any other feature is interpolated from its median initial value to its median final value,
    by how much the episodes agree on the direction of movement beyond chance (a shrunken sign test).

    Args:
        transitions: The demos.
        statistics: Their features' statistics.
        config: Gives the critical value of the sign test.

    Returns:
        (features,).
    """
    # Truncated episodes end at arbitrary states, so they are used only if too few episodes terminate.
    episodes = transitions.terminated if transitions.terminated.sum() > 1 else slice(None)
    initial = transitions.get_initial_obs()[episodes].astype(float)
    final = transitions.get_final_nonterminal_obs()[episodes].astype(float)
    chance_level = min(config.goal_drift_z_squared / len(initial), 0.5)
    agreement = ((np.mean(np.sign(final - initial), axis=0) ** 2 - chance_level) / (1 - chance_level)).clip(0)
    start = np.median(initial, axis=0)
    goal = start + agreement * (np.median(final, axis=0) - start)
    return statistics.round_to_origin(np.where(statistics.is_velocity, statistics.origin, goal))


def build_goal_term(statistics: FeatureStatistics, goal: np.ndarray) -> Term:
    """Build the potential term for the L1 distance from a goal, with each feature divided by its typical range.

    Args:
        statistics: The features' statistics.
        goal: (features,).

    Returns:
        A term with one input per non-binary feature.
    """
    ranges = np.maximum(statistics.std, (statistics.high - statistics.low) / 4)
    inputs = (AffineInput(index, centre=float(goal[index]), scale=1 / ranges[index]) for index in statistics.non_binary)
    return Term(POTENTIAL, L1_DISTANCE, tuple(inputs))
