"""A proxy through which DI-engine's collectors make the callbacks that the `trex` collector makes itself."""

from typing import Any

import numpy as np
from ding.envs import BaseEnvManager, BaseEnvTimestep

from ding_trex import trees
from ding_trex.collect.collector import CollectorCallbacks
from ding_trex.collect.envs.vector import VectorStep
from ding_trex.collect.step_validation import StepValidator, translate_connection_errors
from ding_trex.compat.episode_limit import TRUNCATED_KEY

_MAX_PENDING_STEPS = 1024


class EnvManagerProxy:
    """An env manager that validates another one's steps, marks their truncations, and reports them in batches.

    The collector still receives the true rewards, which the reward model's `estimate` replaces later.

    Args:
        env_manager: The env manager to delegate to.
        callbacks: The receiver of the steps.
        env_step: The number of steps that the run has taken already.
    """

    def __init__(self, env_manager: BaseEnvManager, callbacks: CollectorCallbacks, env_step: int) -> None:
        self._env_manager = env_manager
        self._callbacks = callbacks
        self._validator = StepValidator(env_manager, env_step)
        self._last_obs: dict[int, trees.Tree] = {}
        self._pending: list[tuple[np.ndarray, trees.Tree, VectorStep]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env_manager, name)

    @property
    def ready_obs(self) -> dict[int, trees.Tree]:
        """The observation of each environment that awaits an action."""
        with self._callbacks.stop_on_error():
            if not self._pending:
                self._callbacks.before_collect(self._validator.env_step)
            obs_by_env = self._env_manager.ready_obs
            if obs_by_env:
                obs = trees.stack(list(obs_by_env.values()))
                self._validator.require_finite_observations(np.array(list(obs_by_env)), obs)
                self._last_obs |= {env_id: trees.take(obs, row) for row, env_id in enumerate(obs_by_env)}
            return obs_by_env

    def step(self, actions: dict[int, Any]) -> dict[int, BaseEnvTimestep]:
        """Step the environments, as `BaseEnvManager.step` does."""
        with self._callbacks.stop_on_error(), translate_connection_errors():
            timesteps = self._env_manager.step(actions)
            valid = {env_id: timestep for env_id, timestep in timesteps.items() if not timestep.info.get("abnormal")}
            if valid:
                self._record_timesteps(valid)
            return timesteps

    def flush(self) -> None:
        """Pass the steps since the last call to the callbacks, in one batch."""
        if not self._pending:
            return
        env_ids, obs, steps = zip(*self._pending, strict=True)
        self._pending = []
        self._callbacks.compute_rewards(
            self._validator.env_step, np.concatenate(env_ids), trees.concatenate(obs), VectorStep.concatenate(steps)
        )

    def _record_timesteps(self, timesteps: dict[int, BaseEnvTimestep]) -> None:
        env_ids = np.array(list(timesteps))
        observations, rewards, dones, infos = zip(*timesteps.values(), strict=True)
        next_obs = trees.stack(observations)
        done = np.array(dones, bool).reshape(len(env_ids))
        terminated = done & ~np.array([bool(info.get(TRUNCATED_KEY)) for info in infos])
        true_return = np.array([np.mean(info.get("eval_episode_return", 0.0)) for info in infos])
        true_reward = np.array(rewards, np.float32).reshape(len(env_ids), -1).mean(axis=1)
        step = VectorStep(next_obs, next_obs, true_reward, done, terminated, true_return)
        step = self._validator.validate_step(env_ids, step)
        for row in np.flatnonzero(done):
            infos[row][TRUNCATED_KEY] = not step.terminated[row]
        self._pending.append((env_ids, trees.stack([self._last_obs[env_id] for env_id in timesteps]), step))
        if len(self._pending) * len(env_ids) >= _MAX_PENDING_STEPS:
            self.flush()


def add_terminated_key(transition: dict[str, Any], timestep: BaseEnvTimestep) -> dict[str, Any]:
    """Distinguish termination from truncation, which DI-engine's transitions do not.

    Args:
        transition: The policy's transition.
        timestep: The timestep that it was built from, as `EnvManagerProxy.step` returned it.

    Returns:
        A copy of `transition` with the boolean key `terminated`.
    """
    return {**transition, "terminated": bool(timestep.done) and not timestep.info.get(TRUNCATED_KEY, False)}
