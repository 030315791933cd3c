"""Each heuristic alone, on the output of the estimator."""

from dataclasses import replace
from functools import cache

import pytest

from ding_trex import TrexError, load_demos
from ding_trex.learning.heuristics import HEURISTICS, FormulaDraft, get_heuristics
from ding_trex.learning.heuristics.goal_potential import GoalPotential
from ding_trex.learning.terms.estimator import BayesianTermEstimator
from ding_trex.learning.training_data import TrainingData
from ding_trex.reward.basis import (
    CLIPPED_LAPLACIAN_KERNEL,
    DISTANCE,
    LAPLACIAN_KERNEL,
    LINEAR,
)
from ding_trex.reward.options import FitOptions
from ding_trex.reward.term_types import POTENTIAL, STEP, TERMINAL
from ding_trex.reward.terms import STEP_CONSTANT
from tests.learning import fixtures
from tests.support import LUNAR_LANDER_DIRECTORY

TASKS = {
    "lander": lambda: load_demos(LUNAR_LANDER_DIRECTORY / "demos.npz"),
    "lander with step penalty": lambda: fixtures.rank_by_height_and_final_position(TASKS["lander"]()),
    "high leverage": fixtures.make_high_leverage_demos,
    "linear": lambda: fixtures.rank_by_reward(fixtures.make_random_walks(0), lambda x: x[..., 4]),
}


@cache
def estimate_terms(task):
    return BayesianTermEstimator().estimate(TrainingData(TASKS[task](), 0, FitOptions(), hold_out=False))


def create_draft(task, discount=0.999):
    return FormulaDraft(estimate_terms(task), discount, estimate_terms(task).average)


def apply_heuristic(name, task, discount=0.999):
    draft, heuristic = create_draft(task, discount), HEURISTICS.get(name)
    draft.average = heuristic.prune_average(draft.average)
    heuristic.apply(draft)
    return draft


@pytest.mark.parametrize("name", [heuristic.name for heuristic in get_heuristics()])
def test_heuristic_leaves_linear_reward_unchanged(name):
    draft = apply_heuristic(name, "linear")
    assert draft.heuristic_weights == {}
    assert draft.average.coefficients == draft.estimate.average.coefficients


def test_exploitable_term_pruning_drops_high_leverage_linear_term():
    draft = apply_heuristic("exploitable_term_pruning", "high leverage")
    dropped = draft.estimate.average.coefficients.keys() - draft.average.coefficients.keys()
    assert {(term.type, term.basis) for term in dropped} == {(STEP, LINEAR)}
    assert draft.average.coefficients


def test_goal_completion_adds_potentials_only_for_assumed_goal():
    draft = apply_heuristic("goal_completion", "lander")
    assert draft.heuristic_weights == {}
    draft.estimate = replace(draft.estimate, assumes_goal=True)
    HEURISTICS.get("goal_completion").apply(draft)
    assert 0 < len(draft.heuristic_weights) < len(draft.statistics.non_binary)
    assert {(term.type, term.basis) for term in draft.heuristic_weights} == {(POTENTIAL, DISTANCE)}
    assert GoalPotential(draft).potential_range > GoalPotential(create_draft("lander")).potential_range


def test_goal_step_limit_shrinks_penalty_to_quarter_of_potential_range():
    def compute_relative_penalty(draft):
        goal, average = GoalPotential(draft), draft.average
        step_terms = {term: value for term, value in average.coefficients.items() if term.type is STEP and term.inputs}
        penalty = goal.evaluate_at_goal(average.compute_weights(step_terms)) * draft.transitions.step_counts.mean()
        return penalty / goal.potential_range

    task = "lander with step penalty"
    assert compute_relative_penalty(create_draft(task)) > 0.3
    assert compute_relative_penalty(apply_heuristic("goal_step_limit", task)) == pytest.approx(0.25, rel=1e-4)


def test_step_goal_bonus_is_one_percent_of_potential_range():
    draft = apply_heuristic("goal_bonus", "lander")
    weights = {term: weight for term, weight in draft.heuristic_weights.items() if term.type is not TERMINAL}
    assert {(term.type, term.basis) for term in weights} == {(STEP, LAPLACIAN_KERNEL)}
    assert sum(weights.values()) == pytest.approx(0.01 * GoalPotential(draft).potential_range)


@pytest.mark.parametrize(
    ("discount", "basis", "potential_ranges"), [(0.999, LAPLACIAN_KERNEL, 20), (0.99, CLIPPED_LAPLACIAN_KERNEL, 4)]
)
def test_terminal_goal_bonus_depends_on_discount(discount, basis, potential_ranges):
    draft = apply_heuristic("goal_bonus", "lander", discount)
    ((term, weight),) = (item for item in draft.heuristic_weights.items() if item[0].type is not STEP)
    assert (term.type, term.basis) == (TERMINAL, basis)
    assert weight == pytest.approx(potential_ranges * GoalPotential(draft).potential_range)


def test_goal_step_limit_lowers_reward_at_goal_to_survival_reward():
    draft = apply_heuristic("goal_step_limit", "lander with step penalty")
    learned_reward = GoalPotential(draft).evaluate_at_goal(draft.average.compute_weights())
    survival_reward = draft.average.mean_step_reward
    assert learned_reward > survival_reward > 0
    assert draft.heuristic_weights == {STEP_CONSTANT: pytest.approx(survival_reward - learned_reward)}


def test_get_heuristics_sorts_by_order():
    names = ["goal_completion", "goal_bonus", "terminal_support"]
    assert [heuristic.name for heuristic in get_heuristics(reversed(names))] == names


def test_get_heuristics_unknown_name_error():
    with pytest.raises(TrexError, match=r"unknown heuristic 'bonus'.*goal_bonus"):
        get_heuristics(["bonus"])
