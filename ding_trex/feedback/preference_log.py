"""Preference labels, and their CSV file in the format that `--ranking` reads."""

import csv
import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ding_trex.console import logger
from ding_trex.demos import Demos, Judgement
from ding_trex.demos.ranking_table import read_preference_labels
from ding_trex.files import write_text

_HEADER = ("A", "B", "label")
_JUDGEMENT_SOURCE = "answers"  # stored in demos files
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


class PreferenceLabel(NamedTuple):
    """A judge's response to one query.

    Attributes:
        first: The index of the first episode.
        second: The index of the second episode.
        outcome: 1 if the second is better, 0 if the first is, 0.5 for a tie, and None if the pair was skipped.
    """

    first: int
    second: int
    outcome: float | None

    @property
    def pair(self) -> tuple[int, int]:
        """The indices of both episodes."""
        return self.first, self.second


class PreferenceLog:
    """A CSV file of labels. Every change is on disk when its method returns.

    Args:
        path: The file. It is read if it exists, and created otherwise.
        demos: The episodes whose ids the file contains.

    Attributes:
        path: The file.
        demos: The episodes. A caller may replace them with demos that have more episodes at the end.
        labels: All labels, oldest first. The tuple is replaced on a change, so other threads can read it safely.

    Raises:
        TrexError: The file exists and is not a table of labels for `demos`. It is left unchanged.
    """

    def __init__(self, path: Path, demos: Demos) -> None:
        self.path = path
        self.demos = demos
        self.labels: tuple[PreferenceLabel, ...] = ()
        self._written_contents: bytes | None = None
        self.synchronise_file()

    def append_label(self, label: PreferenceLabel) -> None:
        """Append a label to the file.

        Args:
            label: A label whose indices refer to `demos`.

        Raises:
            TrexError: See `synchronise_file`.
        """
        self.synchronise_file()
        row = _format_csv([self._format_row(label)]).encode()
        with self.path.open("ab") as file:
            file.write(row)
            file.flush()
            os.fsync(file.fileno())
        self.labels += (label,)
        self._written_contents = (self._written_contents or b"") + row

    def remove_label(self, label: PreferenceLabel) -> None:
        """Remove the newest occurrence of a label from the file, unless another program has removed it.

        Args:
            label: The label.

        Raises:
            TrexError: See `synchronise_file`.
        """
        self.synchronise_file()
        if indices := [index for index, stored_label in enumerate(self.labels) if stored_label == label]:
            self.labels = self.labels[: indices[-1]] + self.labels[indices[-1] + 1 :]
            self._rewrite_file()

    def synchronise_file(self) -> None:
        """Make the file and `labels` equal again, if another program has changed the file.

        A file that was moved, deleted or emptied is written again from `labels`. An edited file replaces `labels`.

        Raises:
            TrexError: The file is not a table of labels for `demos`. It is left unchanged.
        """
        contents = self.path.read_bytes() if self.path.exists() else b""
        if contents == self._written_contents:
            return
        if contents:
            self.labels = tuple(PreferenceLabel(*row) for row in read_preference_labels(self.path, self.demos))
        elif self.labels:
            logger.warning(f"{self.path} was moved or emptied. Its {len(self.labels)} labels are written to it again.")
        self._rewrite_file()  # a spreadsheet may have saved it in a CSV dialect that differs from the appended rows'

    def _rewrite_file(self) -> None:
        write_text(self.path, _format_csv([_HEADER, *map(self._format_row, self.labels)]))
        self._written_contents = self.path.read_bytes()

    def _format_row(self, label: PreferenceLabel) -> list[str]:
        ids = [escape_spreadsheet_formula(self.demos.ids[index]) for index in label.pair]
        return [*ids, "skip" if label.outcome is None else f"{label.outcome:g}"]


def add_labels_to_ranking(demos: Demos, labels: Iterable[PreferenceLabel]) -> Demos:
    """Add preference labels to the ranking of demos.

    Args:
        demos: The episodes that the labels' indices refer to.
        labels: The labels. Skips are ignored.

    Returns:
        A copy of `demos` with the extended ranking.
    """
    ids = demos.ids
    return demos.judged(
        Judgement(ids[first], ids[second], outcome, _JUDGEMENT_SOURCE)
        for first, second, outcome in labels
        if outcome is not None
    )


def escape_spreadsheet_formula(text: str) -> str:
    """Escape a CSV cell that a spreadsheet would evaluate as a formula.

    Args:
        text: The cell's content, such as an episode's id.

    Returns:
        `text`, with a leading apostrophe if it starts like a formula.
    """
    return f"'{text}" if text.startswith(_FORMULA_PREFIXES) else text


def _format_csv(rows: Iterable[Sequence[str]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()
