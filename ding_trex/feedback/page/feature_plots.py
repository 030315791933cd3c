"""The time series that the page plots for a pair of episodes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ding_trex import trees
from ding_trex.feedback.page.video_cache import is_image_sequence
from ding_trex.rollout import Episode
from ding_trex.subsampling import subsample_indices

_MAX_POINTS_PER_SERIES = 160
_MAX_PLOT_COUNT = 48


def build_feature_plots(first: Episode, second: Episode, feature_names: Sequence[str] | None) -> dict[str, Any]:
    """Subsample each non-image feature that is not one constant throughout both episodes.

    Args:
        first: The left episode.
        second: The right episode, with the same observation layout.
        feature_names: A name for each feature of the flattened observation. By default, keys and indices are used.

    Returns:
        JSON data. `plots` lists each feature's `name` and `series`: its values in both episodes, at evenly spaced
        steps. `omitted_plot_count` is the number of features beyond the limit on plots.
    """
    first_leaves = trees.get_leaves(first.observations)
    second_leaves = trees.get_leaves(second.observations)
    varying_features = []
    feature_offset = 0
    for (key, first_leaf), second_leaf in zip(first_leaves.items(), second_leaves.values(), strict=True):
        feature_count = math.prod(first_leaf.shape[1:])
        if not is_image_sequence(first_leaf):
            tables = [_subsample_steps(leaf).reshape(-1, feature_count) for leaf in (first_leaf, second_leaf)]
            value_ranges = np.ptp(np.concatenate(tables), axis=0)
            for index in np.flatnonzero(value_ranges).tolist():
                name = feature_names[feature_offset + index] if feature_names else f"{key or 'obs'}[{index}]"
                varying_features.append((name, [table[:, index] for table in tables]))
        feature_offset += feature_count
    plots = [
        {"name": name, "series": [values.tolist() for values in series]}
        for name, series in varying_features[:_MAX_PLOT_COUNT]
    ]
    return {"plots": plots, "omitted_plot_count": len(varying_features) - len(plots)}


def _subsample_steps(observations: np.ndarray) -> np.ndarray:
    return observations[subsample_indices(len(observations), _MAX_POINTS_PER_SERIES, nearest=True)].astype(float)
