"""Parsing of a formula's text into table cells. Runs store the text, and the page lays it out for any width."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from ding_trex.features.illustration import IMAGE_HINT

_CELL_PATTERN = re.compile(r"\S+(?: \S+)*")  # two or more spaces separate cells
_MIN_COLUMN_COUNT = 3


@dataclass(frozen=True)
class FormulaTable:
    """The text of `Reward.explain`, split into cells.

    Attributes:
        header: The column names. Empty if the reward has no formula.
        rows: One list of cells per term, each as long as `header`.
        expression_index: The index of the column that holds the expressions.
        notes: The lines after the table, such as the description of a network.
    """

    header: list[str]
    rows: list[list[str]]
    expression_index: int
    notes: list[str]


def parse_formula(text: str) -> FormulaTable:
    """Split a formula into columns, whatever their names and order.

    Args:
        text: The output of `Reward.explain`, of this version or an earlier one.

    Returns:
        The table. It ends before the first line that is not aligned with the header.
    """
    lines = text.splitlines()
    column_count = len(_CELL_PATTERN.findall(lines[0])) if lines else 0
    if column_count < _MIN_COLUMN_COUNT:
        return FormulaTable([], [], 0, lines)
    line_count = 1
    while line_count < len(lines) and len(_CELL_PATTERN.findall(lines[line_count])) > 1:
        if len(_find_column_starts(lines[: line_count + 1])) < column_count:
            break
        line_count += 1
    bounds = [*_find_column_starts(lines[:line_count]), None]
    header, *rows = ([line[start:end].strip() for start, end in pairwise(bounds)] for line in lines[:line_count])
    expression_index = header.index("expression") if "expression" in header else len(header) - 1
    return FormulaTable(header, rows, expression_index, lines[line_count:])


def is_definition(note: str, illustrations: Sequence[Mapping[str, str]]) -> bool:
    """Test whether a line after the table only repeats what the illustrations show.

    Args:
        note: An element of `FormulaTable.notes`.
        illustrations: The results of `Illustration.to_json` that the page shows below the table.

    Returns:
        Whether the line defines one of their features, or says how to see them.
    """
    return any(note == IMAGE_HINT or note.startswith(f"{entry['name']}: ") for entry in illustrations)


def _find_column_starts(lines: list[str]) -> list[int]:
    """Return the character indices that follow two or more spaces in every line, and have a name in `lines[0]`."""
    mask = "".join("x" if "".join(column).strip() else " " for column in zip_longest(*lines, fillvalue=" "))
    return [match.start() for match in _CELL_PATTERN.finditer(mask) if lines[0][slice(*match.span())].strip()]
