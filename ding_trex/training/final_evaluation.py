"""The closing evaluation of a run: the mean true return, with a 95% Student's t confidence interval."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from ding_trex.compat.envs import get_episode_return
from ding_trex.compat.episode_limit import CUT_KEY
from ding_trex.compat.evaluator_envs import EvaluatorEnvs
from ding_trex.rollout import sample_episode_seeds

_TARGET_EPISODE_COUNT = 100
_MAX_STEP_FRACTION = 0.1  # of the training steps; no batch of additional episodes starts that is expected to exceed it


@dataclass
class FinalEvaluation:
    """The final policy's episodes.

    Attributes:
        returns: The true return of each episode.
        cut_count: The number of episodes that were cut at `env.max_rollout_steps`.
    """

    returns: list[float] = field(default_factory=list)
    cut_count: int = 0

    @property
    def mean_return(self) -> float:
        """The mean true return, or NaN if there are no episodes."""
        return float(np.mean(self.returns)) if self.returns else math.nan


def compute_mean_interval(scores: Sequence[float]) -> tuple[float, float] | None:
    """Compute the 95% Student's t confidence interval of a mean.

    Args:
        scores: The scores of independent episodes.

    Returns:
        The lower and the upper bound, or None if there are fewer than two scores.
    """
    if len(scores) < 2:
        return None
    half_width = stdtrit(len(scores) - 1, 0.975) * np.std(scores, ddof=1) / np.sqrt(len(scores))
    return float(np.mean(scores) - half_width), float(np.mean(scores) + half_width)


def evaluate_final_policy(envs: EvaluatorEnvs, seed: int, training_steps: int) -> FinalEvaluation:
    """Run `n_evaluator_episode` episodes, and more, up to 100, while they cost little beside the training.

    Args:
        envs: The evaluator's environments and policy.
        seed: The seed from which the episodes' distinct seeds are sampled.
        training_steps: The number of environment steps that the run has trained for.

    Returns:
        The episodes' results.
    """
    min_count = envs.default_episode_count
    seeds = sample_episode_seeds(np.random.default_rng(seed), max(min_count, _TARGET_EPISODE_COUNT))
    batches = [*itertools.batched(seeds[:min_count], envs.env_num), *itertools.batched(seeds[min_count:], envs.env_num)]
    evaluation = FinalEvaluation()
    total_steps = 0
    for batch_seeds in batches:
        episode_count = len(evaluation.returns)
        if episode_count >= min_count:
            expected_steps = total_steps * (episode_count + len(batch_seeds)) / episode_count
            if expected_steps > _MAX_STEP_FRACTION * training_steps:
                break
        final_infos, step_count = envs.run_episodes(batch_seeds)
        total_steps += step_count
        evaluation.returns += map(get_episode_return, final_infos)
        evaluation.cut_count += sum(CUT_KEY in info for info in final_infos)
    return evaluation
