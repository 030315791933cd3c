"""The `trex_gym` environment: any gym, gymnasium or envpool environment, selected by its id."""

import uuid
from pathlib import Path
from typing import Any

import gym
import numpy as np
from ding.envs import BaseEnv, BaseEnvTimestep
from ding.utils import ENV_REGISTRY
from easydict import EasyDict
from gym.utils.step_api_compatibility import step_to_new_api

from ding_trex import clips, trees
from ding_trex.callable_import import format_exception_location, import_callable
from ding_trex.collect.envs import libraries
from ding_trex.collect.envs.spaces import ActionMap, get_observation_shape
from ding_trex.compat.episode_limit import EPISODE_RETURN_KEY, TRUNCATED_KEY, EpisodeLimiter, select_max_rollout_steps
from ding_trex.errors import TrexError, add_error_context
from ding_trex.observations import convert_observation


@ENV_REGISTRY.register("trex_gym")
class GymEnv(BaseEnv):
    """Wrap a library's environment for DI-engine, reporting truncation and seeding an independent random stream.

    Args:
        cfg: `env_id`, and any of the keys in `config`. With `render=True`, `render_frame` returns images. `role` is
            "collector", which applies `collector_wrapper`, or "evaluator", which applies `max_rollout_steps`.

    Attributes:
        time_limit: The maximum number of steps in an episode, or None.
        internal_time_limit: An upper bound on that number where the emulator ends the episode, or None.
        steps_per_second: The environment's `render_fps`.
        action_map: The conversion from the policy's actions to the environment's.
        action_space: The space of the policy's actions.
        episode_return: The sum of the current episode's true rewards.

    Raises:
        TrexError: The environment cannot be created, or one of its spaces is unsupported.
    """

    config = {
        # The package that registers `env_id`: 'gym', 'gymnasium' or 'envpool'.
        "library": "gym",
        # Keyword arguments of the library's `make`.
        "make_kwargs": {},
        # Collect with envpool's port of the environment. Evaluation always uses `library`.
        "envpool": False,
        # 'module:function' that wraps each environment, for collection and evaluation alike.
        "wrapper": None,
        # 'module:function' that wraps each collector environment. Evaluation environments are not wrapped.
        "collector_wrapper": None,
        # 'module:function' that wraps each environment that is not rendered. It must not change any transition.
        "headless_wrapper": None,
        # The number of steps after which an evaluation episode is cut. None is 10,000, or a longer time limit.
        "max_rollout_steps": None,
    }

    @classmethod
    def default_config(cls) -> EasyDict:
        """Return the defaults of the `env` config section."""
        return EasyDict(cls.config)

    @staticmethod
    def create_collector_env_cfg(cfg: EasyDict) -> list[EasyDict]:
        """Return a config for each collector environment, each with a different random stream."""
        return [EasyDict(cfg, stream=(0, index), role="collector") for index in range(cfg.collector_env_num)]

    @staticmethod
    def create_evaluator_env_cfg(cfg: EasyDict) -> list[EasyDict]:
        """Return a config for each evaluator environment, with a random stream that no collector uses."""
        return [EasyDict(cfg, stream=(1, 0), role="evaluator") for _ in range(cfg.evaluator_env_num)]

    def __init__(self, cfg: dict[str, Any]) -> None:
        self.cfg = EasyDict({**self.config, **cfg})
        self._env = self._make_wrapped_env(render=bool(cfg.get("render")))
        self.time_limit: int | None = getattr(self._env.spec, "max_episode_steps", None)
        spec_kwargs = getattr(self._env.spec, "kwargs", {})
        self.internal_time_limit: int | None = spec_kwargs.get("max_num_frames_per_episode")  # Atari's
        self._max_rollout_steps = select_max_rollout_steps(
            self.cfg.max_rollout_steps, self.time_limit or self.internal_time_limit
        )
        self.steps_per_second: float = self._env.metadata.get("render_fps") or clips.DEFAULT_STEPS_PER_SECOND
        self.observation_space = self._env.observation_space
        get_observation_shape(self.observation_space)  # raises if the space is unsupported
        self.reward_space = None
        self.action_map = ActionMap(self._env.action_space)
        self.action_space = build_policy_action_space(self.action_map)
        self.episode_return = 0.0
        self._replay_directory: Path | None = None
        self._next_seed: int | None = None

    @property
    def uses_envpool(self) -> bool:
        """Whether the collector steps all its environments in one envpool, which cannot apply a wrapper."""
        has_wrapper = self.cfg.wrapper or self.cfg.collector_wrapper
        return self.cfg.envpool or (self.cfg.library == "envpool" and not has_wrapper)

    def seed(self, seed: int, dynamic_seed: bool = True) -> None:
        """Seed the next reset. Later episodes continue that random stream, whatever `dynamic_seed` is."""
        # DI-engine seeds environment i with seed + i. Mixing in the stream keeps runs with adjacent seeds independent.
        self._next_seed = int(np.random.SeedSequence([seed, *self.cfg.get("stream", ())]).generate_state(1)[0])

    def reset(self) -> trees.Tree:
        """Start an episode, and return its first observation as float32."""
        return convert_observation(self.reset_native())

    def reset_native(self) -> trees.Tree:
        """Start an episode, and return its first observation as `step_native` does."""
        result = self._env.reset(seed=self._next_seed)
        self._next_seed = None
        self.episode_return = 0.0
        self._limiter = EpisodeLimiter(self._max_rollout_steps) if self.cfg.get("role") == "evaluator" else None
        if self._replay_directory:
            self._recorder = clips.ClipRecorder(self.steps_per_second)
            self._recorder.record_step(self.render_frame)
        return convert_observation(result if self.cfg.library == "gym" else result[0], keep_bytes=True)

    def step(self, action: np.ndarray) -> BaseEnvTimestep:
        """Apply an action in the policy's units. A final step's `info` has the return and the truncation flag."""
        obs, reward, terminated, truncated = self.step_native(self.action_map.to_env_actions(action)[0])
        done = terminated or truncated
        info = {EPISODE_RETURN_KEY: self.episode_return, TRUNCATED_KEY: not terminated} if done else {}
        timestep = BaseEnvTimestep(convert_observation(obs), np.array([reward], dtype=np.float32), done, info)
        if self._limiter:
            timestep = self._limiter.limit_timestep(timestep)
        if self._replay_directory:
            self._record_replay_step(self._replay_directory, timestep.done)
        return timestep

    def step_native(self, action: Any) -> tuple[trees.Tree, float, bool, bool]:
        """Apply an action without converting it.

        Args:
            action: An element of the wrapped environment's action space.

        Returns:
            The observation (float32, with images as uint8), the true reward, `terminated` and `truncated`.

        Raises:
            TrexError: The reward is not one number.
        """
        result = self._env.step(action)
        # By default a gym wrapper returns the four values of the old step API.
        obs, reward, terminated, truncated, _ = result if len(result) == 5 else step_to_new_api(result)
        reward = float(reward) if isinstance(reward, float) else self._convert_reward(reward)
        self.episode_return += reward
        return convert_observation(obs, keep_bytes=True), reward, bool(terminated), bool(truncated)

    def render_frame(self) -> np.ndarray | None:
        """Return an RGB image of the current state, or None if rendering is unavailable. It needs `render=True`."""
        return libraries.render_frame(self._env, self.cfg.library)

    def enable_save_replay(self, replay_path: str) -> None:
        """Write a video of each episode to the directory `replay_path`, starting at the next reset."""
        self._env.close()
        self._env = self._make_wrapped_env(render=True)
        self._replay_directory = Path(replay_path)

    def close(self) -> None:
        """Close the wrapped environment."""
        self._env.close()

    def __repr__(self) -> str:
        return f"GymEnv({self.cfg.env_id})"

    def _make_wrapped_env(self, *, render: bool) -> Any:
        env = libraries.make_env(self.cfg.env_id, self.cfg.library, self.cfg.make_kwargs, render)
        is_enabled_by_key = {
            "headless_wrapper": not render,
            "wrapper": True,
            "collector_wrapper": self.cfg.get("role") == "collector",
        }
        for key, is_enabled in is_enabled_by_key.items():
            if is_enabled and self.cfg[key]:
                with add_error_context(f"env.{key}"):
                    env = _apply_wrapper(self.cfg[key], env)
        return env

    def _convert_reward(self, reward: Any) -> float:
        try:
            return float(np.asarray(reward).item())
        except (TypeError, ValueError):
            raise TrexError(
                f"{self.cfg.env_id} returned the reward {reward!r}, which is not one number. "
                'Wrap the environment so that it returns one, with env.wrapper = "module:function".'
            ) from None

    def _record_replay_step(self, directory: Path, done: bool) -> None:
        self._recorder.record_step(self.render_frame, is_final=done)
        if not done:
            return
        clip = self._recorder.finish_clip()
        if clip is None:
            raise TrexError(f"{self.cfg.env_id} cannot render here, so no replay can be saved. Remove replay_path.")
        clips.save_video([clip], directory / f"episode-{uuid.uuid4().hex[:8]}.mp4")


def _apply_wrapper(import_path: str, env: Any) -> Any:
    wrap_env = import_callable(import_path)
    try:
        wrapped_env = wrap_env(env)
    except Exception as error:
        raise TrexError(
            f"{import_path} failed ({format_exception_location(error)}). It must take one environment, of env.library."
        ) from error
    if not hasattr(wrapped_env, "step"):
        raise TrexError(f"{import_path} returned {wrapped_env!r}. It must return the wrapped environment.")
    return wrapped_env


def build_policy_action_space(action_map: ActionMap) -> gym.Space:
    """Build the space that DI-engine's warm-up samples from, which must be one of gym's classes.

    Args:
        action_map: The conversion from the policy's actions to the environment's.

    Returns:
        A new, unseeded space of the policy's actions.
    """
    shape = action_map.policy_shape
    if not isinstance(shape, int):
        return gym.spaces.MultiDiscrete(shape)
    return gym.spaces.Box(-1, 1, (shape,)) if action_map.is_continuous else gym.spaces.Discrete(shape)
