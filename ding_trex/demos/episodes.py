"""`Demos`: observation-only episodes and their ranking."""

import copy
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ding_trex import trees
from ding_trex.demos.arrays import concatenate_blocks, load_array
from ding_trex.demos.episode_ids import compute_content_id, deduplicate_ids
from ding_trex.demos.judgements import Judgement, convert_to_judgements, convert_to_rankings
from ding_trex.demos.ranking import EXPERT_SOURCE, RETURNS_SOURCE, PairRanking, Ranking, ScoreRanking, merge_rankings
from ding_trex.errors import TrexError

_VALIDATION_CHUNK_SIZE = 1 << 22  # array elements

RANKING_HINT = (
    "Set `ranking` (--ranking in a command) to 'expert' if all of them do the task well, 'success' to use their "
    "success flag, 'files' if each file is better than the one before, or a file of scores or pairs. Or add `returns` "
    "to the demos, or label pairs with `ding-trex rank`."
)

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class Demos:
    """Episodes of observations, with an optional ranking. The constructor raises `TrexError` for invalid data.

    Attributes:
        observations: The concatenated episodes, as an array of shape (rows, ...) or a dict of such arrays.
        lengths: The number of rows of each episode, including its final observation.
        ranking: The preferences among the episodes, or None if they are unranked.
        terminated: Per episode, true for a termination and false for a truncation. None if unknown.
        returns: Per episode, the sum of the environment's true reward. Only reports use it; a fit uses `ranking`.
        names: The episodes' names, if the source has any.
        checkpoints: Per episode, the index of the training checkpoint that produced it.
        final_observations: False where the observation after the last step is missing: one value, or one per episode.
        clip: A GIF of the best episode, for reports.
        feature_names: One name per flattened feature, in the order of `trees.get_leaves`.
        excluded_columns: The source's columns that are not features, each with the reason.
        features_inferred: True if the features are a table's remaining columns, and were not declared as observations.
        stored_ids: The ids that unnamed episodes had before they were combined, saved or reduced to fewer features.
        termination_inferred: Per episode, true if `terminated` was inferred from the episode's length.
        is_stored: True if the demos were read from the native format, whose content is never reinterpreted.
        successes: Per episode, the source's success flag, if it has one. It is stored only as a ranking.
    """

    observations: trees.Tree
    lengths: np.ndarray
    ranking: Ranking | None = None
    terminated: np.ndarray | None = None
    returns: np.ndarray | None = None
    names: tuple[str, ...] | None = None
    checkpoints: np.ndarray | None = None
    final_observations: bool | np.ndarray = True
    clip: bytes | None = None
    feature_names: tuple[str, ...] | None = None
    excluded_columns: Mapping[str, str] = field(default_factory=dict)
    features_inferred: bool = False
    stored_ids: tuple[str, ...] | None = None
    termination_inferred: np.ndarray | None = None
    is_stored: bool = False
    successes: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "lengths", validate_lengths(self.lengths, self.observations))
        self._validate_metadata()
        for array in trees.get_leaves(self.observations).values():
            if array.dtype.kind == "f":
                self._require_finite(array)

    @classmethod
    def from_episodes(cls, episodes: Sequence[trees.Tree], **attributes: Any) -> "Demos":
        """Concatenate episodes.

        Args:
            episodes: For each episode, an array of shape (rows, ...) or a dict of such arrays.
            **attributes: Other attributes of `Demos`.

        Returns:
            The demos.

        Raises:
            TrexError: There are no episodes, one is empty, or their observation shapes differ.
        """
        return cls(*concatenate_episodes(episodes, attributes.get("names")), **attributes)

    def with_returns(self, returns: ArrayLike) -> "Demos":
        """Return a copy that is ranked by true returns.

        Args:
            returns: One true return per episode.

        Returns:
            The demos, with `returns` and `ranking` replaced.

        Raises:
            TrexError: `returns` has the wrong shape or is not finite.
        """
        ranking = ScoreRanking.from_complete_scores(returns, RETURNS_SOURCE)
        return self.replace(ranking=ranking, returns=ranking.scores)

    def judged(self, judgements: Iterable[Judgement]) -> "Demos":
        """Return a copy with more preference labels.

        Args:
            judgements: Labels that name episodes by `ids`.

        Returns:
            The demos, with the labels added to their ranking.

        Raises:
            TrexError: A label names an unknown episode.
        """
        sources = self.ranking.sources if self.ranking else ()
        return self.replace(ranking=merge_rankings([*sources, *convert_to_rankings(judgements, self.ids)]))

    def with_step_limit(self, step_limit: int | None) -> "Demos":
        """Return a copy in which the time limit determines the terminations that the source does not state.

        Args:
            step_limit: The environment's time limit, in steps. A shorter episode terminated. None changes nothing.

        Returns:
            The demos, with no inferred terminations.
        """
        if step_limit is None:
            return self
        # If several episodes are one step short and none is longer, they lack only their final observation.
        is_one_short = self.steps.max() == step_limit - 1 and np.sum(self.steps == step_limit - 1) > 1
        is_shorter = self.steps < step_limit - is_one_short
        terminated = np.where(self.get_inferred_termination_mask(), is_shorter, self.get_terminated())
        return self.replace(terminated=terminated, termination_inferred=None)

    def replace(self, **attributes: Any) -> "Demos":
        """Return a shallow copy with other attributes. The observations are not validated again.

        Args:
            **attributes: The attributes to replace. To change `lengths`, use `dataclasses.replace`.

        Returns:
            The copy.

        Raises:
            TrexError: An attribute does not match the number of episodes or features.
        """
        result = copy.copy(self)
        result.__dict__.update(attributes)
        result._validate_metadata()
        return result

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        """The index of each episode's first row."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def steps(self) -> np.ndarray:
        """The number of environment steps of each episode."""
        return self.lengths - self.final_observations

    @property
    def ids(self) -> tuple[str, ...]:
        """The episodes' names, or else content hashes. Combining, saving and loading preserve them."""
        return self.names or self.stored_ids or self.content_ids

    @cached_property
    def content_ids(self) -> tuple[str, ...]:
        """A unique id for each episode, hashed from its observations."""
        return deduplicate_ids(compute_content_id(self.episode(index)) for index in range(len(self)))

    @property
    def judgements(self) -> list[Judgement]:
        """The pairwise preference labels, each with the better episode second. Scores are not included."""
        sources = [source for source in self.ranking.sources if isinstance(source, PairRanking)] if self.ranking else []
        return [judgement for source in sources for judgement in convert_to_judgements(source, self.ids)]

    def episode(self, index: int) -> trees.Tree:
        """Return one episode's observations.

        Args:
            index: The episode's index.

        Returns:
            A view of shape (lengths[index], ...), or a dict of such views.
        """
        return trees.take(self.observations, slice(self.starts[index], self.starts[index] + self.lengths[index]))

    def get_terminated(self) -> np.ndarray:
        """Return `terminated`. If it is unknown, a maximum length that several episodes share is the time limit.

        Returns:
            One bool per episode.
        """
        if self.terminated is not None:
            return self.terminated
        is_longest = self.steps == self.steps.max()
        return ~is_longest if is_longest.sum() > 1 else np.ones(len(self), dtype=bool)

    def get_inferred_termination_mask(self) -> np.ndarray:
        """Return where `get_terminated` is inferred and not stated by the source.

        Returns:
            One bool per episode.
        """
        if self.termination_inferred is None:
            return np.full(len(self), self.terminated is None)
        return self.termination_inferred

    def get_expert_mask(self) -> np.ndarray:
        """Return which episodes `ranking="expert"` has marked as doing the task well.

        Returns:
            One bool per episode.
        """
        mask = np.zeros(len(self), bool)
        for source in self.ranking.sources if self.ranking else ():
            if isinstance(source, ScoreRanking) and source.source == EXPERT_SOURCE:
                mask |= source.comparison_counts > 0
        return mask

    def require_supervision(self) -> None:
        """Check that a reward can be fitted: some episodes are marked as expert, or there is a strict preference.

        Raises:
            TrexError: Neither holds.
        """
        if not self.get_expert_mask().any():
            self.require_ranking()

    def require_ranking(self) -> Ranking:
        """Return the ranking, provided that it orders some episodes.

        Returns:
            A ranking with at least one strict preference.

        Raises:
            TrexError: The episodes are unranked or all tied.
        """
        if self.ranking is None:
            raise TrexError(f"the episodes are not ranked. {RANKING_HINT}")
        if len(self) == 1:
            raise TrexError("there is only 1 episode, and a ranking needs at least 2. Add episodes.")
        if self.ranking.pair_count == 0:
            raise TrexError(
                f"all {len(self)} episodes are tied, so the ranking has no information about the reward. "
                "Add better or worse episodes, or label pairs with `ding-trex rank`. To fit a reward to episodes that "
                "all do the task well, pass ranking='expert'."
            )
        return self.ranking

    def _validate_metadata(self) -> None:
        if self.ranking is not None:
            self._require_one_per_episode("the ranking", (self.ranking.episode_count,))
        for name in ("returns", "terminated", "names", "checkpoints", "stored_ids", "termination_inferred"):
            if getattr(self, name) is not None:
                self._require_one_per_episode(f"`{name}`", np.shape(getattr(self, name)))
        if self.names is not None and len(set(self.names)) < len(self):
            raise TrexError(f"two episodes are named {Counter(self.names).most_common(1)[0][0]!r}. Rename one.")
        if self.feature_names is not None:
            self._validate_feature_names(tuple(self.feature_names))
        if self.terminated is not None:
            if not np.isin(self.terminated, (0, 1)).all():
                raise TrexError("`terminated` must hold true or false for each episode.")
            object.__setattr__(self, "terminated", np.asarray(self.terminated, dtype=bool))

    def _require_one_per_episode(self, name: str, shape: tuple[int, ...]) -> None:
        if shape != (len(self),):
            raise TrexError(f"{name} has shape {shape}, but there are {len(self)} episodes. Give one entry for each.")

    def _validate_feature_names(self, names: tuple[str, ...]) -> None:
        feature_count = sum(map(math.prod, get_shapes(self.observations).values()))
        if len(names) != feature_count:
            raise TrexError(f"there are {len(names)} `feature_names` for {feature_count} features. Give one for each.")
        if len(set(names)) < feature_count:
            raise TrexError(f"two features are named {Counter(names).most_common(1)[0][0]!r}. Rename one.")
        object.__setattr__(self, "feature_names", names)

    def _require_finite(self, array: np.ndarray) -> None:
        """Raise unless every value is finite in float32."""
        chunk_rows, limit = max(1, _VALIDATION_CHUNK_SIZE // array[0].size), float(np.finfo(np.float32).max)
        for start in range(0, len(array), chunk_rows):
            rows = array[start : start + chunk_rows]
            if -limit <= float(rows.min()) and float(rows.max()) <= limit:  # false for NaN too
                continue
            index = tuple(np.argwhere(~(np.abs(rows.astype(np.float64)) <= limit))[0])
            episode = np.searchsorted(self.starts, start + index[0], side="right") - 1
            names = self.feature_names or ()
            feature = f" for `{names[index[1]]}`" if array.shape[1:] == (len(names),) else ""
            raise TrexError(
                f"episode {self.names[episode] if self.names else episode}, step "
                f"{start + index[0] - self.starts[episode]} has the observation value {rows[index]}{feature}. "
                "Correct it or drop the episode."
            )


def validate_lengths(lengths: ArrayLike, observations: trees.Tree) -> np.ndarray:
    """Check that episode lengths partition the rows of numeric observations.

    Args:
        lengths: The number of rows of each episode.
        observations: The concatenated episodes.

    Returns:
        The lengths as int64.

    Raises:
        TrexError: A length is not a positive integer, the sum is not the row count, or an array is not numeric.
    """
    lengths = np.asarray(lengths)
    if lengths.size == 0:
        raise TrexError("there are no episodes. Record at least two.")
    if lengths.ndim != 1 or lengths.dtype.kind not in "iuf" or (lengths != np.round(lengths)).any():
        raise TrexError("`lengths` must hold one integer per episode.")
    if lengths.min() < 1:
        raise TrexError(f"episode {lengths.argmin()} has no observations. Drop it.")
    lengths = lengths.astype(np.int64)
    for array in trees.get_leaves(observations).values():
        if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
            raise TrexError(f"observations must be rows of numbers, not {array.dtype} of shape {array.shape}.")
        if len(array) != lengths.sum():
            raise TrexError(
                f"`lengths` adds up to {lengths.sum()}, but there are {len(array)} observations. "
                "Count every row of an episode, including its final observation."
            )
    return lengths


def concatenate_episodes(episodes: Sequence[trees.Tree], names: Sequence[str] | None) -> tuple[trees.Tree, np.ndarray]:
    """Concatenate the observations of episodes.

    Args:
        episodes: For each episode, array-like rows or a dict of them.
        names: The episodes' names for error messages, or None to use indices.

    Returns:
        The concatenated rows, and the number of rows of each episode.

    Raises:
        TrexError: There are no episodes, one is empty, or their observation shapes differ.
    """
    if not len(episodes):
        raise TrexError("there are no episodes. Record at least two.")
    episodes = [trees.map_tree(_convert_rows, episode) for episode in episodes]
    lengths = np.array([trees.count_rows(episode) for episode in episodes])
    expected = get_shapes(episodes[0])
    for name, episode, length in zip(names or range(len(episodes)), episodes, lengths, strict=False):
        if length == 0:
            raise TrexError(f"episode {name} has no observations. Drop it.")
        if get_shapes(episode) != expected:
            raise TrexError(
                f"episode {name} has observations of shape {format_shapes(get_shapes(episode))}, "
                f"but the first episode has {format_shapes(expected)}. Use episodes of one environment."
            )
    return trees.map_tree(concatenate_blocks, *episodes), lengths


def _convert_rows(rows: Any) -> Any:
    """Convert to an array. An HDF5 dataset stays on disk until the episodes are concatenated."""
    return rows if hasattr(rows, "read_direct") else np.atleast_1d(load_array(rows))


def get_shapes(batch: trees.Tree) -> Shapes:
    """Return the shape of one observation.

    Args:
        batch: An array of shape (rows, ...), or a dict of such arrays.

    Returns:
        The shape without the first axis, by leaf path. A plain array has the path ''.
    """
    return {path: tuple(leaf.shape[1:]) for path, leaf in trees.get_leaves(batch).items()}


def format_shapes(shapes: Shapes) -> str:
    """Format observation shapes for a message.

    Args:
        shapes: The result of `get_shapes`.

    Returns:
        A tuple for a plain array, and a dict of tuples otherwise.
    """
    return str(shapes.get("", shapes))
