"""The candidate terms from which the search starts."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from ding_trex.learning.config import EstimatorConfig
from ding_trex.learning.terms.feature_differences import compute_dissimilarity, find_difference_vectors
from ding_trex.learning.terms.feature_statistics import FeatureStatistics
from ding_trex.learning.terms.goal_estimate import build_goal_term, estimate_goal
from ding_trex.learning.terms.prior import TermPrior
from ding_trex.reward.basis import (
    BALL,
    BASIS_FUNCTIONS,
    CONSTANT,
    DISTANCE,
    EFFORT_PENALTY,
    LINEAR,
    MOTION_PENALTY,
    PROXIMITY,
    RING,
    SQUARED_DISTANCE,
    SQUARED_RING,
    THRESHOLD,
    BasisFunction,
)
from ding_trex.reward.inputs import AffineInput, Inputs, make_centred_inputs, scale_inputs
from ding_trex.reward.term_types import POTENTIAL, STEP, TERM_TYPES, TERMINAL, TermType
from ding_trex.reward.terms import Term
from ding_trex.reward.transitions import Transitions

_MAX_SAMPLE_ROWS = 512
_CENTRE_DISTANCE_QUANTILE = 0.9  # below 1, so that outliers do not become centres
_DISTANCES = (DISTANCE, SQUARED_DISTANCE)


class TermLibrary:
    """The candidate terms for one set of demos, and their prior. Nothing here depends on the ranking.

    Args:
        transitions: The demos.
        statistics: Their features' statistics.
        config: Gives the constants of the library and of the prior.

    Attributes:
        goal: (features,): the estimated goal.
        goal_term: The potential towards it.
        dissimilarity: (features, features), from `compute_dissimilarity`.
    """

    def __init__(self, transitions: Transitions, statistics: FeatureStatistics, config: EstimatorConfig) -> None:
        self.statistics, self.config = statistics, config.library
        self.goal = estimate_goal(transitions, statistics, config.library)
        self.goal_term = build_goal_term(statistics, self.goal)
        self.dissimilarity = compute_dissimilarity(statistics)
        self._difference_vectors = find_difference_vectors(statistics, self.dissimilarity, config.library)

        terminal_obs = transitions.get_next_obs(transitions.ends - 1)[transitions.terminated]
        has_terminations = len(terminal_obs) > 0
        self.prior = TermPrior(
            statistics, self.goal, self._difference_vectors, config.prior, has_terminations=has_terminations
        )
        self._types = [term_type for term_type in TERM_TYPES if term_type is not TERMINAL or has_terminations]
        self._step_sample, self._terminal_sample = _subsample_rows(statistics.sample), _subsample_rows(terminal_obs)

        # By convention, two or three adjacent features may be the coordinates of one vector.
        non_binary = set(statistics.non_binary)
        windows = (range(start, start + size) for size in (2, 3) for start in statistics.non_binary)
        self._vectors = [list(window) for window in windows if non_binary.issuperset(window)]

    def generate_fixed_terms(self) -> Iterator[Term]:
        """Generate the terms whose only parameter is their weight.

        Returns:
            Constants, features, distances from the origin or the estimated goal, and control costs.
        """
        statistics = self.statistics
        is_moving = statistics.is_usable & (statistics.rms_difference > 0)
        yield from self._make_terms((), [CONSTANT])
        for feature in np.flatnonzero(statistics.is_usable).tolist():
            yield from self._make_terms((AffineInput(feature),), [LINEAR])
            if is_moving[feature]:
                yield self._make_control_cost(MOTION_PENALTY, [feature])
        for features in [*([feature] for feature in statistics.non_binary), *self._vectors]:
            yield from self._make_terms(make_centred_inputs(features, statistics.origin), _DISTANCES)
            yield Term(POTENTIAL, DISTANCE, make_centred_inputs(features, self.goal))
        # Standardised pairs of any two features, for observations that do not follow the convention of adjacency.
        if len(statistics.non_binary) <= self.config.max_features_for_all_pairs:
            for pair in combinations(statistics.non_binary, 2):
                first, second = make_centred_inputs(pair, self.goal)
                std_ratio = float(statistics.std[first.feature] / statistics.std[second.feature])
                yield Term(POTENTIAL, DISTANCE, (first, second._replace(scale=std_ratio)))
        for basis, mask in (
            (MOTION_PENALTY, is_moving),
            (MOTION_PENALTY, is_moving & statistics.is_velocity),
            (EFFORT_PENALTY, is_moving & statistics.is_velocity),
            (EFFORT_PENALTY, is_moving & statistics.is_high_bandwidth),
        ):
            if mask.any():
                yield self._make_control_cost(basis, np.flatnonzero(mask).tolist())

    def generate_parametric_terms(self) -> Iterator[Term]:
        """Generate the terms that have a centre, a radius or a second feature.

        Returns:
            The standard candidates, and then those from each registered basis function's `propose_inputs`.
        """
        statistics, config = self.statistics, self.config
        uses_fine_grid = len(statistics.non_binary) <= config.max_features_for_fine_grid
        quantiles = config.knot_quantiles if uses_fine_grid else config.knot_quantiles[1::2]
        for inputs in self._difference_vectors:
            yield from self.generate_radial_terms(inputs, config.ball_fractions)
            yield from self.generate_distance_functions(inputs, [RING]) if len(inputs) > 1 else ()
        for feature in statistics.non_binary:
            steepness = float(config.threshold_steepness / statistics.std[feature])
            for knot in dict.fromkeys(np.quantile(self._step_sample[:, feature], quantiles).tolist()):
                yield from self.generate_radial_terms((AffineInput(feature, centre=knot),), config.ball_fractions[1:])
                thresholds = self._make_terms((AffineInput(feature, centre=knot, scale=steepness),), [THRESHOLD])
                yield from filter(self.is_identifiable, thresholds)
            inputs = make_centred_inputs([feature], statistics.origin)
            yield from self.generate_radial_terms(inputs, config.ball_fractions)
        for features in self._vectors:
            inputs = make_centred_inputs(features, statistics.origin)
            yield from self.generate_radial_terms(inputs, config.ball_fractions)
            yield from self.generate_distance_functions(inputs, [RING])
            for centre in self._choose_centres(features) if uses_fine_grid else ():
                yield from self.generate_radial_terms(make_centred_inputs(features, centre), config.ball_fractions[1:2])
        for basis in BASIS_FUNCTIONS:
            for inputs in basis.propose_inputs(statistics.sample, statistics.non_binary):
                yield from filter(self.is_identifiable, self._make_terms(inputs, [basis]))

    def generate_radial_terms(
        self, inputs: Inputs, ball_fractions: Sequence[float], term_type: TermType | None = None
    ) -> Iterator[Term]:
        """Generate the radial terms on some inputs.

        Args:
            inputs: The coordinates of a vector.
            ball_fractions: For each ball, the fraction of the observations that it contains.
            term_type: The only type to generate. By default, all.

        Returns:
            The distance, its square and the balls.
        """
        yield from self._make_terms(inputs, _DISTANCES, term_type)
        for term in self._make_terms(inputs, [BALL], term_type):
            yield from self._scale_to_fractions(term, ball_fractions)

    def generate_distance_functions(
        self, inputs: Inputs, rings: Sequence[BasisFunction] = (RING, SQUARED_RING)
    ) -> Iterator[Term]:
        """Generate the step terms that are functions of a distance, other than balls.

        Args:
            inputs: The coordinates of a vector.
            rings: The basis functions of the rings.

        Returns:
            Proximities and rings of several radii.
        """
        yield from self._scale_to_fractions(Term(STEP, PROXIMITY, inputs), self.config.proximity_fractions)
        for basis in rings:
            yield from self._scale_to_fractions(Term(STEP, basis, inputs), self.config.ring_fractions)

    def is_identifiable(self, term: Term) -> bool:
        """Test whether the demos determine a term's weight. The tail of an indicator fits any height.

        Args:
            term: A candidate.

        Returns:
            False for an indicator or a ring that has sampled observations on only one side of its boundary.
        """
        if not has_boundary(term.basis):
            return True
        is_inside = term.basis.is_inside(self._sample_inputs(term))
        return bool(is_inside.any() and not is_inside.all())

    def _scale_to_fractions(self, term: Term, fractions: Sequence[float]) -> Iterator[Term]:
        """Rescale a radial term so that its unit ball contains each fraction of the observations."""
        squared_norms = np.sort(np.square(self._sample_inputs(term)).sum(axis=0))
        radii = {math.sqrt(squared_norms[int(fraction * len(squared_norms))]) for fraction in fractions}
        return (term._replace(inputs=scale_inputs(term.inputs, 1 / radius)) for radius in sorted(radii - {0}))

    def _sample_inputs(self, term: Term) -> np.ndarray:
        rows = self._terminal_sample if term.type is TERMINAL else self._step_sample
        return np.array(
            [affine.scale * (rows[:, affine.feature] - rows[:, affine.other] - affine.centre) for affine in term.inputs]
        )

    def _make_terms(
        self, inputs: Inputs, basis_functions: Sequence[BasisFunction], only_type: TermType | None = None
    ) -> list[Term]:
        """Return a term for each basis function in each type for which it has a prior cost."""
        return [
            Term(term_type, basis, inputs)
            for term_type in self._types
            for basis in basis_functions
            if term_type in basis.prior_costs and only_type in (None, term_type)
        ]

    def _make_control_cost(self, basis: BasisFunction, features: list[int]) -> Term:
        rms = self.statistics.rms_difference
        inputs = (AffineInput(feature, scale=float(1 / rms[feature]), is_difference=True) for feature in features)
        return Term(STEP, basis, tuple(inputs))

    def _choose_centres(self, features: list[int]) -> np.ndarray:
        """Choose observations that cover a vector's range, by a robust farthest-point traversal."""
        points, rows, squared_distances = self._step_sample[:, features], [0], np.inf
        for _ in range(self.config.centre_count - 1):
            squared_distances = np.minimum(squared_distances, np.square(points - points[rows[-1]]).sum(axis=1))
            rows.append(int(np.argsort(squared_distances)[int(_CENTRE_DISTANCE_QUANTILE * len(points))]))
        return self._step_sample[rows]


def has_boundary(basis: BasisFunction) -> bool:
    """Test whether the scale of a basis function's inputs sets a boundary, and is therefore a parameter.

    Args:
        basis: Any basis function.

    Returns:
        Whether it is an indicator or a ring.
    """
    return basis.is_indicator or basis in (RING, SQUARED_RING)


def _subsample_rows(rows: np.ndarray) -> np.ndarray:
    """Take every k-th row, and append a column of zeros for the index `NO_FEATURE`."""
    return np.pad(rows[:: 1 + len(rows) // _MAX_SAMPLE_ROWS].astype(float), ((0, 0), (0, 1)))
