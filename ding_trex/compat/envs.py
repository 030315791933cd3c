"""Typed access to the internals of DI-engine's environments and env managers."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from ding.envs import BaseEnv, BaseEnvManager, BaseEnvTimestep
from easydict import EasyDict

from ding_trex import trees
from ding_trex.clips import DEFAULT_STEPS_PER_SECOND
from ding_trex.compat.episode_limit import EPISODE_RETURN_KEY, TRUNCATED_KEY, EpisodeLimiter, select_max_rollout_steps
from ding_trex.rollout import EnvStep


def get_time_limit(env: BaseEnv, *, internal: bool = False) -> int | None:
    """Return an environment's time limit.

    Args:
        env: A `trex_gym` environment, or one that keeps a gym environment in `_env`, as dizoo's and
            `DingEnvWrapper` do.
        internal: Fall back on an emulator's own limit, which is only an upper bound on an episode's steps.

    Returns:
        The maximum number of steps in an episode, or None if it is unlimited or unknown.
    """
    spec = getattr(getattr(env, "_env", None), "spec", None)
    time_limit = getattr(env, "time_limit", getattr(spec, "max_episode_steps", None))
    return time_limit or (getattr(env, "internal_time_limit", None) if internal else None)


def get_max_rollout_steps(env_manager: BaseEnvManager) -> int:
    """Return the number of steps after which a rollout cuts an episode.

    Args:
        env_manager: A manager whose environments a pipeline has built from the config's `env` section.

    Returns:
        `env.max_rollout_steps`, or its default for the environment.

    Raises:
        TrexError: `env.max_rollout_steps` is invalid.
    """
    env_config = getattr(env_manager._env_fn[0], "keywords", {}).get("cfg", {})  # of `partial(env_class, cfg=...)`
    time_limit = get_time_limit(env_manager.env_ref, internal=True)
    return select_max_rollout_steps(env_config.get("max_rollout_steps"), time_limit)


def get_episode_return(info: dict[str, Any]) -> float:
    """Read the true return from the `info` of an episode's final step.

    Args:
        info: The step's `info`. Environments store the return as a number or as an array of one element.

    Returns:
        The undiscounted sum of the episode's true rewards.
    """
    return float(np.asarray(info[EPISODE_RETURN_KEY]).item())


class RolloutEnvAdapter:
    """Adapt a DI-engine environment to `ding_trex.rollout.RolloutEnv`.

    Args:
        env: The environment. Closing the adapter closes it.
        max_steps: The value of `env.max_rollout_steps`: the number of steps after which an episode is cut.
    """

    def __init__(self, env: BaseEnv, max_steps: int | None = None) -> None:
        self._env = env
        self._max_steps = max_steps
        self._step_count = 0

    @property
    def steps_per_second(self) -> float:
        """The rate at which a clip shows the steps."""
        return getattr(self._env, "steps_per_second", DEFAULT_STEPS_PER_SECOND)

    @property
    def observation_dtype(self) -> np.dtype | None:
        """The dtype of the observation space, if the environment declares one."""
        return getattr(getattr(self._env, "observation_space", None), "dtype", None)

    def reset(self, seed: int) -> trees.Tree:
        """Start the episode that `seed` determines, and return its first observation."""
        if _accepts_keyword(self._env.seed, "dynamic_seed"):
            self._env.seed(seed, dynamic_seed=False)  # a dynamic seed adds a random number at each reset
        else:
            self._env.seed(seed)
        self._step_count = 0
        obs = self._env.reset()
        time_limit = get_time_limit(self._env, internal=True)  # dizoo's environments have one only after a reset
        self._limiter = EpisodeLimiter(select_max_rollout_steps(self._max_steps, time_limit))
        return obs

    def step(self, action: trees.Tree) -> EnvStep:
        """Take one step. If `info` has no truncation flag, an episode that ends at the time limit is truncated."""
        obs, _, done, info = self._limiter.limit_timestep(BaseEnvTimestep(*self._env.step(action)))
        self._step_count += 1
        if not done:
            return EnvStep(obs)
        truncated = info.get(TRUNCATED_KEY, self._step_count == get_time_limit(self._env))
        return EnvStep(obs, done=True, terminated=not truncated, true_return=get_episode_return(info))

    def render_frame(self) -> np.ndarray | None:
        """Return an RGB image of the current state, or None if the environment has no `render_frame` method."""
        return self._env.render_frame() if hasattr(self._env, "render_frame") else None

    def close(self) -> None:
        """Close the environment."""
        self._env.close()


def _accepts_keyword(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


class EnvManagerAdapter(BaseEnvManager):
    """Expose the private settings of DI-engine's `base` env manager to subclasses, and step without its retries."""

    @property
    def manager_config(self) -> EasyDict:
        """The compiled `env.manager` section."""
        return self._cfg

    @property
    def env_factories(self) -> list[Callable[[], BaseEnv]]:
        """A function for each environment that creates it."""
        return self._env_fn

    @property
    def env_seeds(self) -> list[int | None]:
        """Each environment's seed, which is None before `seed` is called."""
        return [self._env_seed[env_id] for env_id in range(self.env_num)]

    def _step(self, env_id: int, act: Any) -> BaseEnvTimestep:
        """Skip the base class's retry loop, which is slow and turns `KeyboardInterrupt` into `RuntimeError`."""
        return self._envs[env_id].step(act)
