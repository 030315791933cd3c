"""Affine rescaling of a refitted reward by moment matching, so that a critic's value estimates stay valid.

Let m be a reward's mean per step over recent episodes, or 0 where a shift is not allowed. Let G be the vector of
discounted returns-to-go of all their steps, G[t] = sum over k of discount^k (r[t + k] - m). The rescaled reward is

    r' = c (r_new - m_new) + m_old,    c = clip(|G_old| / |G_new|, 1 / max_reward_scale, max_reward_scale).

The change between the two rewards is measured as 1 - max(0, corr(G_old, G_new))^2.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from ding_trex import trees
from ding_trex.feedback.config import DEFAULT_FEEDBACK_CONFIG, FeedbackConfig
from ding_trex.reward.model import Reward
from ding_trex.rollout import Episode


class RescaledReward(NamedTuple):
    """The result of `match_reward_scale`.

    Attributes:
        reward: The new reward, on the old reward's scale.
        unexplained_variance: The fraction of the variance of its returns-to-go that the old reward's do not explain,
            from 0 to 1. It is 1 if they are negatively correlated.
    """

    reward: Reward
    unexplained_variance: float


def match_reward_scale(
    new_reward: Reward,
    old_reward: Reward,
    episodes: Sequence[Episode],
    discount: float,
    *,
    may_shift: bool,
    config: FeedbackConfig = DEFAULT_FEEDBACK_CONFIG,
) -> RescaledReward:
    """Rescale a refitted reward so that its discounted returns have the magnitude of the previous reward's.

    Args:
        new_reward: The refitted reward.
        old_reward: The reward that the critic was trained on.
        episodes: Recent episodes, on which both rewards are evaluated.
        discount: The policy's discount factor.
        may_shift: Also match the mean reward. It must be false if episodes can terminate, because a constant offset
            is then a survival reward or penalty, and changes the optimal policy.
        config: The limit on the scale factor.

    Returns:
        The rescaled reward, and how much it differs from the old one. If either has constant returns-to-go,
        `new_reward` is returned unchanged, with an unexplained variance of 1.
    """
    new_mean, new_returns = _compute_returns_to_go(new_reward, episodes, discount, centre=may_shift)
    old_mean, old_returns = _compute_returns_to_go(old_reward, episodes, discount, centre=may_shift)
    if new_returns.std() == 0 or old_returns.std() == 0:
        return RescaledReward(new_reward, 1.0)
    norm_ratio = np.linalg.norm(old_returns) / np.linalg.norm(new_returns)
    scale = float(np.clip(norm_ratio, 1 / config.max_reward_scale, config.max_reward_scale))
    correlation = max(0.0, float(np.corrcoef(old_returns, new_returns)[0, 1]))
    return RescaledReward(new_reward.rescale(scale, old_mean - scale * new_mean), 1 - correlation**2)


def _compute_returns_to_go(
    reward: Reward, episodes: Sequence[Episode], discount: float, *, centre: bool
) -> tuple[float, np.ndarray]:
    """Return the subtracted mean reward (0 unless `centre`), and the returns-to-go, each episode's last step first."""
    episode_rewards = [_compute_step_rewards(reward, episode) for episode in episodes]
    mean = float(np.concatenate(episode_rewards).mean()) if centre else 0.0
    returns = [lfilter([1], [1, -discount], step_rewards[::-1] - mean) for step_rewards in episode_rewards]
    return mean, np.concatenate(returns)


def _compute_step_rewards(reward: Reward, episode: Episode) -> np.ndarray:
    obs = trees.take(episode.observations, slice(-1))
    next_obs = trees.take(episode.observations, slice(1, None))
    is_last_step = np.arange(episode.steps) == episode.steps - 1
    return reward(obs, next_obs, episode.terminated & is_last_step)
