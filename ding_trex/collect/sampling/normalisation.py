"""Running normalisation of observations and rewards, which makes `trex_vac` and `trex_qac` invariant to their units.

PPO uses return-based reward scaling. With G[t] = r[t] + gamma * G[t - 1], restarted at each episode, it trains on
r[t] / sqrt(mean(G**2)). The mean is cumulative for 50,000 steps, and then an exponential moving average.

SAC trains on unscaled rewards, so that its replay buffer stays valid. Its critics' outputs and its entropy temperature
are multiplied by sqrt(mean(r**2)) of the first rollout that has a non-zero reward.
"""

from typing import Any

import numpy as np
from ding.torch_utils import to_device

from ding_trex import trees
from ding_trex.collect.batch import to_tensors
from ding_trex.collect.models.qac import QActorCritic
from ding_trex.collect.models.vac import ValueActorCritic
from ding_trex.collect.sampling.base import Rollout
from ding_trex.compat.collection import CollectMode, get_target_model, scale_entropy_temperature
from ding_trex.compat.policy import get_config, get_device, get_model

_RETURN_WINDOW_STEPS = 50_000


class RolloutNormaliser:
    """Update the normalisation statistics in a policy's model. With one of DI-engine's models it has no effect.

    Args:
        policy: The policy's `collect_mode`.
        env_count: The number of collector environments.
    """

    def __init__(self, policy: CollectMode, env_count: int) -> None:
        self._policy = policy
        self._model: Any = get_model(policy)
        self._running_returns = np.zeros(env_count)
        self._pending_observations: list[trees.Tree] = []

    def apply_pending_updates(self) -> None:
        """Merge the previous collection's observations into PPO's statistics. Call this before each collection.

        PPO's probability ratios require that it trains on a rollout with the statistics that it acted with.
        """
        while self._pending_observations:
            self._update_observation_statistics(self._pending_observations.pop())

    def process_rollout(self, rollout: Rollout) -> Rollout:
        """Update the statistics with a rollout.

        Args:
            rollout: Consecutive steps, in each of which the same environments appear in ascending order.

        Returns:
            The rollout, with scaled rewards if the model is `trex_vac`.
        """
        if isinstance(self._model, ValueActorCritic):
            self._pending_observations.append(rollout.obs)
            return rollout._replace(reward=(rollout.reward / self._update_return_scale(rollout)).astype(np.float32))
        if isinstance(self._model, QActorCritic) and self._model.inputs:
            self._update_observation_statistics(rollout.obs)
            if not self._model.reward_unit and rollout.reward.any():
                self._set_reward_unit(float(np.sqrt(np.square(rollout.reward, dtype=float).mean())))
        return rollout

    def _update_observation_statistics(self, obs: trees.Tree) -> None:
        self._model.inputs.update_statistics(to_device(to_tensors(obs), get_device(self._policy)))

    def _update_return_scale(self, rollout: Rollout) -> float:
        """Merge the rollout into the mean of G**2, and return its square root, or 1 if it is 0."""
        returns = self._advance_running_returns(rollout)
        mean_square, step_count = self._model.return_scale  # views, updated in place
        step_count.clamp_(max=_RETURN_WINDOW_STEPS).add_(returns.size)
        mean_square += (np.square(returns).mean() - mean_square) * returns.size / step_count
        return float(mean_square.sqrt()) or 1.0

    def _advance_running_returns(self, rollout: Rollout) -> np.ndarray:
        """Return G for each step and environment of the rollout, continuing from the previous rollout."""
        env_ids = np.unique(rollout.env_ids)
        discount = get_config(self._policy).collect.discount_factor
        returns = rollout.reward.astype(float).reshape(-1, len(env_ids))
        previous_returns = self._running_returns[env_ids]
        for step_returns, is_running in zip(returns, ~rollout.done.reshape(returns.shape), strict=True):
            step_returns += discount * previous_returns
            previous_returns = step_returns * is_running
        self._running_returns[env_ids] = previous_returns
        return returns

    def _set_reward_unit(self, reward_unit: float) -> None:
        models: list[Any] = [self._model, get_target_model(self._policy)]
        for model in models:
            model.reward_unit.fill_(reward_unit)
        scale_entropy_temperature(self._policy, reward_unit)
