"""Translates ding-trex's PPO hyperparameters for the peers, so that both sides train with the same ones."""

from typing import Any

from easydict import EasyDict


def convert_ppo_settings(main_config: EasyDict) -> dict[str, Any]:
    """Convert a DI-engine PPO config to Stable-Baselines3's parameter names.

    Args:
        main_config: The main config of a PPO run.

    Returns:
        Keyword arguments of `stable_baselines3.PPO`, for `main_config.env.collector_env_num` environments.
    """
    learn_config, collect_config = main_config.policy.learn, main_config.policy.collect
    return dict(
        n_steps=collect_config.n_sample // main_config.env.collector_env_num,
        batch_size=learn_config.batch_size,
        n_epochs=learn_config.epoch_per_collect,
        learning_rate=learn_config.learning_rate,
        ent_coef=learn_config.entropy_weight,
        gamma=collect_config.discount_factor,
        gae_lambda=collect_config.gae_lambda,
    )
