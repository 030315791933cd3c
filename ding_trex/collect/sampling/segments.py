"""Samplers for any policy, which pass trajectory segments to the policy's own `get_train_sample`."""

import math
from collections import defaultdict, deque
from typing import Any

import numpy as np
from ding.envs import BaseEnvTimestep
from ding.torch_utils import to_ndarray

from ding_trex import trees
from ding_trex.collect.batch import to_tensors
from ding_trex.collect.sampling.base import Rollout
from ding_trex.collect.sampling.normalisation import RolloutNormaliser
from ding_trex.compat.collection import CollectMode, Transition, get_unroll_length, is_on_policy
from ding_trex.compat.policy import collects_episodes, get_collection_size, get_config


class SegmentSampler:
    """Split trajectories into segments at the same steps as DI-engine's `sample` collector.

    Args:
        policy: The policy's `collect_mode`.
        env_count: The number of collector environments.
    """

    def __init__(self, policy: CollectMode, env_count: int) -> None:
        self._policy = policy
        self._env_count = env_count
        self._is_on_policy = is_on_policy(policy)
        if collects_episodes(policy) or get_config(policy).traj_len_inf:
            self._segment_length = math.inf
        else:
            self._segment_length = max(get_unroll_length(policy), math.ceil(get_collection_size(policy) / env_count))
        self._pending_outputs: deque[dict[str, Any]] = deque()
        self._open_segments: dict[int, list[Transition]] = defaultdict(list)
        self._samples: list[Any] = []
        self._normaliser = RolloutNormaliser(policy, env_count)

    def begin_collection(self, size: int, train_iter: int) -> None:
        """Start a collection of `size` samples."""
        self._requested_count = size
        self._train_iter = train_iter
        self._normaliser.apply_pending_updates()

    def plan_rollout(self) -> tuple[np.ndarray, int]:
        """Return all environments, and a lower bound on the number of steps that the missing samples need."""
        missing_count = self._requested_count - len(self._samples)
        open_count = sum(map(len, self._open_segments.values()))
        step_count = max(1, (missing_count - open_count) // self._env_count) if missing_count > 0 else 0
        return np.arange(self._env_count), step_count

    def compute_actions(self, env_ids: np.ndarray, obs: trees.Tree, **policy_kwargs: Any) -> list[trees.Tree]:
        """Compute the actions with the policy's own `forward`."""
        id_list = env_ids.tolist()
        observations = {env_id: trees.take(obs, row) for row, env_id in enumerate(id_list)}
        outputs = self._policy.forward(observations, **policy_kwargs)
        self._pending_outputs.extend(outputs[env_id] for env_id in id_list)
        return [to_ndarray(outputs[env_id]["action"]) for env_id in id_list]

    def add_rollout(self, rollout: Rollout) -> None:
        """Append each transition to its environment's segment, and convert complete segments to samples."""
        rewards = self._normaliser.process_rollout(rollout).reward[:, None]
        columns = (rollout.obs, rollout.next_obs, rewards)
        for row, env_id in enumerate(rollout.env_ids.tolist()):
            obs, next_obs, reward = (to_tensors(trees.take(column, row)) for column in columns)
            timestep = BaseEnvTimestep(next_obs, reward, bool(rollout.terminal[row]), {})
            transition = self._policy.process_transition(obs, self._pending_outputs.popleft(), timestep)
            self._open_segments[env_id].append({**transition, "collect_iter": self._train_iter})
            if rollout.done[row] or len(self._open_segments[env_id]) == self._segment_length:
                self._close_segment(env_id, bool(rollout.done[row]))

    def finish_collection(self) -> list[Any]:
        """Return the requested samples. The surplus is kept for the next collection, unless the policy is on-policy."""
        samples = self._samples[: self._requested_count]
        self._samples = self._samples[self._requested_count :]
        if self._is_on_policy:
            self._samples.clear()
            self._open_segments.clear()
        return samples

    def _close_segment(self, env_id: int, done: bool) -> None:
        segment = self._open_segments.pop(env_id)
        # A2C uses the last step of a non-terminal segment only to bootstrap, and fails if no other step remains.
        is_single_truncated_step = done and len(segment) == 1 and self._is_on_policy and not segment[0]["done"]
        if not is_single_truncated_step:
            self._samples += self._policy.get_train_sample(segment)


class EpisodeSampler(SegmentSampler):
    """Collect whole episodes, each of which the current policy runs from start to end."""

    def begin_collection(self, size: int, train_iter: int) -> None:
        """Start a collection of `size` episodes."""
        super().begin_collection(size, train_iter)
        self._active_env_ids = set(range(min(size, self._env_count)))
        self._unstarted_count = size - len(self._active_env_ids)

    def plan_rollout(self) -> tuple[np.ndarray, int]:
        """Plan one step for each environment that has an episode in progress."""
        return np.array(sorted(self._active_env_ids)), 1 if self._active_env_ids else 0

    def add_rollout(self, rollout: Rollout) -> None:
        """Add the steps, treating a time limit as terminal: Monte Carlo methods have no value to bootstrap from."""
        super().add_rollout(rollout._replace(terminal=rollout.done))

    def finish_collection(self) -> list[Any]:
        """Return the samples of all collected episodes."""
        samples, self._samples = self._samples, []
        return samples

    def _close_segment(self, env_id: int, done: bool) -> None:
        super()._close_segment(env_id, done)
        if self._unstarted_count:
            self._unstarted_count -= 1
        else:
            self._active_env_ids.remove(env_id)
