"""A reward for following the demos' direction of motion, as in pure pursuit path tracking.

The target y(s) is a weighted mean of the waypoints that are a few steps ahead of the position where s joins the demos:

    gain = d(s, y(s)) - d(s', y(s)), clipped to [-2, 1]
    r = g + (1 - g) * gain,    g = max(P(s), 0) ** 2

The demos move one unit of distance per step, so following them gives about 1, and so does staying at the goal. Unlike
progress P, r gives nothing for a shortcut. It is not the change of a potential, so a cycle can exploit it.
"""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from ding_trex.reward.progress import DemoPaths, ProgressComponent, split_rows

_LOOKAHEAD_STEPS = 8
_DISTANCE_COST = 20  # in steps per unit of distance. It is high, so that s joins the demos near the nearest position
_GAIN_BOUNDS = (-2, 1)


def compute_pursuit_rewards(progress: ProgressComponent, features: np.ndarray, next_features: np.ndarray) -> np.ndarray:
    """Compute r for a batch of steps.

    Args:
        progress: Has the demos' paths.
        features: (steps, features): the state s before each step.
        next_features: The state s' after it.

    Returns:
        (steps,), in the unit of `progress.evaluate`.
    """
    gains, costs_to_go = _compute_gains(progress.paths, progress.scaler(features), progress.scaler(next_features))
    goal_weights = (1 - costs_to_go / progress.initial_cost).clip(0, 1) ** 2
    return (goal_weights + (1 - goal_weights) * gains) * progress.weight / progress.initial_cost


def compute_demo_gain(paths: DemoPaths) -> float:
    """Return the mean gain of the demos' own steps. It is low if they turn or oscillate within the lookahead."""
    step_counts = np.maximum(paths.costs[0] - paths.costs[1], 0)
    next_points = paths.starts + (paths.ends - paths.starts) / np.maximum(step_counts, 1)[:, None]
    gains, _ = _compute_gains(paths, paths.starts, next_points)
    return float(gains @ step_counts / max(step_counts.sum(), 1))


def _compute_gains(paths: DemoPaths, points: np.ndarray, next_points: np.ndarray) -> np.ndarray:
    """Return (2, steps): the gain, and the cost-to-go of s by way of the position where it joins the demos."""
    waypoints = replace(paths, starts=paths.ends, costs=paths.costs[[1, 1]])  # segments of length 0
    outputs = np.empty((2, len(points)))
    for rows in split_rows(len(points)):
        distances, costs = paths.project_points(points[rows])
        junctions = np.arange(len(costs)), (costs + _DISTANCE_COST * distances).argmin(axis=1)
        waypoint_distances, waypoint_costs = waypoints.project_points(points[rows])
        timing_errors = np.abs(waypoint_costs - np.maximum(costs[junctions] - _LOOKAHEAD_STEPS, 0)[:, None])
        weights = softmax(-waypoint_distances - timing_errors, axis=1)
        offsets = np.stack([points[rows], next_points[rows]]) - weights @ paths.ends
        before, after = np.sqrt((weights @ paths.metric * offsets**2).sum(axis=2))
        outputs[0, rows] = (before - after).clip(*_GAIN_BOUNDS)
        outputs[1, rows] = costs[junctions] + paths.distance_cost * distances[junctions]
    return outputs
