"""CartPole: the policy settings that the T-REX config shares with its baseline."""

from ding_trex.compat.configs import Configs
from ding_trex.configs import templates


def ppo() -> Configs:
    """Return the main config and the create config of PPO on the true reward."""
    return templates.ppo(env=dict(env_id="CartPole-v1"), steps=102_400)
