import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding_trex.feedback.acquisition import ScorePosterior, sample_candidate_pairs, select_query_pair
from ding_trex.feedback.config import FeedbackConfig
from ding_trex.feedback.preference_log import PreferenceLabel


def measure_ranking_error(seed, *, active):
    """Return the fraction of misordered pairs after 20 noise-free labels of linear scores."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(30, 6))
    true_scores = features @ rng.normal(0, 5, 6)
    posterior = ScorePosterior(rng.normal(0, 5, (100, 6)) @ features.T)
    labels = []
    for _ in range(20):
        pairs = sample_candidate_pairs(range(30), range(30), labels, rng)
        first, second = select_query_pair(posterior, pairs, labels) if active else pairs[0]
        labels.append(PreferenceLabel(first, second, float(true_scores[second] > true_scores[first])))
        posterior = posterior.condition_on(labels[-1])
    scores = posterior.samples.mean(axis=0)
    return np.mean((scores[:, None] > scores) != (true_scores[:, None] > true_scores))


def test_active_queries_have_lower_ranking_error_than_random():
    active_error = np.mean([measure_ranking_error(seed, active=True) for seed in range(10)])
    random_error = np.mean([measure_ranking_error(seed, active=False) for seed in range(10)])
    assert active_error < 0.8 * random_error < 0.2


@pytest.mark.parametrize("outcome", [0, 0.5, 1])
def test_moment_matching_agrees_with_importance_weighting(outcome):
    rng = np.random.default_rng(0)
    prior = ScorePosterior(rng.normal(size=(20_000, 3)) @ rng.normal(size=(3, 4)) + [0, 1, 0, 0])
    probabilities = prior.predict_preferences(np.array([[0, 1]]))[:, 0]
    weights = probabilities**outcome * (1 - probabilities) ** (1 - outcome)
    samples = prior.condition_on(PreferenceLabel(0, 1, outcome)).samples
    assert samples.mean(axis=0) == pytest.approx(np.average(prior.samples, axis=0, weights=weights), abs=0.03)
    assert np.cov(samples.T) == pytest.approx(np.cov(prior.samples.T, aweights=weights), abs=0.06)


def test_mutual_information_is_zero_for_known_margins():
    zeros, uncertain_scores = np.zeros(200), np.random.default_rng(0).normal(0, 3, 200)
    posterior = ScorePosterior(np.column_stack([zeros, zeros + 30, zeros, uncertain_scores]))
    pairs = np.array([[0, 1], [0, 2], [0, 3]])
    assert posterior.compute_mutual_information(pairs)[:2] == pytest.approx(0, abs=1e-9)
    assert select_query_pair(posterior, pairs, []).tolist() == [0, 3]


def test_configured_label_noise_rate_bounds_probabilities_after_update():
    prior = ScorePosterior(np.array([[0.0, -50], [0, 50]]), FeedbackConfig(label_noise_rate=0.25))
    posterior = prior.condition_on(PreferenceLabel(0, 1, 0.5))
    assert posterior.predict_preferences(np.array([[0, 1]]))[:, 0] == pytest.approx([0.25, 0.75])


@given(st.integers(0, 3), st.integers(0, 4), st.integers(1, 5))
def test_candidate_pairs_cover_each_pair_with_new_episode_once(pool_start, old_count, new_count):
    rng = np.random.default_rng(0)
    pool_indices = range(pool_start, pool_start + old_count + new_count)
    new_indices = pool_indices[old_count:]
    labels = []
    while len(pairs := sample_candidate_pairs(new_indices, pool_indices, labels, rng)):
        labels.append(PreferenceLabel(*rng.permutation(pairs[0]), None))
    expected = [pair for pair in itertools.combinations(pool_indices, 2) if pair[1] in new_indices]
    assert sorted(tuple(sorted(label.pair)) for label in labels) == expected


def test_candidate_pairs_are_subsampled_for_million_episodes():
    indices = range(10**6)
    assert 900 <= len(sample_candidate_pairs(indices, indices, [], np.random.default_rng(0))) <= 1000


def test_validation_query_selects_confident_pair_until_significant():
    zeros, uncertain_scores = np.zeros(200), np.random.default_rng(0).normal(0, 3, 200)
    samples = np.column_stack([zeros, zeros + 30, uncertain_scores])

    def select_episode(label_count, is_significant):
        labels = [PreferenceLabel(1, 2, None)] * label_count
        posterior = ScorePosterior(samples, is_significant=is_significant)
        return select_query_pair(posterior, np.array([[0, 1], [0, 2]]), labels)[1]

    assert [select_episode(count, False) for count in (21, 24, 25, 26, 27)] == [2, 1, 2, 2, 1]
    assert select_episode(24, True) == 2
