"""Restricts a learned terminal penalty to terminations like those in the demos.

If every demo termination is a crash, the ranking cannot distinguish a penalty for crashing from one for terminating.
The latter would also penalise a success. A crash exceeds a bound on some feature, such as a wall's position, so the
penalty is cancelled inside the box that these bounds form.
"""

from dataclasses import dataclass

import numpy as np

from ding_trex.learning.heuristics.base import HEURISTICS, FormulaDraft, RewardHeuristic
from ding_trex.learning.terms.feature_statistics import FeatureStatistics
from ding_trex.reward.basis import BOX, Product
from ding_trex.reward.inputs import AffineInput, Inputs
from ding_trex.reward.term_types import TERMINAL
from ding_trex.reward.terms import TERMINAL_CONSTANT, Term


@dataclass(frozen=True)
class TerminalSupport(RewardHeuristic):
    """Cancels the learned terminal terms in states that are within all bounds at which the demos terminate."""

    name = "terminal_support"
    order = 75

    max_exceeding_fraction: float = 0.15
    """The largest fraction of the non-terminal steps that may exceed a bound, if the bounds explain termination."""
    max_singleton_fraction: float = 0.1
    """The largest fraction of the terminations that may be alone at their bound. It is the Good-Turing estimate of
    the probability that a further demo would terminate at none of the bounds."""
    margin: float = 0.1
    """Each bound is moved by this fraction of its distance towards the feature's median."""
    steepness: float = 4
    """The input scale of the sigmoid, per margin."""

    def apply(self, draft: FormulaDraft) -> None:
        """Add the negative of each learned terminal term, gated by the box, if the mean terminal reward is negative."""
        transitions, average = draft.transitions, draft.average
        if average.coefficients.get(TERMINAL_CONSTANT, 0) >= 0:
            return
        terminal_obs = transitions.get_next_obs(transitions.ends - 1)[transitions.terminated]
        if bounds := self._find_bounds(terminal_obs, draft.statistics):
            for term, weight in average.compute_weights().items():
                if term.type is TERMINAL:
                    basis = Product(BOX, term.basis, len(bounds)) if term.inputs else BOX
                    draft.add_terms({Term(TERMINAL, basis, bounds + term.inputs): -weight})

    def _find_bounds(self, terminal_obs: np.ndarray, statistics: FeatureStatistics) -> Inputs:
        """Assign each termination to the feature and direction in which it is most extreme. Return () on failure."""
        features = np.flatnonzero(statistics.is_usable)
        if not len(features):
            return ()
        signs = np.repeat([1, -1], len(features))
        features = np.tile(features, 2)
        terminal, others = terminal_obs[:, features] * signs, statistics.sample[:, features] * signs
        ordered = np.sort(others, axis=0)
        medians = ordered[len(ordered) // 2]
        ranks = np.transpose([np.searchsorted(*columns) for columns in zip(ordered.T, terminal.T, strict=True)])
        tie_breakers = np.tanh((terminal - ordered[-1]) / statistics.std[features]) / 2
        assignments = (ranks + tie_breakers).argmax(axis=1)
        sides, counts = np.unique(assignments, return_counts=True)
        limits = np.array([terminal[assignments == side, side].min() for side in sides])
        margins = self.margin * (limits - medians[sides])
        exceeding_fraction = (others[:, sides] >= limits - margins).any(axis=1).mean()
        singleton_fraction = np.sum(counts == 1) / len(terminal)
        if exceeding_fraction > self.max_exceeding_fraction or singleton_fraction > self.max_singleton_fraction:
            return ()
        centres, scales = signs[sides] * (limits - margins), signs[sides] * self.steepness / margins
        return tuple(
            AffineInput(feature, centre=centre, scale=scale)
            for feature, centre, scale in zip(features[sides].tolist(), centres.tolist(), scales.tolist(), strict=True)
        )


HEURISTICS.register(TerminalSupport())
