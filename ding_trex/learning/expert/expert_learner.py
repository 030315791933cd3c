"""`ExpertLearner`, which adds what successful episodes show to the reward from a ranking, if there is one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from ding_trex.errors import TrexError
from ding_trex.learning.expert.config import ExpertConfig
from ding_trex.learning.expert.progress_fit import ProgressFit, find_varying_features, fit_progress, fit_scaler
from ding_trex.learning.expert.similarity_fit import fit_similarity_terms
from ding_trex.learning.expert.successes import find_sparse_successes, find_timed_successes
from ding_trex.learning.training_data import TrainingData
from ding_trex.reward.formula import Formula, FormulaTerm
from ding_trex.reward.model import Reward
from ding_trex.reward.pursuit import compute_demo_gain
from ding_trex.reward.report import PROGRESS_FORM, SIGNIFICANCE_LEVEL, SIMILARITY_FORM, FitReport
from ding_trex.reward.term_types import POTENTIAL

_MIN_EPISODES = 2  # for cross-validation


@dataclass(frozen=True)
class ExpertLearner:
    """Learns from episodes that do the task well.

    Attributes:
        config: The modelling constants.
        infers_successes: Whether progress is also added for successes that only a ranking shows.
    """

    config: ExpertConfig = field(default_factory=ExpertConfig)
    infers_successes: bool = True

    def fit(self, data: TrainingData, is_expert: np.ndarray, ranked_reward: Reward | None) -> Reward:
        """Fit progress to expert episodes or, if they have no goal, similarity to their states.

        Args:
            data: All episodes. The others are taken to be worse than the experts'.
            is_expert: (episodes,), in the order of `data`.
            ranked_reward: The reward that was fitted to the preferences in `data`, if it has any.

        Returns:
            The reward. It includes `ranked_reward` if that is significant or has the user's terms.

        Raises:
            TrexError: The observations are images without features, there are too few expert episodes, no feature
                varies, or an option needs preferences and there are none.
        """
        if data.options.reward_form == "state" and ranked_reward is None:
            raise TrexError("reward_form='state' needs preferences, and ranking='expert' gives none. Remove the form.")
        if data.layout.kind == "image":
            raise TrexError("ranking='expert' needs features, and these observations are images. Set `features`.")
        if ranked_reward is None and data.given_terms.estimated:
            raise TrexError("ranking='expert' has no preferences to estimate a weight from. Give each term a `weight`.")
        if not (fit := self._fit_progress(data, is_expert)):
            raise TrexError(
                f"ranking='expert' needs at least {_MIN_EPISODES} episodes in which a feature changes. Add episodes, "
                "or check `columns` and `ignore`."
            )
        base = _select_base_reward(data, ranked_reward)
        if self._has_goal(fit):
            return _add_progress(base, fit, int(is_expert.sum()))
        expert_episodes, config = _get_episodes(data, is_expert), self.config
        columns = find_varying_features(np.concatenate(expert_episodes), data.ignored, config)
        terms = fit_similarity_terms(
            [rows[:, columns] for rows in expert_episodes],
            [rows[:, columns] for rows in _get_episodes(data, ~is_expert)],
            [data.feature_map.names[column] for column in columns],
            rng=data.rng,
            config=config,
        )
        note = (
            f"the {is_expert.sum()} expert episodes have no common goal (held-out accuracy on the order of their "
            f"steps: {fit.accuracy:.2f}, efficiency: {fit.efficiency:.2f}), so the reward is similarity to their states"
        )
        if is_expert.all():
            note += ". All features have equal weight. A run with these `demos` refits the weights in rounds"
        return _extend_report(_add_terms(base, terms), SIMILARITY_FORM, note)

    def add_progress_if_needed(self, data: TrainingData, reward: Reward) -> Reward:
        """Add progress if the ranking shows successes, and its reward alone gives no gradient towards them.

        Args:
            data: The ranked demos.
            reward: The reward that was fitted to their ranking.

        Returns:
            The reward with a progress component, or else `reward` itself.
        """
        if not self.infers_successes or data.layout.kind == "image":
            return reward
        is_success, is_failure = find_timed_successes(data, reward, self.config), np.zeros(len(data.order), bool)
        if not is_success.any():
            is_success, is_failure = find_sparse_successes(data.ranking, self.config)
        # Any feature that differs separates successes from tied failures, so the terms of such a ranking are arbitrary.
        intermediate_count = np.sum(~is_success & ~is_failure)
        is_binary = is_failure.any() and intermediate_count < is_success.sum() and len(data.ranking.sources) == 1
        if is_failure.any() and not is_binary and any(term.type is POTENTIAL for term in reward.formula.terms):
            return reward
        fit = self._fit_progress(data, is_success)
        if not (fit and self._has_goal(fit)):
            return reward
        if is_failure.any() and not self._separates_final_states(data, fit, is_failure):
            return reward
        return _add_progress(_select_base_reward(data, reward, ignores_terms=is_binary), fit, int(is_success.sum()))

    def _fit_progress(self, data: TrainingData, is_success: np.ndarray) -> ProgressFit | None:
        """Return None if there are too few episodes, or no feature varies."""
        if is_success.sum() < _MIN_EPISODES:
            return None
        episodes = _get_episodes(data, is_success)
        rows, excluded = np.concatenate(episodes), {*data.ignored, *data.feature_map.step_features}
        if not len(find_varying_features(rows, excluded, self.config)):
            return None
        scaler = fit_scaler(rows, excluded, self.config)
        terminates = bool(data.transitions.terminated[is_success].mean() > 0.5)
        member_count = data.options.ensemble_size
        fit = fit_progress(episodes, scaler, terminates=terminates, member_count=member_count, config=self.config)
        # With a `goal_bound`, any route across it succeeds, and following the demos would exclude faster ones.
        has_recorded_termination = not data.is_termination_inferred[is_success].all()
        has_goal_bound = fit.component.goal_bound is not None and has_recorded_termination
        suits_pursuit = not has_goal_bound and compute_demo_gain(fit.component.paths) >= self.config.min_pursuit_gain
        return fit._replace(component=replace(fit.component, suits_pursuit=suits_pursuit))

    def _has_goal(self, fit: ProgressFit) -> bool:
        return fit.accuracy >= self.config.min_goal_accuracy or fit.efficiency >= self.config.min_goal_efficiency

    def _separates_final_states(self, data: TrainingData, fit: ProgressFit, is_failure: np.ndarray) -> bool:
        """Test whether held-out successes end with more progress than the failures (Mann-Whitney U test)."""
        from scipy.stats import mannwhitneyu  # slow to import

        final_states = data.transitions.get_final_nonterminal_obs()[is_failure]
        failure_progress = fit.component.compute_progress(final_states)
        result = mannwhitneyu(fit.final_progress, failure_progress, alternative="greater")
        auc = result.statistic / (len(fit.final_progress) * len(failure_progress))
        return bool(result.pvalue <= SIGNIFICANCE_LEVEL and auc >= self.config.min_final_state_auc)


def _get_episodes(data: TrainingData, mask: np.ndarray) -> list[np.ndarray]:
    """Return the float64 features of the selected episodes, each (observations, features)."""
    transitions = data.transitions
    steps = map(np.arange, transitions.starts[mask], transitions.ends[mask])
    return [np.vstack([transitions.get_obs(each), transitions.get_next_obs(each[-1:])], dtype=float) for each in steps]


def _select_base_reward(data: TrainingData, ranked_reward: Reward | None, *, ignores_terms: bool = False) -> Reward:
    """Return the ranking's reward unless it is noise or ignored, and otherwise only the user's weighted terms."""
    if ranked_reward and ((ranked_reward.report.beats_chance and not ignores_terms) or data.given_terms.estimated):
        return ranked_reward
    terms = data.given_terms.fixed
    formula = Formula(terms, data.feature_map.names, np.zeros((data.options.ensemble_size, len(terms))))
    report = ranked_reward.report if ranked_reward else FitReport.create_unfitted("", len(data.order))
    return data.build_reward("", (formula,), replace(report, seed=data.seed), [])


def _add_progress(base: Reward, fit: ProgressFit, episode_count: int) -> Reward:
    component = replace(fit.component, weight=fit.component.weight / base.scale)
    note = (
        f"progress is fitted to {episode_count} successful episodes. Held-out accuracy on the order of their steps: "
        f"{fit.accuracy:.2f}, efficiency: {fit.efficiency:.2f}"
    )
    return _extend_report(replace(base, components=(*base.components, component)), PROGRESS_FORM, note)


def _add_terms(base: Reward, terms: Sequence[FormulaTerm]) -> Reward:
    formula = cast(Formula, base.components[0])
    all_terms = [*formula.terms, *(replace(term, weight=float(term.weight / base.scale)) for term in terms)]
    deviations = np.pad(formula.deviations, ((0, 0), (0, len(terms))))
    extended = Formula(all_terms, formula.feature_names, deviations, formula.control_cost_importance)
    return replace(base, components=(extended, *base.components[1:]))


def _extend_report(reward: Reward, form: str, note: str) -> Reward:
    report = reward.report
    form = f"{report.form} and {form}" if report.form else form
    return replace(reward, report=replace(report, form=form, notes=[*report.notes, note]))
