"""Small configs, and collection and training without a pipeline."""

import math
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

from ding.config import compile_config
from ding.envs import create_env_manager, get_vec_env_setting
from ding.policy import create_policy
from ding.utils import set_pkg_seed
from ding.worker import create_serial_collector

from ding_trex import with_true_reward
from ding_trex.configs import templates
from tests.support import make_point_config


def make_small_config(template, env_id, steps=64, policy=None, **env):
    """Return a template's configs with two environments and 32 samples per collection."""
    env = dict(env_id=env_id, collector_env_num=2, evaluator_env_num=1, n_evaluator_episode=1, **env)
    main, create = template({"manager": dict(workers=1), **env}, steps, policy)
    main.exp_name = "run"
    main.policy.collect.n_sample = 32
    main.policy.learn.batch_size = 16
    if template is templates.sac:
        main.policy.random_collect_size = 32
        main.policy.learn.update_per_collect = 4
    return main, create


def make_trex_collector_config(policy_name, **collector_settings):
    """Return configs of the point task that use the `trex` collector on the true reward."""
    main, create = with_true_reward(*make_point_config(policy_name))
    main.policy.collect.collector.update(collector_settings)
    return main, create


def create_collector_and_policy(main, create):
    cfg = compile_config(main, create_cfg=create, auto=True, save_cfg=False)
    env_class, env_configs, _ = get_vec_env_setting(cfg.env)
    manager = create_env_manager(cfg.env.manager, [partial(env_class, cfg=config) for config in env_configs])
    manager.seed(3)
    set_pkg_seed(3)
    policy = create_policy(cfg.policy)
    return create_serial_collector(cfg.policy.collect.collector, env=manager, policy=policy.collect_mode), policy


def collect_samples(main, create, reward=None, **collect_kwargs):
    """Return the samples of one collection, relabelled with the function `reward` if it is given."""
    collector, policy = create_collector_and_policy(main, create)
    if reward:
        collector.callbacks = SimpleNamespace(
            has_learned_reward=True,
            step_budget=math.inf,
            compute_rewards=lambda env_step, env_ids, obs, step: reward(obs, step.next_obs, step.terminated),
            before_collect=lambda env_step: None,
            stop_on_error=nullcontext,
        )
    policy_kwargs = {"eps": 0.5} if "eps" in policy.cfg.other else {}
    samples = list(collector.collect(policy_kwargs=policy_kwargs, **collect_kwargs))
    collector.close()
    return samples


def train_model(main, create, collection_count=2):
    """Alternate collections and updates, without a pipeline's start-up time, and return the model."""
    collector, policy = create_collector_and_policy(main, create)
    for _ in range(collection_count):
        policy.learn_mode.forward(collector.collect())
    collector.close()
    return policy.learn_mode.get_attribute("model")
