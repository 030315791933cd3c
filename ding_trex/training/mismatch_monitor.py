"""Comparison of a run's first steps with its demos."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ding_trex import trees
from ding_trex.collect.envs.vector import VectorStep
from ding_trex.errors import TrexError
from ding_trex.reward.layout import ObservationLayout
from ding_trex.subsampling import subsample_indices
from ding_trex.training.mismatch_detection import TransitionSample, find_mismatches, get_sample_size, get_space_bounds

_MAX_REPORTED_MISMATCHES = 5


class MismatchMonitor:
    """Sample a run's first steps, and compare them with the demos before the first update.

    If the sample is incomplete by then, the comparison is repeated once it is complete.

    Args:
        source_name: The paths of the demos or of the saved reward, for messages.
        demo_sample: Transitions from the demos.
        layout: The layout of the observations that the reward reads.
        observation_space: The environment's gym or gymnasium space.
        feature_names: The name of each feature.
        ignored_indices: The features to exclude from the comparison.
    """

    def __init__(
        self,
        source_name: str,
        demo_sample: TransitionSample,
        layout: ObservationLayout,
        observation_space: Any,
        feature_names: Sequence[str],
        ignored_indices: Sequence[int],
    ) -> None:
        feature_count = demo_sample.obs.shape[1]
        self._source_name = source_name
        self._layout = layout
        self._columns = np.delete(np.arange(feature_count), ignored_indices)
        indices = self._columns.tolist()
        self._labels = None if layout.kind == "image" else [f"`{feature_names[index]}`" for index in indices]
        self._demo_sample = demo_sample.select_columns(self._columns)
        self._bounds = get_space_bounds(layout.select_inputs(observation_space), feature_count)[:, self._columns]
        self._remaining_steps = get_sample_size(layout)
        self._envs_in_episode: set[int] = set()
        self._env_samples: list[TransitionSample] = []
        self._has_compared = False

    def add_steps(self, env_ids: np.ndarray, obs: trees.Tree, step: VectorStep) -> None:
        """Add steps to the sample, unless it is complete.

        Args:
            env_ids: The environment index of each step, in the order of the steps, shape (n,).
            obs: The observation before each step, with n rows.
            step: The result of each step, with n rows.
        """
        if not self._remaining_steps:
            return
        start_rows = self._find_episode_starts(env_ids, step.done)
        start_rows = start_rows[subsample_indices(len(start_rows), self._remaining_steps)]
        rows = subsample_indices(len(env_ids), self._remaining_steps)
        sample = TransitionSample.from_observations(
            self._layout, trees.take(obs, start_rows), trees.take(obs, rows), trees.take(step.next_obs, rows)
        )
        self._env_samples.append(sample.select_columns(self._columns))
        self._remaining_steps -= len(rows)

    def require_match(self) -> None:
        """Compare the sample with the demos, if a comparison is due.

        Raises:
            TrexError: The demos do not match the environment. The message names the features.
        """
        is_complete = not self._remaining_steps
        if not self._env_samples or (self._has_compared and not is_complete):
            return
        env_sample = TransitionSample(*map(np.concatenate, zip(*self._env_samples, strict=True)))
        self._has_compared = True
        if is_complete:
            self._env_samples = []
        if not (mismatches := find_mismatches(self._demo_sample, env_sample, self._bounds, self._labels)):
            return
        lines = [
            f"{self._source_name}: the demos do not match the environment.",
            *mismatches[:_MAX_REPORTED_MISMATCHES],
        ]
        if len(mismatches) > _MAX_REPORTED_MISMATCHES:
            lines.append(f"and {len(mismatches) - _MAX_REPORTED_MISMATCHES} more")
        raise TrexError(
            "\n  ".join(lines) + "\nRecord them in this environment, with its features in the same order and units, "
            "and a row for every step. If they are valid, set reward_model.allow_mismatch=True."
        )

    def _find_episode_starts(self, env_ids: np.ndarray, done: np.ndarray) -> np.ndarray:
        start_rows = []
        for row, (env_id, is_done) in enumerate(zip(env_ids.tolist(), done.tolist(), strict=True)):
            if env_id not in self._envs_in_episode:
                start_rows.append(row)
            if is_done:
                self._envs_in_episode.discard(env_id)
            else:
                self._envs_in_episode.add(env_id)
        return np.array(start_rows, int)
