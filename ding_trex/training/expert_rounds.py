"""Rounds without a judge: expert demos are ranked above the policy's episodes, and the reward is refitted."""

from functools import cached_property

import numpy as np

from ding_trex.console import logger
from ding_trex.demos import Demos, load_demos
from ding_trex.feedback.config import DEFAULT_FEEDBACK_CONFIG
from ding_trex.feedback.history import RoundHistory
from ding_trex.feedback.schedule import compute_due_steps
from ding_trex.learning.fitting import fit
from ding_trex.reward.model import Reward
from ding_trex.training.context import RunContext
from ding_trex.training.current_reward import CurrentReward
from ding_trex.training.recent_episodes import RecentEpisodes
from ding_trex.training.reward_source import RewardSource
from ding_trex.training.round_steps import RoundSteps


class ExpertRounds:
    """Refit a similarity reward. Round 0 holds the demos. All state is in the `rounds` directory, so a run can resume.

    Args:
        context: The run's context. Its policy must not be restored from a checkpoint yet.
        source: The run's settings and, unless the run is resumed, its expert demos.
        current_reward: The reward to replace after each round. It must have the initial reward.

    Attributes:
        recent_episodes: Receives the collector's steps, which are the policy's episodes of the next round.
    """

    def __init__(self, context: RunContext, source: RewardSource, current_reward: CurrentReward) -> None:
        self._context = context
        self._settings = settings = source.settings
        self._current_reward = current_reward
        self._seed = context.seed if settings.seed is None else settings.seed
        self._steps = RoundSteps(context, current_reward)
        self._due_steps = compute_due_steps(context.step_budget, DEFAULT_FEEDBACK_CONFIG.max_round_count)
        self.recent_episodes = RecentEpisodes()
        if source.demos:
            self._history.begin_round(source.demos, ())
            self._finish_round(0, is_refitted=True)

    def run_due_rounds(self, env_step: int) -> None:
        """Run a round if one is due after `env_step` environment steps."""
        history = self._history
        last_round_step = history.records[-1]["env_step"]
        is_due = ((last_round_step < self._due_steps) & (self._due_steps <= env_step)).any()
        if is_due and not history.has_unfinished_round and (episodes := self.recent_episodes.pop_episodes()):
            history.begin_round(self._steps.convert_episodes(episodes), ())
        if not history.has_unfinished_round:
            return
        current = self._current_reward
        options = self._settings.get_fit_options(current.device, current.get_discount())
        reward = fit(load_demos(history.episodes).replace(returns=None), self._seed, **options)
        is_refitted = are_distinguishable(reward, history.episodes[0], history.episodes[-1])
        if is_refitted:
            self._steps.install_reward(reward, history.episodes)
        self._finish_round(env_step, is_refitted=is_refitted)
        if env_step >= self._due_steps[-1]:
            logger.info(f"the reward after {len(history.records) - 1} rounds:\n{history.records[-1]['formula']}")

    def restore_state(self, env_step: int) -> None:
        """Do nothing: a resumed run has already loaded its latest reward."""

    def report_completion(self) -> None:
        """Do nothing: there is no judge to tell."""

    def _finish_round(self, env_step: int, *, is_refitted: bool) -> None:
        assert self._current_reward.reward is not None
        record = {"env_step": int(env_step), "answers": 0, "predicted": 0, "of": 0, "refitted": is_refitted}
        self._history.finish_round(self._current_reward.reward, **record)

    @cached_property
    def _history(self) -> RoundHistory:
        """Opened on first use, because a resumed run inherits its rounds after this object is created."""
        return RoundHistory(self._context.directory)


def are_distinguishable(reward: Reward, expert_demos: Demos, policy_episodes: Demos) -> bool:
    """Check whether a reward still ranks the experts above the policy.

    Args:
        reward: The refitted reward.
        expert_demos: The demos.
        policy_episodes: The policy's latest episodes.

    Returns:
        Whether the policy's median reward per step is below that of every demo. Otherwise a refit would follow noise.
    """
    expert_means, policy_means = (
        reward.score(demos) / np.maximum(demos.lengths - 1, 1) for demos in (expert_demos, policy_episodes)
    )
    return bool(np.median(policy_means) < expert_means.min())
