"""The likelihood, cross-validation, score tests and the design matrix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding_trex import Demos
from ding_trex.demos import PairRanking, ScoreRanking
from ding_trex.demos.ranking import merge_rankings
from ding_trex.learning.config import LikelihoodConfig
from ding_trex.learning.cross_validation import CrossValidation
from ding_trex.learning.likelihood import Likelihood
from ding_trex.learning.regression import VARIANCE_COST, fit_regression, fit_regressions
from ding_trex.learning.score_test import ScoreTest, estimate_log_bayes_factor
from ding_trex.learning.terms.design_matrix import compute_episode_sums
from ding_trex.reward.basis import BASIS_FUNCTIONS, MOTION_PENALTY
from ding_trex.reward.formula import Formula, FormulaTerm
from ding_trex.reward.inputs import AffineInput
from ding_trex.reward.layout import ObservationLayout
from ding_trex.reward.term_types import STEP, TERM_TYPES
from ding_trex.reward.terms import STEP_CONSTANT, TERMINAL_CONSTANT, Term
from ding_trex.reward.transitions import Transitions

SEEDS = st.integers(0, 1000)


def make_likelihood(ranking, training_mask=None):
    training_mask = np.ones(ranking.episode_count, bool) if training_mask is None else training_mask
    return Likelihood(ranking, np.random.default_rng(0), training_mask, LikelihoodConfig())


@given(st.sampled_from([5, 40, 120, 400]), SEEDS)
def test_likelihood_gradient_matches_finite_difference(size, seed):
    rng = np.random.default_rng(seed)
    pairs, tied = rng.integers(size, size=(2, 30, 2))
    likelihood = make_likelihood(
        merge_rankings([ScoreRanking(rng.integers(9, size=size)), PairRanking(pairs, size, tied)])
    )
    scores, direction = rng.normal(0, 2, (2, size))
    change = likelihood(scores - 1e-6 * direction).loss - likelihood(scores + 1e-6 * direction).loss
    assert likelihood(scores).gradient @ direction == pytest.approx(change / 2e-6, rel=1e-3, abs=1e-4)
    assert direction @ (likelihood(scores).information @ direction) > 0


@pytest.mark.parametrize("size", [30, 200])
def test_score_test_is_calibrated_on_random_ranking(size):
    """A calibrated statistic has a mean of 1. Treating the pairs as independent would give size / 3."""
    rng, statistics = np.random.default_rng(0), []
    for _ in range(200):
        value, column = make_likelihood(ScoreRanking(rng.random(size)))(np.zeros(size)), rng.normal(size=size)
        statistics.append((value.gradient @ column) ** 2 / (column @ (value.information @ column)))
    assert 0.5 < np.mean(statistics) < 1.1


@given(st.integers(20, 60), SEEDS)
def test_cross_validation_excludes_held_out_ranks(size, seed):
    rng = np.random.default_rng(seed)
    validation = CrossValidation(ScoreRanking(range(size)), rng)
    for training_mask in validation.get_training_masks():
        assert (
            not make_likelihood(ScoreRanking(range(size)), training_mask)(rng.normal(size=size))
            .gradient[~training_mask]
            .any()
        )
    # Each fit orders its training episodes correctly, and its held-out episodes in reverse.
    scores = np.where(validation.get_training_masks(), np.arange(size), size - 1 - np.arange(size))
    assert validation.evaluate_accuracy(scores) < 0.1
    assert (~validation.get_training_masks()).sum(axis=0).tolist() == size * [1]


@given(SEEDS)
def test_batched_regressions_match_separate_fits(seed):
    """The column sets differ in size, and the largest is fitted from the episodes instead of the pairs."""
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(41, 60))
    likelihood = make_likelihood(ScoreRanking(columns[0] - columns[1] + rng.normal(size=60)))
    column_sets = [columns[:0], columns[:1], columns[:3]]
    expected = [fit_regression(likelihood, rows, np.zeros(len(rows))) for rows in column_sets]
    for batch in (column_sets, [*column_sets, columns]):
        for actual, separate in zip(
            fit_regressions(likelihood, batch, np.zeros((len(batch), 60))), expected, strict=False
        ):
            assert actual.log_evidence == pytest.approx(separate.log_evidence, abs=0.3)
            np.testing.assert_allclose(actual.weights, separate.weights, atol=0.15)


@given(SEEDS)
def test_covariance_of_nearly_collinear_columns_is_positive_definite(seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=80) + 10.0 ** rng.uniform(-4, -1, (5, 1)) * rng.normal(size=(5, 80))
    likelihood = make_likelihood(ScoreRanking(columns[0]))
    covariance = fit_regression(likelihood, columns, np.array([3000.0, -3000, 1000, -1000, 5])).covariance
    np.testing.assert_array_equal(covariance, covariance.T)
    assert np.linalg.cholesky(covariance).diagonal().min() > 0


def test_score_test_on_sampled_pairs_approximates_exact_information():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(20, 1000))
    likelihood = make_likelihood(ScoreRanking(columns[0] + 0.3 * rng.normal(size=1000)))
    regression, candidates = fit_regression(likelihood, columns[:1], np.zeros(1)), columns[0] + 0.1 * columns[1:]
    weighted = likelihood(regression.scores).information @ candidates.T
    expected = (candidates * weighted.T).sum(axis=1) - (columns[0] @ weighted) ** 2 * regression.covariance.item()
    np.testing.assert_allclose(ScoreTest(regression).compute_statistics(candidates)[1], expected, rtol=0.1)


@given(SEEDS)
def test_pair_gain_equals_joint_score_test(seed):
    rng = np.random.default_rng(seed)
    columns, likelihood = rng.normal(size=(3, 40)), make_likelihood(ScoreRanking(rng.random(40)))
    regression = fit_regression(likelihood, columns[:1], np.zeros(1))
    value, pair = likelihood(regression.scores), columns[1:]
    cross_information = pair @ value.information @ regression.columns.T
    information = pair @ value.information @ pair.T - cross_information @ regression.covariance @ cross_information.T
    gradient = pair @ value.gradient
    weights = np.linalg.solve(information, gradient)
    unconstrained, constrained = (
        ScoreTest(regression).estimate_pair_gains(pair, np.full(2, is_non_negative), np.arange(2))
        for is_non_negative in (False, True)
    )
    assert unconstrained[0, 1] == pytest.approx(estimate_log_bayes_factor(gradient @ weights) - VARIANCE_COST, abs=1e-4)
    assert unconstrained[0, 0] == -np.inf
    assert np.isfinite(constrained[0, 1]) == (weights > 0).all()


@given(SEEDS)
def test_episode_sums_equal_summed_formula_rewards(seed):
    rng = np.random.default_rng(seed)
    episodes = [rng.normal(size=(rng.choice([1, 2, 9, 700]), 3)).astype(np.float32) for _ in range(5)]
    demos = Demos.from_episodes(episodes, terminated=rng.random(5) < 0.5)
    inputs = (AffineInput(0, 1, 0.2, 0.5), AffineInput(2, centre=-0.3))
    terms = [Term(term_type, basis, inputs) for term_type in TERM_TYPES for basis in BASIS_FUNCTIONS]
    terms += [TERMINAL_CONSTANT, STEP_CONSTANT, Term(STEP, MOTION_PENALTY, (AffineInput(1, is_difference=True),))]
    transitions = Transitions(demos, ObservationLayout.from_observations(demos.observations))
    factors, expressions = zip(*(term.to_expression("xyz") for term in terms), strict=True)
    formula = Formula([FormulaTerm(term.type, text, 1) for term, text in zip(terms, expressions, strict=True)], "xyz")
    expected = (transitions.sum_by_episode(lambda chunk: formula.evaluate_terms(*transitions[chunk]).T) * factors).T
    np.testing.assert_allclose(compute_episode_sums(terms, transitions), expected, rtol=1e-4, atol=1e-3)
