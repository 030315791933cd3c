"""Statistics and roles of the features in the demos. None depends on the ranking."""

from collections.abc import Collection

import numpy as np

from ding_trex.learning.config import LibraryConfig
from ding_trex.reward.transitions import Transitions

_MAX_SAMPLE_STEPS = 8192


class FeatureStatistics:
    """Arrays with one entry per feature, in the feature's own units.

    Args:
        transitions: The demos.
        ignored: The indices of the features that no term may read.
        config: The thresholds of the classification.

    Attributes:
        sample: (steps, features): evenly spaced non-terminal observations.
        rms_difference: The root mean square of the one-step difference.
        origin: For a velocity, the value at which its position is constant. For another feature, 0 if that is in or
            near its range, and otherwise the median.
        is_allowed: It is neither ignored nor a lagged copy of another feature.
        is_usable: It is allowed and not constant.
        changes_often: It changes on most steps.
        is_velocity: Another feature's one-step difference is an affine function of it.
        is_high_bandwidth: Its differences are large for its standard deviation, which suggests direct actuation.
        non_binary: The indices of the usable non-binary features, which may be coordinates or have an optimum.
        step_features: The indices of the usable features that describe a step. `restrict_estimator` sets them.
    """

    def __init__(self, transitions: Transitions, ignored: Collection[int], config: LibraryConfig) -> None:
        self._config = config
        obs, next_obs, terminated = transitions[transitions.subsample_steps(_MAX_SAMPLE_STEPS)]
        non_terminal = ~terminated if (~terminated).sum() > 1 else slice(None)
        self.sample = next_obs[non_terminal]
        self.count = obs.shape[1]

        chunks = map(transitions.get_next_obs, transitions.iterate_chunks())
        extremes = np.array([(chunk.min(axis=0), chunk.max(axis=0)) for chunk in chunks])
        self.low, self.high = extremes[:, 0].min(axis=0).astype(float), extremes[:, 1].max(axis=0).astype(float)
        self.varies = self.high - self.low > transitions.resolution * np.abs(self.high) + 1e-30
        self.mean = self.sample.mean(axis=0, dtype=float)
        # The lower bound gives a scale to a feature whose rare changes are missing from the sample.
        self.std = np.maximum(self.sample.std(axis=0, dtype=float), (self.high - self.low) / 100)
        self.is_binary = ((next_obs == self.low) | (next_obs == self.high)).all(axis=0) & (len(obs) > 2)
        differences = (next_obs - obs)[non_terminal].astype(float)
        self.rms_difference = np.sqrt(np.mean(differences**2, axis=0))
        self.changes_often = np.mean(np.abs(differences) > 1e-3 * self.std, axis=0) > 0.5
        is_near_zero = np.maximum(self.low, -self.high) <= (self.high - self.low) / 2
        self.origin = np.where(is_near_zero, 0, np.median(self.sample, axis=0)).astype(float)

        self.is_allowed = ~np.isin(np.arange(self.count), list(ignored))
        self.is_velocity = np.zeros(self.count, bool)
        models_relations = self.count <= config.max_related_features
        if models_relations and transitions.layout.kind == "vector":
            self.is_allowed &= ~self._find_lagged_copies(obs, next_obs)
            self._identify_velocities(obs[non_terminal], differences)
        self.is_usable = self.is_allowed & self.varies
        self.non_binary: list[int] = np.flatnonzero(self.is_usable & ~self.is_binary & models_relations).tolist()
        self.step_features: list[int] = []
        has_bandwidth = self.is_usable & self.changes_often & ~self.is_binary
        bandwidth = np.where(has_bandwidth, self.rms_difference / (self.std + 1e-30), 0)
        self.is_high_bandwidth = bandwidth > config.min_relative_bandwidth * np.quantile(bandwidth, 0.9)

    def round_to_origin(self, values: np.ndarray) -> np.ndarray:
        """Replace values that are close to a feature's origin with the origin.

        Args:
            values: (features,).

        Returns:
            (features,).
        """
        return np.where(np.abs(values - self.origin) < self._config.origin_tolerance * self.std, self.origin, values)

    def _find_lagged_copies(self, obs: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
        """Mark the features that equal another one's previous value, as in stacked observations."""
        candidates = np.flatnonzero(self.is_allowed & self.varies)
        feature_by_values = {obs[:, feature].tobytes(): feature for feature in reversed(candidates)}
        is_copy = [feature_by_values.get(column.tobytes(), index) != index for index, column in enumerate(next_obs.T)]
        return np.array(is_copy) & ~self.is_binary

    def _identify_velocities(self, obs: np.ndarray, differences: np.ndarray) -> None:
        """Regress each feature's difference on each feature's value at the midpoint of the step."""
        difference_std = differences.std(axis=0) + 1e-30
        midpoints = obs + differences / 2
        midpoint_mean = midpoints.mean(axis=0)
        midpoints -= midpoint_mean
        midpoint_std = np.sqrt(np.einsum("ij,ij->j", midpoints, midpoints) / len(obs)) + 1e-30
        covariance = midpoints.T @ differences / len(obs)
        correlation = covariance / np.outer(midpoint_std, difference_std)
        # An accelerating position also correlates with differences, so a velocity must have the higher bandwidth.
        bandwidth = difference_std / midpoint_std
        strength = np.abs(correlation) * (bandwidth[None, :] < bandwidth[:, None]) * self.is_allowed
        velocities = np.flatnonzero(strength.max(axis=1) > self._config.min_velocity_correlation)
        positions = strength[velocities].argmax(axis=1)
        slopes = covariance[velocities, positions] / midpoint_std[velocities] ** 2
        rest_values = self.origin.copy()
        rest_values[velocities] = midpoint_mean[velocities] - differences.mean(axis=0)[positions] / slopes
        self.origin = self.round_to_origin(rest_values)
        self.is_velocity[velocities] = True
