"""Snippet sampling, the ranking loss and the batched scoring of snippets."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ding_trex.demos import ScoreRanking
from ding_trex.learning.network.loss import compute_ranking_loss
from ding_trex.learning.network.snippets import sample_snippets
from ding_trex.learning.network.trainer import NetworkTrainer, compute_range_union
from ding_trex.learning.training_data import TrainingData
from ding_trex.reward.networks import build_network
from ding_trex.reward.options import FitOptions
from tests.support import make_random_demos

SEEDS = st.integers(0, 1000)


@given(st.lists(st.integers(1, 60), min_size=2, max_size=8), st.integers(1, 20), st.integers(0, 30), SEEDS)
def test_sample_snippets_satisfies_length_and_start_constraints(step_counts, min_length, length_range, seed):
    step_counts, ranking = np.array(step_counts), ScoreRanking(range(len(step_counts)))
    options = FitOptions(
        num_snippets=50, num_trajs=10, min_snippet_length=min_length, max_snippet_length=min_length + length_range
    )
    snippets = sample_snippets(step_counts, ranking, options, np.random.default_rng(seed))
    assert len(snippets) == 60
    for index, (pair, start, stop) in enumerate(zip(snippets.episodes, snippets.start, snippets.stop, strict=True)):
        assert pair[0] < pair[1]
        assert snippets.stride[index] in ([1] if index < 50 else [3, 4, 5, 6])
        if index >= 50 or step_counts[pair].min() < min_length:
            assert (start.tolist(), stop.tolist()) == ([0, 0], step_counts[pair].tolist())
        else:
            assert 0 <= start[0] <= start[1]
            assert (stop <= step_counts[pair]).all()
            assert min_length <= stop[0] - start[0] == stop[1] - start[1] <= min_length + length_range


def test_sample_snippets_limits_length_only_for_pairs_with_short_episode():
    snippets = sample_snippets(
        np.array([35, 200, 200]), ScoreRanking([0, 1, 2]), FitOptions(), np.random.default_rng(0)
    )
    lengths, with_short = (snippets.stop - snippets.start)[:, 0], (snippets.episodes == 0).any(axis=1)
    assert (lengths[with_short].max(), lengths[~with_short].max()) == (35, 100)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 10)), min_size=1, max_size=10))
def test_range_union_matches_set_union(ranges):
    start, length = np.array(ranges).T
    assert compute_range_union(start, start + length).tolist() == sorted(
        {first + offset for first, size in ranges for offset in range(size)}
    )


@given(SEEDS)
def test_ranking_loss_equals_softmax_cross_entropy(seed):
    scores = 30 * torch.randn(2, 9, 2, generator=torch.Generator().manual_seed(seed))
    weights = torch.tensor([[1.0] * 9, [1.0] * 4 + [0.0] * 5])
    expected = [
        torch.nn.functional.cross_entropy(logits, torch.ones(len(logits)).long())
        for logits in (scores[0], scores[1, :4])
    ]
    torch.testing.assert_close(compute_ranking_loss(scores, weights), torch.stack(expected))


@pytest.mark.parametrize(("max_steps", "repeats", "tolerance"), [(4096, 1, 1e-4), (50, 600, 0.1)])
def test_sum_over_ranges_is_exact_or_unbiased(max_steps, repeats, tolerance, monkeypatch):
    monkeypatch.setattr("ding_trex.learning.network.trainer._MAX_EVALUATED_STEPS", {"vector": max_steps})
    demos, rng = make_random_demos(), np.random.default_rng(0)
    data = TrainingData(demos, 0, FitOptions(), hold_out=True)
    trainer = NetworkTrainer(data, build_network, "raw")
    start = rng.integers(0, 150, (6, 2))
    stop = start + rng.integers(1, 30, (6, 2))
    step_rewards = trainer.module(trainer.component.encode(data.transitions.get_next_obs(np.arange(200))))
    expected = torch.stack(
        [step_rewards[:, low:high].sum(1) for low, high in zip(start.flat, stop.flat, strict=True)], 1
    )
    actual = torch.stack([trainer.sum_over_ranges(start, stop) for _ in range(repeats)]).mean(0)
    torch.testing.assert_close(actual.flatten(1), expected, atol=tolerance, rtol=0)
