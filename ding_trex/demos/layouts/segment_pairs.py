"""The layout of preference datasets: pairs of segments. Pair P becomes the episodes `Pa` and `Pb`."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from ding_trex.demos.arrays import load_array
from ding_trex.demos.episodes import Demos
from ding_trex.demos.field_aliases import ALIASES, Role, format_names, get_role, normalize_name
from ding_trex.demos.layouts.column_reader import read_columns
from ding_trex.demos.layouts.columns import Columns, flatten_columns, get_shape, is_ragged, sample_array
from ding_trex.demos.preference_labels import LABEL_NAMES, SIDE_NAMES, WORSE_BETTER_NAMES, parse_outcomes
from ding_trex.demos.ranking import PairRanking
from ding_trex.demos.read_options import ReadOptions
from ding_trex.errors import TrexError

_SEGMENT_NAMES = (
    *ALIASES[Role.OBSERVATION],
    *("segments", "segment", "seg", "segs", "traj", "trajectory", "segment_pairs", "pairs"),
)
_SIDE_AFFIXES = (*WORSE_BETTER_NAMES, *SIDE_NAMES, ("", "2"))


def read_segment_pairs(arrays: Mapping[Any, Any], options: ReadOptions) -> Demos | None:
    """Read pairs of segments, with their labels if the source has them.

    Args:
        arrays: Two arrays of shape (pairs, steps, ...), or one of shape (pairs, 2, steps, ...), by name.
        options: What the caller states about the source.

    Returns:
        Two episodes per pair, or None if the arrays have another layout.

    Raises:
        TrexError: The segments or labels are inconsistent or ambiguous.
    """
    if any(get_role(key) in (Role.LENGTHS, Role.SPLIT_INDICES) for key in arrays):
        return None
    keys = _index_keys(arrays)
    label_key = next((keys[name] for name in LABEL_NAMES if name in keys), None)
    if match := find_side_keys(arrays):
        affixes, side_keys = match
        side = arrays[side_keys[0]]
        has_segments = isinstance(side, list) or len(getattr(side, "shape", ())) > 2
        if label_key is None and affixes not in WORSE_BETTER_NAMES and not has_segments:
            return None
        demos = _build_demos(_interleave_sides(arrays, side_keys), arrays, options)
        if affixes in WORSE_BETTER_NAMES:
            return apply_labels(demos, np.ones(len(demos) // 2))
    elif (pairs := _find_stacked_pairs(arrays, label_key is not None, options)) is not None:
        demos = _build_demos({"observations": pairs.reshape(-1, *pairs.shape[2:])}, arrays, options)
    else:
        return None
    return demos if label_key is None else apply_labels(demos, load_array(arrays[label_key]))


def find_side_keys(keys: Iterable[Any]) -> tuple[tuple[str, str], list[Any]] | None:
    """Find two keys, such as `obs_1` and `obs_2`, that name the sides of pairs.

    Args:
        keys: A source's keys.

    Returns:
        The affixes that distinguish the sides, and the two keys; or None.
    """
    key_by_name = _index_keys(keys)
    for stem in (*_SEGMENT_NAMES, ""):
        for template in (f"{stem}_{{}}", f"{{}}_{stem}"):
            numbered_count = sum(template.format(number).strip("_") in key_by_name for number in range(4))
            for affixes in _SIDE_AFFIXES:
                names = [template.format(affix).strip("_") for affix in affixes]
                if numbered_count < 3 and all(name in key_by_name for name in names):
                    return affixes, [key_by_name[name] for name in names]
    return None


def are_segment_pairs(demos: Demos) -> bool:
    """Test whether demos were read from segment pairs.

    Args:
        demos: Any demos.

    Returns:
        True if the episodes are named `0a`, `0b`, `1a` and so on.
    """
    return demos.names is not None and demos.names[0] == "0a" and demos.names == _generate_names(len(demos))


def apply_labels(demos: Demos, labels: np.ndarray) -> Demos:
    """Rank segment pairs by their labels.

    Args:
        demos: Two consecutive episodes per pair.
        labels: One label per pair, in any encoding of `parse_outcomes`.

    Returns:
        The ranked demos.

    Raises:
        TrexError: A label is invalid, or their number is wrong.
    """
    outcomes = parse_outcomes(np.atleast_1d(labels))
    if 2 * len(outcomes) != len(demos):
        raise TrexError(f"there are {len(outcomes)} labels for {len(demos) // 2} pairs of segments. Give one for each.")
    return demos.replace(ranking=PairRanking.from_outcomes(np.arange(len(demos)).reshape(-1, 2), outcomes, len(demos)))


def _index_keys(keys: Iterable[Any]) -> dict[str, Any]:
    """Map normalised names to keys. `seg0` is normalised to `seg_0`."""
    return {re.sub(r"(?<=[a-z])(?=\d)", "_", normalize_name(key)): key for key in keys}


def _find_stacked_pairs(arrays: Mapping[Any, Any], has_labels: bool, options: ReadOptions) -> np.ndarray | None:
    """Return the array of shape (pairs, 2, steps, ...), if there is one."""
    keys = _index_keys(arrays)
    key = next((keys[name] for name in _SEGMENT_NAMES if name in keys), None)
    shape: tuple[int, ...] = getattr(arrays[key], "shape", ()) if key is not None else ()
    if len(shape) < 3 or shape[1] != 2:
        return None
    if len(shape) > 3:
        other_roles = set(map(get_role, arrays)) - {None, Role.OBSERVATION, Role.ACTION, Role.REWARD}
        return load_array(arrays[key]) if has_labels or not other_roles else None
    if has_labels or options.ranking_has_labels:
        raise TrexError(
            f"an array of shape {shape} may be pairs of segments, or episodes of two rows. For pairs, use the shape "
            "(pairs, 2, steps, features); for episodes, an .npz with `observations` and `lengths`."
        )
    return None


def _interleave_sides(arrays: Mapping[Any, Any], keys: list[Any]) -> Columns:
    """Return columns with the first and the second segment of each pair as consecutive episodes."""
    first, second = (flatten_columns(arrays[key], "observations") for key in keys)
    columns = [column for side in (first, second) for column in side.values()]
    if first.keys() != second.keys() or len({get_shape(column)[:1] for column in columns}) > 1:
        raise TrexError(f"{format_names(keys)} differ in their keys or their number of segments. Make them equal.")
    if not any(map(_has_segments, columns)):
        raise TrexError(f"`{keys[0]}` holds no segments. Give it the shape (pairs, steps, features).")
    return {path: list(chain.from_iterable(zip(first[path], second[path], strict=True))) for path in first}


def _has_segments(column: Any) -> bool:
    """Whether the entries are sequences of observations, and not numbers or vectors of floats."""
    dimension_count = len(get_shape(column))
    return dimension_count > 2 or is_ragged(column) or (dimension_count == 2 and sample_array(column).dtype.kind != "f")


def _build_demos(columns: Columns, arrays: Mapping[Any, Any], options: ReadOptions) -> Demos:
    metadata = {key: arrays[key] for key in ("feature_names",) if key in arrays}
    demos = read_columns(columns | metadata, options, are_episodes=True)
    return demos.replace(names=_generate_names(len(demos)), terminated=np.zeros(len(demos), bool))


def _generate_names(segment_count: int) -> tuple[str, ...]:
    return tuple(f"{index // 2}{'ab'[index % 2]}" for index in range(segment_count))
