"""Finds features that may be two positions in one space, so that their difference is a relative position."""

import numpy as np

from ding_trex.learning.config import LibraryConfig
from ding_trex.learning.terms.feature_statistics import FeatureStatistics
from ding_trex.reward.inputs import AffineInput, Inputs

_VECTOR_LAYOUTS = ((1, 1), (2, 1), (3, 1), (2, 2), (3, 2))  # dimension, and index stride between coordinates
_MAX_DIFFERENCES_PER_LAYOUT = 300


def compute_dissimilarity(statistics: FeatureStatistics) -> np.ndarray:
    """Compare the distributions of all pairs of features.

    Args:
        statistics: The features' statistics.

    Returns:
        (features, features): log(larger std / smaller std) + |mean difference| / (4 * larger std). It is infinite for
        a pair that cannot be coordinates in one space. Without non-binary features the array is empty.
    """
    if not statistics.non_binary:
        return np.zeros((0, 0))
    std = statistics.std + 1e-30
    larger_std, smaller_std = np.maximum.outer(std, std), np.minimum.outer(std, std)
    # A static target may have a much smaller variance than the position that approaches it.
    is_static = statistics.rms_difference <= 0.01 * statistics.rms_difference[:, None]
    dissimilarity = np.where(is_static | is_static.T, 0, np.log(larger_std / smaller_std))
    dissimilarity += np.abs(np.subtract.outer(statistics.mean, statistics.mean)) / (4 * larger_std)
    is_coordinate = statistics.is_allowed & np.where(statistics.varies, ~statistics.is_binary, statistics.mean != 0)
    has_same_role = statistics.is_velocity == statistics.is_velocity[:, None]
    return np.where(np.outer(is_coordinate, is_coordinate) & has_same_role, dissimilarity, np.inf)


def find_difference_vectors(
    statistics: FeatureStatistics, dissimilarity: np.ndarray, config: LibraryConfig
) -> list[Inputs]:
    """List the differences between two similar features, or two vectors with adjacent or interleaved coordinates.

    Args:
        statistics: The features' statistics.
        dissimilarity: The result of `compute_dissimilarity`.
        config: The limits on dissimilarity and on the number of features.

    Returns:
        The inputs of each difference vector. Within each layout, the most similar pairs come first.
    """
    if not statistics.non_binary:
        return []
    vectors = []
    for dimension, stride in _VECTOR_LAYOUTS:
        offsets = range(0, dimension * stride, stride)
        start_count = max(statistics.count - (dimension - 1) * stride, 0)
        windows = [slice(offset, offset + start_count) for offset in offsets]
        max_dissimilarity = np.max([dissimilarity[window, window] for window in windows], axis=0)
        varies = np.any([statistics.varies[window] for window in windows], axis=0)
        is_similar = np.triu(max_dissimilarity < config.max_dissimilarity, 1)
        first, second = np.nonzero(is_similar & (varies[:, None] | varies))
        is_valid = ~np.isin(second - first, offsets)  # the two vectors share no feature
        if stride > 1 and len(statistics.non_binary) > config.max_features_for_all_pairs:
            is_valid &= second == first + 1
        starts = np.column_stack([first, second])[is_valid]
        order = np.argsort(max_dissimilarity[tuple(starts.T)], kind="stable")[:_MAX_DIFFERENCES_PER_LAYOUT]
        for start, other_start in starts[order].tolist():
            vectors.append(
                tuple(_orient_difference(start + offset, other_start + offset, statistics) for offset in offsets)
            )
    return vectors


def _orient_difference(first: int, second: int, statistics: FeatureStatistics) -> AffineInput:
    """Subtract the static feature from the moving one."""
    if statistics.changes_often[second] and not statistics.changes_often[first]:
        return AffineInput(second, first)
    return AffineInput(first, second)
