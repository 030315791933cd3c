"""Basis functions and their expressions, the explanation of a formula, and its decomposition."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding_trex import fit, load_demos, load_reward
from ding_trex.reward.basis import BASIS_FUNCTIONS
from ding_trex.reward.formatting import build_rows, format_table
from ding_trex.reward.formula import Formula, FormulaTerm
from ding_trex.reward.inputs import AffineInput
from ding_trex.reward.term_table import evaluate_weighted_terms
from ding_trex.reward.term_types import POTENTIAL, STEP, TERMINAL
from ding_trex.reward.terms import Term
from tests.support import ROOT, make_random_demos

# The stored name, and the value at the inputs (0.6, -3).
EXPECTED_VALUES = {
    "constant": 1,
    "value": -2.4,
    "above": (1 + math.tanh(-2.4)) / 2,
    "distance": -math.sqrt(9.36),
    "square": -9.36,
    "zone": 1 / (1 + 9.36**4),
    "offsets": -3.6,
    "motion": -9.36,
    "effort": -4.36,
    "stops": -(2 + math.tanh(0.6) + math.tanh(-3)) / 2,
    "peak": math.exp(-3.6),
    "plateau": 5 * math.exp(-3.6),
}
AFFINE_INPUTS = st.builds(
    AffineInput,
    feature=st.integers(0, 2),
    other=st.integers(-1, 2),
    centre=st.just(0.0) | st.floats(-2, 2),
    scale=st.just(1.0) | st.floats(0.01, 30) | st.floats(-30, -0.01),
    is_difference=st.booleans(),
)


@pytest.mark.parametrize("name", EXPECTED_VALUES)
def test_basis_function_matches_its_equation(name):
    inputs = (AffineInput(0, 1, centre=0.7, scale=2), AffineInput(1, is_difference=True))
    weights = {Term(STEP, BASIS_FUNCTIONS.get(name), inputs): 1}
    reward = evaluate_weighted_terms(weights, np.array([[0.0, 4.0]]), np.array([[2.0, 1.0]]), np.array([False]))
    assert reward.item() == pytest.approx(EXPECTED_VALUES[name], rel=1e-4)


@given(st.lists(AFFINE_INPUTS, min_size=1, max_size=4))
def test_expression_of_each_basis_function_equals_its_values(inputs):
    steps = (*np.random.default_rng(0).normal(size=(2, 20, 3)), np.zeros(20, bool))
    for name in EXPECTED_VALUES:
        term = Term(STEP, BASIS_FUNCTIONS.get(name), tuple(inputs))
        factor, expression = term.to_expression(["x", "`x speed`", "obs[2]"])
        actual = Formula([FormulaTerm(STEP, expression, factor)], ["x", "x speed", "obs[2]"]).evaluate(*steps)[0]
        np.testing.assert_allclose(actual, evaluate_weighted_terms({term: 1}, *steps), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("term_type", "expected"), [(STEP, [5, 5]), (POTENTIAL, [3, 0]), (TERMINAL, [0, 5])])
def test_term_type_on_non_terminal_and_terminal_step(term_type, expected):
    formula = Formula([FormulaTerm(term_type, "x", 1)], ["x"])
    assert formula.evaluate(np.full((2, 1), 2.0), np.full((2, 1), 5.0), np.array([False, True])).tolist() == [expected]


def test_table_applies_scale_and_offset_and_accounts_for_every_term():
    terms = [
        FormulaTerm(TERMINAL, "x > 1", 5, "given", None, 0.01),
        FormulaTerm(POTENTIAL, "abs(x - 0.1)", -100, "learned", 1.0, 0.8, group=0),
        FormulaTerm(POTENTIAL, "abs(x - 0.123456)", -700, "learned", 1.0, group=0),
        FormulaTerm(STEP, "x", 0.1, "learned", 0.3, 0.01, group=1),
        FormulaTerm(STEP, "x ** 2", 0.1, "learned", 0.2, 0.01, group=2),
        FormulaTerm(STEP, "x ** 3", 0, "learned"),
        FormulaTerm(STEP, "1", 0.25, "heuristic", None, 0.0, group=3),
    ]
    live_terms = Formula(terms, ["x"]).rescale(2, 1).terms
    assert format_table(build_rows(live_terms, has_network=True)).splitlines() == [
        "origin     inclusion  share  type       weight  expression",
        "given                    1%  terminal      +10  x > 1",
        "learned         0.99    80%  potential  -1,600  abs(x - 0.123)  [+1 similar]",
        "heuristic                0%  step         +1.5  1",
        "learned                  2%                     [2 minor terms]",
        "learned                 17%  step               [a neural network of next_obs]",
        "Some rows sum several terms. `ding-trex explain --all` lists all 6.",
    ]
    exact_rows = build_rows(live_terms, has_network=False, all_terms=True)
    assert [row.text for row in exact_rows] == [term.expression for term in terms if term.weight]


@pytest.mark.parametrize(
    "directory", sorted(ROOT.glob("tests/stored/v*/reward_*")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_decompose_has_printed_rows_and_sums_to_reward(directory):
    reward, rows = load_reward(directory).rescale(2, 0.5), load_demos(directory.parent / "demos.npz").observations
    steps = rows[:-1], rows[1:], np.arange(len(rows) - 1) % 3 == 0
    contributions = reward.decompose(*steps)
    np.testing.assert_allclose(sum(contributions.values()), reward(*steps), rtol=1e-6)
    np.testing.assert_allclose(reward.predict_members(*steps).mean(axis=0), reward(*steps), rtol=1e-5, atol=1e-5)
    lines = [line for line in reward.explain().splitlines()[1:] if not line.startswith("Some rows")]
    for line, label, row in zip(lines, contributions, reward.rows, strict=True):
        assert line.endswith(row.text)
        assert row.text in label


def test_shares_of_fitted_reward_sum_to_one():
    assert sum(row.importance for row in fit(make_random_demos()).rows) == pytest.approx(1)
