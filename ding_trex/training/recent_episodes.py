"""The latest episodes of a few of the collector's environments, which cost no extra environment steps."""

from collections import defaultdict

import numpy as np

from ding_trex import trees
from ding_trex.rollout import Episode

_ENV_COUNT = 3
_MAX_STEPS = 1000  # of an episode; a longer one is split


class RecentEpisodes:
    """Keeps the last complete episode and the unfinished one of each of the first environments, without rewards."""

    def __init__(self) -> None:
        self._unfinished: defaultdict[int, list[trees.Tree]] = defaultdict(list)
        self._finished: dict[int, Episode] = {}

    def add_steps(
        self, env_ids: np.ndarray, obs: trees.Tree, next_obs: trees.Tree, done: np.ndarray, terminated: np.ndarray
    ) -> None:
        """Append transitions.

        Args:
            env_ids: (steps,): the environment of each. An environment's transitions are consecutive in time.
            obs: The observations before the steps.
            next_obs: The observations after them.
            done: (steps,): whether the step ended its episode.
            terminated: (steps,): whether the task ended it, as opposed to a time limit.
        """
        for index in np.flatnonzero(env_ids < _ENV_COUNT):
            env_id = int(env_ids[index])
            rows = self._unfinished[env_id]
            for batch in (next_obs,) if rows else (obs, next_obs):
                rows.append(trees.map_tree(np.array, trees.take(batch, index)))
            if done[index] or len(rows) > _MAX_STEPS:
                self._finished[env_id] = Episode(trees.stack(self._unfinished.pop(env_id)), bool(terminated[index]))

    def pop_episodes(self) -> list[Episode]:
        """Remove the stored steps.

        Returns:
            The complete episodes, and then the unfinished ones as truncated episodes. Empty if there are no steps.
        """
        episodes = [
            *self._finished.values(),
            *(Episode(trees.stack(rows), False) for rows in self._unfinished.values()),
        ]
        self._finished.clear()
        self._unfinished.clear()
        return episodes
