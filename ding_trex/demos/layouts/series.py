"""A ragged array of numbers that belong to episodes: one per episode, or one per step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ding_trex.errors import TrexError

LocationFormatter = Callable[[int], str]
"""Names a row in an error message."""


@dataclass(frozen=True)
class Series:
    """One field's values for all episodes.

    Attributes:
        name: The field's name in the source.
        values: The concatenated values. NaN marks a missing value.
        counts: The number of values of each episode, or None until `split` is called.
    """

    name: str
    values: np.ndarray
    counts: Any = None

    def split(self, lengths: np.ndarray) -> "Series":
        """Assign the values to episodes according to their total count, unless they are assigned already.

        Args:
            lengths: The number of rows of each episode.

        Returns:
            A series with one value per episode, per row, or per row except each episode's last.

        Raises:
            TrexError: The number of values matches none of these.
        """
        for counts in (self.counts, np.ones_like(lengths), lengths, lengths - 1):
            if counts is not None and len(counts) == len(lengths) and counts.sum() == self.values.size:
                return Series(self.name, self.values, counts)
        raise TrexError(
            f"`{self.name}` has {self.values.size} values, but there are {len(lengths)} episodes of {lengths.sum()} "
            "rows in total. Give one entry for each episode, or for each step."
        )

    @property
    def is_per_step(self) -> bool:
        """Whether some episode has more than one value."""
        return bool((self.counts > 1).any())

    @cached_property
    def episode_indices(self) -> np.ndarray:
        """The episode of each value."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def remaining_counts(self) -> np.ndarray:
        """For each value, the number of later values in its episode."""
        return np.repeat(np.cumsum(self.counts) - 1, self.counts) - np.arange(len(self.values))

    @property
    def step_indices(self) -> np.ndarray:
        """The index of each value within its episode."""
        return self.counts[self.episode_indices] - 1 - self.remaining_counts

    @property
    def sums(self) -> np.ndarray:
        """Each episode's sum."""
        return np.bincount(self.episode_indices, self.values, len(self.counts))

    @property
    def last_values(self) -> np.ndarray:
        """Each episode's last value that is not missing, or NaN."""
        present = self.drop_missing()
        return np.where(present.counts > 0, np.append(present.values, np.nan)[np.cumsum(present.counts) - 1], np.nan)

    @property
    def final_flags(self) -> np.ndarray:
        """Whether each episode's last step has this flag set. A row for the final observation may follow that step."""
        is_set = self.parse_flags() & (self.remaining_counts < 2)
        return np.bincount(self.episode_indices, is_set, len(self.counts)) > 0

    def drop_missing(self) -> "Series":
        """Remove the NaN values.

        Returns:
            A series in which an episode may have no values.
        """
        is_present = ~np.isnan(self.values)
        counts = np.bincount(self.episode_indices[is_present], minlength=len(self.counts))
        return Series(self.name, self.values[is_present], counts)

    def parse_flags(self, format_location: LocationFormatter = "entry {}".format) -> np.ndarray:
        """Convert the values to booleans: 1 is true, and 0 and NaN are false.

        Args:
            format_location: Names an entry in the error message.

        Returns:
            One bool per value.

        Raises:
            TrexError: A value is another number.
        """
        is_set = self.values == 1
        if (invalid := np.flatnonzero(~is_set & (self.values != 0) & ~np.isnan(self.values))).size:
            location, value = format_location(invalid[0]), self.values[invalid[0]]
            raise TrexError(f"`{self.name}` must hold true or false, but {location} has {value:g}.")
        return is_set
