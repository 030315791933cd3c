"""Bounded, seeded episodes in the environments of DI-engine's evaluator."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ding.envs import BaseEnvManager, BaseEnvTimestep
from ding.worker import InteractionSerialEvaluator

from ding_trex.compat.envs import get_max_rollout_steps
from ding_trex.compat.episode_limit import EpisodeLimiter
from ding_trex.rollout import compute_actions


class EvaluatorEnvs:
    """A proxy of an evaluator's env manager that cuts episodes at a maximum length. It replaces the manager.

    Args:
        evaluator: The evaluator, which steps the proxy from now on.

    Attributes:
        max_steps: The number of steps after which an episode is cut.
        default_episode_count: The config's `n_evaluator_episode`.

    Raises:
        TrexError: `env.max_rollout_steps` is invalid.
    """

    def __init__(self, evaluator: InteractionSerialEvaluator) -> None:
        self._manager: BaseEnvManager = evaluator._env
        self._policy = evaluator._policy
        self.default_episode_count: int = evaluator._default_n_episode or self._manager.env_num
        self.max_steps = max_steps = get_max_rollout_steps(self._manager)
        self._limiters: dict[int, EpisodeLimiter] = defaultdict(lambda: EpisodeLimiter(max_steps))
        evaluator._env = self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)

    def reset(self) -> None:
        """Start a new episode in every environment."""
        self._limiters.clear()
        self._manager.reset()

    def step(self, actions: dict[int, Any]) -> dict[int, BaseEnvTimestep]:
        """Step the environments, as `BaseEnvManager.step` does, and reset those whose episodes are cut."""
        timesteps = self._manager.step(actions)
        for env_id, timestep in timesteps.items():
            if timestep.info.get("abnormal"):  # the manager has restarted the environment
                self._limiters.pop(env_id, None)
                continue
            timesteps[env_id] = self._limiters[env_id].limit_timestep(timestep)
            if timesteps[env_id].done:
                del self._limiters[env_id]
                if not timestep.done:
                    self._manager.reset({env_id: {}})
        return timesteps

    def run_episodes(self, seeds: Sequence[int]) -> tuple[list[dict[str, Any]], int]:
        """Run the evaluator's policy for one episode per seed.

        `evaluator.eval` does not reseed, so in many of dizoo's environments it replays the same few episodes.

        Args:
            seeds: The environment seeds, at most one for each environment.

        Returns:
            The `info` of each episode's final step, in the order of `seeds`, and the total number of steps.
        """
        self._manager.seed(dict(enumerate(seeds)), dynamic_seed=False)
        self.reset()
        self._policy.reset()
        final_infos: dict[int, dict[str, Any]] = {}
        step_count = 0
        while unfinished := set(range(len(seeds))) - final_infos.keys():
            observations = {env_id: obs for env_id, obs in self._manager.ready_obs.items() if env_id in unfinished}
            timesteps = self.step(compute_actions(self._policy, observations) if observations else {})
            step_count += len(timesteps)
            final_infos |= {env_id: timestep.info for env_id, timestep in timesteps.items() if timestep.done}
        return [final_infos[env_id] for env_id in range(len(seeds))], step_count
