"""Parses an expression by a whitelist over Python's syntax tree. Nothing is compiled or passed to `eval`."""

import ast
import difflib
import math
import re
import sys
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ding_trex.errors import TrexError
from ding_trex.reward.expressions.functions import FUNCTIONS, OPERATORS, Operation
from ding_trex.reward.expressions.text import QUOTED_NAME, mask_names, quote_name

MAX_LENGTH = 100_000  # characters
_MAX_LENGTH_PER_FEATURE = 200  # further characters, since a learned term may read every feature
MAX_DEPTH = 64  # nested operations
_DIFFERENCE = "diff"
_CONSTANTS = {"pi": math.pi}
_CONTEXT_CHARACTERS = 50  # shown on each side of a mistake
_MAX_LISTED_NAMES = 12
_FORBIDDEN_CHARACTER = re.compile(r"[^\w .,()\[\]+\-*/%<>=!]")
_NUMBER_BEFORE_NAME = re.compile(r"(?<!\w)(?>[\d.]+(?:[eE][+-]?\d+)?[\d_]*)(?=[A-Za-z])|(?<=\d)\.(?=[A-DF-Za-df-z])")
_CHARACTER_HINTS = {
    "^": "Write a power as x ** 2",
    "&": "Write `and`",
    "|": "Write `or`, or abs(x)",
    "`": "Close the name with a second backtick",
    "'": "Put a feature's name between backticks",
    '"': "Put a feature's name between backticks",
}
_DEPTH_MESSAGE = f"more than {MAX_DEPTH} operations are nested", "Write a long sum as sum(a, b, ...), or split the term"


class Feature(NamedTuple):
    """The feature at `column` of `next_obs` or, if `is_previous`, of `obs`."""

    column: int
    is_previous: bool


class Call(NamedTuple):
    """An operation on the values of other nodes."""

    operation: Operation
    operands: tuple["Node", ...]


type Node = float | Feature | Call


def parse_expression(text: str, feature_indices: Mapping[str, int], *, allow_differences: bool = True) -> Node:
    """Parse and validate an expression.

    Args:
        text: The expression.
        feature_indices: The index of each feature by its name.
        allow_differences: Whether `diff` may be used.

    Returns:
        The root of its tree, for `Program`.

    Raises:
        TrexError: The expression is invalid. The message shows the column.
    """
    max_length = MAX_LENGTH + _MAX_LENGTH_PER_FEATURE * len(feature_indices)
    if len(text) > max_length:
        raise TrexError(f"the expression has {len(text)} characters, and the limit is {max_length}. Split the term.")
    return _Parser(text, feature_indices, allow_differences).parse()


class _Parser:
    def __init__(self, text: str, feature_indices: Mapping[str, int], allow_differences: bool) -> None:
        self._text = text.strip()
        self._indent = len(text) - len(text.lstrip())
        self._feature_indices = feature_indices
        self._allow_differences = allow_differences

    def parse(self) -> Node:
        masked = mask_names(self._text)
        if match := _FORBIDDEN_CHARACTER.search(masked):
            hint = _CHARACTER_HINTS.get(match[0], "Remove it, or put the feature's name between backticks")
            raise self._create_error(match.start(), f"the character {match[0]!r} is not allowed", hint)
        if match := _NUMBER_BEFORE_NAME.search(masked):  # Python accepts some of these, with a warning
            raise self._create_error(match.end(), "a letter follows a number", "Write a product as 2 * x")
        try:
            tree = ast.parse(masked, mode="eval")
        except SyntaxError as error:
            index = error.offset - 1 if error.offset else len(masked)
            hint = "Check the operators and parentheses, and put a name that has spaces between backticks"
            raise self._create_error(index, "invalid syntax", hint) from None
        except (RecursionError, MemoryError):  # the limits of Python's parser
            raise self._create_error(0, *_DEPTH_MESSAGE) from None
        return self._convert(tree.body, 0, is_previous=False)

    def _convert(self, node: ast.expr, depth: int, is_previous: bool) -> Node:
        if depth > MAX_DEPTH:
            raise self._create_error(node.col_offset, *_DEPTH_MESSAGE)

        def convert_operands(*operands: ast.expr) -> tuple[Node, ...]:
            return tuple(self._convert(operand, depth + 1, is_previous) for operand in operands)

        match node:
            case ast.Constant(int() | float() as value) if not isinstance(value, bool):
                if value > sys.float_info.max:
                    raise self._create_error(node.col_offset, "the number is too large", "Use one below 1e308")
                return float(value)
            case ast.Name():
                return self._resolve_name(self._get_name(node), node, is_previous)
            case ast.Subscript(ast.Name() as array, ast.Constant(int() as index)):
                return self._resolve_name(f"{self._get_name(array)}[{index}]", node, is_previous)
            case ast.UnaryOp(operator, operand) if type(operator) in OPERATORS:
                return Call(OPERATORS[type(operator)], convert_operands(operand))
            case ast.BinOp(left, ast.Pow(), ast.Constant(2)):
                return Call(np.square, convert_operands(left))  # several times as fast as np.power
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                return Call(OPERATORS[type(operator)], convert_operands(left, right))
            case ast.BoolOp(operator, operands):
                return Call(OPERATORS[type(operator)], convert_operands(*operands))
            case ast.Compare(left, operators, others) if all(type(operator) in OPERATORS for operator in operators):
                pairs = pairwise(convert_operands(left, *others))
                tests = [Call(OPERATORS[type(operator)], pair) for operator, pair in zip(operators, pairs, strict=True)]
                return tests[0] if len(tests) == 1 else Call(OPERATORS[ast.And], tuple(tests))
            case ast.Call(ast.Name(name), _, []) if name == _DIFFERENCE:
                return self._convert_difference(node, depth, is_previous)
            case ast.Call(ast.Name() as function, arguments, []):
                return Call(self._resolve_function(function, len(arguments)), convert_operands(*arguments))
        hint = "Use numbers, features, + - * / % **, comparisons, and, or, not, and functions such as where(test, a, b)"
        raise self._create_error(node.col_offset, "this syntax is not allowed", hint)

    def _convert_difference(self, node: ast.Call, depth: int, is_previous: bool) -> Node:
        if not self._allow_differences:
            raise self._create_error(node.col_offset, "a potential term cannot use diff", "Use the type 'step'")
        if is_previous:
            raise self._create_error(node.col_offset, "diff is inside another diff", "A term sees only one step")
        if len(node.args) != 1:
            raise self._create_error(node.col_offset, f"diff has {len(node.args)} arguments", "Give it 1")
        previous = self._convert(node.args[0], depth + 1, is_previous=True)
        return Call(np.subtract, (self._convert(node.args[0], depth + 1, is_previous=False), previous))

    def _resolve_function(self, node: ast.Name, argument_count: int) -> Operation:
        if node.id not in FUNCTIONS:
            hint = f"The functions are: {', '.join(sorted([*FUNCTIONS, _DIFFERENCE]))}"
            raise self._create_error(node.col_offset, f"unknown function {self._get_name(node)!r}", hint)
        operation, minimum, maximum = FUNCTIONS[node.id]
        if not minimum <= argument_count <= maximum:
            hint = f"Give it {minimum}" + (" or more" if maximum > minimum else "")
            raise self._create_error(node.col_offset, f"{node.id} has {argument_count} arguments", hint)
        return operation

    def _resolve_name(self, name: str, node: ast.expr, is_previous: bool) -> Node:
        if name in self._feature_indices:
            return Feature(self._feature_indices[name], is_previous)
        if name in _CONSTANTS:
            return _CONSTANTS[name]
        names = list(self._feature_indices)
        listed = ", ".join(map(quote_name, names[:_MAX_LISTED_NAMES])) + ", ..." * (len(names) > _MAX_LISTED_NAMES)
        matches = difflib.get_close_matches(name, names, n=1)
        hint = f"The closest is {quote_name(matches[0])}" if matches else f"The features are: {listed or 'none'}"
        raise self._create_error(node.col_offset, f"unknown feature {name[:_CONTEXT_CHARACTERS]!r}", hint)

    def _get_name(self, node: ast.Name) -> str:
        source = self._text[node.col_offset : node.end_col_offset]
        return source[1:-1].replace("``", "`") if QUOTED_NAME.fullmatch(source) else source

    def _create_error(self, index: int, cause: str, hint: str) -> TrexError:
        start = max(index - _CONTEXT_CHARACTERS, 0)
        excerpt = self._text[start : index + _CONTEXT_CHARACTERS]
        excerpt = "".join(character if character.isprintable() else " " for character in excerpt)
        pointer = " " * (index - start) + "^"
        return TrexError(f"{cause} at column {self._indent + index + 1}. {hint}.\n  {excerpt}\n  {pointer}")
