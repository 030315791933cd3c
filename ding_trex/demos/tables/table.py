"""Reading of tables with any delimiter and letter case, title lines, empty rows, summary rows and decimal commas."""

import csv
import re
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ding_trex.console import logger
from ding_trex.demos.field_aliases import normalize_name
from ding_trex.demos.format_detection import PARQUET, detect_format
from ding_trex.demos.tables.arrow import convert_arrow_column, get_list_depth, read_arrow_files, translate_arrow_errors
from ding_trex.demos.tables.header import TableSchema, find_header
from ding_trex.demos.tables.number_parsing import detect_decimal_mark, parse_numbers
from ding_trex.errors import TrexError

_SUMMARY_LABEL = re.compile(r"(?i)\s*((.+ )?(sub)?totals?|sum|average|avg|mean|median)\W*")
_DATE_OR_TIME = r"\s*\d+([-/:]\d+|\.\d\d?\.\d\d)[-+/:.\d TZ]*"
_NUMERIC_CELL = r"(?is)\W*(\d[\W\de]*|true|false|yes|no|\d.*\])\s*"
_TYPE_SAMPLE_SIZE = 100  # cells


@dataclass(frozen=True)
class Table:
    """A table whose cells are parsed on demand.

    Attributes:
        frame: The cells. Its columns have normalised names, and its index holds line numbers.
        titles: The title in the file for each normalised name.
        id_columns: The columns that were read as text.
    """

    frame: pd.DataFrame
    titles: dict[str, str]
    id_columns: Collection[str]

    def __len__(self) -> int:
        return len(self.frame)

    def find_column(self, names: Iterable[str]) -> str | None:
        """Find a column under one of several names.

        Args:
            names: Normalised names, in order of preference.

        Returns:
            The first name that the table has, or None.
        """
        return next((name for name in names if name in self.frame), None)

    def format_line(self, row: int | np.integer) -> str:
        """Name a row in a message.

        Args:
            row: The row's index, from 0.

        Returns:
            Its line in the file, such as "line 7".
        """
        return f"line {self.frame.index[row]}"

    def select_rows(self, mask: np.ndarray) -> "Table":
        """Filter the rows.

        Args:
            mask: True for each row to keep.

        Returns:
            A table of those rows, with their line numbers.
        """
        return Table(self.frame[mask], self.titles, self.id_columns)

    def factorize_column(self, column: str) -> tuple[np.ndarray, list[str]]:
        """Encode a column of ids as integers.

        Args:
            column: The column's normalised name.

        Returns:
            Each row's index into the distinct ids, and those ids in order of first appearance.

        Raises:
            TrexError: A cell is blank.
        """
        codes, raw_ids = pd.factorize(self.frame[column])
        stripped_codes, ids = pd.factorize(raw_ids.astype(str).str.strip())
        is_blank = (codes < 0) | np.isin(codes, np.flatnonzero(ids[stripped_codes] == ""))
        if is_blank.any():
            raise TrexError(f"{self.format_line(is_blank.argmax())} has no `{column}`. Fill it in, or delete the line.")
        return stripped_codes[codes], ids.tolist()

    def is_numeric(self, column: str) -> bool:
        """Test a sample of a column's cells for numbers.

        Args:
            column: The column's normalised name.

        Returns:
            True if any sampled cell is a number, a boolean or a list of numbers. Dates and times do not count.
        """
        cells = self.frame[column].dropna()[:_TYPE_SAMPLE_SIZE]
        if isinstance(cells.dtype, pd.ArrowDtype):
            return len(cells) > 0 and convert_arrow_column(cells.array.__arrow_array__()).dtype.kind in "biuf"
        if cells.dtype.kind != "O":
            return len(cells) > 0 and cells.dtype.kind in "biuf"
        text = cells[[not isinstance(cell, bytes) for cell in cells]].astype(str)
        return bool((text.str.fullmatch(_NUMERIC_CELL) & ~text.str.fullmatch(_DATE_OR_TIME)).any())

    def parse_numbers(self, column: str, *, allow_missing: bool = False) -> np.ndarray:
        """Convert a column to numbers.

        Args:
            column: The column's normalised name.
            allow_missing: Return NaN for a blank cell, and infinite values, instead of raising.

        Returns:
            Shape (rows,), or (rows, ...) for a column of lists.

        Raises:
            TrexError: A cell is blank, ambiguous or not a number.
        """
        cells = self.frame[column]
        if isinstance(cells.dtype, pd.ArrowDtype):
            return convert_arrow_column(cells.array.__arrow_array__())
        values = parse_numbers(cells, self._decimal_mark)
        if not allow_missing and (is_missing := ~np.isfinite(values)).any():
            raise TrexError(f"{self.format_line(is_missing.argmax())} has no finite number for `{column}`. Fill it in.")
        return values

    @cached_property
    def _decimal_mark(self) -> str | None:
        return detect_decimal_mark(self.frame[name] for name in _list_text_columns(self.frame, self.id_columns))


def read_table(path: Path, schema: TableSchema, *, allow_empty: bool = False) -> Table:
    """Read a text or Parquet table.

    Args:
        path: The file.
        schema: The required columns.
        allow_empty: Accept a text table without rows, and keep its summary rows.

    Returns:
        The table.

    Raises:
        TrexError: The file is malformed, has no rows, or lacks the required columns.
    """
    if detect_format(path) == PARQUET:
        with translate_arrow_errors():
            return convert_arrow_table(read_arrow_files([path]), schema)
    try:
        table = _read_text_table(path, schema)
    except UnicodeDecodeError:
        raise TrexError("this is not UTF-8 text. Save it as CSV UTF-8.") from None
    except (csv.Error, pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise TrexError(f"its rows do not match its header ({str(error).strip()}). Export it again.") from None
    return table if allow_empty else _drop_summary_rows(table)


def convert_arrow_table(table: Any, schema: TableSchema) -> Table:
    """Convert a pyarrow table. Lists keep their Arrow type, and each field of a struct becomes a column.

    Args:
        table: A `pyarrow.Table`.
        schema: The required columns.

    Returns:
        The table, with lines numbered from 1.

    Raises:
        TrexError: The table has no rows, or lacks the required columns.
    """
    with translate_arrow_errors() as pyarrow:
        while any(pyarrow.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
        list_types = {column.type: pd.ArrowDtype(column.type) for column in table.columns if get_list_depth(column)}
        frame = table.to_pandas(types_mapper=list_types.get, ignore_metadata=True)
    titles = _map_titles(table.column_names, "it")
    if not schema.is_header(set(titles)):
        raise schema.make_error(titles.values())
    frame.columns, frame.index = list(titles), frame.index + 1
    return _drop_summary_rows(Table(frame, titles, schema.id_columns))


def _drop_summary_rows(table: Table) -> Table:
    """Drop a spreadsheet's Total and Average rows, and raise if no row remains. A repeated label is an id."""
    for column in dict.fromkeys([table.frame.columns[0], *(name for name in table.frame if name in table.id_columns)]):
        cells = table.frame[column]
        if cells.dtype.kind == "O" and not isinstance(cells.dtype, pd.ArrowDtype):
            counts = cells.value_counts()
            labels = [cell for cell in counts.index[counts == 1] if _SUMMARY_LABEL.fullmatch(str(cell))]
            is_summary = cells.isin(labels).to_numpy()
            for row in np.flatnonzero(is_summary)[:3]:
                logger.info(f"{table.format_line(row)}, {cells.iloc[row]!r}, is a summary row and is skipped")
            table = table.select_rows(~is_summary) if labels else table
    if table.frame.empty:
        raise TrexError("the table has no rows. Export it again.")
    return table


def _map_titles(cells: Sequence[str], location: str) -> dict[str, str]:
    """Map each normalised name to its title."""
    names = [normalize_name(cell) or f"unnamed_{index}" for index, cell in enumerate(cells)]
    if len(set(names)) < len(names):
        raise TrexError(f"{location} has the column `{max(names, key=names.count)}` twice. Rename one.")
    return {name: cell.strip() or name for name, cell in zip(names, cells, strict=True)}


def _read_text_table(path: Path, schema: TableSchema) -> Table:
    line_number, delimiter, cells, _ = find_header(path, schema)
    titles = _map_titles(cells, f"line {line_number}")

    def read_frame(dtype: Any) -> pd.DataFrame:
        with path.open(encoding="utf-8-sig") as file, warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # rows longer than the header would lose cells
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            for _ in range(line_number):
                file.readline()
            options = {"skipinitialspace": True, "skip_blank_lines": False, "keep_default_na": False, "na_values": ""}
            frame = pd.read_csv(file, sep=delimiter, names=list(titles), index_col=False, dtype=dtype, **options)
        frame.index += line_number + 1
        return frame.dropna(how="all")

    frame = read_frame({name: str for name in titles if name in schema.id_columns})
    # If pandas cannot parse some column, all are read as text, so that the whole file determines the decimal mark.
    if _list_text_columns(frame, schema.id_columns):
        frame = read_frame(str)
        frame = frame[~(frame.iloc[:, :2] == cells[:2]).all(axis=1)]  # concatenated files repeat their header
    return Table(frame, titles, schema.id_columns)


def _list_text_columns(frame: pd.DataFrame, id_columns: Collection[str]) -> list[str]:
    return [name for name in frame if name not in id_columns and pd.api.types.is_string_dtype(frame[name].dropna())]
