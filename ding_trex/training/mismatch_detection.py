"""Tests of whether demos can have come from the environment that a run trains in.

An expert visits other states than an untrained policy, and may start in others, so the marginal distributions of the
features are weak evidence. The dynamics are strong evidence: a position follows its velocity under any policy.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ding_trex import trees
from ding_trex.demos import Demos
from ding_trex.reward.layout import ObservationLayout
from ding_trex.subsampling import subsample_indices
from ding_trex.training.dynamics_regression import DynamicsRegression, compute_robust_range

_MAX_SAMPLE_STEPS = 2048
_MAX_SAMPLE_VALUES = 1 << 20  # steps times features
_MIN_SAMPLE_STEPS = 100  # for the tests of dynamics and of ranges
_MAX_FEATURES_FOR_DYNAMICS = 512
_EXACT_RESIDUAL = 0.03  # a model with a smaller residual is exact
_VALID_RESIDUAL = 0.2  # a model with a smaller residual holds
_FAILED_RESIDUAL = 0.5  # a model with a larger residual fails
_MIN_RESIDUAL_RATIO = 5  # of a failed shared model to the best model of one sample
_SWAPPED_COEFFICIENT_RTOL = 0.1
_MIN_RANGE_GAP = 3  # in sums of the two samples' ranges
_MIN_OUT_OF_BOUNDS_FRACTION = 0.2  # of the demos' steps
_MIN_SCALE_RATIO = 50  # that indicates other units
_STEP_SIZE_QUANTILE = 0.99
_START_MARGIN_FRACTION = 0.1  # of a feature's range in the demos
_EPSILON = 1e-6


class TransitionSample(NamedTuple):
    """A sample of episodes' initial observations and of transitions, as rows of flattened features.

    Attributes:
        starts: Initial observations, shape (episodes, features).
        obs: Observations before a step, shape (steps, features).
        next_obs: Observations after that step, shape (steps, features).
    """

    starts: np.ndarray
    obs: np.ndarray
    next_obs: np.ndarray

    @classmethod
    def from_demos(cls, demos: Demos) -> "TransitionSample":
        """Return an evenly spaced sample of `demos`."""
        has_successor = np.ones(demos.lengths.sum(), bool)
        has_successor[demos.starts + demos.lengths - 1] = False
        layout = ObservationLayout.from_observations(demos.observations)
        start_rows, step_rows = (
            rows[subsample_indices(len(rows), get_sample_size(layout))]
            for rows in (demos.starts, np.flatnonzero(has_successor))
        )
        batches = (trees.take(demos.observations, rows) for rows in (start_rows, step_rows, step_rows + 1))
        return cls.from_observations(layout, *batches)

    @classmethod
    def from_observations(cls, layout: ObservationLayout, *batches: trees.Tree) -> "TransitionSample":
        """Flatten observations into a sample.

        Args:
            layout: The layout that maps observations to features.
            *batches: The batches of observations for `starts`, `obs` and `next_obs`.

        Returns:
            The sample, in float64.
        """
        feature_count = math.prod(layout.encoded_shape)
        return cls(
            *(
                layout.to_features(batch).reshape(trees.count_rows(batch), feature_count).astype(float)
                for batch in batches
            )
        )

    def select_columns(self, columns: np.ndarray) -> "TransitionSample":
        """Return a float64 copy with only the features at the indices `columns`."""
        return TransitionSample(*(rows[:, columns].astype(float) for rows in self))


def get_sample_size(layout: ObservationLayout) -> int:
    """Return the number of steps to sample, from the demos and from the environment, for observations of `layout`."""
    return max(1, min(_MAX_SAMPLE_STEPS, _MAX_SAMPLE_VALUES // math.prod(layout.encoded_shape)))


def get_space_bounds(space: Any, feature_count: int) -> np.ndarray:
    """Return the bounds that an observation space declares.

    Args:
        space: A gym or gymnasium space, or a dict of them.
        feature_count: The number of flattened features.

    Returns:
        The lower and upper bounds, shape (2, feature_count). They are infinite unless boxes cover all features.
    """
    boxes = trees.get_leaves(space).values()
    if all(hasattr(box, "low") for box in boxes):
        bounds = np.hstack([np.reshape([box.low, box.high], (2, -1)) for box in boxes]).astype(float)
        if bounds.shape[1] == feature_count:
            return bounds
    return np.array([[-np.inf], [np.inf]]).repeat(feature_count, axis=1)


def find_mismatches(
    demos: TransitionSample, env: TransitionSample, bounds: np.ndarray, labels: Sequence[str] | None
) -> list[str]:
    """Find the significant differences between demos and an environment.

    Args:
        demos: Transitions from the demos.
        env: Transitions of an untrained policy in the environment.
        bounds: The environment's declared bounds, shape (2, features).
        labels: The name of each feature, or None for images.

    Returns:
        A description of each mismatch. An empty list does not prove a match.
    """
    if not demos.obs.size:
        return []
    if labels is None:
        return _find_pixel_scale_mismatch(demos, env)
    mismatches = _find_bound_violations(demos, env, bounds, labels)
    if min(len(demos.obs), len(env.obs)) >= _MIN_SAMPLE_STEPS:
        dynamics = _find_dynamics_mismatches(demos, env, labels) if len(labels) <= _MAX_FEATURES_FOR_DYNAMICS else []
        mismatches += dynamics or _find_range_mismatches(demos, env, labels)
    return mismatches


def _find_pixel_scale_mismatch(demos: TransitionSample, env: TransitionSample) -> list[str]:
    demo_max, env_max = np.abs(demos.obs).max(), np.abs(env.obs).max()
    if not 0 < _MIN_SCALE_RATIO * min(demo_max, env_max) < max(demo_max, env_max):
        return []
    return [f"the values reach {demo_max:.3g} in the demos, and {env_max:.3g} in the environment"]


def _find_bound_violations(
    demos: TransitionSample, env: TransitionSample, bounds: np.ndarray, labels: Sequence[str]
) -> list[str]:
    """Require a wide margin and many steps, because many environments exceed their declared bounds."""
    low, high = bounds
    margin = np.where(np.isfinite(high - low), (high - low) / 2, np.ptp(compute_robust_range(env.obs), axis=0))
    is_outside = (demos.obs < low - margin) | (demos.obs > high + margin)
    demos_violate_bounds = is_outside.mean(axis=0) > _MIN_OUT_OF_BOUNDS_FRACTION
    env_respects_bounds = ((env.obs >= low) & (env.obs <= high)).all(axis=0)
    return [
        f"{labels[index]} is {_format_range(demos.obs[:, index])} in the demos, but the environment's bounds are "
        f"{low[index]:.3g} to {high[index]:.3g}"
        for index in np.flatnonzero(demos_violate_bounds & env_respects_bounds).tolist()
    ]


def _find_dynamics_mismatches(demos: TransitionSample, env: TransitionSample, labels: Sequence[str]) -> list[str]:
    """Find the environment's models that fail in the demos. A model may hold only locally, so more is required.

    The further evidence is that the demos have another model for the feature, or the same coefficient for another
    feature, or that most of the exact models fail and the start states differ.
    """
    demo_fit, env_fit = DynamicsRegression(demos.obs, demos.next_obs), DynamicsRegression(env.obs, env.next_obs)
    shared_residual = demo_fit.compute_shared_residual(env_fit)

    def has_exclusive_model(fit: DynamicsRegression) -> np.ndarray:
        shared_model_fails = shared_residual > np.maximum(_FAILED_RESIDUAL, _MIN_RESIDUAL_RATIO * fit.best_residual)
        return demo_fit.is_changing & env_fit.is_changing & shared_model_fails & (fit.best_residual < _VALID_RESIDUAL)

    only_in_demos, only_in_env = has_exclusive_model(demo_fit), has_exclusive_model(env_fit)
    is_swapped = np.isclose(
        env_fit.best_coefficient[:, None],
        demo_fit.best_coefficient[only_in_demos],
        rtol=_SWAPPED_COEFFICIENT_RTOL,
        atol=0,
    ).any(axis=1)
    is_exact = (env_fit.best_residual < _EXACT_RESIDUAL) & demo_fit.is_changing
    most_exact_models_fail = (only_in_env & is_exact).sum() > is_exact.sum() / 2
    is_other_task = most_exact_models_fail and _have_different_starts(demos, env)
    is_unrelated = is_exact & is_other_task & ~env_fit.has_similar_coefficient(demo_fit)
    return [
        f"{labels[index]} changes by {env_fit.format_model(index, labels)} per step in the environment, but "
        + (f"by {demo_fit.format_model(index, labels)} in the demos" if only_in_demos[index] else "not in the demos")
        for index in np.flatnonzero(only_in_env & (only_in_demos | is_swapped | is_unrelated)).tolist()
    ]


def _find_range_mismatches(demos: TransitionSample, env: TransitionSample, labels: Sequence[str]) -> list[str]:
    """Find features with distant ranges or very different step sizes, if they are the majority."""
    demo_low, demo_high = compute_robust_range(demos.obs)
    env_low, env_high = compute_robust_range(env.obs)
    varies = np.maximum(demo_high, env_high) > np.minimum(demo_low, env_low) + _EPSILON
    gap = np.maximum(demo_low - env_high, env_low - demo_high)
    is_distant = gap > _MIN_RANGE_GAP * (demo_high - demo_low + env_high - env_low)
    step_sizes = [
        np.quantile(np.abs(sample.next_obs - sample.obs), _STEP_SIZE_QUANTILE, axis=0) for sample in (demos, env)
    ]
    smaller_step, larger_step = np.min(step_sizes, axis=0), np.max(step_sizes, axis=0)
    has_other_units = (larger_step > _MIN_SCALE_RATIO * smaller_step) & (smaller_step > 0)
    indices = np.flatnonzero(varies & (is_distant | (has_other_units & _have_different_starts(demos, env)))).tolist()
    if len(indices) <= varies.sum() / 2:
        return []
    return [
        f"{labels[index]} is {_format_range(demos.obs[:, index])} in the demos, "
        f"but {_format_range(env.obs[:, index])} in the environment"
        for index in indices
    ]


def _have_different_starts(demos: TransitionSample, env: TransitionSample) -> bool:
    """Return whether, in some feature, most start states of one sample are far outside those of the other."""
    min_margin = _START_MARGIN_FRACTION * np.ptp(compute_robust_range(demos.obs), axis=0) + _EPSILON

    def is_mostly_outside(starts: np.ndarray, reference: np.ndarray) -> bool:
        low, high = reference.min(axis=0), reference.max(axis=0)
        margin = high - low + min_margin
        is_outside = (starts < low - margin) | (starts > high + margin)
        return bool((is_outside.mean(axis=0) > 0.5).any())

    return is_mostly_outside(demos.starts, env.starts) or is_mostly_outside(env.starts, demos.starts)


def _format_range(values: np.ndarray) -> str:
    low, high = compute_robust_range(values)
    return f"{low:.3g} to {high:.3g}"
