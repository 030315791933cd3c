"""The expression language: values, errors and fuzzing."""

import math
import warnings

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ding_trex import TrexError
from ding_trex.reward.expressions import Program, abbreviate_expression, parse_expression, quote_name
from ding_trex.reward.expressions.functions import FUNCTIONS
from ding_trex.reward.expressions.parser import MAX_DEPTH, MAX_LENGTH

FEATURE_INDICES = {"x": 0, "x speed": 1, "obs[3]": 2, "θ": 3}
OBS, NEXT_OBS = np.array([[1.0, 2.0, 0.0, 0.0]]), np.array([[3.0, -4.0, 0.5, 0.25]])
TOKENS = [*FUNCTIONS, "diff", "x", "`x speed`", "obs[3]", "θ", "1", "0.5", "1e999", "if", "else", "not", "and", "in"]
TOKENS += ["lambda", "for", "True", "None", "__import__", "**", "//", "==", "...", *"()[]{},.+-*/%<>=`'\"\\#:;\n \x00"]


def evaluate(text):
    return Program([parse_expression(text, FEATURE_INDICES)])(OBS, NEXT_OBS).item()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("norm(x, `x speed`)", 5),
        ("-x ** 2 + obs[3] / θ % 3", -7),
        ("diff(x ** 2) + diff(`x speed`)", 2),
        ("(x > 1) + (x > 2) - (x > 3)", 2),
        ("1 < x <= 3 and not θ == 0", 1),
        ("3 < x < 5 or θ != 0.25", 0),
        ("where(x < 0, log(-x), 7)", 7),
        ("clip(x, 0, 2) + min(x, 9, 1) + max(x, 4) + sum(1, 2) + sign(-θ)", 9),
        ("sigmoid(x) + tanh(θ)", 1 / (1 + math.exp(-3)) + math.tanh(0.25)),
        ("within(x, 3) + within(x, 6)", 0.5 + 1 / (1 + 0.5**8)),
        ("atan2(sin(θ), cos(θ)) + sqrt(abs(`x speed`)) + log(exp(pi))", 2.25 + math.pi),
        ("  x\n  + 1.e1 + 2E-1", 13.2),
        ("9 ** 9 ** 9 ** 9", math.inf),
    ],
)
def test_expression_value(text, expected):
    assert evaluate(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("θ + x_speed", 5, "unknown feature 'x_speed'.*closest is `x speed`"),
        ("  `x speed` + obs[4]", 15, r"unknown feature 'obs\[4\]'"),
        ("x ^ 2", 3, r"x \*\* 2"),
        ("2x", 2, "2 \\* x"),
        ("1 + * 2", 5, "invalid syntax"),
        ("`x speed", 1, "second backtick"),
        ("1 + __import__(x)", 5, "unknown function"),
        ("x.real", 1, "not allowed"),
        ("1 + (x if x else 0)", 6, r"where\(test"),
        ("abs(x, x)", 1, "abs has 2 arguments"),
        ("abs(x=1)", 1, "not allowed"),
        ("diff(diff(x))", 6, "inside another"),
        ("1e999", 1, "too large"),
        ("True", 1, "not allowed"),
        ("", 1, "invalid syntax"),
    ],
)
def test_parse_error_points_at_column(text, column, message):
    with pytest.raises(TrexError, match=message) as error:
        evaluate(text)
    first_line, excerpt, pointer = str(error.value).split("\n")
    assert f"at column {column}." in first_line
    assert excerpt[pointer.index("^") :] == text[column - 1 :]


@pytest.mark.parametrize(
    "text",
    ["-" * (MAX_DEPTH + 1) + "x", "-" * 50_000 + "x", "(" * 5000 + "x" + ")" * 5000, "x+" * 50_000 + "x"],
    ids=["at_limit", "unary", "parentheses", "chain"],
)
def test_parse_deep_nesting_error(text):
    with pytest.raises(TrexError, match=r"are nested|invalid syntax"):
        evaluate(text)


def test_parse_length_limit():
    assert evaluate(f"sum({'x, ' * 5000})") == 15_000
    with pytest.raises(TrexError, match="the limit is"):
        evaluate("x" + " " * 2 * MAX_LENGTH)


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(TOKENS), max_size=9).map("".join) | st.text(max_size=20))
@example("1if x else 2")
@example("1.and x")
@example("0x1for x")
def test_parser_accepts_or_raises_trex_error_on_arbitrary_text(text):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = evaluate(text)
        except TrexError as error:
            assert "at column" in str(error)
        else:
            assert isinstance(result, float)
            assert abbreviate_expression(text)
    assert not caught


@settings(max_examples=200)
@given(
    st.recursive(
        st.sampled_from(["x", "θ", "2", "0.5"]),
        lambda children: (
            st.builds("({} {} {})".format, children, st.sampled_from("+-*<"), children)
            | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), children, children)
            | children.map("-abs({})".format)
        ),
        max_leaves=12,
    )
)
def test_generated_expression_matches_python(text):
    assert evaluate(text) == pytest.approx(float(eval(text, {"x": 3.0, "θ": 0.25})))


@settings(max_examples=200)
@given(st.text() | st.sampled_from(["if", "None", "pi", "abs", "diff", "a[01]", "if[0]", "a/b[2]", "a`b", "``"]))
def test_quote_name_makes_any_name_expressible(name):
    node = parse_expression(f"2 * abs({quote_name(name)}) + 0 * {quote_name(name)}", {name: 1})
    assert Program([node])(OBS, NEXT_OBS).item() == 8


def test_abbreviate_expression_rounds_numbers_but_not_names_or_coordinates():
    text = "sum(0.123456 * `v 1.23456`, (x - 5800000.256), (obs[1234]), 4, 5.55555) / 1.23456e-07"
    assert (
        abbreviate_expression(text) == "sum(0.123 * `v 1.23456`, (x - 5800000.26), (obs[1234]), ... 2 more) / 1.23e-07"
    )
