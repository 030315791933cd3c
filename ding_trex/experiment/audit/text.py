"""The terminal output of `ding-trex audit`."""

from collections.abc import Sequence

from tabulate import tabulate

from ding_trex.experiment.audit.analysis import Document

_MAX_LISTED_TERMS = 3  # per episode
_MIN_LISTED_TERM_FRACTION = 0.1  # of the episode's largest term
_OVERLAP_MESSAGES = {
    "same": "It was fitted on these episodes, so its figures are training accuracy. Audit it on others too.",
    "partial": "At least {matched_episode_count:,} of these episodes share a transition with its training data.",
    "none": "None of the training transitions that it stores occurs in these episodes.",
    "unknown": "It stores no data that shows whether it was fitted on these episodes.",
}


def format_audit(audit: Document) -> str:
    """Format an audit for the terminal.

    Args:
        audit: The result of `audit_rewards`.

    Returns:
        The statistics of all rewards, their agreement, and a section with each reward's misranked episodes.
    """
    sections = [
        f"{audit['episodes']:,} episodes, {audit['steps']:,} steps, {audit['preferences']:,} preferences",
        _format_statistics(audit["rewards"]),
    ]
    if audit["agreement"]:
        rows = [
            (*pair["rewards"], _format_statistic(pair["tau_b"]), _format_statistic(pair["step_pearson"]))
            for pair in audit["agreement"]
        ]
        sections.append(_format_table(("reward", "against", "tau-b", "per-step Pearson r"), rows, "llrr"))
    return "\n\n".join([*sections, *map(_format_reward_section, audit["rewards"])])


def escape_control_characters(text: object) -> str:
    """Make a user's name safe to print on one line.

    Args:
        text: A name or an index.

    Returns:
        The text, with a backslash escape for each character that is not printable.
    """
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(text))


def _format_statistics(results: Sequence[Document]) -> str:
    rows = []
    for result in results:
        references = [("ranking", result)]
        if len(result["sources"]) > 1:
            references += [(f"{source['kind']}: {source['source']}", source) for source in result["sources"]]
        true_return = result["true_return"]
        if true_return and any(true_return[key] != result[key] for key in ("tau_b", "accuracy", "preferences")):
            references.append(("true return", true_return))
        for reference, statistics in references:
            tau_b, accuracy = _format_statistic(statistics["tau_b"]), _format_statistic(statistics["accuracy"])
            rows.append((result["name"], reference, tau_b, accuracy, f"{statistics['preferences']:,}"))
    return _format_table(("reward", "against", "tau-b", "accuracy", "preferences"), rows, "llrrr")


def _format_reward_section(result: Document) -> str:
    overlap = result["training_overlap"]
    lines = [f"== {escape_control_characters(result['name'])}", _OVERLAP_MESSAGES[overlap["status"]].format(**overlap)]
    if result["terminal_steps"]:
        fraction = result["terminal_fraction_of_squares"]
        lines.append(f"{result['terminal_steps']:,} terminal steps hold {fraction:.2%} of its sum of squares.")
    if result["accuracy"] == 1:
        lines.append("It orders every pair as the ranking does.")
    if result["disagreements"]:
        rows = [row for disagreement in result["disagreements"] for row in _format_disagreement(disagreement)]
        header = ("episode", "direction", "errors", "predicted", "true", "margin", "part", "term")
        lines.append(_format_table(header, rows, "llrrrrrl"))
    return "\n".join(lines)


def _format_disagreement(disagreement: Document) -> list[tuple]:
    """Return one row for each of the largest terms that cause the margin. Only the first describes the episode."""
    sign = 1 if disagreement["direction"] == "overrated" else -1
    parts = list(disagreement["terms"].items())[:_MAX_LISTED_TERMS]
    term_cells = [
        (_format_number(part, "+"), label)
        for label, part in parts
        if sign * part > _MIN_LISTED_TERM_FRACTION * abs(parts[0][1])
    ] or [("", "no term separates these episodes")]
    episode_cells = (
        disagreement["episode"],
        disagreement["direction"],
        f"{disagreement['errors']:,}/{disagreement['preferences']:,}",
        _format_number(disagreement["predicted_return"]),
        _format_number(disagreement["true_return"]),
        _format_number(disagreement["margin"], "+"),
    )
    empty_cells = ("",) * len(episode_cells)
    return [episode_cells + term_cells[0], *(empty_cells + cells for cells in term_cells[1:])]


def _format_table(header: tuple[str, ...], rows: Sequence[tuple], alignment: str) -> str:
    """`alignment` has "l" or "r" for each column."""
    cells = [list(map(escape_control_characters, row)) for row in (header, *rows)]
    column_alignment = [{"l": "left", "r": "right"}[letter] for letter in alignment]
    return tabulate(cells, tablefmt="plain", colalign=column_alignment, disable_numparse=True)


def _format_statistic(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def _format_number(value: float | None, sign: str = "") -> str:
    return "" if value is None else format(value, f"{sign},.0f" if abs(value) >= 100 else f"{sign}.3g")
