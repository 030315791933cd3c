"""`fit`: options, kinds of observation, the choice of form, and reproducibility."""

import random

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

from ding_trex import Demos, TrexError, fit, load_demos, load_reward
from ding_trex.experiment.arms import shuffle_ranking
from tests.learning.fixtures import (
    PROBE_TRANSITIONS,
    QUICK_NETWORK_OPTIONS,
    REWARD_FORMS,
    compute_probe_rewards,
    make_random_walks,
)
from tests.reward.mock_gpu import Remote, mock_gpu
from tests.support import make_random_demos


@pytest.mark.parametrize("form", ["auto", "linear", "quadratic", "state"])
def test_fit_recovers_linear_step_reward(form):
    reward = fit(make_random_demos(60), reward_form=form, **QUICK_NETWORK_OPTIONS)
    assert spearmanr(compute_probe_rewards(reward), PROBE_TRANSITIONS[1, :, 0]).statistic > 0.9
    assert reward.report.held_out
    assert reward.report.beats_chance


@pytest.mark.parametrize("form", REWARD_FORMS)
def test_fit_is_invariant_to_episode_order_and_monotone_return_transform(form):
    demos = make_random_demos()
    order = np.argsort(-demos.returns)
    transformed = Demos.from_episodes([demos.episode(index) for index in order])
    transformed = transformed.with_returns(np.exp(demos.returns[order] / 9))
    expected, actual, other_seed = (
        compute_probe_rewards(fit(source, seed, reward_form=form, **QUICK_NETWORK_OPTIONS))
        for source, seed in ((demos, 0), (transformed, 0), (demos, 1))
    )
    np.testing.assert_array_equal(actual, expected)
    assert form != "state" or not np.array_equal(other_seed, expected)


def test_fit_and_load_preserve_global_random_state():
    def get_random_states():
        _, keys, index, *_ = np.random.get_state()
        return torch.get_rng_state().tolist(), keys.tolist(), index, random.getstate()

    expected = get_random_states()
    fit(make_random_demos(), reward_form="state", **QUICK_NETWORK_OPTIONS).save("reward")
    load_reward("reward")
    assert get_random_states() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(num_snipets=5), "unknown reward_model key `num_snipets`. Did you mean `num_snippets`"),
        (dict(learning_rate=-1), "`learning_rate` cannot be -1"),
        (dict(learning_rate=float("nan")), "`learning_rate`"),
        (dict(num_snippets=2.5), "`num_snippets` cannot be 2.5"),
        (dict(num_snippets=True), "`num_snippets`"),
        (dict(num_snippets=10**12), "`num_snippets`"),
        (dict(num_snippets=0), "both 0"),
        (dict(min_snippet_length=9, max_snippet_length=3), "exceeds `max_snippet_length`"),
        (dict(reward_form="best"), "`reward_form` cannot be 'best'"),
        (dict(mask=[(0, 1, 0, 1)]), "not images"),
        (dict(seed=-1), "`seed`"),
        (dict(reward_form="state", learning_rate=1e30), "diverged"),
    ],
)
def test_fit_invalid_option_error(options, message):
    with pytest.raises(TrexError, match=message):
        fit(make_random_demos(), **options)


def test_fit_formula_form_with_image_network_error():
    with pytest.raises(TrexError, match=r"reward_form='linear' has no network.*image.*'auto' or 'state'"):
        fit(load_demos(np.zeros((2, 3, 1, 12, 12), np.uint8), [0, 1]), reward_form="linear", network="a:b")


def test_report_warns_of_chance_accuracy_on_random_ranking():
    report = fit(shuffle_ranking(make_random_demos(100), 0), reward_form="state", **QUICK_NETWORK_OPTIONS).report
    assert "no better than chance" in report.warnings()[0]


@pytest.mark.parametrize(
    "encode",
    [
        lambda states: states,
        lambda states: np.stack([states == 2, states == 0], 1).astype(np.int16),
        lambda states: np.stack([states == 2, 0 * states], 1).astype(np.float64),
        lambda states: {"is": {"two": states == 2}, "noise": np.cos(np.arange(2 * len(states))).reshape(-1, 2)},
    ],
    ids=["discrete", "integers", "float64", "dict"],
)
def test_fit_finds_rewarded_state_in_each_observation_encoding(encode):
    rng = np.random.default_rng(0)
    episodes = [rng.integers(0, 5, rng.integers(1, 20)) for _ in range(40)]
    demos = load_demos(list(map(encode, episodes)), [np.sum(states[1:] == 2) for states in episodes])
    fit(demos, **QUICK_NETWORK_OPTIONS).save("reward")
    states = encode(np.arange(5))
    assert load_reward("reward")(states, states, False).argmax() == 2


@pytest.mark.parametrize("channels_last", [True, False])
def test_image_reward_ranks_by_content_and_ignores_masked_pixels(channels_last):
    rng, quality = np.random.default_rng(0), np.arange(24)
    frames = rng.integers(0, 30, (24, 6, 12, 14, 3), dtype=np.uint8)
    frames[:, :, :2] = frames[:, :, 6:9] = 10 * quality[:, None, None, None, None]
    masked = frames.copy()
    masked[:, :, :2] = 0
    frames, masked = (array if channels_last else np.moveaxis(array, -1, 2) for array in (frames, masked))
    options = dict(num_snippets=64, update_per_collect=3, learning_rate=1e-3, ensemble_size=2, mask=[(0, 2, 0, 14)])
    reward = fit(load_demos(frames, quality), reward_form="state", **options)
    assert reward.report.accuracy > 0.9
    np.testing.assert_array_equal(reward.score(load_demos(frames)), reward.score(load_demos(masked)))


def test_auto_form_learns_constant_when_ranked_by_length():
    demos = make_random_demos(40)
    reward = fit(demos.with_returns(demos.lengths))
    assert reward.report.form == "terms"
    np.testing.assert_allclose(reward(*PROBE_TRANSITIONS, False), 1, atol=0.1)


def test_auto_form_adds_network_for_feature_interaction():
    rng = np.random.default_rng(0)
    episodes = [rng.normal(rng.normal(size=3), 0.1, (6, 3)) for _ in range(300)]
    reward = fit(load_demos(episodes, [rows.prod(1).sum() for rows in episodes]), **QUICK_NETWORK_OPTIONS)
    assert reward.report.form == "terms and network"
    assert "neural network" in reward.explain()
    reward.save("reward")
    np.testing.assert_array_equal(load_reward("reward").score(load_demos(episodes)), reward.score(load_demos(episodes)))


@pytest.mark.parametrize("form", ["auto", "state"])
def test_fit_on_mock_gpu_matches_cpu(form):
    demos, options = make_random_demos(), {**QUICK_NETWORK_OPTIONS, "reward_form": form, "update_per_collect": 1}
    with mock_gpu():
        reward = fit(demos, cuda=True, **options)
        assert [isinstance(network.module.spread, Remote) for network in reward.components[1:]] == [True] * (
            form == "state"
        )
        rewards, scores = compute_probe_rewards(reward), reward.score(demos)
        reward.save("reward")
        expected = fit(demos, cuda=False, **options)
    np.testing.assert_allclose(rewards, compute_probe_rewards(expected), atol=1e-4)
    np.testing.assert_allclose(scores, expected.score(demos), atol=1e-3)
    np.testing.assert_allclose(compute_probe_rewards(load_reward("reward")), rewards, atol=1e-5)


def test_fit_and_reward_keep_float64_positions_with_large_offset():
    def compute_true_reward(obs):
        return -np.linalg.norm(obs[..., :2] - obs[..., 2:4], axis=-1) + 0.5 * obs[..., 4]

    episodes, new_episodes = make_random_walks(0, 40), make_random_walks(1, 20)
    offset = np.array([5_800_000.0] * 5 + [0])
    fit(load_demos(episodes + offset, compute_true_reward(episodes[:, 1:]).sum(axis=1))).save("reward")
    reward, obs = load_reward("reward"), new_episodes.reshape(-1, 6)
    assert np.corrcoef(reward(obs + offset, obs + offset, False), compute_true_reward(obs))[0, 1] > 0.97
    true_returns = compute_true_reward(new_episodes[:, 1:]).sum(axis=1)
    assert np.corrcoef(reward.score(load_demos(new_episodes + offset)), true_returns)[0, 1] > 0.97
    assert "needs float64" in reward.report.notes[0]
