"""Extending the learner from outside the package: a basis function, a heuristic, and each part of `RewardLearner`."""

from dataclasses import dataclass

import numpy as np
import pytest

from ding_trex import TrexError, fit, load_demos, load_reward
from ding_trex.learning.config import EstimatorConfig, SearchConfig
from ding_trex.learning.heuristics import HEURISTICS, RewardHeuristic, get_heuristics
from ding_trex.learning.learner import RewardLearner
from ding_trex.learning.terms.estimator import BayesianTermEstimator
from ding_trex.learning.terms.term_library import TermLibrary
from ding_trex.reward.basis import BASIS_FUNCTIONS, THRESHOLD, BasisFunction
from ding_trex.reward.inputs import AffineInput
from ding_trex.reward.networks import EnsembleMLP
from ding_trex.reward.options import FitOptions
from ding_trex.reward.term_types import STEP
from ding_trex.reward.terms import STEP_CONSTANT
from tests.learning import fixtures
from tests.support import LUNAR_LANDER_DIRECTORY, make_random_demos


class Cosine(BasisFunction):
    name = "cosine"
    prior_costs = {STEP: 2.0}

    def transform_sum(self, sums):
        return np.cos(sums)

    def format_term(self, inputs, names):
        return 1, f"cos({inputs[0].scale:g} * {names[inputs[0].feature]})"

    def propose_inputs(self, observations, features):
        return [(AffineInput(feature, scale=frequency),) for feature in features for frequency in (3.0, 6.0, 12.0)]


@dataclass(frozen=True)
class TimePenalty(RewardHeuristic):
    name = "time_penalty"

    fraction: float = 0.5

    def apply(self, draft):
        draft.add_terms({STEP_CONSTANT: -self.fraction * draft.average.mean_step_reward})


def test_registered_basis_function_is_recovered_explained_and_saved():
    def compute_true_reward(obs):
        return np.cos(12 * obs[..., 4])

    demos = fixtures.rank_by_reward(fixtures.make_random_walks(0, 40), compute_true_reward)
    BASIS_FUNCTIONS.register(Cosine())
    try:
        fit(demos).save("reward")
    finally:
        BASIS_FUNCTIONS.unregister("cosine")
    reward = load_reward("reward")  # it is stored as an expression, which needs no registered basis function
    assert fixtures.compute_test_correlation(reward, compute_true_reward) > 0.99
    assert reward.rows[0].text == "cos(12 * heat)"


def test_registered_heuristic_is_applied_by_fit(request):
    demos = fixtures.make_survival_demos()
    HEURISTICS.register(TimePenalty())
    request.addfinalizer(lambda: HEURISTICS.unregister("time_penalty"))
    terms = fit(demos).formula.terms
    constants = {term.origin: term.weight for term in terms if (term.type, term.expression) == (STEP, "1")}
    assert constants["heuristic"] == pytest.approx(-0.5 * constants["learned"], rel=0.02)


def test_register_duplicate_name_error():
    with pytest.raises(TrexError, match="'above' is already registered"):
        BASIS_FUNCTIONS.register(type(THRESHOLD)())


@pytest.mark.parametrize("names", [[], ["goal_bonus"]])
def test_learner_applies_only_given_heuristics(names):
    reward = RewardLearner(heuristics=get_heuristics(names)).fit(
        load_demos(LUNAR_LANDER_DIRECTORY / "demos.npz"), 0, FitOptions()
    )
    assert any(term.origin == "heuristic" for term in reward.formula.terms) == bool(names)


def test_estimator_uses_given_library_and_config():
    class ThresholdLibrary(TermLibrary):
        def generate_fixed_terms(self):
            return iter(())

        def generate_parametric_terms(self):
            return (term for term in super().generate_parametric_terms() if term.basis is THRESHOLD)

    config = EstimatorConfig(search=SearchConfig(max_terms=1, iteration_count=1))
    learner = RewardLearner(BayesianTermEstimator(library_factory=ThresholdLibrary, config=config))
    posterior = learner.fit_posterior(make_random_demos(), 0, FitOptions())
    assert {term.expression.partition("(")[0] for term in posterior.reward.formula.terms} - {"1"} == {"sigmoid"}


def test_learner_trains_given_network_and_rejects_saving_it():
    class LinearEnsemble(EnsembleMLP):
        pass

    def build_linear_network(shape, options, generator):
        return LinearEnsemble(shape[0], (), options.ensemble_size, generator)

    options = FitOptions(**{**fixtures.QUICK_NETWORK_OPTIONS, "learning_rate": 3e-3})
    reward = RewardLearner(estimator=None, network_factory=build_linear_network).fit(make_random_demos(), 0, options)
    first, second = np.eye(3)[:2]
    bias = reward(np.zeros(3), np.zeros(3), False)
    rewards = [reward(obs, obs, False) - bias for obs in (first, second, (first + second) / 2)]
    assert rewards[2] == pytest.approx(np.mean(rewards[:2]), abs=1e-5)
    assert rewards[0] > 3 * abs(rewards[1]), "the true reward is the first feature"
    with pytest.raises(TrexError, match="LinearEnsemble cannot be saved"):
        reward.save("reward")
