"""Atari: the policy settings that the T-REX config shares with its baseline. They need the `atari` extra and a GPU."""

from ding_trex.compat.configs import Configs
from ding_trex.configs import templates


def ppo(game: str = "Breakout", steps: int = 10_000_000, max_episode_steps: int = 2000) -> Configs:
    """Build PPO on the true reward.

    Args:
        game: The name in an id such as `ALE/Breakout-v5`.
        steps: The number of environment steps, of four frames each.
        max_episode_steps: The time limit of an episode.

    Returns:
        The main config and the create config.
    """
    env = dict(env_id=f"ALE/{game}-v5", make_kwargs=dict(max_episode_steps=max_episode_steps), collector_env_num=64)
    learn = dict(batch_size=512, epoch_per_collect=3, learning_rate=5e-4, clip_ratio=0.1)
    return templates.ppo(env, steps, dict(cuda=True, learn=learn, collect=dict(n_sample=4096)), discount=0.99)
