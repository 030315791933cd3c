"""Function judges for the point task, and helpers for its runs with feedback rounds."""

import dataclasses
import itertools
from pathlib import Path

import numpy as np

from ding_trex import with_trex
from ding_trex.feedback.preference_log import PreferenceLabel
from ding_trex.training.rollout_runner import RolloutRunner
from tests.support import make_point_config

queried_pairs = []
queries_before_failure = None


def make_judge_config(policy_name, reward_override, **options):
    """Return a config pair for the point task, with `options` as `reward_model` keys."""
    main_config, create_config = make_point_config(policy_name, reward_override)
    main_config.policy.eval.evaluator.eval_freq = 10**6
    main_config.policy.learn.learning_rate = 0.01
    return with_trex(main_config, create_config, **options)


def policy_moves_right(run_directory):
    """Return whether the run's final policy ends three fresh episodes beyond x = 3."""
    episodes = RolloutRunner.from_run(Path(run_directory)).run(3)
    return all(episode.observations[-1, 0] > 3 for episode in episodes)


def read_label_rows(path):
    """Return the rows of a label file as lists of cells, without the header."""
    return [line.split(",") for line in Path(path).read_text().splitlines()[1:]]


def make_labels(scores, count):
    """Label `count` distinct random pairs by `scores`, or by coin flips if they are all equal."""
    rng = np.random.default_rng(0)
    pairs = rng.permutation(list(itertools.combinations(range(len(scores)), 2)))[:count].tolist()
    return [
        PreferenceLabel(first, second, float(scores[second] - scores[first] > rng.normal(0, 1e-9)))
        for first, second in pairs
    ]


def prefer_right(first, second):
    """Prefer the larger sum of x, and record the pair in `queried_pairs`."""
    if queries_before_failure is not None and len(queried_pairs) >= queries_before_failure:
        raise OSError("simulated judge failure")
    pair = (first, second)
    queried_pairs.append([dataclasses.replace(episode, observations=episode.observations.copy()) for episode in pair])
    first_score, second_score = (episode.observations[:, 0].sum() for episode in pair)
    first.observations[:] = 0  # would corrupt the run's episodes if the judge were not given a copy
    return first_score < second_score


def prefer_left(first, second):
    return 1 - prefer_right(first, second)


def skip_pair(first, second):
    return None


def tie_pair(first, second):
    return 0.5


def return_invalid_label(first, second):
    return "the second"
