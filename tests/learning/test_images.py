"""Rewards from images, with the built-in extractor and with the network."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from ding_trex import Demos, TrexError, fit, load_reward, trees
from ding_trex.features.frames import FrameFormat, find_image_paths
from ding_trex.features.image import ImageExtractor
from ding_trex.learning.fitting import fit_posterior
from ding_trex.learning.network import trainer
from ding_trex.learning.network.frame_store import FrameStore
from ding_trex.learning.training_data import TrainingData
from ding_trex.reward.networks import build_network
from ding_trex.reward.options import FitOptions
from tests.learning.image_tasks import (
    correlate_rewards,
    make_goal_episodes,
    make_pellet_episodes,
    rank_episodes,
    render_grids,
    stack_frames,
)
from tests.support import run_cli


@pytest.fixture(scope="module")
def goal_reward():
    return fit(rank_episodes(*make_goal_episodes()))


def test_default_fit_finds_distance_between_objects(goal_reward):
    assert goal_reward.options.features == "image"
    assert correlate_rewards(goal_reward, *make_goal_episodes(seed=1)) > 0.97
    names = {entry.name for entry in goal_reward.feature_map.illustrations}
    assert names >= {"x_141414", "y_141414", "x_3c8cdc", "y_3c8cdc"}


def test_default_fit_with_pixel_noise():
    def add_noise(frames, rewards):
        return (frames + np.random.default_rng(0).normal(0, 12, frames.shape)).clip(0, 255).astype(np.uint8), rewards

    reward = fit(rank_episodes(*add_noise(*make_goal_episodes())))
    assert correlate_rewards(reward, *add_noise(*make_goal_episodes(seed=1))) > 0.9


@pytest.mark.parametrize(
    "convert",
    [lambda grids: grids, lambda grids: grids * np.float32(7), lambda grids: stack_frames(render_grids(grids))],
    ids=["grid", "float grid", "stack of images"],
)
def test_default_fit_finds_collected_items(convert):
    (grids, rewards), (test_grids, test_rewards) = (make_pellet_episodes(seed=seed) for seed in (0, 1))
    reward = fit(rank_episodes(convert(grids), rewards))
    assert reward.options.features == "image"
    assert correlate_rewards(reward, convert(test_grids), test_rewards, window=13) > 0.95
    assert np.mean(reward.compute_demo_distance(convert(test_grids)[0]) > 1) < 0.2


def test_collected_items_are_not_rewarded_at_termination():
    grids, rewards = make_pellet_episodes()
    lengths = np.random.default_rng(0).integers(10, 40, len(grids))
    demos = Demos.from_episodes([grid[:length] for grid, length in zip(grids, lengths, strict=True)])
    returns = [values[: length - 1].sum() for values, length in zip(rewards, lengths, strict=True)]
    reward = fit(demos.replace(terminated=np.ones(len(grids), bool)).with_returns(returns))
    assert correlate_rewards(reward, *make_pellet_episodes(seed=1)) > 0.9


def test_dict_observation_keeps_vectors_and_masks_images():
    grids, rewards = make_pellet_episodes()
    frames, effort = render_grids(grids), np.random.default_rng(0).normal(size=(*grids.shape[:2], 1))
    rewards = rewards - 0.5 * effort[:, 1:, 0]
    frames[:, :, 0] = rewards.sum(axis=1).argsort().argsort()[:, None, None] * 8  # a displayed score
    effort[1, 5] = -999  # a missing value
    episodes = [dict(camera=images, effort=values) for images, values in zip(frames, effort, strict=True)]
    reward = fit(rank_episodes(episodes, rewards), mask=[(0, 1, 0, 35)])
    assert reward.feature_map.names[0] == "effort[0]"
    assert "effort[0] has 1 missing-value code" in reward.report.notes[0]
    assert all(name.startswith("camera_") for name in reward.feature_map.names[1:])
    obs, next_obs = (trees.take(episodes[0], rows) for rows in (slice(-1), slice(1, None)))
    learned = reward(obs, next_obs, False)
    assert np.corrcoef(learned, rewards[0])[0, 1] > 0.9
    frames[0, ::2, 0] = 255
    np.testing.assert_array_equal(reward(obs, next_obs, False), learned)


def test_image_reward_round_trips_with_illustrations(goal_reward):
    frames = make_goal_episodes(1, seed=1)[0][0]
    goal_reward.save("reward")
    Path("reward.toml").write_text(goal_reward.to_toml())
    copies = [load_reward("reward"), load_reward("reward.toml"), pickle.loads(pickle.dumps(goal_reward))]
    for copy in [*copies, type(goal_reward).from_state_dict(goal_reward.state_dict())]:
        floats = frames.astype(np.float32)  # as a run passes them
        np.testing.assert_allclose(copy(floats[:-1], floats[1:], False), goal_reward(frames[:-1], frames[1:], False))
        assert copy.feature_map.illustrations == goal_reward.feature_map.illustrations


def test_explain_command_outlines_features(goal_reward):
    goal_reward.save("reward")
    assert (
        "x_141414: the position of the colour #141414" in run_cli("explain", "reward", "--image", "features.png").stdout
    )
    assert (np.asarray(Image.open("features.png")) == (255, 0, 200)).all(axis=2).any()


def test_provisional_fits_reuse_features_only_for_equal_frames():
    grids, rewards = make_pellet_episodes(6, 10)
    first, second, other = (fit_posterior(rank_episodes(x, rewards)).reward for x in (grids, grids.copy(), 1 - grids))
    assert first.feature_map.extractor is second.feature_map.extractor is not other.feature_map.extractor


def test_mask_of_grid_that_stays_features_error():
    with pytest.raises(TrexError, match="`mask` does not apply to a small grid"):
        fit(rank_episodes(*make_pellet_episodes(4, 10)), features="numpy:sum", mask=[(0, 1, 0, 7)])


def test_image_extractor_without_images_error():
    with pytest.raises(TrexError, match="these observations have none"):
        fit(rank_episodes(np.zeros((2, 3, 4)), np.tri(2)), features="image")


@pytest.mark.parametrize(
    ("shape", "value", "is_image"),
    [((7, 7, 3), 1.0, True), ((7, 7, 3), 0.5, False), ((4, 9, 9, 3), 0.5, True), ((9, 9), 1.0, False)],
)
def test_find_image_paths_by_shape_and_values(shape, value, is_image):
    assert find_image_paths(np.full((2, *shape), value)) == [""] * is_image


@pytest.mark.parametrize("order", [1, -1])
def test_frame_format_selects_newest_frame_of_stack(order):
    frames = render_grids(make_pellet_episodes(3, 10)[0])
    demos = Demos.from_episodes(list(stack_frames(frames)[:, :, ::order] / 255))
    np.testing.assert_array_equal(FrameFormat.fit(demos, "", 128)(demos.episode(0))[..., 0], frames[0])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from([(8, 8), (7, 7, 3), (9, 40, 1), (2, 34, 9), (10, 10, 10), (12, 9, 4), (2, 8, 9, 3)]),
    st.lists(st.integers(1, 4), min_size=1, max_size=3),
    st.sampled_from([1, 2, 256]),
    st.sampled_from([0.02, 1]),
)
def test_image_features_are_finite_and_independent_of_batch(shape, lengths, value_count, density):
    rng = np.random.default_rng(0)
    size = (sum(lengths), *shape)
    frames = rng.integers(value_count, size=size, dtype=np.uint8) * (rng.random(size) < density)
    extractor = ImageExtractor.fit(Demos(frames, lengths))
    in_batch = extractor.extract(frames[::-1], frames)
    alone = ImageExtractor.from_state(extractor.get_state()).extract(frames[-1:], frames[:1])
    assert np.isfinite(list(in_batch.values())).all()
    assert {name: values[0] for name, values in in_batch.items()} == {name: x[0] for name, x in alone.items()}
    for name in list(in_batch)[::7]:
        pictures, masks = extractor.locate_feature(name, frames[[0, -1]])
        assert pictures.shape == (*masks.shape, 3)


def make_network_data(**options):
    grids, rewards = make_pellet_episodes(4, 10)
    options = FitOptions(reward_form="state", ensemble_size=2, num_snippets=16, update_per_collect=2, **options)
    return TrainingData(rank_episodes(stack_frames(render_grids(grids)), rewards), 0, options, hold_out=False)


def test_reward_scale_ignores_rounding_error_beside_terminal_reward():
    demos = rank_episodes(np.arange(24.0).reshape(4, 3, 2), np.tri(4)).replace(terminated=np.ones(4, bool))
    data = TrainingData(demos, 0, FitOptions(), hold_out=False)
    assert data.compute_reward_rms(lambda obs, next_obs, terminated: 1e-18 + terminated[None]) == pytest.approx(
        0.5**0.5
    )


def test_frame_store_holds_each_masked_frame_once():
    data, device = make_network_data(mask=[(0, 4, 0, 35)]), torch.device("cpu")
    store, steps = (
        FrameStore.from_transitions(data.transitions, data.encoder, device, 10**6),
        np.arange(36)[::-1].copy(),
    )
    np.testing.assert_array_equal(store[steps], data.encoder.apply_mask(data.transitions.get_next_obs(steps)))
    assert store.planes.dtype == torch.uint8
    assert len(store.planes) <= 40
    assert FrameStore.from_transitions(data.transitions, data.encoder, device, 1000) is None


@pytest.mark.parametrize(("transform", "centre"), [("clipped", False), ("sigmoid", True)])
def test_network_with_large_offset_does_not_saturate(transform, centre):
    network_trainer = trainer.NetworkTrainer(make_network_data(), build_network, transform)
    network_trainer.module.network.head.biases[-1] += 50
    network_trainer.normalise_output(centre=centre)
    assert (network_trainer.compute_scores().std(axis=1) > 0.1).all()


def test_network_training_logs_remaining_time(monkeypatch):
    messages = []
    monkeypatch.setattr(trainer, "_LOG_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(trainer.logger, "info", messages.append)
    trainer.NetworkTrainer(make_network_data(), build_network, "sigmoid").train()
    assert "epoch 1 of 2" in messages[0]
    assert messages[-1].endswith("about 0.0 minutes left")
