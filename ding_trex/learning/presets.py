"""The `RewardLearner` that each `reward_form` selects."""

from functools import partial

from ding_trex.learning.expert.expert_learner import ExpertLearner
from ding_trex.learning.heuristics import RewardHeuristic, get_heuristics
from ding_trex.learning.learner import RewardLearner
from ding_trex.learning.terms.estimator import BayesianTermEstimator
from ding_trex.reward.basis import CONSTANT, LINEAR, SQUARED_DISTANCE
from ding_trex.reward.options import FitOptions
from ding_trex.reward.term_types import POTENTIAL, STEP
from ding_trex.reward.terms import Term


def _is_linear_term(term: Term) -> bool:
    return term.type is STEP and term.basis in (CONSTANT, LINEAR)


def _is_quadratic_term(term: Term) -> bool:
    is_square = term.type is STEP and term.basis is SQUARED_DISTANCE
    return _is_linear_term(term) or (is_square and len(term.inputs) == 1 and not term.inputs[0].is_relative)


def _is_goal_term(term: Term) -> bool:
    return term.type is POTENTIAL or term.basis is CONSTANT


def _reject_term(term: Term) -> bool:
    return False


_RESTRICTED_ESTIMATORS = {
    "custom": BayesianTermEstimator(_reject_term),
    "linear": BayesianTermEstimator(_is_linear_term),
    "quadratic": BayesianTermEstimator(_is_quadratic_term),
    "goal": BayesianTermEstimator(_is_goal_term, assumes_goal=True),
}


def create_learner(options: FitOptions) -> RewardLearner:
    """Create a preset, with the heuristics that are registered at the time of the call.

    Args:
        options: Gives `reward_form` and `heuristics`.

    Returns:
        The learner. `dataclasses.replace` exchanges any of its parts.

    Raises:
        TrexError: `heuristics` has a name that is not registered.
    """
    form, heuristics = options.reward_form, _select_heuristics(options)
    expert_learner = ExpertLearner(infers_successes=form == "auto" and options.heuristics is not False)
    create = partial(RewardLearner, expert_learner=expert_learner)
    if form == "auto":
        return create(heuristics=heuristics)
    if form == "state":
        return create(estimator=None, image_output_transform="sigmoid", form=form)
    return create(_RESTRICTED_ESTIMATORS[form], heuristics, network_factory=None, rejects_chance_fits=False, form=form)


def _select_heuristics(options: FitOptions) -> tuple[RewardHeuristic, ...]:
    selection, form = options.heuristics, options.reward_form
    if isinstance(selection, tuple):
        return get_heuristics(selection)
    if selection is False or (selection is None and form == "custom"):
        return ()
    return get_heuristics()
