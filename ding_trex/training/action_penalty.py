"""The coefficient of the action penalty in the policy's loss.

A reward on observations cannot penalise an action that has no effect on them, so the loss does that instead.
"""

from torch import nn

from ding_trex.collect.models.vac import ValueActorCritic
from ding_trex.reward.model import Reward
from ding_trex.reward.report import PROGRESS_FORM

_MIN_ACTION_PENALTY = 0.05  # if all demos have a similar control cost, their ranking cannot identify its weight


def set_action_penalty(model: nn.Module, reward: Reward, coefficient: float | None) -> None:
    """Set the action penalty of a `trex_vac` model. Other models have none.

    Args:
        model: The policy's network.
        reward: The learned reward. The default coefficient is the relative importance of its control cost terms.
        coefficient: The user's `action_penalty`, or None for the default.
    """
    if not isinstance(model, ValueActorCritic):
        return
    if coefficient is None and reward.report.form == PROGRESS_FORM:
        coefficient = 0.0  # progress already states how to move, and a penalty would slow the policy down
    elif coefficient is None:
        coefficient = max(reward.control_cost_importance, _MIN_ACTION_PENALTY)
    model.action_penalty = coefficient
