"""MountainCar: the policy settings that the T-REX config shares with its baseline."""

from ding_trex.compat.configs import Configs
from ding_trex.configs import templates


def ppo() -> Configs:
    """Return the main config and the create config of PPO on the true reward."""
    return templates.ppo(env=dict(env_id="MountainCar-v0"), steps=204_800, discount=0.99)
