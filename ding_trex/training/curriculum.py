"""The curriculum with which an on-policy learner starts on a reward that is progress alone.

Progress also rewards shortcuts that an obstacle may block. And if a policy returns to a state after a step forward,
the step's advantage is only (1 - discount) times its gain, which the critic's error exceeds under a long horizon. So
training starts on the pursuit reward with a short horizon, and ends on the stored reward with the configured one:

    r = w * pursuit + (1 - w) * progress

The weight w is 1 at first, and then falls linearly to 0. The horizon is short only while w is 1, since a myopic policy
would return to the shortcuts. Both depend only on the step count, so a checkpoint needs no state for them.
"""

import math

import numpy as np

from ding_trex import trees
from ding_trex.collect.envs.vector import VectorStep
from ding_trex.compat.policy import PolicyMode, get_config, get_discount, set_discount
from ding_trex.console import logger
from ding_trex.reward.model import Reward

_CONSTANT_FRACTION = 0.6  # of the curriculum's steps, in which w is 1
_MIN_HORIZON_STEPS = 5
_HORIZON_FRACTION = 1 / 16  # of the demos' steps from the start to the goal, which scale with the control rate


class ProgressCurriculum:
    """Adjusts the rewards and the discount during the first steps of a run.

    Args:
        policy: A policy for which `is_applicable` holds.
        reward: The learned reward.
        step_count: The number of environment steps after which w is 0.
    """

    def __init__(self, policy: PolicyMode, reward: Reward, step_count: float) -> None:
        progress, discount = reward.progress, get_discount(policy)
        assert progress is not None and discount is not None
        self._policy, self._reward, self._step_count = policy, reward, step_count
        horizon = max(_MIN_HORIZON_STEPS, _HORIZON_FRACTION * progress.initial_cost)
        self._initial_discount, self._final_discount = min(1 - 1 / horizon, discount), discount
        self._weight = 1.0
        logger.info(f"until step {step_count:,.0f}, a curriculum rewards following the demos step by step")

    @staticmethod
    def is_applicable(policy: PolicyMode, reward: Reward, step_count: float) -> bool:
        """Return whether `step_count` is finite, no old rewards are replayed, and pursuit suits the reward's demos."""
        if reward.progress is None or reward.formula.terms or reward.has_network or not 0 < step_count < math.inf:
            return False
        is_on_policy = get_config(policy).on_policy and get_discount(policy) is not None
        return bool(is_on_policy and reward.progress.suits_pursuit)

    def set_step(self, env_step: int) -> None:
        """Set w and the policy's discount for the collection that starts after `env_step` environment steps."""
        transition_steps = max((1 - _CONSTANT_FRACTION) * self._step_count, 1)
        self._weight = float(np.clip((self._step_count - env_step) / transition_steps, 0, 1))
        set_discount(self._policy, self._initial_discount if self._weight == 1 else self._final_discount)

    def finish(self) -> None:
        """Set w to 0 and restore the configured discount, for the rest of the run."""
        self._step_count = 0
        self.set_step(0)

    def mix_rewards(self, obs: trees.Tree, step: VectorStep, rewards: np.ndarray) -> np.ndarray:
        """Blend the pursuit reward into the learned `rewards` of a batch of steps. Terminal steps are unchanged."""
        if not self._weight:
            return rewards
        weights = np.where(step.terminated, 0, self._weight)
        pursuit_rewards = self._reward.compute_pursuit_rewards(obs, step.next_obs)
        return (rewards + weights * (pursuit_rewards - rewards)).astype(rewards.dtype)
