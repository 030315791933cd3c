"""A vectorised sampler for DI-engine's `sac`, with uncorrected n-step returns.

The target of a transition, whose n is at most `return_steps` and stops at the end of an episode or the rollout, is

    sum(gamma**k * r[t + k] for k in range(n)) + gamma**n * (1 - terminal[t + n - 1]) * V(next_obs[t + n - 1])

DI-engine computes `reward + gamma * (1 - done) * V(next_obs)`. So `reward` holds the sum, and `done` holds
1 - gamma**(n - 1) * (1 - terminal[t + n - 1]).
"""

from typing import Any

import torch
from torch.distributions import Normal

from ding_trex import trees
from ding_trex.collect.batch import Batch, to_tensors
from ding_trex.collect.sampling.columnar import ColumnarSampler
from ding_trex.compat.collection import CollectMode
from ding_trex.compat.policy import get_config


class SACSampler(ColumnarSampler):
    """Produce columnar n-step transitions for the `trex_replay` buffer."""

    REQUIREMENTS = (
        "DI-engine's `sac` with the `trex_replay` buffer, an integer action_shape, an n_sample that is a multiple of "
        "collector_env_num, and the default ignore_done, collector_logit and transition_with_policy_data"
    )

    @classmethod
    def supports_policy(cls, policy: CollectMode, env_count: int) -> bool:
        """Check whether this sampler can replace `SegmentSampler`.

        Args:
            policy: The policy's `collect_mode`.
            env_count: The number of collector environments.

        Returns:
            Whether the policy's config meets `REQUIREMENTS`.
        """
        config = get_config(policy)
        return (
            cls._is_standard_policy(policy, "sac")
            and config.other.replay_buffer.get("type") == "trex_replay"  # DI-engine's buffers cannot store a Batch
            and config.collect.n_sample % env_count == 0
            and config.transition_with_policy_data  # otherwise the warm-up pushes a list of transitions
            and not (config.collect.collector_logit or config.learn.ignore_done)
        )

    def finish_collection(self) -> Batch:
        """Return one n-step transition per step, in the rollout's order. The column `steps` holds each n."""
        rollout = self._rollout
        returns, last_rows, last_discounts = compute_n_step_returns(
            to_tensors(rollout.reward),
            self._find_segment_ends(),
            self._env_count,
            max_steps=self._config.collect.collector.get("return_steps", 1),
            discount=self._config.learn.discount_factor,
        )
        columns = {
            "obs": to_tensors(rollout.obs),
            "next_obs": trees.take(to_tensors(rollout.next_obs), last_rows),
            **self._concatenate_outputs(),
            "reward": returns,
            "done": 1 - last_discounts * ~to_tensors(rollout.terminal)[last_rows],
            "steps": (last_rows - torch.arange(len(last_rows))) // self._env_count + 1,
        }
        return Batch.from_columns(columns)

    def _select_outputs(self, actor_output: dict[str, Any]) -> dict[str, Any]:
        return {"action": Normal(*actor_output["logit"]).rsample().tanh()}


def compute_n_step_returns(
    rewards: torch.Tensor, is_segment_end: torch.Tensor, env_count: int, max_steps: int, discount: float
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Sum the discounted rewards of up to `max_steps` consecutive steps, starting from each row.

    Args:
        rewards: The one-step rewards, shape (rows,).
        is_segment_end: Whether each row has no successor, shape (rows,).
        env_count: The row offset between a step and its successor.
        max_steps: The maximum number of rewards in a sum.
        discount: The discount factor per step.

    Returns:
        For each row: the sum, the index of the last row in the sum, and the discount applied to that row's reward.
    """
    returns = rewards
    last_rows = torch.arange(len(rewards))
    last_discounts = torch.ones(len(rewards))
    for _ in range(max_steps - 1):
        has_successor = ~is_segment_end[last_rows]
        last_rows = last_rows + env_count * has_successor
        last_discounts = torch.where(has_successor, last_discounts * discount, last_discounts)
        returns = returns + has_successor * last_discounts * rewards[last_rows]
    return returns, last_rows, last_discounts
