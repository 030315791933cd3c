"""The schedule of feedback rounds: when each is due, and how many labels and episodes it has.

For a budget of N labels, of which N0 are collected before training, round k of 0, ..., K has

    due step = step_limit * last_round_step_fraction * (k / K)^round_spacing_exponent,
    cumulative label count = round(N0 + (N - N0) k / K).
"""

import math
from dataclasses import dataclass

import numpy as np

from ding_trex.feedback.config import DEFAULT_FEEDBACK_CONFIG, FeedbackConfig


@dataclass(frozen=True, eq=False)
class Schedule:
    """The rounds of one run.

    Attributes:
        due_steps: The environment step at which each round is due. The first is 0.
        cumulative_label_counts: The total number of labels at the end of each round.
    """

    due_steps: np.ndarray
    cumulative_label_counts: np.ndarray

    @classmethod
    def create(
        cls, comparisons: int, step_limit: float, *, ranked: bool, config: FeedbackConfig = DEFAULT_FEEDBACK_CONFIG
    ) -> "Schedule":
        """Divide a label budget among rounds.

        Args:
            comparisons: The label budget, at least 1.
            step_limit: The run's total number of environment steps.
            ranked: Whether the run starts from ranked demos. If so, round 0 has no queries.
            config: The number, size and spacing of the rounds.

        Returns:
            The schedule.
        """
        initial_count = 0 if ranked else math.ceil(config.initial_query_fraction * comparisons)
        remaining_count = comparisons - initial_count
        later_round_count = min(config.max_round_count, math.ceil(remaining_count / config.queries_per_round))
        fractions = np.linspace(0, 1, later_round_count + 1)
        return cls(
            due_steps=compute_due_steps(step_limit, later_round_count, config),
            cumulative_label_counts=np.round(initial_count + remaining_count * fractions).astype(int),
        )

    def count_due_labels(self, env_step: int) -> int:
        """Count the labels of all rounds that are due.

        Args:
            env_step: The number of environment steps so far.

        Returns:
            The total number of labels that the run should have before it collects more steps.
        """
        return int(self.cumulative_label_counts[self.due_steps <= env_step][-1])

    def get_next_round_step(self, env_step: int) -> int | None:
        """Return the step at which the next round is due.

        Args:
            env_step: The number of environment steps so far.

        Returns:
            The first due step after `env_step`, or None if no round is left.
        """
        return next((math.ceil(due_step) for due_step in self.due_steps if due_step > env_step), None)


def compute_due_steps(
    step_limit: float, later_round_count: int, config: FeedbackConfig = DEFAULT_FEEDBACK_CONFIG
) -> np.ndarray:
    """Distribute rounds over a run.

    Args:
        step_limit: The run's total number of environment steps.
        later_round_count: The number of rounds after the first, which is due at step 0.
        config: The spacing of the rounds.

    Returns:
        (later_round_count + 1,): the environment step at which each round is due.
    """
    fractions = np.linspace(0, 1, later_round_count + 1)
    return step_limit * config.last_round_step_fraction * fractions**config.round_spacing_exponent


def count_start_states(query_count: int, config: FeedbackConfig = DEFAULT_FEEDBACK_CONFIG) -> int:
    """Count the start states that give a round enough candidate pairs, with two rollouts from each.

    Args:
        query_count: The number of queries in the round.
        config: The limits on the number of start states.

    Returns:
        The number of start states.
    """
    proportional_count = query_count / config.queries_per_start_state
    limit = config.max_start_states_per_sqrt_query * math.sqrt(query_count)
    return max(config.min_start_states, math.ceil(min(proportional_count, limit)))
