"""The `trex` env manager, which distributes the collector's environments over worker processes."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from ding.envs import BaseEnvManager
from ding.utils import ENV_MANAGER_REGISTRY
from easydict import EasyDict
from joblib import cpu_count

from ding_trex.collect.envs import libraries
from ding_trex.collect.envs.gym_env import GymEnv, build_policy_action_space
from ding_trex.collect.envs.isolation import IsolatedEnv
from ding_trex.collect.envs.pool import PoolVectorEnv
from ding_trex.collect.envs.processes import ProcessVectorEnv
from ding_trex.collect.envs.vector import GymVectorEnv, ManagerVectorEnv, VectorEnv
from ding_trex.compat.envs import EnvManagerAdapter

_MIN_ENVS_PER_WORKER = 8  # used where the step time is not measured
_MIN_STEP_SECONDS_PER_WORKER = 1e-3  # below this, inter-process communication cancels the speed-up
_TIMED_STEP_COUNT = 9


@ENV_MANAGER_REGISTRY.register("trex")
class VectorEnvManager(EnvManagerAdapter):
    """Extend DI-engine's `base` manager with `create_vector_env`, which the `trex` collector uses."""

    # `workers`: the number of cores that step environments. None selects it from the cost of a step.
    config = {**BaseEnvManager.config, "workers": None}

    def create_vector_env(self) -> VectorEnv:
        """Create new instances of the manager's environments, with its seeds, behind one vectorised interface.

        Returns:
            An envpool, a group of environments in this process, or several groups in separate processes.

        Raises:
            TrexError: The config requests envpool, which cannot run the environment.
        """
        env = self.env_ref if isinstance(self.env_ref, GymEnv) else None
        config, seeds = self.manager_config, self.env_seeds
        worker_count = min(config.workers or self._choose_worker_count(env), self.env_num)
        if env and env.uses_envpool:
            return PoolVectorEnv(env, self.env_num, seeds[0] or 0, worker_count)
        # A spawned process does not inherit this one's registrations, so the spec is passed to it.
        library = env.cfg.library if env else ""
        spec = libraries.get_registry(library).get(env.cfg.env_id) if env else None
        env_factories = [
            partial(IsolatedEnv, make_env, seeds[env_id], env_id) for env_id, make_env in enumerate(self.env_factories)
        ]
        groups = np.array_split(np.arange(self.env_num), worker_count)
        group_slices = [slice(env_ids[0], env_ids[-1] + 1) for env_ids in groups]
        group_factories = [
            partial(_create_group, env_factories[group], seeds[group], config, library, spec) for group in group_slices
        ]
        if worker_count == 1:
            return group_factories[0]()
        return ProcessVectorEnv(group_factories, list(map(len, groups)), config.step_timeout)

    def _choose_worker_count(self, env: GymEnv | None) -> int:
        if env is not None and not env.uses_envpool and min(cpu_count(), self.env_num) > 1:
            step_seconds = IsolatedEnv(lambda: env, seed=0, env_id=0).call_isolated(_measure_step_seconds, env)
            useful_workers = self.env_num * step_seconds / _MIN_STEP_SECONDS_PER_WORKER
        else:
            useful_workers = self.env_num / _MIN_ENVS_PER_WORKER
        return max(1, min(int(useful_workers), cpu_count()))


def create_vector_env(manager: BaseEnvManager) -> VectorEnv:
    """Create the vectorised interface to an env manager's environments.

    Args:
        manager: The `trex` manager, or one of DI-engine's synchronous managers.

    Returns:
        The vectorised environment, which the caller must close.
    """
    return manager.create_vector_env() if isinstance(manager, VectorEnvManager) else ManagerVectorEnv(manager)


def _measure_step_seconds(env: GymEnv) -> float:
    """Return the median duration of a step under random actions."""
    env.seed(0)
    action_space = build_policy_action_space(env.action_map)  # the warm-up samples from `env.action_space`
    action_space.seed(0)
    durations = []
    needs_reset = True
    for action in env.action_map.to_env_actions([action_space.sample() for _ in range(_TIMED_STEP_COUNT)]):
        if needs_reset:
            env.reset()
        start = time.perf_counter()
        _, _, terminated, truncated = env.step_native(action)
        durations.append(time.perf_counter() - start)
        needs_reset = terminated or truncated
    return statistics.median(durations)


def _create_group(
    env_factories: Sequence[Callable[[], IsolatedEnv]],
    seeds: list[int | None],
    config: EasyDict,
    library: str,
    spec: Any,
) -> VectorEnv:
    """Create one worker's environments in the current process, after registering `spec` in `library`."""
    if spec:
        libraries.get_registry(library)[spec.id] = spec
    manager = VectorEnvManager(env_factories, config)
    manager.seed(seeds)
    if type(manager.env_ref.env) is not GymEnv:  # a subclass may override `step`, which GymVectorEnv bypasses
        return ManagerVectorEnv(manager)
    envs = [manager.env_ref, *(make_env() for make_env in env_factories[1:])]
    for env, seed in zip(envs, seeds, strict=True):
        if seed is not None:
            env.seed(seed)
    return GymVectorEnv(envs)
