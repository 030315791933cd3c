"""Selection and matching of features by name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ding_trex import trees
from ding_trex.demos.arrays import load_array
from ding_trex.demos.episodes import Demos, get_shapes
from ding_trex.demos.field_aliases import format_names, normalize_name
from ding_trex.errors import TrexError

NOT_SELECTED = "not among `columns`"
_POSITIONAL_NAME = re.compile(r"(obs|observations?|state|observation_state)_?\d+")


@dataclass(frozen=True)
class Observations:
    """A source's observations, before they are split into episodes.

    Attributes:
        rows: An array or HDF5 dataset of shape (rows, ...), or a dict of them.
        next_rows: The next observation of each row, if the source has it.
        feature_names: One name per feature, if the source has names.
        excluded_columns: The source's columns that are not features, each with the reason.
    """

    rows: trees.Tree
    next_rows: trees.Tree | None = None
    feature_names: tuple[str, ...] | None = None
    excluded_columns: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (leaves := trees.get_leaves(self.rows)) or not all(leaf.shape for leaf in leaves.values()):
            raise TrexError("observations must be rows of numbers, not text or a single value.")
        if self.next_rows is not None:
            has_rows = all(leaf.size and leaf.shape for leaf in trees.get_leaves(self.next_rows).values())
            if not has_rows or get_shapes(self.next_rows) != get_shapes(self.rows):
                raise TrexError("the next observations differ in shape from the observations. Correct or remove them.")

    def find_discontinuities(self) -> np.ndarray:
        """Compare each next observation with the following row.

        Returns:
            One bool per row, true where they differ. The last is false, and so are all without next observations.
        """
        differs = np.zeros(trees.count_rows(self.rows), bool)
        if self.next_rows is not None and trees.count_rows(self.next_rows) == len(differs):
            next_leaves = trees.get_leaves(self.next_rows)
            for path, leaf in trees.get_leaves(self.rows).items():
                compare = np.isclose if leaf.dtype.kind == "f" else np.equal
                differs[:-1] |= ~compare(next_leaves[path][:-1], leaf[1:]).all(axis=tuple(range(1, leaf.ndim)))
        return differs

    def select_columns(self, columns: Sequence[str] | None, reasons: Mapping[str, str] | None = None) -> "Observations":
        """Keep only some features.

        Args:
            columns: Keys of dict observations, entries of `feature_names`, or positions on the last axis. None keeps
                all features that are not in `reasons`.
            reasons: The features to exclude, each with the reason.

        Returns:
            The selected features, in that order.

        Raises:
            TrexError: A column does not exist.
        """
        if not columns and not reasons:
            return self
        is_dict = hasattr(self.rows, "keys")
        positions = () if is_dict or self.rows.ndim < 2 else tuple(map(str, range(self.rows.shape[-1])))
        names = self.feature_names if len(self.feature_names or ()) == len(positions) else None
        available = list(trees.get_leaves(self.rows)) if is_dict else names or positions
        columns = columns or [name for name in available if name not in (reasons or ())]
        is_positional = not set(columns) & set(available) and set(columns) <= set(positions)
        indices = find_feature_indices(columns, positions if is_positional else available)
        selected = tuple(available[index] for index in indices)

        def select(rows: trees.Tree) -> trees.Tree:
            if is_dict:
                return {path: trees.get_leaves(rows)[path] for path in selected}
            return load_array(rows)[..., indices]

        excluded = {name: (reasons or {}).get(name, NOT_SELECTED) for name in available if name not in selected}
        next_rows = None if self.next_rows is None else select(self.next_rows)
        feature_names = selected if names and not is_dict else None
        return Observations(select(self.rows), next_rows, feature_names, self.excluded_columns | excluded)


def select_features(demos: Demos, names: Sequence[str] | None) -> Demos:
    """Select and order the features of demos by name.

    Args:
        demos: The demos. If their features are unnamed or only numbered, they take `names` by position.
        names: The expected features, in order. None changes nothing.

    Returns:
        Demos with exactly these features, and the same episode ids.

    Raises:
        TrexError: A feature is missing or was excluded, or dict observations would have to be reordered.
    """
    if names is None or tuple(names) == demos.feature_names:
        return demos
    available = demos.feature_names
    if available is None or (all(map(_is_positional_name, available)) and not any(map(_is_positional_name, names))):
        return demos.replace(feature_names=tuple(names))
    if excluded := [name for name in names if name in demos.excluded_columns and name not in available]:
        raise TrexError(
            f"the feature `{excluded[0]}` was excluded from these episodes ({demos.excluded_columns[excluded[0]]}). "
            "To use it, name the features with `columns`."
        )
    indices = find_feature_indices(names, available)
    if indices == list(range(len(available))):
        return demos.replace(feature_names=tuple(names))
    if not isinstance(demos.observations, np.ndarray):
        raise TrexError(
            f"the features of dict observations cannot be reordered. Name them in order: {format_names(names)}."
        )
    observations = demos.observations.reshape(len(demos.observations), -1)[:, indices]
    return demos.replace(observations=observations, feature_names=tuple(names), stored_ids=demos.ids)


def _is_positional_name(name: str) -> bool:
    """Whether the name, such as obs_0, states only an index."""
    return bool(_POSITIONAL_NAME.fullmatch(normalize_name(name)))


def find_feature_indices(requested: Sequence[str], available: Sequence[str]) -> list[int]:
    """Look up names. An exact match comes first; otherwise letter case and punctuation are ignored.

    Args:
        requested: The names to look up.
        available: The names of the features, in order.

    Returns:
        The index in `available` of each requested name.

    Raises:
        TrexError: A name is missing, or two names select the same feature.
    """
    by_normalized_name = {normalize_name(name): index for index, name in enumerate(available)}
    by_exact_name = {name: index for index, name in enumerate(available)}
    indices = [by_exact_name.get(name, by_normalized_name.get(normalize_name(name), -1)) for name in requested]
    if missing := [name for name, index in zip(requested, indices, strict=True) if index < 0]:
        raise TrexError(
            f"there is no feature named {format_names(missing)}, only {format_names(available, 40)}. "
            "Use these names or positions."
        )
    if len(set(indices)) < len(indices):
        raise TrexError(f"the feature `{available[max(indices, key=indices.count)]}` is named twice. Name it once.")
    return indices


def stack_columns(columns: Mapping[str, np.ndarray]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Stack named columns into a feature matrix.

    Args:
        columns: Arrays of shape (rows,) or (rows, ...), by name.

    Returns:
        The matrix of shape (rows, features), and the feature names. A single column of integers, such as a discrete
        state, becomes int64.

    Raises:
        TrexError: The columns differ in length.
    """
    if len({len(column) for column in columns.values()}) > 1:
        raise TrexError(f"the arrays {format_names(columns)} differ in length. Give each one row per step.")
    blocks = [column.reshape(len(column), -1) for column in columns.values()]
    names = tuple(
        name if column.ndim == 1 else f"{name}[{index}]"
        for (name, column), block in zip(columns.items(), blocks, strict=True)
        for index in range(block.shape[1])
    )
    matrix = np.concatenate(blocks, axis=1)
    is_discrete = len(names) == 1 and np.all(np.abs(matrix) < 2**53) and np.all(matrix == np.round(matrix * 1.0))
    return matrix.astype(np.int64) if is_discrete else matrix, names
