"""LunarLander: the policy settings that each T-REX config shares with its baseline."""

from types import SimpleNamespace
from typing import Any

from ding_trex.compat.configs import Configs
from ding_trex.configs import templates

_WITHOUT_EXHAUST = f"{__name__}:without_exhaust"
_PPO_STEPS = 999_424  # 244 rollouts: the most that fit into a million steps


def without_exhaust(env: Any) -> Any:
    """Disable the exhaust particles, which affect only rendering.

    gym 0.25 removes particles only when it renders, so a long episode's steps become ten times slower. Saved configs
    refer to this function by name.

    Args:
        env: A LunarLander environment, modified in place.

    Returns:
        `env`.
    """
    null_particle = SimpleNamespace(ApplyLinearImpulse=lambda *_: None)
    env.unwrapped._create_particle = lambda *_: null_particle
    return env


def ppo(steps: int = _PPO_STEPS, discount: float = 0.999) -> Configs:
    """Build the configs of PPO on the true reward.

    Args:
        steps: The total number of environment steps.
        discount: The discount factor.

    Returns:
        The main config and the create config.
    """
    env = dict(env_id="LunarLander-v2", headless_wrapper=_WITHOUT_EXHAUST)
    return templates.ppo(env=env, steps=steps, discount=discount)


def sac() -> Configs:
    """Return the main config and the create config of SAC on the true reward of the continuous task."""
    return templates.sac(
        env=dict(env_id="LunarLanderContinuous-v2", headless_wrapper=_WITHOUT_EXHAUST, collector_env_num=32),
        steps=250_000,
        discount=0.995,
        policy=dict(
            random_collect_size=10_240,
            learn=dict(update_per_collect=128),
            # With one-step targets and a large buffer that retains early crashes, many runs only learn to hover.
            # With half of this buffer size, the return of some runs collapses.
            collect=dict(n_sample=2048, collector=dict(return_steps=8)),
            other=dict(replay_buffer=dict(replay_buffer_size=25_000)),
        ),
    )
