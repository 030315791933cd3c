"""The inputs of a fit: observations and their ranking. Returns are not among them."""

import dataclasses
import zlib
from collections.abc import Callable
from typing import cast

import numpy as np

from ding_trex import trees
from ding_trex.demos import Demos, PairRanking, select_features
from ding_trex.errors import TrexError
from ding_trex.features.frames import find_image_paths
from ding_trex.learning.cross_validation import CrossValidation
from ding_trex.learning.duplicates import find_first_copies, merge_duplicate_ranks
from ding_trex.learning.given_terms import GivenTerms
from ding_trex.learning.image_features import (
    extract_features,
    find_unidentified_features,
    illustrate_formula,
    select_extractor,
)
from ding_trex.reward.component import RewardComponent
from ding_trex.reward.coverage import Coverage
from ding_trex.reward.formula import Formula
from ding_trex.reward.layout import ObservationLayout
from ding_trex.reward.model import Reward
from ding_trex.reward.options import FitOptions
from ding_trex.reward.outliers import impute_outliers
from ding_trex.reward.report import FitReport
from ding_trex.reward.term_file import TermSpec
from ding_trex.reward.transitions import Transitions

MAX_EPISODES = 50_000
_MAX_SAMPLE_STARTS = 64
_MAX_SAMPLE_STEPS = 1024
_NORMALISATION_STEPS = 8192
_RELATIVE_ROUNDING_ERROR = 1e-9
_MAX_FLOAT32_OFFSET = 1000  # the ratio of a feature's magnitude to its range, above which the fit uses float64


class TrainingData:
    """The preprocessed demos and the random state of one fit.

    Args:
        demos: The episodes. Without a ranking, there are no preferences.
        seed: A non-negative integer.
        options: The options of the fit.
        hold_out: Whether to cross-validate. Otherwise the reward's report is provisional.

    Attributes:
        order: The index in `demos` of each episode of `transitions` and `ranking`. The order depends on the episodes'
            content, so a fit is invariant to a permutation of the demos.
        is_termination_inferred: (episodes,), in that order: whether the source does not state how an episode ended.
        is_provisional: Whether the fit is one between preference queries.
        ignored: The indices of the features in `options.ignore`, and of the step features that are unidentified.
        layout: The structure of the features, which `feature_map` computes from the observations.
        notes: The messages for the report so far.

    Raises:
        TrexError: The seed is invalid, there are more than `MAX_EPISODES` episodes, or an option
            does not match the observations.
    """

    def __init__(self, demos: Demos, seed: int, options: FitOptions, *, hold_out: bool) -> None:
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise TrexError(f"`seed` cannot be {seed!r}. Give a non-negative integer.")
        if len(demos) > MAX_EPISODES:
            raise TrexError(
                f"the demos have {len(demos):,} episodes, and a fit takes at most {MAX_EPISODES:,}. "
                "Fit a random subset: a few thousand are nearly always enough."
            )
        self.seed, self.rng = int(seed), np.random.default_rng([seed, 1])
        self.is_provisional = not hold_out

        options = options.load_terms()
        demos = select_features(demos, options.feature_names)
        layout = ObservationLayout.from_observations(demos.observations)
        given_names = demos.feature_names if layout.kind == "vector" else None
        extractor_name = select_extractor(demos, options)
        self.options = options.model_copy(update={"feature_names": given_names, "features": extractor_name})
        self._has_images = bool(find_image_paths(demos.observations))
        demos, self.notes = impute_outliers(demos)
        self.feature_map, features = extract_features(demos, self.options, use_cache=self.is_provisional)
        self._demos, self._features = demos, features
        self.layout = self.feature_map.feature_layout
        self.ignored = options.get_ignored_indices(self.feature_map.names)

        ranking = demos.ranking or PairRanking([], len(demos))
        checksums = _compute_checksums(demos)
        self.order = np.lexsort((ranking.rank_scores, checksums, demos.lengths))
        first_copies = find_first_copies(demos, self.order, checksums)
        self.ranking = merge_duplicate_ranks(ranking.select(self.order), first_copies)
        if (distinct_count := len(np.unique(first_copies))) < len(demos):
            self.notes.append(f"only {distinct_count} of the {len(demos)} episodes are distinct: copies count once")
        dtype = self._choose_dtype(features)
        self._observation_transitions = Transitions(demos, layout, self.order, dtype)
        self.transitions = Transitions(features, self.layout, self.order, dtype)
        self.is_termination_inferred = demos.get_inferred_termination_mask()[self.order]
        self.ignored += find_unidentified_features(self.transitions, self.feature_map.step_features)
        self.given_terms = GivenTerms(cast(tuple[TermSpec, ...], options.terms), self.feature_map, self.transitions)
        self.notes += self.given_terms.notes
        self.cross_validation = CrossValidation(self.ranking, self.rng, hold_out=hold_out)
        self.encoder = self.feature_map.create_encoder()
        self.encoder.calibrate(self.transitions, self.ignored)

    def create_empty_formula(self) -> Formula:
        """Create the formula that is 0 everywhere.

        Returns:
            A formula with this fit's features and ensemble size.
        """
        return Formula.create_empty(self.options.ensemble_size, self.feature_map.names)

    def compute_reward_rms(self, evaluate: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]) -> float:
        """Measure the scale of a reward.

        Args:
            evaluate: Maps the features `obs` and `next_obs`, and `terminated`, to rewards of shape (members, steps).

        Returns:
            The root mean square of the mean reward on the demos' non-terminal steps or, if that is 0, on all steps.
        """
        obs, next_obs, terminated = self.transitions[self.transitions.subsample_steps(_NORMALISATION_STEPS)]
        rewards = evaluate(obs, next_obs, terminated).mean(axis=0, dtype=float)
        is_nonzero = np.abs(rewards) > _RELATIVE_ROUNDING_ERROR * np.abs(rewards).max()
        values = rewards[~terminated] if is_nonzero[~terminated].any() else rewards
        return float(np.sqrt(np.mean(values**2)))

    def build_reward(
        self, form: str, components: tuple[RewardComponent, ...], report: FitReport, losses: list[float]
    ) -> Reward:
        """Assemble a reward with its report and its coverage.

        Args:
            form: The value of `FitReport.form`.
            components: The formula, which may be empty, and then any network.
            report: The result of `assess_fit`.
            losses: A network's training loss in each epoch.

        Returns:
            The reward, with a scale of 1.
        """
        notes = list(self.notes)
        if (network_keys := ", ".join(self.options.explicit_network_keys)) and not (losses or self.is_provisional):
            notes.append(f"this reward_form has no network, so {network_keys} changed nothing. 'auto' trains one")
        report = dataclasses.replace(report, form=form, losses=losses, notes=notes, provisional=self.is_provisional)
        coverage = Coverage.from_transitions(self.transitions, self.encoder, self.feature_map.step_features)
        feature_map = illustrate_formula(self.feature_map, cast(Formula, components[0]), self._demos, self._features)
        return Reward(feature_map, report, self.encoder, components, coverage, sample=self._subsample_observations())

    def _choose_dtype(self, features: Demos) -> type[np.floating]:
        """Use float32, which is faster, unless a feature's offset would leave too few digits for its variation."""
        leaves = trees.get_leaves(features.observations).values()
        if self.layout.kind != "vector" or all(np.can_cast(leaf.dtype, np.float32) for leaf in leaves):
            return np.float32
        low, high = (
            np.hstack([reduce(leaf, axis=0).ravel() for leaf in leaves]).astype(float) for reduce in (np.min, np.max)
        )
        has_offset = np.abs(high) > _MAX_FLOAT32_OFFSET * (high - low)
        # A range that float64's own rounding explains is not variation.
        has_offset &= high - low > 1e-12 * np.abs(high)
        if not has_offset.any():
            return np.float32
        index = has_offset.argmax()
        self.notes.append(
            f"{self.feature_map.names[index]} varies by only {high[index] - low[index]:.3g} around {high[index]:.7g}, "
            "so the reward needs float64 observations. A DI-engine run has float32: subtract the offset for it"
        )
        return np.float64

    def _subsample_observations(self) -> dict[str, np.ndarray] | None:
        transitions = self._observation_transitions
        if transitions.layout.kind != "vector" or self._has_images:
            return None
        obs, next_obs, _ = transitions[transitions.subsample_steps(_MAX_SAMPLE_STEPS)]
        stride = 1 + (len(self.order) - 1) // _MAX_SAMPLE_STARTS
        return {"starts": transitions.get_obs(transitions.starts[::stride]), "obs": obs, "next_obs": next_obs}


def _compute_checksums(demos: Demos) -> np.ndarray:
    """Return a checksum of each episode's first and last observation."""
    checksums = []
    for index in range(len(demos)):
        leaves = trees.get_leaves(trees.take(demos.episode(index), [0, -1])).values()
        checksums.append(sum(zlib.crc32(np.ascontiguousarray(leaf, np.float32).data) for leaf in leaves))
    return np.array(checksums)
