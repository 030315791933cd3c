"""The lexical form of expressions: quoted feature names, numbers, and the short form for tables."""

import ast
import keyword
import re

QUOTED_NAME = re.compile(r"`(?:[^`]|``)*`")
_BARE_NAME = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(\[(?:0|[1-9][0-9]{0,8})\])?")
_MAX_SHOWN_ARGUMENTS = 4
_SIGNIFICANT_DIGITS = 3
_MIN_COORDINATE = 1e4  # a larger number may be a map coordinate, whose last digits matter


def quote_name(name: str) -> str:
    """Write a feature's name as it appears in an expression.

    Args:
        name: Any text.

    Returns:
        A name such as `x` or `obs[3]` unchanged. Any other in backticks, with each backtick inside it doubled.
    """
    match = _BARE_NAME.fullmatch(name)
    if match and not keyword.iskeyword(match[1]):
        return name
    return "`" + name.replace("`", "``") + "`"


def format_number(value: float) -> str:
    """Write a number without loss.

    Args:
        value: A finite number.

    Returns:
        The shortest text that parses to the same float64.
    """
    return repr(float(value)).removesuffix(".0")


def mask_names(text: str) -> str:
    """Convert an expression to one line of ASCII for Python's parser, with every character at its original index.

    Args:
        text: An expression.

    Returns:
        The text with underscores in place of quoted names and non-ASCII characters, and spaces in place of whitespace.
    """
    masked = QUOTED_NAME.sub(lambda match: "_" * len(match[0]), text)
    return re.sub(r"[^\x00-\x7f]", "_", re.sub(r"\s", " ", masked))


def abbreviate_expression(text: str) -> str:
    """Shorten an expression for a table: round its numbers, and count the last arguments of a long call.

    Args:
        text: A valid expression.

    Returns:
        One line, which need not be a valid expression.
    """
    text = text.strip()
    replacements = []
    pending: list[ast.AST] = [ast.parse(mask_names(text), mode="eval")]
    while pending:
        node = pending.pop()
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Constant) and isinstance(node.value, float):
            replacements.append((node.col_offset, node.end_col_offset, _round_number(node.value)))
        elif isinstance(node, ast.Call) and len(node.args) > _MAX_SHOWN_ARGUMENTS:
            shown, omitted = node.args[: _MAX_SHOWN_ARGUMENTS - 1], node.args[_MAX_SHOWN_ARGUMENTS - 1 :]
            separator = text.index(",", shown[-1].end_col_offset)
            replacements.append((separator, node.end_col_offset, f", ... {len(omitted)} more)"))
            children = list(shown)
        pending += children
    for start, stop, replacement in sorted(replacements, reverse=True):
        text = text[:start] + replacement + text[stop:]
    return " ".join(text.split())


def _round_number(value: float) -> str:
    return format_number(round(value, 2) if value >= _MIN_COORDINATE else float(f"{value:.{_SIGNIFICANT_DIGITS}g}"))
