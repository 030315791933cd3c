"""How a basis function f becomes the reward of a transition (s, s').

STEP        r = f(s')
POTENTIAL   r = f(s') - f(s), and 0 on a terminal step: potential-based shaping with a discount of 1
TERMINAL    r = f(s') on a terminal step, and otherwise 0
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from ding_trex.reward.transitions import Transitions

_CHUNK_STEPS = 512

TermFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps `obs` and `next_obs`, each (steps, features), to one or more functions' values, (functions, steps)."""


class TermEvaluator(Protocol):
    """The basis functions of several terms of one type. `TermTable` implements it."""

    final_potential_only: np.ndarray
    """(terms,): `Term.final_potential_only` of each term."""

    def __len__(self) -> int: ...

    def evaluate_blocks(self, obs: np.ndarray, next_obs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Evaluate the basis functions, one block of terms at a time.

        Args:
            obs: (steps, features).
            next_obs: (steps, features).

        Returns:
            For each block, the indices of its terms and their values, (terms in the block, steps).
        """


class TermType(ABC):
    """A rule that turns a basis function into rewards. The instances are singletons.

    Attributes:
        name: The value of `type` in a term that is printed, stored or given.
        uses_termination: Whether the reward depends on `terminated`.
    """

    name: str
    uses_termination = True

    @abstractmethod
    def add_rewards(
        self, rewards: np.ndarray, function: TermFunction, obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray
    ) -> None:
        """Add the rewards of a batch of transitions to `rewards`.

        Args:
            rewards: (functions, steps), updated in place.
            function: The terms of this type, or weighted sums of them.
            obs: (steps, features).
            next_obs: (steps, features).
            terminated: (steps,), boolean.
        """

    @abstractmethod
    def sum_over_episodes(self, terms: TermEvaluator, transitions: Transitions, stride: int) -> np.ndarray:
        """Sum the unweighted reward of each term over each episode.

        Args:
            terms: Terms of this type.
            transitions: The episodes.
            stride: A sum over all steps may be estimated from one step in `stride`. With 1 it is exact.

        Returns:
            (terms, episodes).
        """

    def count_occurrences(self, transitions: Transitions) -> np.ndarray | None:
        """Count how often a constant term of this type is added in each episode.

        Args:
            transitions: The episodes.

        Returns:
            (episodes,), or None if a constant has no effect.
        """
        return None

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def __reduce__(self) -> tuple[Any, ...]:
        return get_term_type, (self.name,)


class StepType(TermType):
    """The basis function on every step."""

    name = "step"
    uses_termination = False

    def add_rewards(
        self, rewards: np.ndarray, function: TermFunction, obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray
    ) -> None:
        """Add f(s')."""
        rewards += function(obs, next_obs)

    def sum_over_episodes(self, terms: TermEvaluator, transitions: Transitions, stride: int) -> np.ndarray:
        """Sum over evenly spaced steps of each episode, and scale the sum to the episode's length."""
        sample_counts = -(-transitions.step_counts // stride)
        sample_ends = np.cumsum(sample_counts)
        sample_starts = sample_ends - sample_counts
        steps_per_sample = transitions.step_counts / sample_counts
        sums = np.zeros((len(sample_counts), len(terms)))
        for start in range(0, sample_ends[-1], _CHUNK_STEPS):
            samples = np.arange(start, min(start + _CHUNK_STEPS, sample_ends[-1]))
            episodes = np.searchsorted(sample_ends, samples, side="right")
            offsets = (samples - sample_starts[episodes] + 0.5) * steps_per_sample[episodes]
            steps = transitions.starts[episodes] + offsets.astype(int)
            first, stop = episodes[0], episodes[-1] + 1
            membership = (episodes[:, None] == np.arange(first, stop)).astype(np.float32)
            for indices, values in terms.evaluate_blocks(transitions.get_obs(steps), transitions.get_next_obs(steps)):
                sums[first:stop, indices] += (values @ membership).T
        return sums.T * steps_per_sample

    def count_occurrences(self, transitions: Transitions) -> np.ndarray:
        """Return the number of steps in each episode."""
        return transitions.step_counts


class PotentialType(TermType):
    """The difference of the basis function over a step."""

    name = "potential"

    def add_rewards(
        self, rewards: np.ndarray, function: TermFunction, obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray
    ) -> None:
        """Add f(s') - f(s), except on terminal steps, whose s' often shows a collision and not progress."""
        observations = np.concatenate([obs, next_obs])
        potentials = function(observations, observations)
        rewards += np.where(terminated, 0, potentials[:, len(obs) :] - potentials[:, : len(obs)])

    def sum_over_episodes(self, terms: TermEvaluator, transitions: Transitions, stride: int) -> np.ndarray:
        """Return the telescoped sum: the final potential minus the initial one."""
        initial, final = transitions.get_initial_obs(), transitions.get_final_nonterminal_obs()
        subtracts_initial = ~terms.final_potential_only[:, None]
        return _evaluate_terms(terms, final, final) - subtracts_initial * _evaluate_terms(terms, initial, initial)


class TerminalType(TermType):
    """The basis function on a step that terminates the episode. Truncation does not count."""

    name = "terminal"

    def add_rewards(
        self, rewards: np.ndarray, function: TermFunction, obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray
    ) -> None:
        """Add f(s') on terminal steps."""
        if terminated.any():
            rewards[:, terminated] += function(obs[terminated], next_obs[terminated])

    def sum_over_episodes(self, terms: TermEvaluator, transitions: Transitions, stride: int) -> np.ndarray:
        """Return the value on the last step of each terminated episode, and 0 for the others."""
        obs, next_obs, _ = transitions[transitions.ends - 1]
        return _evaluate_terms(terms, obs, next_obs) * transitions.terminated

    def count_occurrences(self, transitions: Transitions) -> np.ndarray:
        """Return whether each episode terminated."""
        return transitions.terminated


STEP = StepType()
POTENTIAL = PotentialType()
TERMINAL = TerminalType()
TERM_TYPES: tuple[TermType, ...] = (STEP, POTENTIAL, TERMINAL)


def get_term_type(name: str) -> TermType:
    """Look up a term type.

    Args:
        name: Its stored name.

    Returns:
        The singleton.

    Raises:
        KeyError: No term type has that name.
    """
    return {term_type.name: term_type for term_type in TERM_TYPES}[name]


def _evaluate_terms(terms: TermEvaluator, obs: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
    values = np.empty((len(terms), len(obs)))
    for indices, block in terms.evaluate_blocks(obs, next_obs):
        values[indices] = block
    return values
