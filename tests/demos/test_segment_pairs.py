"""Judgements on pairs of segments."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from ding_trex.demos import load_demos
from ding_trex.errors import TrexError

PAIRS = np.random.default_rng(0).normal(size=(4, 2, 5, 3))
FIRST, SECOND = PAIRS[:, 0], PAIRS[:, 1]
LABELS = np.array([1, 0, 0.5, 1])
LABEL_ENCODINGS = [LABELS, [1, 0, -1, 1], np.stack([1 - LABELS, LABELS], axis=1), LABELS[:, None]]


def assert_labelled_pairs(demos):
    np.testing.assert_array_equal(demos.observations, PAIRS.reshape(-1, 3))
    assert (demos.ranking.pairs.tolist(), demos.ranking.tied.tolist()) == ([[0, 1], [3, 2], [6, 7]], [[4, 5]])
    assert demos.terminated.tolist() == [False] * 8
    assert demos.returns is None


@pytest.mark.parametrize("labels", LABEL_ENCODINGS)
def test_segment_pairs_with_external_labels(labels):
    np.save("segments.npy", PAIRS)
    np.savez("segments.npz", obs_1=FIRST, obs_2=SECOND)
    np.save("labels.npy", labels)
    Path("labels.pkl").write_bytes(pickle.dumps(np.asarray(labels).tolist()))
    assert_labelled_pairs(load_demos("segments.npy", "labels.npy"))
    assert_labelled_pairs(load_demos("segments.npz", "labels.pkl"))


@pytest.mark.parametrize("labels", LABEL_ENCODINGS)
@pytest.mark.parametrize(
    "arrays",
    [
        dict(segments=PAIRS),
        dict(obs_1=FIRST, obs_2=SECOND, action_1=FIRST, action_2=FIRST, reward_1=FIRST[..., 0]),
        dict(observations=FIRST, observations_2=SECOND, next_observations=FIRST, timestep_1=FIRST[..., 0]),
        dict(seg0=FIRST, seg1=SECOND),
        dict(left=FIRST, right=SECOND),
    ],
    ids=lambda arrays: next(iter(arrays)),
)
def test_segment_pairs_with_embedded_labels(arrays, labels):
    np.savez("pairs.npz", **arrays, labels=labels)
    assert_labelled_pairs(load_demos("pairs.npz"))


@pytest.mark.parametrize(
    "data",
    [
        list(zip(FIRST, SECOND, LABELS, strict=True)),
        [dict(segment_a=a, segment_b=b, preference=label) for a, b, label in zip(FIRST, SECOND, LABELS, strict=True)],
    ],
)
def test_pickled_list_of_segment_pairs(data):
    Path("pairs.pkl").write_bytes(pickle.dumps(data))
    assert_labelled_pairs(load_demos("pairs.pkl"))


def test_chosen_and_rejected_segments_without_labels():
    np.savez("pairs.npz", chosen_obs=FIRST, rejected_obs=SECOND)
    demos = load_demos("pairs.npz")
    np.testing.assert_array_equal(demos.episode(demos.ranking.pairs[0, 1]), FIRST[0])


@pytest.mark.parametrize(
    ("segments", "labels", "message"),
    [
        (PAIRS, [1, 2, 1, 2], "pair 1 has the label 2"),
        (PAIRS, [1, -1, 1, 1], "-1 may be a tie or the first"),
        (PAIRS, [1, 0, 1], "3 labels for 4 pairs"),
        (PAIRS[..., 0], LABELS, "pairs of segments, or episodes of two rows"),
        (FIRST, np.eye(2)[[0, 1, 1, 0]], "one-hot labels, or episodes 0 and 1"),
    ],
)
def test_ambiguous_labels_error(segments, labels, message):
    np.save("segments.npy", segments)
    with pytest.raises(TrexError, match=message):
        load_demos("segments.npy", labels)
