"""Detects a reward that the float32 observations of a run are too coarse for."""

import math

import numpy as np

from ding_trex import trees
from ding_trex.errors import TrexError
from ding_trex.reward.layout import ObservationLayout
from ding_trex.reward.model import Reward

_MAX_RELATIVE_ERROR = 0.05  # the root mean square of the rounding error, in standard deviations of the reward


def require_float32_precision(reward: Reward) -> None:
    """Check that rounding the demos' observations to float32, as DI-engine does, leaves their rewards unchanged.

    Args:
        reward: A reward. One without a float64 sample of its demos passes.

    Raises:
        TrexError: The rounding error is a large fraction of the reward's variation.
    """
    if not reward.sample or reward.sample["obs"].dtype != np.float64:
        return
    layout, exact = reward.layout, np.stack([reward.sample["obs"], reward.sample["next_obs"]])
    rounded = exact.astype(np.float32)
    expected, actual = (
        reward(_split_features(obs, layout), _split_features(next_obs, layout), False)
        for obs, next_obs in (exact, rounded)
    )
    if np.sqrt(np.mean((actual - expected) ** 2)) > _MAX_RELATIVE_ERROR * expected.std() > 0:
        errors, stds = np.abs(rounded - exact).mean(axis=(0, 1)), exact.std(axis=(0, 1))
        index = int(np.divide(errors, stds, out=np.zeros_like(stds), where=stds > 0).argmax())
        name = (reward.feature_names or layout.default_feature_names)[index]
        raise TrexError(
            f"{name} has a standard deviation of {stds[index]:.3g} around {exact[..., index].mean():.7g}. DI-engine "
            "converts observations to float32, which is too coarse for that and changes the reward. Subtract the "
            "offset in the demos, and in the environment with `env.wrapper`."
        )


def _split_features(features: np.ndarray, layout: ObservationLayout) -> trees.Tree:
    """Invert `ObservationLayout.to_features` for a vector."""
    split_indices = np.cumsum([math.prod(shape) for shape in layout.shapes.values()])[:-1]
    parts = zip(layout.shapes.items(), np.split(features, split_indices, axis=1), strict=True)
    leaves = {path: part.reshape(-1, *shape) for (path, shape), part in parts}
    return leaves.get("", leaves)
