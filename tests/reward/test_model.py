"""`Reward`: evaluation, storage and pickling."""

import json
import pickle
from contextlib import closing
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

from ding_trex import Demos, Reward, RewardWrapper, TrexError, fit, load_demos, load_reward
from tests.learning.fixtures import PROBE_TRANSITIONS, QUICK_NETWORK_OPTIONS, REWARD_FORMS, compute_probe_rewards
from tests.support import ROOT, make_random_demos


@pytest.fixture(scope="module")
def linear_reward():
    return fit(make_random_demos(), reward_form="linear")


@pytest.mark.parametrize("form", REWARD_FORMS)
def test_save_and_load_preserve_rewards_and_report(form):
    demos = make_random_demos()
    demos = Demos(100 * demos.observations + 7, demos.lengths, demos.ranking)
    reward = fit(demos, reward_form=form, **QUICK_NETWORK_OPTIONS)
    reward.save("reward")
    loaded = load_reward("reward")
    np.testing.assert_array_equal(compute_probe_rewards(loaded), compute_probe_rewards(reward))
    assert (loaded.report, loaded.explain()) == (reward.report, reward.explain())
    with pytest.raises(TrexError, match="already exists"):
        reward.save("reward")


@pytest.mark.parametrize(
    ("corrupt_files", "message"),
    [
        (lambda: Path("reward/weights.npz").unlink(), "no weights.npz"),
        (lambda: Path("reward/weights.npz").write_bytes(b"PK"), "not a readable"),
        (lambda: np.savez("reward/weights.npz", x=np.array([{}])), "pickled"),
        (lambda: np.savez("reward/weights.npz", x=[1]), "not a complete ding-trex reward"),
        (lambda: Path("reward/reward.json").write_text("{"), "corrupt"),
        (lambda: Path("reward/reward.json").write_text(json.dumps({"format_version": 9})), "Upgrade"),
    ],
)
def test_load_corrupt_reward_error(corrupt_files, message, linear_reward):
    linear_reward.save("reward")
    corrupt_files()
    with pytest.raises(TrexError, match=f"^reward: .*{message}"):
        load_reward("reward")


@pytest.mark.parametrize(
    "directory", sorted(ROOT.glob("tests/stored/v*/reward_*")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_pickle_preserves_rewards_of_each_component(directory):
    reward, demos = load_reward(directory), load_demos(directory.parent / "demos.npz")
    restored = pickle.loads(pickle.dumps(reward))
    np.testing.assert_array_equal(restored.score(demos), reward.score(demos))
    assert restored.explain() == reward.explain()
    assert restored.components[0].terms == reward.components[0].terms


def test_reward_wrapper_runs_in_spawned_async_vector_env():
    reward = fit(make_random_demos(features=4), reward_form="goal")
    make_env = partial(RewardWrapper, gymnasium.make("CartPole-v1"), reward)
    with closing(gymnasium.vector.AsyncVectorEnv([make_env], context="spawn")) as envs:
        obs, _ = envs.reset(seed=0)
        next_obs, rewards, terminated, _, info = envs.step([1])
    np.testing.assert_allclose(rewards, reward(obs, next_obs, terminated), rtol=1e-6)
    assert info["true_reward"][0] == 1 != rewards[0]


def test_call_gives_equal_results_for_arrays_and_tensors(linear_reward):
    tensor_rewards = linear_reward(*torch.tensor(PROBE_TRANSITIONS).double(), torch.zeros(50))
    np.testing.assert_array_equal(tensor_rewards.numpy(), linear_reward(*PROBE_TRANSITIONS, False))


def test_call_with_wrong_shape_error(linear_reward):
    with pytest.raises(TrexError, match=r"shape \(3,\), but it was given shape \(2,\)"):
        linear_reward(*PROBE_TRANSITIONS[:, :, :2], False)


def test_demo_distance_detects_out_of_distribution_observations(linear_reward):
    assert (linear_reward.compute_demo_distance(PROBE_TRANSITIONS[0]) > 1).mean() < 0.1
    assert (linear_reward.compute_demo_distance(PROBE_TRANSITIONS[0] + 10) > 1).all()


def test_from_constant_returns_value_on_every_step():
    assert (compute_probe_rewards(Reward.from_constant(make_random_demos(), -1)) == -1).all()
