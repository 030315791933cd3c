"""Sensitivity of a reward r(obs, next_obs) to its inputs, averaged over a subsample of observations s.

Features use partial dependence, where s[j := v] is s with feature j set to v:

    PD_j(v) = mean_s r(s, s[j := v]), centred over v

Images use occlusion saliency, where s_p is s with the intensities in patch p inverted:

    saliency(p) = mean_s |r(s_p, s_p) - r(s, s)|
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from ding_trex import trees
from ding_trex.demos import Demos
from ding_trex.reward.model import Reward
from ding_trex.subsampling import subsample_indices

_MAX_FEATURE_COUNT = 512  # larger observations get no partial dependence
_MAX_CURVE_COUNT = 12
_MIN_RELATIVE_RANGE = 0.01  # fraction of the largest curve's range
_GRID_SIZE = 41  # values per feature
_MAX_OBSERVATION_COUNT = 32
_MAX_FRAME_COUNT = 8
_PATCHES_PER_SIDE = 12  # along the longer side of a frame


def compute_sensitivity(reward: Reward, episodes: Demos) -> dict[str, Any]:
    """Compute the partial dependence of a reward on each feature or, for images, its occlusion saliency.

    Args:
        reward: The reward to analyse.
        episodes: Supplies the observations to average over, and the range of each feature.

    Returns:
        For built-in image features, `illustrations`: the result of `Illustration.to_json` for each.
        For other images, `frame` and `saliency`: nested lists of shape (height, width), divided by their maximum.
        Otherwise `features`: the curves with the largest range, in feature order. Each has the feature's `name`, the
        grid of its `values`, and the centred mean reward at each of them as `response`.
    """
    if illustrations := reward.feature_map.illustrations:
        return {"features": [], "illustrations": [entry.to_json() for entry in illustrations]}
    if reward.layout.kind == "image":
        return _compute_saliency(reward, trees.take(episodes.observations, _select_rows(episodes, _MAX_FRAME_COUNT)))
    if sum(map(math.prod, reward.layout.shapes.values())) > _MAX_FEATURE_COUNT:
        return {"features": []}
    curves = list(_iterate_partial_dependence(reward, episodes))
    ranges = np.array([np.ptp(curve["response"]) for curve in curves])
    largest = sorted(np.argsort(-ranges)[:_MAX_CURVE_COUNT])
    return {"features": [curves[index] for index in largest if ranges[index] > _MIN_RELATIVE_RANGE * ranges.max()]}


def _select_rows(episodes: Demos, limit: int) -> np.ndarray:
    return subsample_indices(int(episodes.lengths.sum()), limit)


def _iterate_partial_dependence(reward: Reward, episodes: Demos) -> Iterator[dict[str, Any]]:
    rows = _select_rows(episodes, _MAX_OBSERVATION_COUNT)
    obs = trees.take(episodes.observations, np.tile(rows, _GRID_SIZE))  # one copy of the subsample per grid value
    feature_names = iter(reward.feature_names or ())
    for path, leaf in trees.get_leaves(episodes.observations).items():
        for index, column in enumerate(leaf.reshape(len(leaf), -1).T):
            values = np.linspace(column.min(), column.max(), _GRID_SIZE)
            if reward.layout.kind == "discrete" or leaf.dtype.kind != "f":
                values = values.round()
            next_obs = trees.map_tree(np.array, obs)
            trees.get_leaves(next_obs)[path].reshape(_GRID_SIZE, len(rows), -1)[:, :, index] = values[:, None]
            response = reward(obs, next_obs, False).reshape(_GRID_SIZE, len(rows)).mean(axis=1)
            name = next(feature_names, f"{path or 'obs'}[{index}]")
            yield {"name": name, "values": values.tolist(), "response": (response - response.mean()).tolist()}


def _compute_saliency(reward: Reward, frames: np.ndarray) -> dict[str, Any]:
    def view_channels_first(batch: np.ndarray) -> np.ndarray:
        if reward.layout.channels_last:
            return np.moveaxis(batch, -1, 1)
        return batch.reshape(len(batch), -1, *batch.shape[-2:])

    original_rewards = reward(frames, frames, False)
    height, width = view_channels_first(frames).shape[2:]
    patch_size = math.ceil(max(height, width) / _PATCHES_PER_SIDE)
    saliency = np.zeros((height, width))
    for top, left in product(range(0, height, patch_size), range(0, width, patch_size)):
        patch = np.s_[..., top : top + patch_size, left : left + patch_size]
        occluded = frames.copy()
        view_channels_first(occluded)[patch] = frames.max() - view_channels_first(frames)[patch] + frames.min()
        saliency[patch] = np.abs(reward(occluded, occluded, False) - original_rewards).mean()
    images = {"frame": view_channels_first(frames)[len(frames) // 2].mean(axis=0), "saliency": saliency}
    return {name: (image / max(image.max(), 1e-30)).round(2).tolist() for name, image in images.items()}
