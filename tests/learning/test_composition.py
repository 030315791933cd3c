"""Products, gates and rings: their terms, and their recovery by the search."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.composition import TUNING_PROBLEMS, compute_step_correlation, generate_demos
from ding_trex import Demos, fit, load_demos
from ding_trex.configs import courier
from ding_trex.learning.config import LibraryConfig
from ding_trex.learning.terms.feature_statistics import FeatureStatistics
from ding_trex.learning.terms.products import get_factors, multiply_terms
from ding_trex.reward.basis import BALL, DISTANCE, LINEAR, PROXIMITY, RING, SQUARED_RING, THRESHOLD
from ding_trex.reward.formula import Formula, FormulaTerm
from ding_trex.reward.inputs import AffineInput
from ding_trex.reward.layout import ObservationLayout
from ding_trex.reward.term_table import evaluate_weighted_terms
from ding_trex.reward.term_types import STEP
from ding_trex.reward.terms import Term
from ding_trex.reward.transitions import Transitions

NAMES = ["x", "y", "z", "flag"]
OBSERVATIONS = np.random.default_rng(0).normal(size=(60, 4))
OBSERVATIONS[:, 3] = OBSERVATIONS[:, 3] > 0
VECTOR = (AffineInput(0, 1, scale=0.7), AffineInput(2, centre=-0.3, scale=0.7))
SIGNED_FACTORS = [
    Term(STEP, LINEAR, (AffineInput(3),)),
    Term(STEP, LINEAR, (AffineInput(3, centre=1.0),)),
    Term(STEP, THRESHOLD, (AffineInput(1, centre=0.2, scale=-3.0),)),
    *(Term(STEP, basis, VECTOR) for basis in (BALL, PROXIMITY, DISTANCE, RING, SQUARED_RING)),
]
FACTORS = st.sampled_from([Term(STEP, LINEAR, (AffineInput(0, centre=0.5),)), *SIGNED_FACTORS])


@pytest.fixture(scope="module")
def statistics():
    demos = Demos.from_episodes([OBSERVATIONS])
    transitions = Transitions(demos, ObservationLayout.from_observations(demos.observations))
    return FeatureStatistics(transitions, (), LibraryConfig())


def evaluate_term(term):
    return evaluate_weighted_terms({term: 1.0}, OBSERVATIONS, OBSERVATIONS, np.zeros(60, bool))


@given(FACTORS, FACTORS)
def test_product_equals_its_factors_and_its_expression(statistics, first, second):
    product = multiply_terms(first, second, statistics)
    assert product == multiply_terms(second, first, statistics) == pickle.loads(pickle.dumps(product))
    assert set(get_factors(product)) == {first, second}
    expected = product.basis.sign * evaluate_term(first) * evaluate_term(second)
    np.testing.assert_allclose(evaluate_term(product), expected, atol=1e-9)
    weight, expression = product.to_expression(NAMES)
    formula = Formula([FormulaTerm(STEP, expression, weight)], NAMES)
    np.testing.assert_allclose(formula.evaluate(OBSERVATIONS, OBSERVATIONS, np.zeros(60, bool))[0], expected, atol=1e-9)


@pytest.mark.parametrize("factor", SIGNED_FACTORS)
def test_gated_distance_is_constrained_to_be_a_penalty(statistics, factor):
    product = multiply_terms(factor, Term(STEP, DISTANCE, VECTOR), statistics)
    assert product.basis.has_non_negative_weight
    assert evaluate_term(product).max() <= 0


@pytest.mark.parametrize("name", ["product", "gate", "ring", "feature_product", "tanh_product"])
def test_fit_recovers_composite_reward_on_better_episodes(name):
    problem = TUNING_PROBLEMS[name]
    reward = fit(generate_demos(problem, 0))
    assert reward.report.form == "terms"
    assert compute_step_correlation(problem, reward, 0) > 0.95


def test_fit_has_no_product_or_ring_for_additive_reward():
    """The courier's ratings are noisy, and its terms only approximate the true reward."""
    (formula,) = fit(load_demos(courier.__path__[0] + "/demos.npz")).components
    expressions = [term.expression for term in formula.terms if term.weight]
    assert any(expression.startswith("within(") for expression in expressions)
    assert not [expression for expression in expressions if ") * " in expression or "abs(norm" in expression]
