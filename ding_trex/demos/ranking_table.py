"""Ranking tables: scores, ranks or pairwise labels, with episodes named by id or index."""

import re
from pathlib import Path

import numpy as np

from ding_trex.console import logger
from ding_trex.demos.episodes import Demos
from ding_trex.demos.field_aliases import ALIASES, Role, get_role, normalize_text
from ding_trex.demos.format_detection import VIDEO
from ding_trex.demos.preference_labels import (
    LABEL_NAMES,
    OUTCOME_BY_WORD,
    SIDE_NAMES,
    WORSE_BETTER_NAMES,
    parse_outcomes,
)
from ding_trex.demos.ranking import PairRanking, RankingSource, ScoreRanking
from ding_trex.demos.tables.header import TableSchema
from ding_trex.demos.tables.table import Table, read_table
from ding_trex.errors import TrexError, add_error_context

_EPISODE_COLUMNS = (*ALIASES[Role.EPISODE], "id", "name", "demo", "segment", "clip", "video", "file", "filename")
_SCORE_COLUMNS = (
    *("score", "scores", "return", "returns", *ALIASES[Role.GRADE]),
    *("rank", "ranks", "predicted_return", *ALIASES[Role.RETURN], "reward"),
)
_SIDE_TEMPLATES = (
    *("{}", "{}_id"),
    *(f"{noun}{separator}{{}}" for noun in _EPISODE_COLUMNS for separator in ("_", "")),
    *(f"{{}}_{noun}" for noun in _EPISODE_COLUMNS),
)
_SIDE_COLUMNS = [tuple(map(template.format, pair)) for template in _SIDE_TEMPLATES for pair in SIDE_NAMES]
_ORDERED_COLUMNS = [tuple(map(template.format, pair)) for template in _SIDE_TEMPLATES for pair in WORSE_BETTER_NAMES]
_INDEX_PATTERN = re.compile(r"(0|[1-9]\d{0,12})(\.0+)?|\d(\.\d+)?[eE]\+0\d")  # 00050 is a name, not an index


def _find_column_pair(candidates: list[tuple[str, ...]], columns: set[str]) -> tuple[str, ...] | None:
    return next((pair for pair in candidates if set(pair) <= columns), None)


def _is_ranking_header(columns: set[str]) -> bool:
    has_scores = columns & set(_EPISODE_COLUMNS) and columns & set(_SCORE_COLUMNS)
    has_labels = columns & set(LABEL_NAMES) and _find_column_pair(_SIDE_COLUMNS, columns)
    return bool(has_scores or has_labels or _find_column_pair(_ORDERED_COLUMNS, columns))


_SCHEMA = TableSchema(
    _is_ranking_header,
    "the columns `episode,score`, `episode,rank`, `worse,better` or `A,B,label`",
    id_columns={*_EPISODE_COLUMNS, "source", *(name for pair in _SIDE_COLUMNS + _ORDERED_COLUMNS for name in pair)},
)


def read_ranking_table(path: Path) -> Table:
    """Read a ranking table, without resolving its episodes.

    Args:
        path: A CSV or Parquet file.

    Returns:
        The table, for `parse_ranking_sources`.

    Raises:
        TrexError: The file is not a table with the columns of a ranking.
    """
    return read_table(path, _SCHEMA)


def parse_ranking_sources(table: Table, demos: Demos) -> list[RankingSource]:
    """Convert a ranking table to rankings.

    Args:
        table: The result of `read_ranking_table`.
        demos: The episodes that the table names.

    Returns:
        One ranking for each value of the column `source`, or a single ranking. Skipped pairs are dropped.

    Raises:
        TrexError: A cell is invalid or names an unknown episode.
    """
    columns = set(table.frame)
    sides, ordered = _find_column_pair(_SIDE_COLUMNS, columns), _find_column_pair(_ORDERED_COLUMNS, columns)
    if sides and table.find_column(LABEL_NAMES):
        pairs, outcomes = _resolve_episodes(table, sides, demos), _parse_label_column(table, sides)
    elif ordered:
        pairs, outcomes = _resolve_episodes(table, ordered, demos), np.ones(len(table.frame))
    else:
        return [_parse_scores(table, demos)]
    rows_by_source = {"": np.arange(len(pairs))}
    if "source" in columns:
        sources = table.frame["source"].astype(object).fillna("").astype(str).str.strip()
        rows_by_source = sources.groupby(sources, sort=False).indices
    labelled = {name or "judgements": rows[~np.isnan(outcomes[rows])] for name, rows in rows_by_source.items()}
    return [PairRanking.from_outcomes(pairs[rows], outcomes[rows], len(demos), name) for name, rows in labelled.items()]


def read_preference_labels(path: Path, demos: Demos) -> list[tuple[int, int, float | None]]:
    """Read a table with exactly the columns `A,B,label`.

    Args:
        path: The file. It may have no rows.
        demos: The episodes that the table names.

    Returns:
        Per line, in order: the two episode indices, and the outcome or None for a skipped pair.

    Raises:
        TrexError: The table has other columns, an invalid label or an unknown episode.
    """
    with add_error_context(path):
        table = read_table(path, _SCHEMA, allow_empty=True)
        if list(table.frame) != ["a", "b", "label"]:
            raise TrexError("labels can be appended only to a table of the columns `A,B,label`. Name a new file.")
        if table.frame.empty:
            return []
        pairs, outcomes = _resolve_episodes(table, ("a", "b"), demos), _parse_label_column(table, ("a", "b"))
    rows = zip(pairs.tolist(), outcomes.tolist(), strict=True)
    return [(first, second, None if np.isnan(outcome) else outcome) for (first, second), outcome in rows]


def _parse_label_column(table: Table, sides: tuple[str, ...]) -> np.ndarray:
    """Parse numbers, words such as `left`, or the winner's id. A skipped pair is NaN."""
    column = str(table.find_column(LABEL_NAMES))
    labels, first, second = (_get_normalized_cells(table, name) for name in (column, *sides))
    is_word = np.isin(labels, list(OUTCOME_BY_WORD))
    outcomes = np.array([OUTCOME_BY_WORD.get(label, np.nan) for label in labels.tolist()])
    is_tie_or_skip = is_word & ~np.isin(outcomes, (0, 1))
    if not column.startswith("label") and ((labels == first) | (labels == second) | is_tie_or_skip).all():
        return np.where(is_tie_or_skip, outcomes, labels == second)
    if not is_word.all():
        numeric_rows = table.select_rows(~is_word)
        for row, label in enumerate(labels[~is_word].tolist()):
            if re.search(r"[^\W\de]", label) and label not in ("true", "false"):
                raise TrexError(
                    f"{numeric_rows.format_line(row)} has the {column} {label!r}. "
                    "Use left, right, tie or skip; or 1 if the second is better, 0 if the first is, and 0.5 for a tie."
                )
        outcomes[~is_word] = parse_outcomes(numeric_rows.parse_numbers(column), numeric_rows.format_line)
    return outcomes


def _get_normalized_cells(table: Table, column: str) -> np.ndarray:
    codes, names = table.factorize_column(column)
    return np.array([_normalize_id(name) for name in names])[codes]


def _parse_scores(table: Table, demos: Demos) -> ScoreRanking:
    """Average the scores of an episode that is listed repeatedly. An unlisted episode is unranked."""
    episodes = _resolve_episodes(table, (str(table.find_column(_EPISODE_COLUMNS)),), demos)[:, 0]
    column = str(table.find_column(_SCORE_COLUMNS))
    is_rank = get_role(column) is Role.RANK
    values = table.parse_numbers(column) * (-1 if is_rank else 1)
    listed, groups = np.unique(episodes, return_inverse=True)
    scores = np.full(len(demos), np.nan)
    scores[listed] = np.bincount(groups, values) / np.bincount(groups)
    if len(listed) < len(demos):
        logger.info(f"the ranking lists {len(listed)} of the {len(demos)} episodes; the fit ignores the others")
    return ScoreRanking(scores, "ranks" if is_rank else "scores")


def _resolve_episodes(table: Table, columns: tuple[str, ...], demos: Demos) -> np.ndarray:
    """Return episode indices of shape (rows, columns)."""
    factorized = [table.factorize_column(column) for column in columns]
    index_by_key = _build_episode_index({name for _, names in factorized for name in names}, demos)
    for codes, names in factorized:
        if unknown := [code for code, name in enumerate(names) if name not in index_by_key]:
            raise TrexError(
                f"line {table.frame.index[codes == unknown[0]][0]} names the episode {names[unknown[0]]!r}, which is "
                f"not in the demos: their ids are {', '.join(demos.ids[:3])}, .... "
                f"Use ids throughout, or indices from 0 to {len(demos) - 1} throughout."
            )
    return np.column_stack([np.array([index_by_key[name] for name in names])[codes] for codes, names in factorized])


def _build_episode_index(keys: set[str], demos: Demos) -> dict[str, int]:
    """Map cells to episode indices. The cells are read as indices only if none is an episode's name."""
    exact = {name: index for index, name in enumerate(demos.ids)}
    if any(key.startswith("ep-") and key not in exact for key in keys):  # hashed from the selected columns only
        exact = {name: index for index, name in enumerate(demos.content_ids)} | exact
    normalized = {_normalize_id(name): index for name, index in exact.items()}
    normalized = normalized if len(normalized) == len(exact) else {}
    by_id = {key: index for key in keys if (index := exact.get(key, normalized.get(_normalize_id(key)))) is not None}
    numbers = {key: float(key) for key in keys if _INDEX_PATTERN.fullmatch(key)}
    by_index = {key: int(number) for key, number in numbers.items() if number < len(demos) and number.is_integer()}
    return by_id if by_id and (demos.names or len(by_id) >= len(by_index)) else by_index


def _normalize_id(name: str) -> str:
    """Ignore letter case, a spreadsheet's changes to numbers and its leading apostrophe, and Minari's prefix.

    A video's suffix is ignored too.
    """
    stem, dot, suffix = name.rpartition(".")
    name = stem if stem and dot + suffix.lower() in VIDEO.suffixes else name
    number = re.fullmatch(r"(?:episode_)?0*(\d+)(?:\.0+)?", normalize_text(name))
    return number[1] if number else normalize_text(name).removeprefix("'")
