"""Carry: the policy settings that the T-REX config shares with its baseline."""

from ding_trex.compat.configs import Configs
from ding_trex.configs import templates
from ding_trex.configs.carry.env import ENV_ID


def ppo() -> Configs:
    """Return the main config and the create config of PPO on the true reward."""
    return templates.ppo(env=dict(env_id=ENV_ID), steps=100_000, discount=0.97)
