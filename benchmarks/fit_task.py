"""The reward-fitting task that ding-trex and its peers share. The peers' environment imports it: use NumPy only."""

from collections.abc import Callable

import numpy as np

EPOCH_COUNT = 3
PAIR_COUNT = 6000
MIN_SNIPPET_LENGTH = 15  # steps
MAX_SNIPPET_LENGTH = 31  # steps
HIDDEN_SIZES = (512, 64)
FEATURE_COUNT = 8  # of a LunarLander observation


def load_snippet_pairs(path: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """Load the training pairs.

    Args:
        path: A file that `ding_trex_cases.write_snippet_pairs` wrote.

    Returns:
        For each pair, the observations of the worse and of the better snippet, each of shape (steps, features).
    """
    with np.load(path) as file:
        observations, starts, stops = file["observations"], file["starts"], file["stops"]
    return [
        (observations[worse_start:worse_stop], observations[better_start:better_stop])
        for (worse_start, better_start), (worse_stop, better_stop) in zip(starts, stops, strict=True)
    ]


def compute_ranking_accuracy(predict_return: Callable[[np.ndarray], float], demos_path: str) -> float:
    """Compute a reward model's pairwise ranking accuracy on whole episodes.

    Args:
        predict_return: Maps an episode's observations after the first, of shape (steps, features), to its return.
        demos_path: A demos file in the native format, with true returns.

    Returns:
        Of the episode pairs with different true returns, the fraction that the predictions order correctly.
    """
    with np.load(demos_path) as file:
        episodes = np.split(file["observations"], np.cumsum(file["lengths"])[:-1])
        true_returns = file["returns"]
    predicted_returns = np.array([predict_return(episode[1:]) for episode in episodes])
    worse_indices, better_indices = np.nonzero(true_returns[:, None] < true_returns)
    return float(np.mean(predicted_returns[worse_indices] < predicted_returns[better_indices]))
