"""Catch: the policy settings that the T-REX config shares with its baseline."""

from ding_trex.compat.configs import Configs
from ding_trex.configs import templates
from ding_trex.configs.catch.env import ENV_ID


def ppo() -> Configs:
    """Return the main config and the create config of PPO on the true reward."""
    policy = dict(learn=dict(learning_rate=1e-3, epoch_per_collect=3))
    return templates.ppo(env=dict(env_id=ENV_ID, collector_env_num=32), steps=40_000, policy=policy, discount=0.8)
