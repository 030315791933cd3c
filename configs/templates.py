"""PPO and SAC configs for any environment, from its id."""

import inspect
import math
from typing import Any

from ding.utils import deep_merge_dicts
from easydict import EasyDict
from torch.nn import Tanh

from ding_trex import TrexError, with_true_reward
from ding_trex.collect.envs import libraries, spaces
from ding_trex.collect.envs.gym_env import GymEnv
from ding_trex.collect.models.encoders import contains_image
from ding_trex.collect.models.qac import QActorCritic
from ding_trex.collect.models.vac import ValueActorCritic
from ding_trex.compat.configs import Configs

Settings = dict[str, Any]

_IMPORT_NAMES = ["ding_trex"]
_MAX_DEFAULT_HORIZON_STEPS = 100  # the default discount is 1 - 1 / horizon


def ppo(env: Settings, steps: float, policy: Settings | None = None, discount: float | None = None) -> Configs:
    """Build the configs of a PPO run on the true reward.

    Args:
        env: The `env` config section, with at least `env_id`.
        steps: The total number of environment steps.
        policy: DI-engine's policy settings, which are merged over the defaults here.
        discount: The discount factor. The default has a horizon of half the time limit, and at most 100 steps.

    Returns:
        The main config and the create config, which `with_trex` accepts.

    Raises:
        TrexError: An argument is invalid, the environment cannot be created, or one of its spaces is unsupported.
    """
    task = _TaskSpec(env, steps, discount)
    policy = policy or {}
    action_space = "continuous" if task.action_map.is_continuous else "discrete"
    env_count = 32
    defaults = dict(
        action_space=action_space,
        # The collector computes a whole rollout's advantages at once. The learner would recompute them step by step.
        recompute_adv=False,
        model=dict(task.model_shapes, action_space=action_space),
        learn=dict(
            epoch_per_collect=4,
            batch_size=512,
            learning_rate=2e-3,
            lr_scheduler=dict(epoch_num=math.inf, min_lr_lambda=0.02),  # linear decay over the whole run
            entropy_weight=0.01,
        ),
        collect=dict(
            n_sample=4096,
            discount_factor=task.discount,
            # GAE's horizon is 1 / (1 - discount * lambda), so a high discount needs a high lambda to take effect.
            gae_lambda=0.98 if task.discount >= 0.995 else 0.95,
        ),
    )
    defaults = deep_merge_dicts(defaults, _get_ppo_model_defaults(task, policy))
    if task.action_map.is_continuous:
        # With fewer and larger updates, many runs stay on a plateau for the whole budget.
        learn = dict(epoch_per_collect=10, batch_size=256, learning_rate=1e-3, entropy_weight=0.0)
        defaults = deep_merge_dicts(defaults, dict(learn=learn, collect=dict(n_sample=2048)))
        env_count = 16
    if task.has_images:
        learn = dict(batch_size=256, learning_rate=2.5e-4)
        defaults = deep_merge_dicts(defaults, dict(learn=learn, collect=dict(n_sample=1024)))
        env_count = 8
    env = {"collector_env_num": env_count, **task.env_settings}
    return _build_configs("ppo", env, steps, deep_merge_dicts(defaults, policy))


def sac(env: Settings, steps: float, policy: Settings | None = None, discount: float | None = None) -> Configs:
    """Build the configs of a SAC run on the true reward.

    Args:
        env: The `env` config section, with at least `env_id`.
        steps: The total number of environment steps.
        policy: DI-engine's policy settings, which are merged over the defaults here.
        discount: The discount factor. The default has a horizon of half the time limit, and at most 100 steps.

    Returns:
        The main config and the create config, which `with_trex` accepts.

    Raises:
        TrexError: An argument is invalid, the environment cannot be created, or its actions are not continuous.
    """
    task = _TaskSpec(env, steps, discount)
    policy = policy or {}
    if not task.action_map.is_continuous:
        raise TrexError(
            f"SAC needs continuous actions, and {env['env_id']} has {task.action_map.space}. Use templates.ppo."
        )
    model = dict(task.model_shapes, action_space="reparameterization", twin_critic=True)
    if _accepts_model_settings(QActorCritic, "trex_qac", policy):
        model.update(task.get_model_settings("trex_qac"), normalise=True)
    defaults = dict(
        random_collect_size=4096,
        model=model,
        learn=dict(
            update_per_collect=64,
            batch_size=512,
            learning_rate_q=6e-3,
            learning_rate_policy=2e-3,
            learning_rate_alpha=3e-3,
            alpha=0.1,
            final_lr_share=0.02,
            target_theta=0.2,
            discount_factor=task.discount,
        ),
        collect=dict(n_sample=1024),
        other=dict(replay_buffer=dict(replay_buffer_size=100_000)),
    )
    env = {"collector_env_num": 16, **task.env_settings}
    replay_buffer = dict(type="trex_replay", import_names=_IMPORT_NAMES)
    return _build_configs("sac", env, steps, deep_merge_dicts(defaults, policy), replay_buffer)


class _TaskSpec:
    """The properties of a task that the default settings depend on, read from an instance of its environment."""

    def __init__(self, env: Settings, steps: float, discount: float | None) -> None:
        if not (isinstance(env, dict) and isinstance(env.get("env_id"), str)):
            raise TrexError(f'env cannot be {env!r}. Give a dict with an id, such as dict(env_id="CartPole-v1").')
        if not (isinstance(steps, int | float) and 1 <= steps < math.inf):
            raise TrexError(f"steps cannot be {steps!r}. Give a finite number of environment steps, at least 1.")
        if not (discount is None or (isinstance(discount, int | float) and 0 < discount <= 1)):
            raise TrexError(f"discount cannot be {discount!r}. Give a number above 0 and up to 1, such as 0.99.")
        self.env_settings = {**env, "library": env.get("library") or libraries.find_library(env["env_id"])}
        instance = GymEnv({**self.env_settings, "role": "collector"})
        instance.close()
        self.action_map = instance.action_map
        self._observation_space = instance.observation_space
        obs_shape = spaces.get_observation_shape(self._observation_space)
        self.model_shapes: Settings = dict(obs_shape=obs_shape, action_shape=self.action_map.policy_shape)
        self.has_images = contains_image(obs_shape)
        horizon = min(_MAX_DEFAULT_HORIZON_STEPS, max(2, (instance.time_limit or math.inf) / 2))
        self.discount = discount or round(1 - 1 / horizon, 3)

    def get_model_settings(self, model_type: str) -> Settings:
        settings: Settings = dict(type=model_type, import_names=_IMPORT_NAMES)
        if categories := spaces.find_categorical_features(self._observation_space):
            settings["categories"] = categories
        return settings


def _get_ppo_model_defaults(task: _TaskSpec, policy: Settings) -> Settings:
    """Return the default policy settings of the model that the user's `policy` settings select."""
    if _accepts_model_settings(ValueActorCritic, "trex_vac", policy):
        # This model initialises its own weights, and the collector scales its rewards.
        learn = dict(value_norm=False, value_weight=1.0, ppo_param_init=False)
        return dict(model=task.get_model_settings("trex_vac"), learn=learn)
    if policy["model"].get("type", "vac") == "vac":
        return dict(model=dict(share_encoder=False, encoder_hidden_size_list=[64], activation=Tanh()))
    return {}


def _accepts_model_settings(model_class: type, model_type: str, policy: Settings) -> bool:
    """Return whether `model_class` takes all of the user's model settings. Other settings are for DI-engine's model."""
    settings = policy.get("model", {})
    accepted_keys = {"type", "import_names", *inspect.signature(model_class).parameters}
    return settings.get("type", model_type) == model_type and settings.keys() <= accepted_keys


def _build_configs(
    policy_type: str, env: Settings, steps: float, policy: Settings, replay_buffer: Settings | None = None
) -> Configs:
    common_defaults = dict(
        cuda=False,
        learn=dict(learner=dict(log_policy=False, hook=dict(log_show_after_iter=320))),
        # The learning curve comes from the training episodes, so the evaluator runs only at the end.
        eval=dict(evaluator=dict(eval_freq=10**9)),
    )
    main = dict(
        env={"evaluator_env_num": 10, "n_evaluator_episode": 10, **env},
        policy=deep_merge_dicts(common_defaults, policy),
    )
    create = dict(
        env=dict(type="trex_gym", import_names=_IMPORT_NAMES),
        env_manager=dict(type="trex", import_names=_IMPORT_NAMES),
        policy=dict(type=policy_type),
        **(dict(replay_buffer=replay_buffer) if replay_buffer else {}),
    )
    return with_true_reward(EasyDict(main), EasyDict(create), max_env_step=steps)
