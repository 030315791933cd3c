"""Checks on every environment step, for the `trex` collector and for DI-engine's."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from ding.envs import BaseEnvManager

from ding_trex import trees
from ding_trex.collect.envs.gym_env import GymEnv
from ding_trex.collect.envs.vector import VectorStep
from ding_trex.compat.envs import get_max_rollout_steps, get_time_limit
from ding_trex.errors import TrexError


class StepValidator:
    """Count steps, reject non-finite observations, and detect truncations that an environment does not report.

    Args:
        env_manager: The environments whose steps are validated.
        env_step: The number of steps that the run has taken already.

    Attributes:
        env_step: The number of steps so far, summed over the environments.
    """

    def __init__(self, env_manager: BaseEnvManager, env_step: int = 0) -> None:
        self.env_step = env_step
        env = env_manager.env_ref
        self._env_name = repr(env) if isinstance(env, GymEnv) else type(env).__name__  # some of dizoo's reprs raise
        self._episode_lengths = np.zeros(env_manager.env_num, int)
        # Other environments may drop the truncation flag, as `DingEnvWrapper` does over gymnasium.
        self._unreported_time_limit = None if isinstance(env, GymEnv) else get_time_limit(env)
        self._max_rollout_steps = get_max_rollout_steps(env_manager)

    def validate_step(self, env_ids: np.ndarray, step: VectorStep) -> VectorStep:
        """Count and check one step of each of several environments.

        Args:
            env_ids: The distinct indices of the environments that stepped, shape (n,).
            step: Their results, one row each.

        Returns:
            `step`, with `terminated` cleared where an episode ended exactly at the time limit.

        Raises:
            TrexError: An observation is NaN or infinite.
        """
        self.env_step += len(env_ids)
        self._episode_lengths[env_ids] += 1
        self.require_finite_observations(env_ids, step.next_obs)
        if not step.done.any():
            return step
        truncated = self._episode_lengths[env_ids] == self._unreported_time_limit
        self._episode_lengths[env_ids[step.done]] = 0
        self.require_finite_observations(env_ids, step.ready_obs)
        return step._replace(terminated=step.terminated & ~truncated)

    def require_bounded_episodes(self) -> None:
        """Check that no episode in progress is longer than `env.max_rollout_steps`.

        Raises:
            TrexError: One is, so a policy that collects whole episodes might wait forever.
        """
        if self._episode_lengths.max() > self._max_rollout_steps:
            raise TrexError(
                f"an episode of {self._env_name} has not ended after {self._max_rollout_steps:,} steps, and this "
                "policy collects whole episodes. Give the environment a time limit, or increase env.max_rollout_steps."
            )

    def require_finite_observations(self, env_ids: np.ndarray, obs: trees.Tree) -> None:
        """Check a batch of observations.

        Args:
            env_ids: The environment index of each row, shape (n,).
            obs: The observations, with n rows.

        Raises:
            TrexError: A value is NaN or infinite. The message names the environment, the feature and the step.
        """
        for key, leaf in trees.get_leaves(obs).items():
            if leaf.dtype.kind != "f" or np.isfinite(leaf).all():
                continue
            row, *index = np.argwhere(~np.isfinite(leaf))[0].tolist()
            feature = "observation" + (f" `{key}`" if key else "") + (str(index) if index else "")
            episode_length = self._episode_lengths[env_ids[row]]
            episode_step = f"step {episode_length}" if episode_length else "the start"
            raise TrexError(
                f"environment {env_ids[row]} of {self._env_name} returned {leaf[(row, *index)]} in {feature} at "
                f"{episode_step} of an episode (step {self.env_step:,} of the run). Make its observations finite."
            )


def require_finite_rewards(rewards: np.ndarray, env_ids: np.ndarray, env_step: int, *, is_learned: bool) -> None:
    """Check the rewards that a policy is about to receive.

    Args:
        rewards: The rewards in the order of their steps, shape (n,).
        env_ids: The environment index of each step, shape (n,).
        env_step: The run's step count after the last row.
        is_learned: Whether `rewards` come from the learned reward and not from the environment.

    Raises:
        TrexError: A reward is NaN or infinite.
    """
    is_finite = np.isfinite(rewards)
    if is_finite.all():
        return
    row = int(np.argmin(is_finite))
    location = f"environment {env_ids[row]} at step {env_step - len(env_ids) + row + 1:,} of the run"
    if is_learned:
        raise TrexError(
            f"the learned reward is {rewards[row]} for {location}. Check its observations for very large values."
        )
    raise TrexError(f"the reward of {location} is {rewards[row]}. A run on the true reward requires finite rewards.")


@contextmanager
def translate_connection_errors() -> Iterator[None]:
    """Explain a broken pipe to a worker of DI-engine's `subprocess` manager, on which `ding` would exit silently.

    Raises:
        TrexError: The block lost the connection to an environment's process.
    """
    try:
        yield
    except (EOFError, ConnectionResetError, BrokenPipeError) as error:
        raise TrexError(
            f"the connection to an environment is lost ({error!r}). Its process has crashed or was killed, "
            "perhaps for lack of memory."
        ) from error
