"""Detects and imputes missing-value codes, such as -999, and isolated extreme values.

A code is a value at an end of a feature's range, however frequent. A conventional one must be further from the other
values than their range. Any other must repeat, and exceed their magnitude 30 times.

The k most extreme values of a feature are outliers if the gap to the next exceeds 3 * k times the range of the rest.
"""

import itertools
import re

import numpy as np

from ding_trex import trees
from ding_trex.demos import Demos
from ding_trex.features.frames import find_image_paths
from ding_trex.reward.layout import ObservationLayout

_MAX_SAMPLE_ROWS = 8192
_BULK_QUANTILES = (0.02, 0.98)
_MIN_GAP = 3.0  # ranges of the other values, per outlier
_CONVENTIONAL_CODE = re.compile(r"-?99+(\.(9+|25))?|-?3276[78]|65535")
_MAX_CODES_PER_TAIL = 3
_MIN_CODE_GAP_FRACTION = 0.1  # of the whole range. Columns without such a gap are not searched for codes
_MIN_CODE_MAGNITUDE_RATIO = 30
_MIN_CONTINUOUS_VALUES = 10  # with fewer distinct values, a large one may be a category


def impute_outliers(demos: Demos) -> tuple[Demos, list[str]]:
    """Replace each code and outlier by forward fill, or by backward fill at the start of an episode.

    An episode without a valid value gets the feature's median.

    Args:
        demos: The episodes, which are not modified. Images and discrete observations are skipped.

    Returns:
        The imputed demos, and a note for each feature that had codes or outliers.
    """
    layout = ObservationLayout.from_observations(demos.observations)
    image_paths = find_image_paths(demos.observations)
    vectors = {path: leaf for path, leaf in trees.get_leaves(demos.observations).items() if path not in image_paths}
    if layout.kind != "vector" or not vectors:
        return demos, []
    if image_paths:
        names = ObservationLayout.from_observations(vectors).default_feature_names
    else:
        names = demos.feature_names or layout.default_feature_names
    notes, imputed_leaves, feature_offset = [], {}, 0
    for leaf in vectors.values():
        table = leaf.reshape(len(leaf), -1)
        for kind, find_rows in (("missing-value code", _find_codes), ("outlier", _find_outliers)):
            rows_by_column = find_rows(table) if leaf.dtype.kind != "b" else {}
            table = table.copy() if rows_by_column else table
            for column, rows in rows_by_column.items():
                episodes = np.searchsorted(demos.starts, rows, side="right") - 1
                starts, ends = demos.starts[episodes], (demos.starts + demos.lengths)[episodes]
                count = f"{len(rows)} {kind}{'s' * (len(rows) > 1)}"
                example = f"{table[rows[0], column]:g} in episode {episodes[0]}, step {rows[0] - starts[0]}"
                name = names[feature_offset + column]
                notes.append(f"{name} has {count}, such as {example}: an adjacent step's value is used")
                table[rows, column] = _compute_fill_values(table[:, column], rows, starts, ends)
        imputed_leaves[id(leaf)] = table.reshape(leaf.shape)
        feature_offset += table.shape[1]
    if not notes:
        return demos, []
    observations = trees.map_tree(lambda leaf: imputed_leaves.get(id(leaf), leaf), demos.observations)
    return demos.replace(observations=observations), notes


def _compute_fill_values(values: np.ndarray, rows: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return a value for each of `rows`, whose episodes span `starts` to `ends`."""
    valid_rows = np.delete(np.arange(len(values)), rows)
    indices = np.searchsorted(valid_rows, rows)
    neighbours = [valid_rows[np.maximum(indices - 1, 0)], valid_rows[np.minimum(indices, len(valid_rows) - 1)]]
    is_in_episode = [(starts <= neighbour) & (neighbour < ends) for neighbour in neighbours]
    median = np.quantile(values[valid_rows], 0.5, method="lower")
    return np.select(is_in_episode, [values[neighbour] for neighbour in neighbours], median)


def _sample_rows(table: np.ndarray) -> np.ndarray:
    return table[:: 1 + len(table) // _MAX_SAMPLE_ROWS].astype(float)


def _find_codes(table: np.ndarray) -> dict[int, np.ndarray]:
    """Return the sorted rows with a missing-value code, for each column that has any."""
    gaps = np.diff(np.sort(np.vstack([_sample_rows(table), table.min(axis=0), table.max(axis=0)]), axis=0), axis=0)
    has_gap = (gaps.max(axis=0) > _MIN_CODE_GAP_FRACTION * gaps.sum(axis=0)) & (np.count_nonzero(gaps, axis=0) > 1)
    rows_by_column = {}
    for column in np.flatnonzero(has_gap).tolist():
        values, counts = np.unique(table[:, column].astype(float), return_counts=True)
        tail_sizes = itertools.product(range(min(_MAX_CODES_PER_TAIL, len(values) - 2) + 1), repeat=2)
        for lower_count, upper_count in sorted(tail_sizes, key=sum, reverse=True)[:-1]:
            valid = values[lower_count : len(values) - upper_count]
            indices = [*range(lower_count), *range(len(values) - upper_count, len(values))]
            if len(valid) > 1 and all(_is_code(values[index], counts[index], valid) for index in indices):
                rows_by_column[column] = np.flatnonzero(np.isin(table[:, column], values[indices]))
                break
    return rows_by_column


def _is_code(value: float, count: int, valid_values: np.ndarray) -> bool:
    """Test a value against the ascending distinct values that would remain."""
    low, high = valid_values[0], valid_values[-1]
    if _CONVENTIONAL_CODE.fullmatch(f"{value:.7g}"):
        return bool(max(low - value, value - high) > high - low)
    is_repeated_in_continuous_feature = count > 1 and len(valid_values) >= _MIN_CONTINUOUS_VALUES
    return bool(is_repeated_in_continuous_feature and abs(value) > _MIN_CODE_MAGNITUDE_RATIO * max(-low, high))


def _find_outliers(table: np.ndarray) -> dict[int, np.ndarray]:
    """Return the sorted outlier rows of each column that has any."""
    low, high = np.quantile(_sample_rows(table), _BULK_QUANTILES, axis=0)
    width = high - low
    has_extremes = (table.min(axis=0) < low - _MIN_GAP * width) | (table.max(axis=0) > high + _MIN_GAP * width)
    outliers = {}
    for column in np.flatnonzero(has_extremes & (width > 0)).tolist():
        values = table[:, column].astype(float)
        tails = (values - high[column], low[column] - values)
        rows = np.concatenate([_find_rows_beyond_gap(excess, width[column]) for excess in tails])
        if len(rows):
            outliers[column] = np.sort(rows)
    return outliers


def _find_rows_beyond_gap(excess: np.ndarray, bulk_width: float) -> np.ndarray:
    rows = np.flatnonzero(excess > 0)
    rows = rows[np.argsort(excess[rows])]
    previous_excess = np.append(0, excess[rows])[:-1]
    is_gap = excess[rows] - previous_excess > _MIN_GAP * (bulk_width + previous_excess) * np.arange(len(rows), 0, -1)
    return rows[is_gap.argmax() :] if is_gap.any() else rows[:0]
