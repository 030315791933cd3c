"""A vectorised sampler for DI-engine's `ppo`, with generalised advantage estimation (GAE; Schulman et al. 2016).

    delta[t] = r[t] + gamma * (1 - terminal[t]) * V(next_obs[t]) - V(obs[t])
    A[t] = delta[t] + gamma * lambda * A[t + 1]

The recursion stops at the end of an episode and at the end of the rollout.
"""

from typing import Any

import torch
from ding.rl_utils import gae, gae_data

from ding_trex import trees
from ding_trex.collect.batch import Batch, to_tensors
from ding_trex.collect.sampling.columnar import ColumnarSampler
from ding_trex.compat.collection import CollectMode
from ding_trex.compat.policy import get_model, get_value_normaliser


class PPOSampler(ColumnarSampler):
    """Compute the values and advantages of a whole rollout at once."""

    _previous_value_scale: float | None = None

    @classmethod
    def supports_policy(cls, policy: CollectMode, env_count: int) -> bool:
        """Check whether this sampler can replace `SegmentSampler`.

        Args:
            policy: The policy's `collect_mode`.
            env_count: The number of collector environments, which may be any.

        Returns:
            Whether the policy is a single-agent `ppo` with one transition per sample.
        """
        return cls._is_standard_policy(policy, "ppo")

    @torch.no_grad()
    def finish_collection(self) -> Batch:
        """Return the rollout with its values and advantages, ordered by environment and then by time."""
        rollout, config = self._rollout, self._config
        value, next_value, value_scale = self._compute_values()
        reward = to_tensors(rollout.reward)
        done = to_tensors(rollout.terminal & (not config.learn.ignore_done))
        is_segment_end = self._find_segment_ends()
        grid_shape = (self._steps_per_env, self._env_count)
        gae_columns = (value * value_scale, next_value * value_scale, reward, done, is_segment_end)
        gae_input = gae_data(*(column.view(grid_shape) for column in gae_columns))
        advantage = gae(gae_input, config.collect.discount_factor, config.collect.gae_lambda).flatten()

        columns = {
            "reward": reward,  # the learner takes the batch size from the first column, which must not be a dict
            "obs": to_tensors(self._select_inputs(rollout.obs)),
            "done": done,
            "traj_flag": is_segment_end,
            "value": value,
            "adv": advantage,
            **self._concatenate_outputs(),
        }
        if config.recompute_adv:
            columns["next_obs"] = to_tensors(self._select_inputs(rollout.next_obs))
        # With `recompute_adv` the learner runs GAE along the rows, so each environment's steps must be consecutive.
        row_order = torch.arange(len(reward)).view(grid_shape).T.flatten()
        return Batch.from_columns(trees.take(columns, row_order))

    def _select_outputs(self, actor_output: dict[str, Any]) -> dict[str, Any]:
        return {"logit": actor_output["logit"], "action": actor_output["action"]}

    def _compute_values(self) -> tuple[torch.Tensor, torch.Tensor, float]:
        """Return the normalised values of `obs` and `next_obs`, and the factor that converts them to returns."""
        critic = get_model(self._policy)
        value, next_value = (
            critic(self._to_model_input(obs), mode="compute_critic")["value"].cpu()
            for obs in (self._rollout.obs, self._rollout.next_obs)
        )
        normaliser = get_value_normaliser(self._policy) if self._config.learn.value_norm else None
        scale = float(normaliser.std) if normaliser else 1.0
        if self._config.collect.collector.get("steady_values"):
            # Output-preserving rescaling, as in PopArt. The critic was trained at the previous scale. Multiplying its
            # outputs by a newer, larger one would inflate the returns, which would increase the scale again.
            trained_scale = self._previous_value_scale or scale
            value, next_value = (column * trained_scale / scale for column in (value, next_value))
            self._previous_value_scale = scale
        return value, next_value, scale
