"""The active preference query loop: select a pair, query the judge, store the label, and refit."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ding_trex import trees
from ding_trex.demos import Demos
from ding_trex.feedback.acquisition import ScorePosterior, sample_candidate_pairs, select_query_pair
from ding_trex.feedback.config import DEFAULT_FEEDBACK_CONFIG, FeedbackConfig
from ding_trex.feedback.judges import Judge, JudgeCommand, QueryEpisode
from ding_trex.feedback.preference_log import PreferenceLabel, PreferenceLog, add_labels_to_ranking
from ding_trex.feedback.quality import assess_reward_quality
from ding_trex.learning.fitting import Posterior
from ding_trex.reward.model import Reward
from ding_trex.rollout import Episode

_BACKGROUND_REFIT_DELAY_SECONDS = 0.25  # lets the server send the next query and its clips before a fit holds the GIL


class _Fit(NamedTuple):
    """A fit's result, with the labels and the number of episodes that it used."""

    posterior: Posterior
    labels: tuple[PreferenceLabel, ...]
    episode_count: int


class _UpdatedScores(NamedTuple):
    """The score posterior of `fit`, after moment-matching updates with those of `labels` that the fit did not use."""

    fit: _Fit
    labels: tuple[PreferenceLabel, ...]
    scores: ScorePosterior


class QueryLoop:
    """Queries a judge about the most informative pairs, and keeps a reward fitted to the labels.

    For an interactive judge, refits run on a background thread. For any other they are synchronous, so that seeded
    runs are reproducible.

    Args:
        judge: The source of labels.
        preference_log: The episodes and the existing labels. New labels are appended to it.
        fit_posterior: Fits a reward to demos, which may have no ranking. The demos that it gets have no true returns.
        seed: Seeds the sampling of candidate pairs and the order within a pair.
        config: The constants of query selection and the refit interval.

    Attributes:
        prediction_hits: For each strict preference that this object collected, whether the model predicted it before
            it was given (prequential accuracy).
        is_stopped: Whether the judge has sent `JudgeCommand.STOP`. No queries follow it.
    """

    def __init__(
        self,
        judge: Judge,
        preference_log: PreferenceLog,
        fit_posterior: Callable[[Demos], Posterior],
        seed: int,
        config: FeedbackConfig = DEFAULT_FEEDBACK_CONFIG,
    ) -> None:
        self._judge = judge
        self._log = preference_log
        self._fit_posterior = fit_posterior
        self._config = config
        self._rng = np.random.default_rng([seed, len(preference_log.labels)])
        self._latest_fit: _Fit | None = None
        self._cached_scores: _UpdatedScores | None = None
        self._executor = ThreadPoolExecutor(1)
        self._background_refit: Future[None] | None = None
        self.prediction_hits: dict[PreferenceLabel, bool] = {}
        self.is_stopped = False
        self._publish_labels()

    def collect_labels(
        self, new_indices: range, pool_indices: range, clip_paths: Sequence[Path | None], target_count: float
    ) -> None:
        """Query the judge until the log has `target_count` labels, no unqueried pair is left, or the judge stops.

        Unless it stops, the judge may then undo the last label, and is queried about that pair again.

        Args:
            new_indices: The episodes of which each pair has at least one. They are the end of `pool_indices`.
            pool_indices: All episodes that may be compared, as indices into the log's demos.
            clip_paths: For each episode of the log's demos, its video file or None.
            target_count: The total number of labels to reach, existing labels and skips included. May be infinite.

        Raises:
            TrexError: The judge or a fit failed. All labels so far are on disk.
        """
        self._get_current_fit()
        repeated_pair: tuple[int, int] | None = None
        has_queried = False
        while not self.is_stopped:
            labels = self._log.labels
            candidates = np.empty((0, 2), int)
            if len(labels) < target_count:
                candidates = sample_candidate_pairs(new_indices, pool_indices, labels, self._rng, self._config)
            if len(candidates):
                command = self._query_judge(candidates, repeated_pair, clip_paths)
                has_queried = True
            elif not has_queried or (command := self._judge.review_last_label()) is None:
                break
            repeated_pair = None
            self.is_stopped = command is JudgeCommand.STOP
            if command is JudgeCommand.UNDO and labels:
                repeated_pair = labels[-1].pair
                self._log.remove_label(labels[-1])
            self._publish_labels()
            if self._judge.is_interactive:
                self._refit_if_due()  # also before a review
        self._log.synchronise_file()
        self._publish_labels()

    def fit_reward(self) -> Reward:
        """Fit the reward to all labels and episodes, unless the latest fit used them all.

        Returns:
            The reward.

        Raises:
            TrexError: The fit failed.
        """
        return self._get_current_fit().posterior.reward

    def close(self) -> None:
        """Cancel any queued background refit, without waiting for one that is running."""
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _query_judge(
        self, candidates: np.ndarray, repeated_pair: tuple[int, int] | None, clip_paths: Sequence[Path | None]
    ) -> JudgeCommand | None:
        """Query `repeated_pair` or else the best candidate. Record the response if it is a label, or return it."""
        labels = self._log.labels
        self._refit_if_due()
        scores = self._compute_score_posterior(labels)
        # The order is random, so that a judge's bias towards one side cannot favour the newer episodes.
        first, second = repeated_pair or self._rng.permutation(select_query_pair(scores, candidates, labels)).tolist()
        response = self._judge.compare(
            self._make_query_episode(first, clip_paths[first]), self._make_query_episode(second, clip_paths[second])
        )
        if isinstance(response, JudgeCommand):
            return response
        self._record_label(PreferenceLabel(first, second, response), scores)
        return None

    def _publish_labels(self) -> None:
        labels, last_label = self._log.labels, None
        if labels:
            ids = [self._log.demos.ids[index] for index in labels[-1].pair]
            last_label = {"ids": ids, "outcome": labels[-1].outcome}
        skip_count = sum(label.outcome is None for label in labels)
        self._judge.update_status(label_count=len(labels), skip_count=skip_count, last_label=last_label)

    def _record_label(self, label: PreferenceLabel, scores_before_label: ScorePosterior) -> None:
        self._log.append_label(label)
        if label.outcome in (0, 1):
            predicts_second = scores_before_label.predict_preferences(np.array([label.pair])).mean() > 0.5
            self.prediction_hits[label] = bool(predicts_second == label.outcome)

    def _make_query_episode(self, index: int, clip_path: Path | None) -> QueryEpisode:
        demos = self._log.demos
        observations = trees.map_tree(np.copy, demos.episode(index))  # a user's function may modify its arguments
        return QueryEpisode(demos.ids[index], Episode(observations, bool(demos.get_terminated()[index])), clip_path)

    def _compute_score_posterior(self, labels: tuple[PreferenceLabel, ...]) -> ScorePosterior:
        """Update the latest fit's score posterior with the labels that the fit did not use."""
        fit = self._latest_fit  # read once, because the background thread may replace it
        assert fit is not None
        cached = self._cached_scores
        if cached and cached.fit is fit and cached.labels == labels[:-1]:
            scores, pending_labels = cached.scores, labels[-1:]
        else:
            fitted_labels = set(fit.labels)
            scores = ScorePosterior(fit.posterior.score_draws, self._config, fit.posterior.reward.report.beats_chance)
            pending_labels = tuple(label for label in labels if label not in fitted_labels)
        for label in pending_labels:
            scores = scores.condition_on(label)
        self._cached_scores = _UpdatedScores(fit, labels, scores)
        return scores

    def _refit_if_due(self) -> None:
        if self._judge.is_interactive:
            if self._background_refit is None or self._background_refit.done():
                self._wait_for_background_refit()
                self._background_refit = self._executor.submit(self._refit_after_delay)
            return
        assert self._latest_fit is not None
        fitted_count = len(self._latest_fit.labels)
        interval = max(self._config.min_refit_interval, self._config.refit_growth_fraction * fitted_count)
        if len(self._log.labels) - fitted_count >= interval:
            self._refit_until_current()

    def _get_current_fit(self) -> _Fit:
        """Return a fit that used all labels and episodes, refitting if the latest did not."""
        self._wait_for_background_refit()
        return self._refit_until_current()

    def _wait_for_background_refit(self) -> None:
        if self._background_refit:
            self._background_refit.result()  # re-raises the fit's exception

    def _refit_after_delay(self) -> None:
        time.sleep(_BACKGROUND_REFIT_DELAY_SECONDS)
        self._refit_until_current()

    def _refit_until_current(self) -> _Fit:
        """Refit repeatedly, until the log has not changed during a fit."""
        while True:
            fit, labels, demos = self._latest_fit, self._log.labels, self._log.demos
            if fit and fit.labels == labels and fit.episode_count == len(demos):
                return fit
            labelled_demos = add_labels_to_ranking(demos, labels).replace(returns=None)
            posterior = self._fit_posterior(labelled_demos)
            self._latest_fit = _Fit(posterior, labels, len(demos))
            self._judge.update_status(quality=assess_reward_quality(posterior.reward, labels, self._config))
