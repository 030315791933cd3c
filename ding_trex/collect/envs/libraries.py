"""Creation and rendering of gym, gymnasium and envpool environments."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from ding_trex import trees
from ding_trex.compat.envpool_spaces import build_observation_space, initialise_spaces
from ding_trex.errors import TrexError, import_optional_module

LIBRARIES = ("gym", "gymnasium", "envpool")
_ATARI_FRAME_SKIP = 4  # emulator frames per step
_ATARI_STACK_SIZE = 4  # frames per observation


def make_env(env_id: str, library: str, make_kwargs: dict[str, Any], render: bool = False) -> Any:
    """Create one environment.

    Args:
        env_id: The registered id, optionally prefixed with "module:".
        library: One of `LIBRARIES`.
        make_kwargs: Keyword arguments of the library's `make`.
        render: Enable `render_frame`, if the environment supports it.

    Returns:
        A gym environment for "gym", and otherwise a gymnasium environment.

    Raises:
        TrexError: `library` is unknown, or it cannot create the environment.
    """
    if library not in LIBRARIES:
        raise TrexError(f"env.library cannot be {library!r}. Use 'gym', 'gymnasium' or 'envpool'.")
    if library == "envpool":
        return _SingleEnvPool(env_id, make_kwargs, render)
    if library == "gymnasium" and is_atari(env_id):
        return _make_atari_env(env_id, make_kwargs, render)
    return _make_registered_env(env_id, library, make_kwargs, render)


def render_frame(env: Any, library: str) -> np.ndarray | None:
    """Render an environment's current state.

    Args:
        env: The result of `make_env`.
        library: The library that created `env`.

    Returns:
        An RGB image, or None if the environment has no `rgb_array` mode or MuJoCo has no OpenGL backend.
    """
    if not _supports_rgb_array(env):
        return None
    if library == "gym":
        return env.render(mode="rgb_array")
    # MuJoCo aborts the process if it cannot create an OpenGL context.
    is_headless = sys.platform == "linux" and not {"DISPLAY", "MUJOCO_GL"} & os.environ.keys()
    uses_mujoco = getattr(env.unwrapped, "uses_mujoco", hasattr(env.unwrapped, "mujoco_renderer"))
    return None if is_headless and uses_mujoco else env.render()


def find_library(env_id: str) -> str:
    """Find the library to create an environment with.

    Args:
        env_id: The environment's id. The module of a "module:" prefix is imported.

    Returns:
        The first of `LIBRARIES` that registers the id, but "gymnasium" for Atari and MuJoCo. An unknown id also gives
        "gymnasium", whose error message suggests similar ids.

    Raises:
        TrexError: The id's module cannot be imported.
    """
    module, _, name = env_id.rpartition(":")
    if module:
        try:
            import_module(module)
        except ImportError as error:
            raise TrexError(f"cannot make {env_id}: {error}. Install the module, or put it on PYTHONPATH.") from None
    if is_atari(name):
        return "gymnasium"
    gym_spec = get_registry("gym").get(name)
    # gym's MuJoCo tasks are incompatible with current releases of `mujoco`.
    if gym_spec and "mujoco" not in str(gym_spec.entry_point):
        return "gym"
    if name not in gymnasium.registry and find_spec("envpool") and name in import_module("envpool").list_all_envs():
        return "envpool"
    return "gymnasium"


def is_atari(env_id: str) -> bool:
    """Check whether an environment gets the Atari preprocessing.

    Args:
        env_id: The environment's id.

    Returns:
        True for ids such as `ALE/Pong-v5` and `PongNoFrameskip-v4`, and False for one with a "module:" prefix.
    """
    return bool(re.fullmatch(r"ALE/.*|\w+NoFrameskip-v\d", env_id))


def make_pool(env_id: str, make_kwargs: dict[str, Any], env_count: int, seed: int, thread_count: int) -> Any:
    """Create an envpool with the gymnasium interface.

    Args:
        env_id: envpool's id of the task.
        make_kwargs: Keyword arguments of `envpool.make_gymnasium`.
        env_count: The number of environments in the pool.
        seed: Any non-negative integer. It is hashed, so that adjacent seeds give unrelated episodes.
        thread_count: The number of threads that step the pool.

    Returns:
        The pool.

    Raises:
        TrexError: envpool is not installed, or does not have the task.
    """
    # envpool adds each environment's index to the seed, and the sum must fit in an int32.
    pool_seed = int(np.random.SeedSequence(seed).generate_state(1)[0] >> 2)
    with _ignore_library_warnings():
        pool = _import_envpool(env_id).make_gymnasium(
            env_id, num_envs=env_count, num_threads=thread_count, seed=pool_seed, **make_kwargs
        )
        initialise_spaces(pool)
    return pool


def get_registry(library: str) -> dict[str, Any]:
    """Return a library's mutable registry of environment specs.

    Args:
        library: One of `LIBRARIES`.

    Returns:
        The specs by id. For envpool, in which users register nothing, an empty dict.
    """
    return {} if library == "envpool" else import_module(library).envs.registry


def _supports_rgb_array(env: Any) -> bool:
    return "rgb_array" in env.metadata.get("render_modes", ())


@contextmanager
def _ignore_library_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*precision lowered")  # envpool's spaces
        warnings.filterwarnings("ignore", "builtin type [sS]wig")  # Box2D, on import
        yield


def _import_envpool(env_id: str) -> ModuleType:
    """Import envpool, and check that it has the task `env_id`."""
    envpool = import_optional_module("envpool", "envpool")
    if env_id not in envpool.list_all_envs():
        raise TrexError(f"envpool has no port of {env_id}. Check env.env_id, env.library and env.envpool.")
    return envpool


def _make_registered_env(env_id: str, library: str, make_kwargs: dict[str, Any], render: bool) -> Any:
    module = import_module(library)
    make_kwargs = {"disable_env_checker": True, **make_kwargs}
    if library == "gym":
        make_kwargs["new_step_api"] = True
    try:
        with _ignore_library_warnings():
            env = module.make(env_id, **make_kwargs)
        # gymnasium fixes the render mode at creation, and only an instance lists the modes that it supports.
        if render and library != "gym" and _supports_rgb_array(env):
            env.close()
            env = module.make(env_id, **{**make_kwargs, "render_mode": "rgb_array"})
        return env
    except (module.error.Error, ImportError) as error:
        raise TrexError(f"{library} cannot make {env_id}: {error} Check env.env_id and env.library.") from None


def _make_atari_env(env_id: str, make_kwargs: dict[str, Any], render: bool) -> Any:
    """Create an Atari game with the frame preprocessing of Mnih et al. (2015). RAM observations get none."""
    ale_py = import_optional_module("ale_py", "atari")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    if make_kwargs.get("obs_type") == "ram":
        return _make_registered_env(env_id, "gymnasium", make_kwargs, render)
    env = _make_registered_env(env_id, "gymnasium", {**make_kwargs, "frameskip": 1, "max_episode_steps": None}, render)
    env = gymnasium.wrappers.AtariPreprocessing(env, frame_skip=make_kwargs.get("frameskip", _ATARI_FRAME_SKIP))
    env = gymnasium.wrappers.FrameStackObservation(env, _ATARI_STACK_SIZE)
    time_limit = make_kwargs.get("max_episode_steps")
    return gymnasium.wrappers.TimeLimit(env, time_limit) if time_limit else env


class _SingleEnvPool(gymnasium.Env):
    """An envpool task as a gymnasium environment. A pool is seeded at creation, so a new seed recreates it."""

    def __init__(self, env_id: str, make_kwargs: dict[str, Any], render: bool) -> None:
        spec = _import_envpool(env_id).make_spec(env_id, **make_kwargs)
        with _ignore_library_warnings():
            self.observation_space = build_observation_space(spec)
            self.action_space = spec.gymnasium_action_space
        self.spec = gymnasium.envs.registration.EnvSpec(env_id, max_episode_steps=spec.config.max_episode_steps)
        self.metadata = {"render_modes": ["rgb_array"] if render else []}
        self.uses_mujoco = any("mujoco" in spec_class.__module__ for spec_class in (type(spec), type(spec).__base__))
        self._env_id = env_id
        self._make_kwargs = make_kwargs | ({"render_mode": "rgb_array"} if render else {})
        self._pool: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[trees.Tree, dict[str, Any]]:
        if seed is not None or self._pool is None:
            self.close()
            self._pool = make_pool(self._env_id, self._make_kwargs, env_count=1, seed=seed or 0, thread_count=1)
        return trees.take(self._pool.reset()[0], 0), {}

    def step(self, action: Any) -> tuple[trees.Tree, float, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, _ = self._pool.step(np.array([action]))
        return trees.take(obs, 0), reward[0], bool(terminated[0] and not truncated[0]), bool(truncated[0]), {}

    def render(self) -> Any:
        return self._pool.render()[0]

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
        self._pool = None
