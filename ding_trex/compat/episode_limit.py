"""A bound on the length of evaluation episodes, for environments that have no time limit."""

from functools import cache
from typing import Any

import numpy as np
from ding.envs import BaseEnvTimestep

from ding_trex.console import logger
from ding_trex.errors import TrexError

TRUNCATED_KEY = "TimeLimit.truncated"
"""The key of a final step's `info` that says whether a time limit ended the episode."""
EPISODE_RETURN_KEY = "eval_episode_return"
"""The key of a final step's `info` that holds the episode's true return."""
CUT_KEY = "trex_cut"
"""The key of a final step's `info` that is present if an `EpisodeLimiter` ended the episode."""

DEFAULT_MAX_ROLLOUT_STEPS = 10_000
_MAX_PLAUSIBLE_TIME_LIMIT = 1_000_000  # steps; envpool writes "no limit" as the largest int32


def select_max_rollout_steps(configured_steps: Any, time_limit: int | None) -> int:
    """Choose the number of steps after which an episode that has not ended is cut.

    Args:
        configured_steps: The value of `env.max_rollout_steps`, or None.
        time_limit: The environment's own maximum number of steps in an episode, if it is known.

    Returns:
        The configured value. The default is `DEFAULT_MAX_ROLLOUT_STEPS`, or the time limit if that is longer.

    Raises:
        TrexError: `configured_steps` is not a positive integer.
    """
    if configured_steps is None:
        if time_limit is None or time_limit > _MAX_PLAUSIBLE_TIME_LIMIT:
            return DEFAULT_MAX_ROLLOUT_STEPS
        return max(DEFAULT_MAX_ROLLOUT_STEPS, time_limit)
    if type(configured_steps) is not int or configured_steps < 1:
        raise TrexError(f"env.max_rollout_steps cannot be {configured_steps!r}. Give an integer from 1.")
    return configured_steps


class EpisodeLimiter:
    """Follow one episode, and truncate it at a maximum length.

    Args:
        max_steps: The number of steps after which the episode is cut.
    """

    def __init__(self, max_steps: int) -> None:
        self._max_steps = max_steps
        self._step_count = 0
        self._episode_return = 0.0

    def limit_timestep(self, timestep: BaseEnvTimestep) -> BaseEnvTimestep:
        """Count a step of the episode.

        Args:
            timestep: The result of the step.

        Returns:
            `timestep`, or at `max_steps` a final, truncated one with the return so far. The first cut is logged.
        """
        self._step_count += 1
        self._episode_return += np.asarray(timestep.reward).mean().item()
        if timestep.done or self._step_count < self._max_steps:
            return timestep
        warn_of_cut_episode(self._max_steps)
        info = {**timestep.info, EPISODE_RETURN_KEY: self._episode_return, TRUNCATED_KEY: True, CUT_KEY: True}
        return timestep._replace(done=True, info=info)


@cache
def warn_of_cut_episode(max_steps: int) -> None:
    """Log, once for each process and value of `max_steps`, that an episode was cut."""
    logger.warning(
        f"WARNING: an episode had not ended after {max_steps:,} steps. Such episodes are cut there, and their returns "
        "cover only those steps. To change the limit, set env.max_rollout_steps"
    )
