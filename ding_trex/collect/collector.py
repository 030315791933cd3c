"""A collector that steps environments, computes actions and relabels rewards in batches."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

import numpy as np
from ding.envs import BaseEnvManager
from ding.worker import ISerialCollector
from easydict import EasyDict

from ding_trex import trees
from ding_trex.collect.envs.gym_env import GymEnv
from ding_trex.collect.envs.manager import create_vector_env
from ding_trex.collect.envs.vector import VectorEnv, VectorStep
from ding_trex.collect.sampling.base import Rollout, Sampler
from ding_trex.collect.sampling.ppo import PPOSampler
from ding_trex.collect.sampling.sac import SACSampler
from ding_trex.collect.sampling.segments import EpisodeSampler, SegmentSampler
from ding_trex.collect.step_validation import StepValidator, translate_connection_errors
from ding_trex.compat.policy import collects_episodes, get_collection_size
from ding_trex.compat.step_budget import StepCount
from ding_trex.errors import TrexError

_MAX_RETURN_STEPS = 1000


class CollectorCallbacks(Protocol):
    """The interface through which a collector obtains rewards and reports its progress."""

    @property
    def step_budget(self) -> float:
        """The number of environment steps at which training ends, or infinity."""

    @property
    def has_learned_reward(self) -> bool:
        """Whether `compute_rewards` returns a learned reward and not the environment's."""

    def before_collect(self, env_step: int) -> None:
        """Prepare for a collection.

        Args:
            env_step: The number of environment steps so far.
        """

    def compute_rewards(self, env_step: int, env_ids: np.ndarray, obs: trees.Tree, step: VectorStep) -> np.ndarray:
        """Return the rewards that the policy receives for the newest steps.

        Args:
            env_step: The number of environment steps so far, including these.
            env_ids: The environment index of each step, in the order of the steps, shape (n,).
            obs: The observation before each step, with n rows.
            step: The result of each step, with n rows.

        Returns:
            The rewards, shape (n,).
        """

    def stop_on_error(self) -> AbstractContextManager[None]:
        """Return a context manager that ends training if its block raises."""


class BatchedCollector(ISerialCollector):
    """Replace the reward before the policy sees a step, so that no advantage or return depends on the true reward.

    Args:
        cfg: The compiled `policy.collect.collector` section, with the keys in `config`.
        env: The environments to step.
        policy: The policy's `collect_mode`.
        callbacks: The source of rewards. Without it, the collector works only with `cfg.true_reward`.

    Attributes:
        ready_obs: The observation that each environment acts on next, one row each.
    """

    config: dict[str, Any] = {
        # Give the policy the environment's own reward, as a baseline does.
        "true_reward": False,
        # Report a time limit as done=False, so that the policy bootstraps there. DI-engine's collectors do not.
        "bootstrap_time_limits": True,
        # Preserve the critic's outputs when PPO's `value_norm` changes its scale. DI-engine's collectors do not.
        "steady_values": True,
        # For `sac`: the number of rewards that a target sums before it bootstraps.
        "return_steps": 1,
        # The step budget, unless the launch gives another.
        "max_env_step": None,
        # Save a checkpoint at each of these step counts.
        "snapshots": [],
        # Cast observations to float32.
        "transform_obs": False,
    }
    _vector: VectorEnv | None = None

    def __init__(
        self, cfg: EasyDict, env: BaseEnvManager, policy: Any, callbacks: CollectorCallbacks | None = None
    ) -> None:
        self.cfg = cfg
        self.callbacks = callbacks
        self._validator = StepValidator(env)
        with self._stop_on_error():
            self.reset(policy, env)

    def reset_env(self, _env: BaseEnvManager | None = None) -> None:
        """Restart the environments, or replace them with `_env`."""
        self.close()
        self._env: BaseEnvManager = self._env if _env is None else _env
        self._vector = create_vector_env(self._env)
        self.ready_obs = self._vector.start_episodes()
        self._validator = StepValidator(self._env, self._validator.env_step)
        self._validator.require_finite_observations(np.arange(self._env.env_num), self.ready_obs)

    def reset_policy(self, _policy: Any = None) -> None:
        """Reset the policy, or replace it with `_policy`. Steps that `collect` has not returned yet are discarded."""
        self._policy: Any = _policy or self._policy
        self._policy.reset()
        self._sampler = self._create_sampler()
        self._validate_return_steps()

    def reset(self, _policy: Any = None, _env: BaseEnvManager | None = None) -> None:
        """Reset or replace both the environments and the policy."""
        self.reset_env(_env)
        self.reset_policy(_policy)

    @property
    def envstep(self) -> int:
        """The number of environment steps so far, as a `StepCount` that ends the pipeline at the step budget."""
        budget = self.callbacks.step_budget if self.callbacks else self.cfg.max_env_step or math.inf
        return StepCount(self._validator.env_step, budget)

    @envstep.setter
    def envstep(self, value: int) -> None:
        self._validator.env_step = int(value)

    def collect(
        self,
        n_sample: int | None = None,
        train_iter: int = 0,
        policy_kwargs: dict[str, Any] | None = None,
        n_episode: int | None = None,
        **_: Any,
    ) -> Any:
        """Collect training samples with the current policy.

        Args:
            n_sample: The number of samples. The default is the policy's.
            train_iter: The learner's iteration count, which is recorded in the samples.
            policy_kwargs: Keyword arguments of the policy's `forward`, such as `eps`.
            n_episode: The number of episodes, for a policy that collects whole episodes.

        Returns:
            A list of transitions, or a `Batch` of columns.

        Raises:
            TrexError: There is no reward to train on, or an environment has failed.
        """
        with self._stop_on_error():
            if self.callbacks:
                self.callbacks.before_collect(self._validator.env_step)
            if not (self.cfg.true_reward or (self.callbacks and self.callbacks.has_learned_reward)):
                raise TrexError(
                    "no T-REX reward model is attached, so there is no reward to train on. "
                    "Launch this config with `ding -m serial_reward_model`."
                )
            self._sampler.begin_collection(n_sample or n_episode or get_collection_size(self._policy), train_iter)
            while True:
                env_ids, step_count = self._sampler.plan_rollout()
                if not step_count:
                    return self._sampler.finish_collection()
                self._sampler.add_rollout(self._collect_rollout(env_ids, step_count, policy_kwargs or {}))
                if isinstance(self._sampler, EpisodeSampler):
                    self._validator.require_bounded_episodes()

    def close(self) -> None:
        """Close the environments. A second call does nothing."""
        if self._vector is not None:
            self._vector.close()
            self._vector = None

    def __del__(self) -> None:
        self.close()

    def _stop_on_error(self) -> AbstractContextManager[None]:
        return self.callbacks.stop_on_error() if self.callbacks else nullcontext()

    def _create_sampler(self) -> Sampler:
        env_count = self._env.env_num
        if collects_episodes(self._policy):
            return EpisodeSampler(self._policy, env_count)
        for sampler_class in (PPOSampler, SACSampler):
            if sampler_class.supports_policy(self._policy, env_count):
                return sampler_class(self._policy, env_count)
        return SegmentSampler(self._policy, env_count)

    def _validate_return_steps(self) -> None:
        return_steps = self.cfg.return_steps
        if not (isinstance(return_steps, int) and 1 <= return_steps <= _MAX_RETURN_STEPS):
            raise TrexError(f"return_steps cannot be {return_steps!r}. Give an integer from 1 to {_MAX_RETURN_STEPS}.")
        if return_steps > 1 and not isinstance(self._sampler, SACSampler):
            raise TrexError(
                f"return_steps needs {SACSampler.REQUIREMENTS}. "
                "Change the config accordingly, or set policy.collect.collector.return_steps = 1."
            )

    def _collect_rollout(self, env_ids: np.ndarray, step_count: int, policy_kwargs: dict[str, Any]) -> Rollout:
        """Step the environments `env_ids` `step_count` times, and compute the rewards in one batch."""
        with translate_connection_errors():
            results = [self._step_envs(env_ids, policy_kwargs) for _ in range(step_count)]
        observations, steps = zip(*results, strict=True)
        obs, step = trees.concatenate(observations), VectorStep.concatenate(steps)
        row_env_ids = np.tile(env_ids, step_count)
        if self.callbacks:
            rewards = self.callbacks.compute_rewards(self._validator.env_step, row_env_ids, obs, step)
        else:
            rewards = step.true_reward
        terminal = step.terminated if self.cfg.bootstrap_time_limits else step.done
        next_obs = self._cast_observations(step.next_obs)
        return Rollout(row_env_ids, self._cast_observations(obs), next_obs, rewards, step.done, terminal)

    def _step_envs(self, env_ids: np.ndarray, policy_kwargs: dict[str, Any]) -> tuple[trees.Tree, VectorStep]:
        """Take one step in each environment, and return the observations before it and its result."""
        assert self._vector is not None, "the collector is closed"
        obs = trees.take(self.ready_obs, env_ids)
        actions = self._sampler.compute_actions(env_ids, self._cast_observations(obs), **policy_kwargs)
        step = self._validator.validate_step(env_ids, self._vector.step(env_ids, actions))
        trees.map_tree(lambda ready, rows: ready.__setitem__(env_ids, rows), self.ready_obs, step.ready_obs)
        if step.done.any():
            self._policy.reset(env_ids[step.done].tolist())
        return obs, step

    def _cast_observations(self, obs: trees.Tree) -> trees.Tree:
        """Cast float64 leaves to float32, and with `transform_obs` all other leaves too.

        `trex_gym` declares float32 observations, but its images stay bytes for `PPOSampler`, which casts them later.
        """
        is_gym_env = isinstance(self._env.env_ref, GymEnv)
        cast_all = self.cfg.transform_obs or (is_gym_env and not isinstance(self._sampler, PPOSampler))
        return trees.map_tree(
            lambda leaf: leaf.astype(np.float32, copy=False) if cast_all or leaf.dtype == float else leaf, obs
        )
