"""HalfCheetah, from the `mujoco` extra: the policy settings that the T-REX config shares with its baseline."""

from ding_trex.configs import templates


def ppo():
    return templates.ppo(env=dict(env_id="HalfCheetah-v5"), steps=499_712, discount=0.98)
