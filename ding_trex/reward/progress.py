"""The progress component: a potential that estimates how much of the way to the demos' goal a state has covered.

The demos are stored as line segments in feature space. Each point x of a segment has a cost-to-go T(x), in steps. A
state's cost-to-go is that of the cheapest way to join a demo and follow it, and its progress P is normalised so that a
typical initial state has 0 and the goal has 1:

    T(s) = min over segments of T(x) + distance_cost * d(s, x),    x = the segment's point nearest to s
    P(s) = 1 - T(s) / initial_cost
    r = weight * (P(s') - P(s)), or on a terminal step from -weight / 2 for a failure to 2 * weight at the goal

d is a weighted Euclidean distance, with one weight vector per segment. P has no local maximum except the demos' final
states. The difference is undiscounted, so under a discount below 1 it rewards early progress.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

_SECTION = "progress"
_GOAL_BOUND_KEY = f"{_SECTION}.goal_bound"
_CHUNK_ROWS = 128  # keeps the (rows, segments) arrays in the CPU's cache
_GOAL_BONUS = 2.0  # in units of progress. Under a discount, it is also the incentive to finish early
_FAILURE_PENALTY = 0.5  # in units of progress


def split_rows(row_count: int) -> list[slice]:
    """Split a batch into the chunks that `DemoPaths.project_points` is fastest on."""
    return [slice(start, start + _CHUNK_ROWS) for start in range(0, row_count, _CHUNK_ROWS)]


@dataclass(frozen=True, eq=False)
class FeatureScaler:
    """Selects features, and maps the demos' range of each to [-1, 1]. The fields are stored.

    Attributes:
        columns: (dimensions,): the indices of the selected features.
        centre: (dimensions,): the midpoint of each range.
        radius: (dimensions,): half of each range.
    """

    columns: np.ndarray
    centre: np.ndarray
    radius: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Map (rows, features) to (rows, dimensions), float32. An excess e over the range becomes asinh(e)."""
        scaled = (features[:, self.columns] - self.centre) / self.radius
        clipped = scaled.clip(-1, 1)
        return (clipped + np.arcsinh(scaled - clipped)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class DemoPaths:
    """Line segments with a cost-to-go, in the space of a `FeatureScaler`. The fields are stored.

    Attributes:
        starts: (segments, dimensions).
        ends: (segments, dimensions).
        metric: (segments, dimensions): the weight of each squared difference in the distance to a segment.
        costs: (2, segments): the cost-to-go of the starts and of the ends, in steps.
        distance_cost: The number of steps that one unit of distance costs, a scalar.
    """

    starts: np.ndarray
    ends: np.ndarray
    metric: np.ndarray
    costs: np.ndarray
    distance_cost: np.ndarray

    def compute_cost_to_go(self, points: np.ndarray) -> np.ndarray:
        """Estimate the number of steps to the goal.

        Args:
            points: (rows, dimensions), float32.

        Returns:
            (rows,), float64.
        """
        result = np.empty(len(points))
        for rows in split_rows(len(points)):
            distances, costs = self.project_points(points[rows])
            result[rows] = (costs + self.distance_cost * distances).min(axis=1)
        return result

    def project_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find the nearest position on each segment.

        Args:
            points: (rows, dimensions), float32.

        Returns:
            The distance to that position and its cost-to-go, each (rows, segments).
        """
        distance_coefficients, projection_coefficients, squared_lengths = self._coefficients
        start_costs, end_costs = self.costs.astype(np.float32)
        points = points.astype(float)  # in float32, cancellation would make the result depend on the batch size
        affine = np.column_stack([points, np.ones(len(points))])
        squared_distances = np.column_stack([points**2, affine]) @ distance_coefficients
        projections = affine @ projection_coefficients
        fractions = projections.clip(0, 1)
        squared_distances += squared_lengths * fractions * (fractions - 2 * projections)
        return np.sqrt(np.abs(squared_distances)), start_costs + fractions * (end_costs - start_costs)

    @cached_property
    def _coefficients(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The coefficients of the squared distance to each start and of the projection, and the squared lengths."""
        starts, metric = self.starts.astype(float), self.metric.astype(float)
        directions = self.ends - starts
        squared_lengths = (metric * directions**2).sum(axis=1)
        gradients = metric * directions / np.maximum(squared_lengths, 1e-12)[:, None]
        distance = np.column_stack([metric, -2 * metric * starts, (metric * starts**2).sum(axis=1)])
        projection = np.column_stack([gradients, -(gradients * starts).sum(axis=1)])
        return distance.T.copy(), projection.T.copy(), squared_lengths


@dataclass(frozen=True, eq=False)
class ProgressComponent:
    """A `RewardComponent` that rewards the change of progress, and a termination at the goal.

    Attributes:
        scaler: Converts features to the space of `paths`.
        paths: The successful demos, without their terminal observations, which other states may resemble.
        terminal_states: Those observations, as segments of length 0. None if the demos do not terminate, in which case
            every termination is penalised.
        initial_cost: The cost-to-go of a typical initial state, in steps.
        goal_threshold: The progress above which a termination is rewarded, and below which it is penalised.
        weight: The sum of the rewards from a progress of 0 to 1.
        member_count: The size of the reward's ensemble. All members are equal.
        goal_bound: (dimensions + 1,): a and b of the half-space a . x > b in which every termination is an arrival,
            or None if the demos show no such bound.
        suits_pursuit: Whether a run starts on the pursuit reward. It does not affect `evaluate`.
    """

    scaler: FeatureScaler
    paths: DemoPaths
    terminal_states: DemoPaths | None
    initial_cost: float
    goal_threshold: float
    weight: float
    member_count: int
    goal_bound: np.ndarray | None = None
    suits_pursuit: bool = False

    module = None
    uses_termination = True
    uses_previous_observation = True

    @classmethod
    def from_state(cls, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> "ProgressComponent":
        """Restore a component.

        Args:
            manifest: A reward's manifest, with the entry from `get_state`.
            arrays: A reward's arrays.

        Returns:
            The component.
        """

        def restore_part(name: str, part_class: Any) -> Any:
            return part_class(*(arrays[f"{_SECTION}.{name}.{field.name}"] for field in fields(part_class)))

        has_terminal_states = f"{_SECTION}.terminal_states.starts" in arrays
        terminal_states = restore_part("terminal_states", DemoPaths) if has_terminal_states else None
        scaler, paths = restore_part("scaler", FeatureScaler), restore_part("paths", DemoPaths)
        return cls(scaler, paths, terminal_states, **manifest[_SECTION], goal_bound=arrays.get(_GOAL_BOUND_KEY))

    def compute_progress(self, features: np.ndarray, terminated: np.ndarray | None = None) -> np.ndarray:
        """Estimate the progress of states.

        Args:
            features: (rows, features).
            terminated: (rows,): whether each state is terminal. By default none is.

        Returns:
            (rows,): 0 at a typical initial state, 1 at the goal, and negative far from the demos.
        """
        points = self.scaler(features)
        costs = self.paths.compute_cost_to_go(points)
        if self.terminal_states is not None and terminated is not None:
            costs[terminated] = self.terminal_states.compute_cost_to_go(points[terminated])
            costs[terminated & self._is_beyond_goal_bound(features)] = 0
        return 1 - costs / self.initial_cost

    def evaluate(self, obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Compute each member's rewards, (members, steps)."""
        before, after = self.compute_progress(np.concatenate([obs, next_obs])).reshape(2, -1)
        changes = after - before
        scores = self._score_terminations(before[terminated], next_obs[terminated])
        changes[terminated] = scores * np.where(scores > 0, _GOAL_BONUS, _FAILURE_PENALTY)
        return np.broadcast_to(self.weight * changes, (self.member_count, len(changes)))

    def get_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Export the scalars and the arrays."""
        parts: dict[str, Any] = {"scaler": self.scaler, "paths": self.paths, "terminal_states": self.terminal_states}
        arrays = {
            f"{_SECTION}.{name}.{field.name}": getattr(part, field.name)
            for name, part in parts.items()
            if part is not None
            for field in fields(part)
        }
        if self.goal_bound is not None:
            arrays[_GOAL_BOUND_KEY] = self.goal_bound
        scalar_names = ("initial_cost", "goal_threshold", "weight", "member_count", "suits_pursuit")
        return {_SECTION: {name: getattr(self, name) for name in scalar_names}}, arrays

    def _score_terminations(self, previous_progress: np.ndarray, terminal_features: np.ndarray) -> np.ndarray:
        """Return values from -1 for a failure to 1 for an arrival at the goal."""
        if self.terminal_states is None:
            return np.full(len(previous_progress), -1.0)
        terminal_progress = self.compute_progress(terminal_features, np.ones(len(terminal_features), bool))
        # A collision can bring a body to rest in one step, so the state before it must be at the goal too.
        progress = np.minimum(previous_progress, terminal_progress)
        progress[self._is_beyond_goal_bound(terminal_features)] = 1
        return ((progress - self.goal_threshold) / (1 - self.goal_threshold)).clip(-1, 1)

    def _is_beyond_goal_bound(self, features: np.ndarray) -> np.ndarray:
        if self.goal_bound is None:
            return np.zeros(len(features), bool)
        return self.scaler(features) @ self.goal_bound[:-1] > self.goal_bound[-1]
