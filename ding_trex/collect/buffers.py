"""Buffers for DI-engine's off-policy pipeline, and relabelling of their rewards."""

import math
from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from ding.utils import BUFFER_REGISTRY
from ding.worker import IBuffer
from easydict import EasyDict

from ding_trex import trees
from ding_trex.collect.batch import Batch, to_tensors
from ding_trex.compat.collection import get_stored_transitions

RewardFunction = Callable[[trees.Tree, trees.Tree, np.ndarray], np.ndarray]
"""Maps batches of `obs`, `next_obs` and `terminated` to one reward per row."""

REWARD_DERIVED_KEYS = ("adv", "return", "value_gamma")
"""The keys of a transition that a policy computes from the rewards of several steps."""

_RELABEL_BATCH_SIZE = 4096  # transitions


class _BaseBuffer(IBuffer):
    """Implement the persistence methods of DI-engine's buffer interface, for buffers without priorities."""

    _data: Any

    def __init__(self, cfg: EasyDict, **_: Any) -> None:
        self._cfg = cfg
        self.clear()

    def update(self, info: dict[str, list[Any]]) -> None:
        """Raise `NotImplementedError`, since there are no priorities to update."""
        raise NotImplementedError("this buffer has no priorities: use replay_buffer type 'advanced'")

    def clear(self) -> None:
        """Remove all transitions."""
        self._data = []

    def count(self) -> int:
        """Return the number of stored transitions."""
        return len(self._data)

    def state_dict(self) -> dict[str, Any]:
        """Return the transitions under `data`, oldest first, as a list or as a dict of columns."""
        data = self._get_contents()
        return {"data": data.json() if isinstance(data, Batch) else list(data)}

    def load_state_dict(self, _state_dict: dict[str, Any]) -> None:
        """Replace the contents with the result of `state_dict`."""
        self.clear()
        data = _state_dict["data"]
        self.push(Batch.from_columns(data) if isinstance(data, dict) else data, 0)

    def save_data(self, file_name: str) -> None:
        """Write `state_dict` to a file."""
        torch.save(self.state_dict(), file_name)

    def load_data(self, file_name: str) -> None:
        """Replace the contents with a file from `save_data`."""
        self.load_state_dict(torch.load(file_name, weights_only=True))

    def close(self) -> None:
        """Do nothing. DI-engine's buffers stop their threads here, and this one has none."""

    def _get_contents(self) -> Batch | list[Any]:
        return self._data


@BUFFER_REGISTRY.register("trex_rollout")
class RolloutBuffer(_BaseBuffer):
    """Hold only the latest rollout, so that an on-policy learner can run in the off-policy pipeline."""

    config: dict[str, Any] = {}

    def push(self, data: Any, cur_collector_envstep: int) -> None:
        """Replace the stored rollout with `data`."""
        self._data = data

    def sample(self, batch_size: int, cur_learner_iter: int) -> Any:
        """Return the whole rollout in order, ignoring `batch_size`, or None if the buffer is empty."""
        return self._data if len(self._data) else None


@BUFFER_REGISTRY.register("trex_replay")
class ReplayBuffer(_BaseBuffer):
    """A ring buffer with uniform sampling in O(batch size). DI-engine's `naive` buffer takes O(buffer size).

    `sample` returns the type that `push` was given: a list of transitions, or a columnar `Batch`.
    """

    config = {"replay_buffer_size": 1_000_000}

    def clear(self) -> None:
        """Remove all transitions, and release their memory."""
        self._data = None
        self._pushed_count = 0
        self._capacity = int(self._cfg.replay_buffer_size)

    def count(self) -> int:
        """Return the number of stored transitions."""
        return min(self._pushed_count, self._capacity)

    def push(self, data: Batch | list[Any], cur_collector_envstep: int) -> None:
        """Append transitions, overwriting the oldest once the buffer is full."""
        rows = trees.map_tree(np.asarray, data.json()) if isinstance(data, Batch) else np.fromiter(data, object)
        storage = self._data if self._pushed_count else trees.take(rows, slice(0))
        self._data = trees.map_tree(self._write_rows, storage, rows)
        self._pushed_count += len(data)

    def sample(self, batch_size: int, cur_learner_iter: int) -> Batch | list[Any] | None:
        """Sample `batch_size` transitions with replacement, or return None if the buffer holds fewer."""
        if self.count() < batch_size:
            return None
        return self._take_rows(np.random.randint(self.count(), size=batch_size))

    @property
    def is_columnar(self) -> bool:
        """Whether the transitions were pushed as a `Batch`."""
        return isinstance(self._data, dict)

    def relabel_columns(self, reward: RewardFunction, env_count: int, discount: float) -> None:
        """Recompute the n-step returns of a columnar buffer in place.

        Row i holds sum(discount**k * r[i + k * env_count] for k in range(steps[i])), where r is the one-step reward.
        A row's successors are newer than the row, so the ring buffer has not overwritten them.

        Args:
            reward: The new reward function.
            env_count: The number of collector environments, which is the row offset between consecutive steps.
            discount: The policy's discount factor.
        """
        one_step_rewards = self._compute_one_step_rewards(reward, env_count)
        indices = np.arange(self.count())
        step_counts = self._data["steps"][indices]
        returns = self._data["reward"]
        returns[indices] = 0
        for offset in range(step_counts.max()):
            indices = indices[step_counts[indices] > offset]
            returns[indices] += discount**offset * one_step_rewards[(indices + offset * env_count) % self._capacity]

    def _compute_one_step_rewards(self, reward: RewardFunction, env_count: int) -> np.ndarray:
        columns = self._data
        rewards = np.zeros(self.count(), np.float32)
        for indices in np.array_split(np.arange(self.count()), math.ceil(self.count() / _RELABEL_BATCH_SIZE)):
            one_step = indices[columns["steps"][indices] == 1]
            obs, next_obs = (trees.take(columns[key], one_step) for key in ("obs", "next_obs"))
            rewards[one_step] = reward(obs, next_obs, columns["done"][one_step] == 1)
            # A multi-step row's `next_obs` is that of its last step. Its first step ends at its successor's `obs`.
            multi_step = indices[columns["steps"][indices] > 1]
            obs = trees.take(columns["obs"], multi_step)
            next_obs = trees.take(columns["obs"], (multi_step + env_count) % self._capacity)
            rewards[multi_step] = reward(obs, next_obs, np.zeros(len(multi_step), bool))
        return rewards

    def _write_rows(self, storage: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Write `rows` into one column's array, which doubles in size as needed up to the capacity, and return it."""
        end = self._pushed_count + len(rows)
        if len(storage) < min(end, self._capacity):
            storage = np.resize(storage, (min(2 * end, self._capacity), *storage.shape[1:]))
        indices = np.arange(self._pushed_count, end)[-self._capacity :] % self._capacity
        storage[indices] = rows[-self._capacity :]
        return storage

    def _get_contents(self) -> Batch | list[Any]:
        if not self._pushed_count:
            return []
        return self._take_rows(np.arange(self._pushed_count - self.count(), self._pushed_count) % self._capacity)

    def _take_rows(self, indices: np.ndarray) -> Batch | list[Any]:
        rows = trees.take(self._data, indices)
        return Batch.from_columns(to_tensors(rows)) if isinstance(rows, dict) else rows.tolist()


def relabel_buffer(buffer: IBuffer, reward: RewardFunction, env_count: int, discount: float) -> None:
    """Replace every reward in a replay buffer, or clear the buffer if its samples cannot be relabelled.

    Args:
        buffer: The buffer, modified in place. Afterwards nothing in it depends on the previous reward.
        reward: The new reward function.
        env_count: The number of collector environments.
        discount: The policy's discount factor.
    """
    if isinstance(buffer, ReplayBuffer) and buffer.is_columnar:
        buffer.relabel_columns(reward, env_count, discount)
        return
    transitions = buffer.state_dict()["data"] if isinstance(buffer, ReplayBuffer) else get_stored_transitions(buffer)
    if not (transitions and all(map(_is_one_step_transition, transitions))):
        buffer.clear()
        return
    for start in range(0, len(transitions), _RELABEL_BATCH_SIZE):
        chunk = transitions[start : start + _RELABEL_BATCH_SIZE]
        obs, next_obs = (trees.map_tree(_stack_tensors, *map(itemgetter(key), chunk)) for key in ("obs", "next_obs"))
        rewards = reward(obs, next_obs, np.array([bool(transition["done"]) for transition in chunk]))
        for transition, value in zip(chunk, rewards.tolist(), strict=True):
            transition["reward"] = torch.full_like(transition["reward"], value)


def _is_one_step_transition(transition: Mapping[str, Any]) -> bool:
    reward = transition.get("reward")
    has_scalar_reward = isinstance(reward, torch.Tensor) and reward.numel() == 1
    return has_scalar_reward and "next_obs" in transition and not any(key in transition for key in REWARD_DERIVED_KEYS)


def _stack_tensors(*rows: torch.Tensor) -> np.ndarray:
    return torch.stack(rows).numpy()
