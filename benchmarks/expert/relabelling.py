"""Replaces the reward of the collector's envpool, for the baselines and for a demonstrator."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np

from ding_trex import trees
from ding_trex.collect.envs.libraries import make_pool

type RewardFunction = Callable[[trees.Tree, np.ndarray, dict], np.ndarray]  # of a step's obs, true rewards and info


@contextmanager
def replace_true_reward(compute_reward: RewardFunction) -> Iterator[None]:
    """Make a run on the true reward train on another one. Evaluation environments are not changed.

    Args:
        compute_reward: Computes the rewards of one step of all environments.
    """

    def make_relabelled_pool(*arguments: Any) -> _RelabelledPool:
        return _RelabelledPool(make_pool(*arguments), compute_reward)

    with mock.patch("ding_trex.collect.envs.pool.make_pool", make_relabelled_pool):
        yield


def get_success_signal(obs: trees.Tree, rewards: np.ndarray, info: dict) -> np.ndarray:
    """Return Meta-World's success flag, and in any other task the true reward."""
    return info.get("success", rewards)


class _RelabelledPool:
    def __init__(self, pool: Any, compute_reward: RewardFunction) -> None:
        self._pool, self._compute_reward = pool, compute_reward
        self.reset, self.close = pool.reset, pool.close

    def step(self, *arguments: Any) -> tuple:
        obs, rewards, terminated, truncated, info = self._pool.step(*arguments)
        return obs, self._compute_reward(obs, rewards, info), terminated, truncated, info
