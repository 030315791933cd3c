"""Feedback rounds: during training, a judge compares the policy's episodes and the reward is refitted."""

import math
from contextlib import ExitStack, closing
from functools import cached_property, partial

import numpy as np

from ding_trex import runs
from ding_trex.compat.configs import split_config
from ding_trex.console import logger
from ding_trex.demos import ROUND_LABELS_FILE, Demos, load_demos
from ding_trex.errors import TrexError
from ding_trex.feedback.history import RoundHistory
from ding_trex.feedback.judges import PAGE_JUDGE, TRUE_RETURN_JUDGE, FunctionJudge, Judge, SimulatedJudge
from ding_trex.feedback.page import PageJudge
from ding_trex.feedback.preference_log import PreferenceLog
from ding_trex.feedback.quality import assess_reward_quality
from ding_trex.feedback.query_loop import QueryLoop
from ding_trex.feedback.schedule import Schedule, count_start_states
from ding_trex.feedback.videos import find_recorded_clips
from ding_trex.learning.fitting import fit_posterior
from ding_trex.reward.model import Reward
from ding_trex.rollout import sample_episode_seeds
from ding_trex.training.context import RunContext
from ding_trex.training.current_reward import CurrentReward
from ding_trex.training.reward_source import RewardSource
from ding_trex.training.rollout_runner import RolloutRunner
from ding_trex.training.round_steps import RoundSteps

_COMPARED_ROUNDS = 3  # new episodes are paired with those of this many rounds, including their own
_NOISE_HOLD_STEPS = 20  # with independent noise at each step, the episodes of an untrained policy are too similar


class FeedbackRounds:
    """Run a judge's rounds. All state is stored in the `rounds` directory, so a run can resume after a kill.

    Args:
        context: The run's context. Its policy must not be restored from a checkpoint yet.
        source: The run's settings, with `judge` set, and its demos, if any.
        current_reward: The reward to replace after each round.

    Raises:
        TrexError: The judge is invalid, or cannot compare the demos.
    """

    def __init__(self, context: RunContext, source: RewardSource, current_reward: CurrentReward) -> None:
        self._context = context
        self._settings = settings = source.settings
        self._current_reward = current_reward
        self._demos = demos = source.demos
        self._demo_paths = source.paths
        self._seed = context.seed if settings.seed is None else settings.seed
        self._discount = current_reward.get_discount()
        self._cleanup = ExitStack()
        self._steps = RoundSteps(context, current_reward)
        has_ranking = bool(demos and demos.ranking and (demos.ranking.pair_count or demos.get_expert_mask().any()))
        self._has_ranked_demos = has_ranking
        self._schedule = Schedule.create(settings.comparisons, context.step_budget, ranked=has_ranking)
        self._is_simulated = settings.judge == TRUE_RETURN_JUDGE
        self._can_judge_demos = not (self._is_simulated and demos and demos.returns is None)
        if not (has_ranking or self._can_judge_demos):
            raise TrexError(
                f'judge="{TRUE_RETURN_JUDGE}" cannot compare these demos, because they have no true returns. '
                "Rank them, remove `demos`, or set another `judge`."
            )
        self._judge = self._cleanup.enter_context(closing(self._create_judge()))

    def run_due_rounds(self, env_step: int) -> None:
        """Run the rounds that are due after `env_step` environment steps. After the first call, there is a reward.

        Raises:
            TrexError: The judge has finished, and there is no preference to learn from.
        """
        if self._current_reward.reward is None:
            self.restore_state(env_step)
        due_label_count = self._schedule.count_due_labels(env_step)
        while self._history.has_unfinished_round or (
            len(self._preference_log.labels) < due_label_count and not self._query_loop.is_stopped
        ):
            self._run_round(env_step, due_label_count)
        if self._has_judge_finished() and not self._has_preference():
            raise TrexError(
                f"no reward can be learned: the judge's {len(self._preference_log.labels)} labels prefer no episode to "
                "another, and there are no ranked demos. Resume the run and label some pairs, with a larger "
                f"reward_model.comparisons than {self._settings.comparisons} if they are used up, or add `demos`."
            )
        self._report_training_status(env_step)
        self._judge.update_status(busy_message=None)

    def report_completion(self) -> None:
        """Tell the judge that training has reached its step budget."""
        self._judge.update_status(exit_reason="trained")

    def restore_state(self, env_step: int) -> None:
        """Open the history of rounds, begin the first round if there is none, and restore the latest reward."""
        settings = self._settings
        self._history = history = RoundHistory(self._context.directory)
        labels_path = history.directory / ROUND_LABELS_FILE
        self._judge.update_status(
            comparisons=settings.comparisons, labels_path=str(labels_path), busy_message="Preparing the run."
        )
        self._report_training_status(env_step)
        if not history.episodes and self._demos:
            history.begin_round(self._demos, self._read_demo_clips(self._demos))
        elif not history.episodes:
            self._record_episodes(self._schedule.count_due_labels(0))
        self._preference_log = PreferenceLog(labels_path, load_demos(history.episodes))
        fit_options = settings.get_fit_options(self._current_reward.device, self._discount)
        fit = partial(fit_posterior, seed=self._seed, **fit_options)
        query_loop = QueryLoop(self._judge, self._preference_log, fit, self._seed)
        self._query_loop = self._cleanup.enter_context(closing(query_loop))
        query_loop.is_stopped = history.is_stopped
        if reward := history.load_latest_reward(settings.import_permission):
            self._current_reward.replace(reward)
            fitted_labels = self._preference_log.labels[: history.records[-1]["answers"]]
            self._judge.update_status(quality=assess_reward_quality(reward, fitted_labels))

    def close(self) -> None:
        """Close the query loop and the judge."""
        self._cleanup.close()

    def _has_judge_finished(self) -> bool:
        return len(self._preference_log.labels) >= self._settings.comparisons or self._query_loop.is_stopped

    def _has_preference(self) -> bool:
        return self._has_ranked_demos or any(label.outcome in (0, 1) for label in self._preference_log.labels)

    def _create_judge(self) -> Judge:
        settings = self._settings
        if settings.judge == PAGE_JUDGE:
            feature_names = self._demos.feature_names if self._demos else settings.fit.feature_names
            return PageJudge(settings.judge_port, feature_names)
        if self._is_simulated:
            return SimulatedJudge(self._get_true_return, settings.judge_mistakes, self._seed)
        return FunctionJudge(str(settings.judge), self._context.pipeline.launch_directory)

    def _run_round(self, env_step: int, target_label_count: int) -> None:
        history = self._history
        initial_label_count = len(self._preference_log.labels)
        self._context.checkpointer.save_latest()
        if not history.has_unfinished_round:
            self._record_episodes(target_label_count - initial_label_count)
            self._preference_log.demos = load_demos(history.episodes)
        if initial_label_count < target_label_count and not self._query_loop.is_stopped:
            self._query_judge(target_label_count)
        self._judge.update_status(query=None, busy_message="Fitting the reward to your labels.")
        # Without a preference, a fit would be a sample of its prior. The policy explores on a reward of 0 instead.
        has_preference, demos = self._has_preference(), self._preference_log.demos
        reward = self._steps.install_reward(
            self._query_loop.fit_reward() if has_preference else Reward.from_constant(demos, 0), history.episodes
        )

        labels, hit_by_label = self._preference_log.labels, self._query_loop.prediction_hits
        hits = [hit_by_label[label] for label in labels[initial_label_count:] if label in hit_by_label]
        history.finish_round(reward, env_step=int(env_step), answers=len(labels), predicted=sum(hits), of=len(hits))
        if len(history.records) == 1 or self._has_judge_finished():
            origin = f"after {len(labels)} answers" if labels else "from the demos"
            logger.info(f"the reward {origin}:\n{reward.explain()}")

    def _record_episodes(self, query_count: int) -> None:
        """Begin a round with two episodes of the current policy from each start state, which differ only by actions."""
        self._judge.update_status(busy_message="Recording the policy's newest episodes.")
        self._rollout_runner.load_checkpoint(self._context.directory / runs.LATEST)
        rng = np.random.default_rng([self._seed, len(self._history.episodes)])
        seeds = sample_episode_seeds(rng, count_start_states(query_count))
        roll_out = partial(self._rollout_runner.run_seeds, seeds, explore=True, record=self._judge.is_interactive)
        episodes = roll_out() + roll_out(noise_seed=1, noise_hold_steps=_NOISE_HOLD_STEPS)
        returns = np.array([episode.true_return for episode in episodes]) if self._is_simulated else None
        feature_names = None if self._demos else self._settings.fit.feature_names
        recorded = self._steps.convert_episodes(episodes).replace(returns=returns, feature_names=feature_names)
        self._history.begin_round(recorded, [episode.clip for episode in episodes])

    def _query_judge(self, target_label_count: int) -> None:
        """Query pairs of a new and a recent episode, until there are `target_label_count` labels in total."""
        episodes_by_round, clips = self._history.episodes, self._history.list_clips()
        offsets = np.cumsum([0, *map(len, episodes_by_round)]).tolist()
        # A pair is shown as videos only if both episodes have one.
        only_demos_lack_clips = clips[-1] and not any(clips[: offsets[1]])
        first_usable_round = 0 if self._can_judge_demos and not only_demos_lack_clips else 1
        first_round = max(len(episodes_by_round) - _COMPARED_ROUNDS, first_usable_round)
        new_episodes = range(*offsets[-2:])
        recent_episodes = range(offsets[first_round], offsets[-1])
        self._judge.update_status(round_label_target=target_label_count)
        with self._context.monitor.progress.pause():
            if isinstance(self._judge, PageJudge):
                remaining = target_label_count - len(self._preference_log.labels)
                logger.info(f"waiting for {remaining} labels at {self._judge.url}")
            self._query_loop.collect_labels(new_episodes, recent_episodes, clips, target_label_count)
        if self._query_loop.is_stopped and self._has_preference():  # without one, a resumed run must ask again
            self._history.mark_stopped()

    def _report_training_status(self, env_step: int) -> None:
        has_stopped = self._current_reward.reward is not None and self._query_loop.is_stopped
        next_round_step = None if has_stopped else self._schedule.get_next_round_step(env_step)
        training = {
            "step": int(env_step),
            "step_limit": int(self._context.step_budget),
            "next_round_step": next_round_step,
        }
        self._judge.update_status(training=training)

    def _read_demo_clips(self, demos: Demos) -> list[bytes | None]:
        paths = find_recorded_clips(self._demo_paths, len(demos)) if self._judge.is_interactive else []
        return [path.read_bytes() if path else None for path in paths]

    def _get_true_return(self, episode_id: str) -> float:
        returns = [
            np.full(len(demos), math.nan) if demos.returns is None else demos.returns
            for demos in self._history.episodes
        ]
        return dict(zip(self._preference_log.demos.ids, np.concatenate(returns).tolist(), strict=True))[episode_id]

    @cached_property
    def _rollout_runner(self) -> RolloutRunner:
        return RolloutRunner(*split_config(self._context.pipeline.config), self._seed)
