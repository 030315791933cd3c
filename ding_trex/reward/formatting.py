"""The rows and the table that `Reward.explain` prints. Every part of a reward belongs to exactly one row."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tabulate import tabulate

from ding_trex.reward.expressions import abbreviate_expression
from ding_trex.reward.formula import FormulaTerm

COLUMN_NAMES = ("origin", "inclusion", "share", "type", "weight", "expression")
_ALIGNMENT = ("left", "right", "right", "left", "right", "left")
_MIN_LISTED_IMPORTANCE = 0.02
_MAX_LISTED_PROBABILITY = 0.99


class Row(NamedTuple):
    """One line of an explanation.

    Attributes:
        origin: `learned`, `given` or `heuristic`.
        inclusion_probability: The posterior probability of such a term, if that is known.
        importance: Its part of the variation of the demos' predicted returns, from 0 to 1, if that is known.
        type: The name of the term type. It is empty for the row of the minor terms.
        weight: The summed weight of its terms. None for the minor terms and for a network.
        text: The expression with the largest weight, or a description of the minor terms or the network.
        term_indices: The indices of its terms. It is empty for a network and for the progress.
    """

    origin: str
    inclusion_probability: float | None
    importance: float | None
    type: str
    weight: float | None
    text: str
    term_indices: tuple[int, ...]


def build_rows(
    terms: Sequence[FormulaTerm], *, has_network: bool, progress_weight: float | None = None, all_terms: bool = False
) -> list[Row]:
    """Partition a reward into rows.

    Args:
        terms: The terms, with their final weights.
        has_network: Whether a network is added to the terms.
        progress_weight: The weight of the progress component, if there is one.
        all_terms: Give each term a row, with its exact expression. By default near-duplicate terms share a row, and so
            do all learned terms of low importance.

    Returns:
        The rows in the order of the terms, then that of the minor terms, the network and the progress.
    """
    groups = defaultdict(list)
    for index, term in enumerate(terms):
        groups[-1 - index if all_terms or term.group is None else term.group].append(index)
    rows = [_build_group_row(terms, indices, all_terms) for indices in groups.values()]
    minor_rows = [] if all_terms else [row for row in rows if _is_minor(row, terms[row.term_indices[0]])]
    if len(minor_rows) > 1:
        indices = tuple(index for row in minor_rows for index in row.term_indices)
        importance = sum(row.importance or 0 for row in minor_rows)
        rows = [row for row in rows if row not in minor_rows]
        rows.append(Row("learned", None, importance, "", None, f"[{len(indices)} minor terms]", indices))
    if has_network:
        importances = [term.importance for term in terms if term.importance is not None]
        network_importance = max(1 - sum(importances), 0) if importances or not terms else None
        rows.append(Row("learned", None, network_importance, "step", None, "[a neural network of next_obs]", ()))
    if progress_weight is not None:
        rows.append(Row("learned", None, None, "potential", progress_weight, "[progress along the demos]", ()))
    return rows


def label_rows(rows: Sequence[Row]) -> list[str]:
    """Name rows for the columns of a table.

    Args:
        rows: The result of `build_rows`.

    Returns:
        Distinct labels such as `potential: abs(x)`. A repeated label gets its row's number, counted from 1.
    """
    labels: list[str] = []
    for number, row in enumerate(rows, 1):
        label = f"{row.type}: {row.text}" if row.type else row.text
        labels.append(f"{label} [row {number}]" if label in labels else label)
    return labels


def format_table(rows: Sequence[Row]) -> str:
    """Format an explanation.

    Args:
        rows: The result of `build_rows`.

    Returns:
        A header and one line per row, and a last line if any row sums several terms.
    """
    if not rows:
        return "0 on every step"
    table = tabulate(
        [COLUMN_NAMES, *map(format_row, rows)], tablefmt="plain", colalign=_ALIGNMENT, disable_numparse=True
    )
    term_count = sum(len(row.term_indices) for row in rows)
    if all(len(row.term_indices) <= 1 for row in rows):
        return table
    return f"{table}\nSome rows sum several terms. `ding-trex explain --all` lists all {term_count}."


def _build_group_row(terms: Sequence[FormulaTerm], indices: list[int], is_exact: bool) -> Row:
    group = [terms[index] for index in indices]
    leading = max(group, key=lambda term: abs(term.weight))
    text = " ".join(leading.expression.splitlines()) if is_exact else abbreviate_expression(leading.expression)
    if len(group) > 1:
        text += f"  [+{len(group) - 1} similar]"
    weight = sum(term.weight for term in group)
    importance = next((term.importance for term in group if term.importance is not None), None)
    return Row(
        leading.origin, leading.inclusion_probability, importance, leading.type.name, weight, text, tuple(indices)
    )


def _is_minor(row: Row, term: FormulaTerm) -> bool:
    """A constant is never minor: it can decide whether a policy seeks termination, with no effect on the ranking."""
    is_unimportant = row.importance is not None and row.importance < _MIN_LISTED_IMPORTANCE
    return row.origin == "learned" and is_unimportant and not term.is_constant


def format_row(row: Row) -> tuple[str, ...]:
    """Format one row of an explanation.

    Args:
        row: An element of the result of `build_rows`.

    Returns:
        One cell for each of `COLUMN_NAMES`. An unknown value is an empty string.
    """
    probability, weight = row.inclusion_probability, row.weight
    probability_text = "" if probability is None else f"{min(probability, _MAX_LISTED_PROBABILITY):.2f}"
    importance_text = "" if row.importance is None else f"{row.importance:.0%}"
    weight_text = "" if weight is None else format(weight, "+,.0f" if abs(weight) >= 100 else "+.3g")
    return row.origin, probability_text, importance_text, row.type, weight_text, row.text
