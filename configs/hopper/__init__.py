"""Hopper, from the `mujoco` extra: the policy settings that the T-REX config shares with its baseline."""

from ding_trex.configs import templates


def ppo():
    return templates.ppo(env=dict(env_id="Hopper-v5"), steps=749_568)
