"""Parsing of numbers as spreadsheets format them: decimal commas, digit grouping and boolean words."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ding_trex.errors import TrexError

_NUMBER_BY_WORD = {"true": "1", "false": "0", "yes": "1", "no": "0", **dict.fromkeys(("", "na", "n/a", "null"), "nan")}
_AMBIGUOUS_NUMBER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 is either 1.234 or 1234
_SAMPLE_SIZE = 10_000  # cells per column


def detect_decimal_mark(columns: Iterable[pd.Series]) -> str | None:
    """Detect a table's decimal mark.

    Args:
        columns: The table's text columns.

    Returns:
        "." or ",", or None if the cells are consistent with both.
    """
    cells = pd.concat([pd.Series(dtype=str), *(_normalize_cells(column.dropna()[:_SAMPLE_SIZE]) for column in columns)])
    unambiguous = cells[~cells.str.fullmatch(_AMBIGUOUS_NUMBER)]
    for mark in ".,":
        if unambiguous.str.fullmatch(_build_number_pattern(mark, require_fraction=True)).any():
            return mark
    return None if cells.str.fullmatch(_build_number_pattern(",", require_fraction=True)).any() else "."


def parse_numbers(column: pd.Series, decimal_mark: str | None) -> np.ndarray:
    """Convert a column to floats.

    Args:
        column: The cells, indexed by line number.
        decimal_mark: The result of `detect_decimal_mark`.

    Returns:
        Shape (rows,), with NaN for blank cells; or (rows, length) for cells such as `[1, 2]`.

    Raises:
        TrexError: A cell is not a number, or is ambiguous.
    """
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if str(column.iloc[0]).lstrip().startswith("["):
        return _parse_lists(column)
    text = _normalize_cells(column.astype(str).where(column.notna(), "")).replace(_NUMBER_BY_WORD)
    if decimal_mark is None:
        problem = "could have a decimal mark or a thousands mark. Write it without grouping"
        _reject_cells(column, text.str.fullmatch(_AMBIGUOUS_NUMBER), problem)
    decimal_mark = decimal_mark or "."
    is_valid = text.str.fullmatch(_build_number_pattern(decimal_mark) + r"|[-+]?(nan|inf)")
    _reject_cells(column, ~is_valid, f"is not a number with the decimal mark '{decimal_mark}'. Correct it")
    ungrouped = text.str.replace(_build_grouping_pattern(decimal_mark), "", regex=True)
    return ungrouped.str.replace(",", ".").to_numpy().astype(np.float64)


def _parse_lists(column: pd.Series) -> np.ndarray:
    cells = column.astype(str).str.replace(r"[\[\],]", " ", regex=True).str.split(expand=True)
    numbers = cells.apply(pd.to_numeric, errors="coerce")
    _reject_cells(column, numbers.isna().any(axis=1), f"is not a list of {cells.shape[1]} numbers. Correct it")
    return numbers.to_numpy(dtype=np.float64)


def _normalize_cells(text: pd.Series) -> pd.Series:
    return text.str.strip().str.lower().str.replace("\N{MINUS SIGN}", "-")


def _build_grouping_pattern(decimal_mark: str) -> str:
    return "[" + ("," if decimal_mark == "." else ".") + " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"


def _build_number_pattern(decimal_mark: str, *, require_fraction: bool = False) -> str:
    integer = rf"(\d+|[1-9]\d{{0,2}}({_build_grouping_pattern(decimal_mark)}\d{{3}})+)"
    mantissa = rf"{integer}?[{decimal_mark}]\d+" + ("" if require_fraction else rf"|{integer}[{decimal_mark}]?")
    return rf"[-+]?({mantissa})(e[-+]?\d+)?"


def _reject_cells(column: pd.Series, is_invalid: pd.Series, problem: str) -> None:
    if is_invalid.any():
        line = column.index[is_invalid.to_numpy()][0]
        raise TrexError(f"line {line}, column `{column.name}`: {column[line]!r} {problem}.")
