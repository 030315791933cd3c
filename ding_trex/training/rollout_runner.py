"""Rollouts of a config's policy, or of a checkpoint, on fresh episodes."""

import copy
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from ding.config import compile_config
from ding.envs import BaseEnv, get_vec_env_setting
from ding.policy import create_policy
from easydict import EasyDict

from ding_trex import runs
from ding_trex.compat.configs import split_config
from ding_trex.compat.envs import RolloutEnvAdapter, get_time_limit
from ding_trex.compat.policy import get_model
from ding_trex.errors import TrexError
from ding_trex.rollout import Episode, run_episodes, sample_episode_seeds

_EXPLORATION_EPSILON = 0.1  # the probability of a random action, for epsilon-greedy policies


class RolloutRunner:
    """Build the policy and the evaluation environment of a config, and run episodes, each with its own seed.

    Args:
        main: The main config.
        create: The create config.
        seed: The seed of the compiled config and of the sequence of episode seeds.

    Attributes:
        cfg: The compiled config.
        policy: The DI-engine policy, which is untrained until `load_checkpoint` is called.

    Raises:
        TrexError: The config names a component that is not registered.
    """

    def __init__(self, main: EasyDict, create: EasyDict, seed: int) -> None:
        try:
            self.cfg = compile_config(main, seed=seed, auto=True, create_cfg=create, save_cfg=False)
        except (KeyError, ImportError) as error:
            raise TrexError(
                f"a component of the config cannot be found ({error!r}). The module that registers it must be in the "
                "config's import_names, and be installed or on PYTHONPATH."
            ) from None
        self.policy = create_policy(self.cfg.policy, enable_field=["learn", "collect", "eval"])
        self._rng = np.random.default_rng(seed)
        self._env_class, _, env_configs = get_vec_env_setting(copy.deepcopy(self.cfg.env), collect=False)
        self._env_config = env_configs[0]

    @classmethod
    def from_run(cls, run_directory: Path, seed: int = 0) -> Self:
        """Load the final policy of a finished run.

        Args:
            run_directory: The run's directory.
            seed: The seed of the sequence of episode seeds.

        Returns:
            A runner with the run's config and final checkpoint.

        Raises:
            TrexError: The run's config or final checkpoint is missing or invalid.
        """
        runner = cls(*split_config(runs.read_config(run_directory)), seed)
        runner.load_checkpoint(runs.get_final_checkpoint(run_directory))
        return runner

    def load_checkpoint(self, checkpoint: Path) -> None:
        """Load a checkpoint's weights into the policy.

        Args:
            checkpoint: The path of the checkpoint file.

        Raises:
            TrexError: The weights do not match the config's model.
        """
        try:
            get_model(self.policy.eval_mode).load_state_dict(runs.read_checkpoint(checkpoint)["model"])
        except RuntimeError:
            raise TrexError(f"{checkpoint}: its weights do not fit the config's model. Use the run's config.") from None

    def run(self, episode_count: int, *, explore: bool = False, record: bool = False) -> list[Episode]:
        """Run episodes with newly sampled seeds.

        Args:
            episode_count: The number of episodes.
            explore: Sample actions as in training. By default the policy acts as in evaluation.
            record: Record a clip of each episode, if the environment can render.

        Returns:
            The episodes.
        """
        return self.run_seeds(sample_episode_seeds(self._rng, episode_count), explore=explore, record=record)

    def run_seeds(
        self,
        seeds: Sequence[int],
        *,
        explore: bool = False,
        record: bool = False,
        noise_seed: int = 0,
        noise_hold_steps: int = 1,
    ) -> list[Episode]:
        """Run one episode per seed.

        Args:
            seeds: The environment seed of each episode.
            explore: Sample actions as in training. By default the policy acts as in evaluation.
            record: Record a clip of each episode, if the environment can render.
            noise_seed: An offset to the seed of the exploration noise.
            noise_hold_steps: The number of consecutive steps that use the same exploration noise.

        Returns:
            The episodes, in the order of `seeds`.
        """
        policy_kwargs = {"eps": _EXPLORATION_EPSILON} if explore and "eps" in self.cfg.policy.other else {}
        return run_episodes(
            self.policy.collect_mode if explore else self.policy.eval_mode,
            partial(self.make_rollout_env, render=record),
            seeds,
            record=record,
            noise_seed=noise_seed,
            noise_hold_steps=noise_hold_steps,
            **policy_kwargs,
        )

    def get_time_limit(self) -> int | None:
        """Return the maximum number of steps in an episode, or None if it is unlimited or unknown."""
        with closing(self.make_env()) as env:
            return get_time_limit(env)

    def make_env(self, *, render: bool = False) -> BaseEnv:
        """Create an evaluation environment.

        Args:
            render: Create it with rendering enabled.

        Returns:
            The environment, which the caller must close.
        """
        overrides = {"render": True} if render else {}
        return self._env_class(cfg=EasyDict(copy.deepcopy(self._env_config), **overrides))

    def make_rollout_env(self, *, render: bool = False) -> RolloutEnvAdapter:
        """Create an evaluation environment with the interface that `run_episodes` requires.

        Args:
            render: Create it with rendering enabled.

        Returns:
            The environment, which the caller must close.
        """
        return RolloutEnvAdapter(self.make_env(render=render), self.cfg.env.get("max_rollout_steps"))
