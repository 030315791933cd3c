"""The state machine of a training run. Its methods are in the order in which they are called."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ding_trex import runs, trees
from ding_trex.collect.envs.vector import VectorStep
from ding_trex.collect.step_validation import require_finite_rewards
from ding_trex.compat.envs import get_time_limit
from ding_trex.compat.evaluator import disable_return_based_selection, skip_initial_evaluation
from ding_trex.compat.evaluator_envs import EvaluatorEnvs
from ding_trex.compat.loggers import guard_event_writes
from ding_trex.compat.pipeline import Pipeline
from ding_trex.compat.policy import disable_distribution_validation, enable_fused_adam
from ding_trex.console import logger
from ding_trex.demos import save_demos
from ding_trex.errors import TrexError
from ding_trex.reward.model import Reward
from ding_trex.runs.directory import DirectoryReservation
from ding_trex.runs.history import inherit_history
from ding_trex.threads import limit_threads
from ding_trex.training import checkpoints, leakage_checks, startup
from ding_trex.training.annealing import LearningRateSchedule
from ding_trex.training.context import RunContext
from ding_trex.training.current_reward import CurrentReward
from ding_trex.training.curriculum import ProgressCurriculum
from ding_trex.training.env_manager_proxy import EnvManagerProxy, add_terminated_key
from ding_trex.training.expert_rounds import ExpertRounds
from ding_trex.training.failures import diagnose_failure, format_resume_hint
from ding_trex.training.interrupts import InterruptHandler
from ding_trex.training.logs import RunLog
from ding_trex.training.mismatch_monitor import MismatchMonitor
from ding_trex.training.reward_source import RewardSource
from ding_trex.training.settings import RewardModelConfig
from ding_trex.training.state import RunState
from ding_trex.training.summary import format_summary, write_summary
from ding_trex.training.value_scale import PopArtNormaliser

if TYPE_CHECKING:
    from ding_trex.training.rounds import FeedbackRounds


class Run:
    """One training run. The pipeline owns the loop, and calls the run through learner hooks and `CollectorCallbacks`.

    Args:
        pipeline: The pipeline that trains the policy.

    Attributes:
        state: The stage that the run has reached.
        settings: The `reward_model` section, which the reward model sets. None in a run on the true reward.
    """

    _context: RunContext  # set by `start`

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.state = RunState.CREATED
        self.settings: RewardModelConfig | None = None
        self.step_budget = math.inf
        self._current_reward: CurrentReward | None = None
        self._rounds: FeedbackRounds | ExpertRounds | None = None
        self._curriculum: ProgressCurriculum | None = None
        self._mismatch_monitor: MismatchMonitor | None = None
        self._env_proxy: EnvManagerProxy | None = None
        self._evaluator_envs: EvaluatorEnvs | None = None
        self._reservation: DirectoryReservation | None = None
        self._log = RunLog()
        self._cleanup = ExitStack()
        self._interrupts = InterruptHandler(self._handle_interrupt)

    @property
    def directory(self) -> Path:
        """The run directory."""
        return Path(self.pipeline.learner.exp_name)

    @property
    def reward(self) -> Reward | None:
        """The learned reward. None in a run on the true reward, and before a judge's first round."""
        return self._current_reward.reward if self._current_reward else None

    @property
    def has_learned_reward(self) -> bool:
        """Whether `reward` is set."""
        return self.reward is not None

    def set_reward(self, reward: Reward) -> None:
        """Make `reward` the reward of a T-REX run that has started, and save it."""
        assert self._current_reward is not None, "only a started T-REX run has a learned reward"
        self._current_reward.replace(reward)
        if self._curriculum:  # it follows the demos of the previous reward
            self._curriculum.finish()

    def _advance_state(self, state: RunState) -> None:
        self.state = max(self.state, state)

    # While the pipeline builds its components.

    def prepare(self) -> None:
        """Redirect DI-engine's logs, adjust the config, and reserve the run directory."""
        self._cleanup.enter_context(self._log)
        self._reservation = startup.prepare_config(self.pipeline, self._cleanup)

    def attach_to_learner(self) -> None:
        """Register the run's hooks. A second call does nothing."""
        if self.state >= RunState.ATTACHED:
            return
        self._advance_state(RunState.ATTACHED)
        self.pipeline.register_hook("before_run", self.start)
        self.pipeline.register_hook("before_iter", self._guard_hook(self._before_update))
        self.pipeline.register_hook("after_iter", self._guard_hook(self._after_update), first=True)
        self.pipeline.register_hook("after_run", self._guard_hook(self._finish))

    # The start.

    def start(self) -> None:
        """Validate the set-up, fit or load the reward, and save the first checkpoint. A second call does nothing.

        Raises:
            TrexError: The config, the demos or the run to resume are invalid.
        """
        if self.state >= RunState.STARTING:
            return
        self._advance_state(RunState.STARTING)
        with self.stop_on_error():
            self._open_directory()
            self._configure_pipeline()
            if self.settings:
                self._set_up_reward(self.settings)
            if self._context.previous_run:
                self._resume(self._context.previous_run)
            enable_fused_adam(self.pipeline.policy)
            self._value_normaliser = PopArtNormaliser.install(self.pipeline.policy)
            self._set_up_collection()
            if math.isinf(self.step_budget):
                logger.info("this run has no step budget, and never stops on a return. Set one with `--env-step`.")
            env_step = self.pipeline.learner.collector_envstep
            self._cleanup.enter_context(self._context.monitor.track_progress(env_step, self.step_budget))
            self._context.checkpointer.save_latest()
            self._advance_state(RunState.READY)
            self._cleanup.enter_context(self._interrupts)

    def _open_directory(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        if self._reservation:
            self._reservation.release_lock()
        self._log.open_file(self.directory / runs.LOG)
        guard_event_writes(self.pipeline.learner.tb_logger)

    def _configure_pipeline(self) -> None:
        pipeline = self.pipeline
        leakage_checks.check_pipeline(pipeline, uses_learned_reward=self.settings is not None)
        pipeline.fill_missing_keys()
        if pipeline.evaluator:
            skip_initial_evaluation(pipeline.evaluator)
            self._evaluator_envs = EvaluatorEnvs(pipeline.evaluator)
        self._context = startup.create_context(pipeline, self.directory, self._cleanup)
        self.step_budget = self._context.step_budget
        # A launch with fewer steps than the config's budget runs a prefix of its schedule. More steps extend it.
        schedule_steps = max(self.step_budget, startup.get_configured_budget(pipeline))
        self._learning_rate_schedule = LearningRateSchedule(pipeline.policy, schedule_steps)

    def _set_up_reward(self, settings: RewardModelConfig) -> None:
        pipeline, context = self.pipeline, self._context
        if pipeline.evaluator:
            disable_return_based_selection(pipeline.evaluator)
        source = self._open_reward_source(settings)
        context.monitor.has_demos = bool(source.demos or source.saved_reward)
        self._current_reward = current = CurrentReward(context, settings, source.demos)
        if settings.judge:
            from ding_trex.training.rounds import FeedbackRounds  # imports a web server, which is slow

            leakage_checks.check_feedback_rounds(pipeline, self.step_budget)
            self._rounds = self._cleanup.enter_context(closing(FeedbackRounds(context, source, current)))
            if source.demos:
                save_demos(source.demos, self.directory / runs.DEMOS)
        else:
            discount = None if source.saved_reward else current.get_discount()
            current.replace(reward := source.load_or_fit_reward(context.seed, current.device, discount))
            arguments = pipeline.policy, reward, settings.curriculum * self.step_budget
            if leakage_checks.relabels_rewards(pipeline.collector) and ProgressCurriculum.is_applicable(*arguments):
                self._curriculum = ProgressCurriculum(*arguments)
            if source.needs_expert_rounds(reward):
                leakage_checks.check_feedback_rounds(pipeline, self.step_budget, "ranking='expert' without a goal")
                self._rounds = ExpertRounds(context, source, current)

    def _open_reward_source(self, settings: RewardModelConfig) -> RewardSource:
        """Load the demos or the saved reward, and arrange their comparison with the environment."""
        pipeline, previous_run = self.pipeline, self._context.previous_run
        env_manager = pipeline.env_manager
        time_limit = get_time_limit(env_manager.env_ref) if env_manager else None
        source = RewardSource(settings, pipeline.learner.exp_name, previous_run, pipeline.launch_directory, time_limit)
        if env_manager:
            source.check_shapes(startup.get_initial_observations(pipeline))
            if not previous_run:
                self._mismatch_monitor = source.create_mismatch_monitor(env_manager.observation_space)
        return source

    def _resume(self, previous_run: Path) -> None:
        checkpoints.restore_checkpoint(self.pipeline.learner, previous_run / runs.LATEST)
        env_step = self.pipeline.collector.envstep = self.pipeline.learner.collector_envstep
        inherit_history(previous_run, self.directory, env_step)
        logger.info(f"continuing {previous_run} from step {env_step:,}, in {self.directory}")
        startup.limit_warm_up(self.pipeline, self.step_budget - env_step)
        if env_step >= self.step_budget:
            self.pipeline.skip_training()
            logger.info(f"the budget of {self.step_budget:,.0f} steps is used up, so the run ends without training")
            if self._rounds:
                self._rounds.restore_state(env_step)

    def _set_up_collection(self) -> None:
        pipeline = self.pipeline
        if pipeline.collector is None or pipeline.env_manager is None:
            return
        leaves = trees.get_leaves(startup.get_initial_observations(pipeline)).values()
        self._cleanup.enter_context(limit_threads(max((leaf.shape[1:] for leaf in leaves), key=len)))
        # The run has its own checks for non-finite values, and torch's take a tenth of an update's time.
        self._cleanup.enter_context(disable_distribution_validation())
        if not leakage_checks.relabels_rewards(pipeline.collector):
            self._env_proxy = EnvManagerProxy(pipeline.env_manager, self, pipeline.learner.collector_envstep)
            pipeline.intercept_collection(self._env_proxy, add_terminated_key)

    # The loop: collect, then update.

    def before_collect(self, env_step: int) -> None:
        """Check the policy's weights, and run the feedback rounds that are due at `env_step`."""
        self.start()
        checkpoints.require_finite_weights(self.pipeline.learner)
        if self._curriculum:
            self._curriculum.set_step(env_step)
        if self._rounds:
            self._advance_state(RunState.TRAINING)
            self._rounds.run_due_rounds(env_step)

    def compute_rewards(self, env_step: int, env_ids: np.ndarray, obs: trees.Tree, step: VectorStep) -> np.ndarray:
        """Return the learned rewards of the newest steps, or a baseline's true ones, and log the steps."""
        reward = self.reward
        rewards = step.true_reward if reward is None else reward(obs, step.next_obs, step.terminated)
        require_finite_rewards(rewards, env_ids, env_step, is_learned=reward is not None)
        if self._mismatch_monitor:
            self._mismatch_monitor.add_steps(env_ids, obs, step)
        if isinstance(self._rounds, ExpertRounds):
            self._rounds.recent_episodes.add_steps(env_ids, obs, step.next_obs, step.done, step.terminated)
        self._context.monitor.add_steps(env_step, env_ids, obs, step, rewards, reward)
        return self._curriculum.mix_rewards(obs, step, rewards) if self._curriculum else rewards

    def _before_update(self) -> None:
        self.start()
        self._interrupts.stop_deferring()
        if self._env_proxy:
            self._env_proxy.flush()
        if self._mismatch_monitor:
            self._mismatch_monitor.require_match()
        self._advance_state(RunState.TRAINING)
        self._context.checkpointer.save_due()
        self._learning_rate_schedule.set_step(self.pipeline.learner.collector_envstep)
        self._interrupts.start_deferring()

    def _after_update(self) -> None:
        # A checkpoint that contained a `StepCount` could not be loaded as plain data.
        self.pipeline.learner.collector_envstep = int(self.pipeline.learner.collector_envstep)
        if self._value_normaliser:
            self._value_normaliser.apply_scale()
        self._interrupts.stop_deferring()

    # The end.

    def _finish(self) -> None:
        self._context.checkpointer.save_final()
        self._advance_state(RunState.FINISHED)
        if self._rounds:
            self._rounds.report_completion()
        summary = write_summary(self._context, self.reward, self._evaluator_envs)
        self.pipeline.learner.tb_logger.flush()
        self.close()
        print(format_summary(summary, self.directory, self.reward), flush=True)

    def stop(self, error: BaseException) -> BaseException:
        """End the run after an error: save a checkpoint, or delete the directory of a run that failed validation.

        Args:
            error: The error that ended the run.

        Returns:
            The error to raise. If the cause is known, it is a `TrexError` that names it.
        """
        if self.state is RunState.CLOSED:
            return error
        can_resume = self.state.is_resumable and isinstance(error, Exception)
        error = diagnose_failure(error, self._save_for_resume() if can_resume else None)
        keep_directory = self.state >= RunState.TRAINING or not isinstance(error, TrexError)
        self.pipeline.close_components()
        self.close()
        if self._reservation and not keep_directory:
            self._reservation.remove_directory()
        if can_resume and keep_directory:
            if isinstance(error, TrexError):
                return TrexError(f"{error}\nThe run {self._format_resume_hint()}")
            logger.info(self._format_resume_hint())
        return error

    def close(self) -> None:
        """Release the run's resources, and restore the process-wide settings that it changed."""
        self._advance_state(RunState.CLOSED)
        self._cleanup.close()
        self._env_proxy = self._evaluator_envs = None
        self.pipeline.release()

    @contextmanager
    def stop_on_error(self) -> Iterator[None]:
        """Call `stop` if the block raises, and raise the error that it returns."""
        try:
            yield
        except BaseException as error:
            if (diagnosed := self.stop(error)) is error:
                raise
            raise diagnosed from error

    def _guard_hook(self, hook: Callable[[], None]) -> Callable[[], None]:
        def call_hook() -> None:
            if self.state is not RunState.CLOSED:
                with self.stop_on_error():
                    hook()

        return call_hook

    def _handle_interrupt(self) -> None:
        self._context.monitor.progress.hide()
        if self.state.is_resumable:
            self._save_for_resume()
            logger.info(self._format_resume_hint())
        else:
            logger.info("stopped")

    def _save_for_resume(self) -> Exception | None:
        """Save a checkpoint unless an update is in progress. Return the error if the weights or the disk prevent it."""
        self.pipeline.learner.tb_logger.flush()
        try:
            checkpoints.require_finite_weights(self.pipeline.learner)
            if not self._interrupts.is_deferring:
                self._context.checkpointer.save_latest()
        except (TrexError, OSError) as error:
            return error
        return None

    def _format_resume_hint(self) -> str:
        return format_resume_hint(self.directory, self._context.checkpointer.latest_step)
