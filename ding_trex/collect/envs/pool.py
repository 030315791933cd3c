"""Collection on envpool's compiled ports of environments."""

import re

import numpy as np
from easydict import EasyDict

from ding_trex import trees
from ding_trex.collect.envs.gym_env import GymEnv
from ding_trex.collect.envs.libraries import is_atari, make_pool
from ding_trex.collect.envs.vector import ActionBatch, VectorStep
from ding_trex.errors import TrexError

_ATARI_MAKE_KEYS = ("episodic_life", "reward_clip", "stack_num", "gray_scale", "frame_skip")


class PoolVectorEnv:
    """A `VectorEnv` on one envpool.

    Args:
        env: An instance of the environment, which supplies its config and its action map.
        env_count: The number of environments in the pool.
        seed: The pool's seed.
        thread_count: The number of threads that step the pool.

    Raises:
        TrexError: envpool has no port of the environment, `make_kwargs` are for another library, or it has a wrapper.
    """

    def __init__(self, env: GymEnv, env_count: int, seed: int, thread_count: int) -> None:
        if env.cfg.make_kwargs and env.cfg.library != "envpool":
            raise TrexError(f"envpool has no port of {env.cfg.env_id} with these make_kwargs. Set env.envpool=False.")
        if env.cfg.wrapper:
            raise TrexError(f"envpool cannot apply env.wrapper ({env.cfg.wrapper}). Set env.envpool=False.")
        self._pool = make_pool(env.cfg.env_id, env.cfg.make_kwargs, env_count, seed, thread_count)
        self._action_map = env.action_map
        self._episode_returns = np.zeros(env_count)

    def start_episodes(self) -> trees.Tree:
        """Reset the pool, and return each environment's first observation."""
        return _convert_observations(self._pool.reset()[0])

    def step(self, env_ids: np.ndarray, actions: ActionBatch) -> VectorStep:
        """Step the environments `env_ids`, and reset those whose episodes end."""
        obs, rewards, terminated, truncated, _ = self._pool.step(self._action_map(actions), env_ids.astype(np.int32))
        ready_obs = next_obs = _convert_observations(obs)
        done = terminated | truncated
        self._episode_returns[env_ids] += rewards
        returns = self._episode_returns[env_ids]
        if done.any():
            # Without an explicit reset, envpool would ignore the next action and reset in that step.
            first_obs = _convert_observations(self._pool.reset(env_ids[done].astype(np.int32))[0])
            ready_obs = trees.map_tree(np.copy, next_obs)
            trees.map_tree(lambda leaf, rows: leaf.__setitem__(done, rows), ready_obs, first_obs)
            self._episode_returns[env_ids[done]] = 0
        return VectorStep(next_obs, ready_obs, rewards.astype(np.float32), done, terminated & ~truncated, returns)

    def close(self) -> None:
        """Close the pool."""
        self._pool.close()


def _convert_observations(batch: trees.Tree) -> trees.Tree:
    """Apply the equivalent of `convert_observation` to each row, with images as uint8."""

    def convert_leaf(leaf: np.ndarray) -> np.ndarray:
        is_image = leaf.ndim > 2 and leaf.dtype == np.uint8
        return (leaf[:, None] if leaf.ndim == 1 else leaf).astype(np.uint8 if is_image else np.float32)

    return trees.map_tree(convert_leaf, batch)


def replace_env_pool(main: EasyDict, create: EasyDict) -> None:
    """Replace the `env_pool` manager, which DI-engine's pipelines cannot build, with `trex` on the same envpool task.

    A config with any other env manager is not changed.

    Args:
        main: The main config, modified in place.
        create: The create config, modified in place.
    """
    if create.get("env_manager", {}).get("type") != "env_pool":
        return
    settings = {**main.env, **main.env.pop("manager", {})}
    settings.setdefault("stack_num", settings.get("frame_stack"))
    make_keys = _ATARI_MAKE_KEYS if is_atari(settings["env_id"]) or create.env.type == "atari" else ()
    main.env.update(
        env_id=_convert_to_envpool_id(settings["env_id"]),
        library="envpool",
        make_kwargs={key: settings[key] for key in make_keys if settings.get(key) is not None},
    )
    create.env = {"type": "trex_gym", "import_names": ["ding_trex"]}
    create.env_manager = {"type": "trex", "import_names": ["ding_trex"]}


def _convert_to_envpool_id(env_id: str) -> str:
    """Convert `ALE/Pong-v5` or `PongNoFrameskip-v4` to `Pong-v5`. Other ids are unchanged."""
    return re.sub(r"^ALE/(.*)|(.*)NoFrameskip-v\d", lambda match: match[1] or f"{match[2]}-v5", env_id)
