"""Detection of a text table's header line and delimiter."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ding_trex.demos.field_aliases import format_names, normalize_name
from ding_trex.errors import TrexError

_DELIMITERS = ",;\t| "
_MAX_HEADER_LINE = 50
_LOOKAHEAD_LINES = 10


@dataclass(frozen=True)
class TableSchema:
    """The columns that one type of table requires.

    Attributes:
        is_header: Returns true if a line with these normalised cells is the header.
        requirement: The required columns, as text for error messages.
        id_columns: The columns that are read as text even if they hold digits.
    """

    is_header: Callable[[set[str]], bool]
    requirement: str
    id_columns: Collection[str]

    def make_error(self, titles: Iterable[str]) -> TrexError:
        """Create the error for a table that lacks the required columns.

        Args:
            titles: The table's column titles.

        Returns:
            The error, to be raised.
        """
        return TrexError(f"its columns are {format_names(titles)}. Give it {self.requirement}.")


class HeaderLine(NamedTuple):
    """A candidate for the header: one line, split at one delimiter."""

    line_number: int
    delimiter: str
    cells: list[str]
    matching_row_count: int
    """The number of following lines with the same number of cells."""


def find_header(path: Path, schema: TableSchema) -> HeaderLine:
    """Find the header among title lines.

    Args:
        path: A UTF-8 text file.
        schema: The required columns.

    Returns:
        The widest line that has the required columns, preferring one with as many cells as a following line.

    Raises:
        TrexError: No line has the required columns.
    """
    with path.open(encoding="utf-8-sig") as file:
        candidates = list(_iterate_candidates(list(islice(file, _MAX_HEADER_LINE + _LOOKAHEAD_LINES))))
    candidates.sort(key=lambda line: (line.matching_row_count == 0, -len(line.cells)))
    header = next((line for line in candidates if schema.is_header(set(map(normalize_name, line.cells)))), None)
    text_lines = (line for line in candidates if not re.search(r"(^|\W)\d", " ".join(line.cells)))
    alternative = next((line for line in text_lines if line.matching_row_count), None)
    if header and (header.matching_row_count or not alternative or alternative.delimiter == header.delimiter):
        return header
    if alternative:
        raise schema.make_error(cell.strip() for cell in alternative.cells)
    raise TrexError(f"none of its first {_MAX_HEADER_LINE} lines is a header. Give it {schema.requirement}.")


def _iterate_candidates(lines: list[str]) -> Iterator[HeaderLine]:
    for delimiter in _DELIMITERS:
        rows = [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in lines]
        for number, cells in enumerate(rows[:_MAX_HEADER_LINE], start=1):
            splits_a_cell = delimiter == " " and any(other in lines[number - 1] for other in _DELIMITERS[:-1])
            if sum(bool(cell.strip()) for cell in cells) > 1 and not splits_a_cell:
                yield HeaderLine(number, delimiter, cells, sum(len(row) == len(cells) for row in rows[number:]))
