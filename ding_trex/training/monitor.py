"""A run's metrics. They may use the true reward, because nothing here affects the policy."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ding_trex import runs, trees
from ding_trex.collect.envs.vector import VectorStep
from ding_trex.console import logger
from ding_trex.reward.model import Reward
from ding_trex.subsampling import subsample_indices
from ding_trex.training.progress import ProgressDisplay

_LOG_POINT_COUNT = 100  # for each step budget
_UNBOUNDED_LOG_INTERVAL_STEPS = 2000  # in a run without a step budget
_OUT_OF_DISTRIBUTION_WARNING_FRACTION = 0.9  # of the first observations
_DIAGNOSTIC_SAMPLE_SIZE = 256  # steps
_DISPLAYED_METRICS = {
    "true_return": "true return {:.1f}",
    "learned_return": "learned return {:.1f}",
    "outside_demos": "outside the demos {:.0%}",
}


class Monitor:
    """Write metrics to TensorBoard and to the run's progress file, at every hundredth of the step budget.

    Args:
        directory: The run directory.
        tb_logger: The learner's TensorBoard writer.

    Attributes:
        progress: The progress display, which `track_progress` creates.
        has_demos: False if the reward is learned from a judge alone. The console then says nothing about the demos.
    """

    progress: ProgressDisplay
    has_demos = True

    def __init__(self, directory: Path, tb_logger: Any) -> None:
        self._directory = directory
        self._tb_logger = tb_logger
        self._creation_time = time.monotonic()
        self._latest_metrics: dict[str, float] = {}
        self._has_true_reward = False
        self._partial_returns: dict[int, float] = defaultdict(float)  # of each environment's current episode
        self._episode_returns: list[tuple[float, float]] = []  # true and learned, since the last log point

    @property
    def elapsed_seconds(self) -> float:
        """The run's duration so far, including the fit."""
        return time.monotonic() - self._creation_time

    @contextmanager
    def track_progress(self, env_step: int, step_budget: float) -> Iterator[None]:
        """Enable `add_steps` and show progress, for the duration of the block.

        Args:
            env_step: The number of environment steps so far.
            step_budget: The number of environment steps at which the run ends, or infinity.
        """
        self._step_budget = step_budget
        self._last_logged_step = env_step
        is_bounded = math.isfinite(step_budget)
        self._log_interval = step_budget / _LOG_POINT_COUNT if is_bounded else _UNBOUNDED_LOG_INTERVAL_STEPS
        self._training_start_time = time.monotonic()
        self.progress = ProgressDisplay(env_step, step_budget)
        try:
            yield
        finally:
            self.progress.hide()

    def log_fit(self, reward: Reward) -> None:
        """Write the losses, the accuracy and the report of `reward`'s fit to TensorBoard."""
        report, writer = reward.report, self._tb_logger
        for update, loss in enumerate(report.losses):
            writer.add_scalar("trex_fit/loss", loss, update)
        env_step = int(self._latest_metrics.get("env_step", 0))
        split = report.accuracy_kind.replace("-", "_")
        writer.add_scalar(f"trex_fit/{split}_accuracy", report.accuracy, env_step)
        writer.add_text("trex_fit/report", "\n\n".join(report.lines()), env_step)
        writer.add_custom_scalars({"trex": {"return": ["Multiline", ["trex/learned_return", "trex/true_return"]]}})

    def add_steps(
        self,
        env_step: int,
        env_ids: np.ndarray,
        obs: trees.Tree,
        step: VectorStep,
        rewards: np.ndarray,
        reward: Reward | None,
    ) -> None:
        """Record the newest steps, and write a log point if one is due.

        Args:
            env_step: The number of environment steps so far, including these.
            env_ids: The environment index of each step, in the order of the steps, shape (n,).
            obs: The observation before each step, with n rows.
            step: The result of each step, with n rows.
            rewards: The rewards that the policy receives, shape (n,).
            reward: The learned reward, or None in a run on the true reward.
        """
        self._accumulate_returns(env_ids, rewards, step)
        is_first_or_last = not self._latest_metrics or env_step >= self._step_budget
        if is_first_or_last or env_step - self._last_logged_step >= self._log_interval:
            self._write_metrics(env_step, self._compute_metrics(obs, step, reward))
        is_displayed = {"true_return": self._has_true_reward, "outside_demos": self.has_demos}
        displayed = [
            template.format(self._latest_metrics[name])
            for name, template in _DISPLAYED_METRICS.items()
            if name in self._latest_metrics and is_displayed.get(name, True)
        ]
        self.progress.update(env_step, displayed)

    def _accumulate_returns(self, env_ids: np.ndarray, rewards: np.ndarray, step: VectorStep) -> None:
        for env_id in np.unique(env_ids).tolist():
            rows = np.flatnonzero(env_ids == env_id)
            cumulative = self._partial_returns[env_id] + rewards[rows].cumsum(dtype=np.float64)
            sum_at_episode_start = 0.0
            for end in np.flatnonzero(step.done[rows]):
                self._episode_returns.append((step.true_return[rows[end]], cumulative[end] - sum_at_episode_start))
                sum_at_episode_start = cumulative[end]
            self._partial_returns[env_id] = cumulative[-1] - sum_at_episode_start

    def _compute_metrics(self, obs: trees.Tree, step: VectorStep, reward: Reward | None) -> dict[str, float]:
        metrics = {"true_reward": float(np.mean(step.true_reward))}
        if self._episode_returns:
            metrics["true_return"], learned_return = np.mean(self._episode_returns, axis=0).tolist()
            if reward:
                metrics["learned_return"] = learned_return
        if reward:
            rows = subsample_indices(len(step.done), _DIAGNOSTIC_SAMPLE_SIZE)
            obs, next_obs = trees.take(obs, rows), trees.take(step.next_obs, rows)
            metrics |= _compute_reward_diagnostics(reward, obs, next_obs, step.terminated[rows])
        return {name: value for name, value in metrics.items() if math.isfinite(value)}

    def _write_metrics(self, env_step: int, metrics: dict[str, float]) -> None:
        is_out_of_distribution = metrics.get("outside_demos", 0) > _OUT_OF_DISTRIBUTION_WARNING_FRACTION
        if self.has_demos and not self._latest_metrics and is_out_of_distribution:
            logger.warning(
                "WARNING: nearly all of the first observations lie outside the demos, where the reward is extrapolated"
            )
        self._episode_returns = []
        self._last_logged_step = env_step
        self._latest_metrics |= {"env_step": env_step, **metrics}
        self._has_true_reward |= bool(metrics.get("true_return"))
        for name, value in metrics.items():
            self._tb_logger.add_scalar(f"trex/{name}", value, env_step)
        seconds = round(time.monotonic() - self._training_start_time, 2)
        with (self._directory / runs.PROGRESS).open("a", encoding="utf-8") as file:
            print(json.dumps({"env_step": env_step, "seconds": seconds, **metrics}), file=file)


def _compute_reward_diagnostics(
    reward: Reward, obs: trees.Tree, next_obs: trees.Tree, terminated: np.ndarray
) -> dict[str, float]:
    """Return the ensemble's disagreement and the distance from the demos, which need no true reward."""
    member_rewards = reward.predict_members(obs, next_obs, terminated)
    distances = reward.compute_demo_distance(next_obs)
    # A member's constant offset is unidentified in some reward forms, so each member is centred first.
    centred = member_rewards - member_rewards.mean(axis=1, keepdims=True)
    ensemble_variance = centred.var(axis=0).mean()
    mean_square = max(np.square(member_rewards).mean(), 1e-12)
    return {
        "learned_reward": member_rewards.mean().item(),
        "disagreement": math.sqrt(ensemble_variance / mean_square),
        "distance_from_demos": distances.mean().item(),
        "outside_demos": np.heaviside(distances - 1, 0).mean().item(),  # NaN for a reward without demos
    }
