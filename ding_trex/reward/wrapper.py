"""Gymnasium wrappers that replace the environment's reward with a learned one, for any RL library."""

from collections.abc import Callable, Iterable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from ding_trex import trees
from ding_trex.errors import TrexError
from ding_trex.observations import convert_observation

RewardFunction = Callable[[trees.Tree, trees.Tree, Any], Any]
TRUE_REWARD = "true_reward"


class RewardWrapper(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """`step` returns `reward(obs, next_obs, terminated)`, and puts the environment's in `info["true_reward"]`.

    Args:
        env: A gymnasium environment. For a vector environment, the result is a `VectorRewardWrapper`.
        reward: A `Reward`, or a function of a batch with the same signature.

    Raises:
        TrexError: `env` is not a gymnasium environment, or `reward` is not callable.
    """

    def __new__(cls, env: Any = None, reward: Any = None) -> Any:
        return VectorRewardWrapper(env, reward) if isinstance(env, VectorEnv) else super().__new__(cls)

    def __init__(self, env: gymnasium.Env, reward: RewardFunction) -> None:
        if not isinstance(env, gymnasium.Env):
            raise TrexError(
                f"RewardWrapper takes a gymnasium environment or vector environment, not a {type(env).__name__}. "
                "In another library's vector environment, wrap each of the environments inside."
            )
        gymnasium.utils.RecordConstructorArgs.__init__(self, reward=reward, _disable_deepcopy=True)
        super().__init__(env)
        self._reward = _require_callable(reward)
        self._previous_obs: trees.Tree = None

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        """Reset, and store the observation for the next step's reward."""
        obs, info = self.env.reset(**kwargs)
        self._previous_obs = _stack_observations([obs])
        return obs, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Step the environment, and replace its reward."""
        obs, true_reward, terminated, truncated, info = self.env.step(action)
        next_obs = _stack_observations([obs])
        # Below an `Autoreset` wrapper, the step that follows an episode's end is a reset.
        reward = 0.0
        if self._previous_obs is not None:
            reward = float(self._reward(self._previous_obs, next_obs, np.array([terminated]))[0])
        self._previous_obs = None if terminated or truncated else next_obs
        return obs, reward, terminated, truncated, {**info, TRUE_REWARD: true_reward}


class VectorRewardWrapper(VectorWrapper):
    """The wrapper for vector environments, in every autoreset mode.

    An episode's last reward is computed from its final observation. A step that only resets has a reward of 0.

    Args:
        env: A gymnasium vector environment.
        reward: A `Reward`, or a function of a batch with the same signature.

    Raises:
        TrexError: `reward` is not callable.
    """

    def __init__(self, env: VectorEnv, reward: RewardFunction) -> None:
        super().__init__(env)
        self._reward = _require_callable(reward)
        # In some releases of gymnasium, vector environments of one id overwrite each other's metadata.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._previous_obs: trees.Tree = None
        self._is_resetting = np.zeros(self.num_envs, dtype=bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Reset, and store the observation for the next step's reward."""
        reset_mask = (options or {}).get("reset_mask", slice(None))
        obs, info = self.env.reset(seed=seed, options=options)
        self._previous_obs = _stack_observations(iterate(self.observation_space, obs))
        self._is_resetting[reset_mask] = False
        return obs, info

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Step the environments, and replace their rewards."""
        obs, true_rewards, terminated, truncated, info = self.env.step(actions)
        rows, done = list(iterate(self.observation_space, obs)), np.logical_or(terminated, truncated)
        next_obs = returned_obs = _stack_observations(rows)
        if self._mode == AutoresetMode.SAME_STEP and done.any():
            next_obs = _stack_observations(
                info["final_obs"][index] if done[index] else row for index, row in enumerate(rows)
            )
        rewards = np.where(self._is_resetting, 0.0, self._reward(self._previous_obs, next_obs, terminated)).astype(
            np.float64
        )
        self._previous_obs = returned_obs
        self._is_resetting = done & (self._mode == AutoresetMode.NEXT_STEP)
        true_reward_info = {TRUE_REWARD: true_rewards, f"_{TRUE_REWARD}": np.ones(self.num_envs, dtype=bool)}
        return obs, rewards, terminated, truncated, {**info, **true_reward_info}


def _require_callable(reward: RewardFunction) -> RewardFunction:
    if not callable(reward):
        raise TrexError(f"{reward!r} is not a reward. Open a saved one with ding_trex.load_reward.")
    return reward


def _stack_observations(observations: Iterable[Any]) -> trees.Tree:
    """Stack copies, because an environment may write its next observation into the same array."""
    return trees.stack([convert_observation(obs, keep_float64=True) for obs in observations])
