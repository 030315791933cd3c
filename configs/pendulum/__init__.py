"""Pendulum: the policy settings that the T-REX config shares with its baseline."""

from ding_trex.compat.configs import Configs
from ding_trex.configs import templates


def ppo() -> Configs:
    """Return the main config and the create config of PPO on the true reward."""
    return templates.ppo(env=dict(env_id="Pendulum-v1"), steps=307_200, discount=0.95)
