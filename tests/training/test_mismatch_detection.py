"""Demos from another environment stop a run, and matching demos do not."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest

from ding_trex import Demos, TrexError, fit, launch, load_demos, save_demos, with_trex
from ding_trex.training.mismatch_detection import TransitionSample, find_mismatches, get_space_bounds
from tests.support import ROOT, make_manual_config, make_point_config, make_point_demos


def sample_rollouts(env_id, episode_count, step_count, policy=None, reset_options=None):
    env, episodes = gymnasium.make(env_id), []
    env.action_space.seed(0)
    for seed in range(episode_count):
        rows = [env.reset(seed=seed, options=reset_options)[0]]
        for _ in range(step_count):
            obs, _, terminated, _, _ = env.step(policy(rows[-1]) if policy else env.action_space.sample())
            rows.append(obs)
            if terminated:
                break
        episodes.append(np.array(rows))
    return TransitionSample.from_demos(Demos.from_episodes(episodes))


def compare_with_env(demos, env_id, transform=lambda rows: rows):
    feature_count = transform(demos.obs).shape[1]
    bounds = get_space_bounds(gymnasium.make(env_id).observation_space, feature_count)
    labels = list("abcd"[:feature_count])
    return find_mismatches(TransitionSample(*map(transform, demos)), sample_rollouts(env_id, 16, 32), bounds, labels)


def sample_shipped_demos(task):
    return TransitionSample.from_demos(load_demos(ROOT / "configs" / task / "demos.npz"))


def test_no_mismatch_for_expert_with_other_start_states():
    def balance(obs):
        return [-10 * obs[1] - 2 * obs[2]]

    upright = sample_rollouts("Pendulum-v1", 10, 100, balance, dict(x_init=0.2, y_init=0.1))
    assert upright.obs[:, 0].min() > 0.9
    assert compare_with_env(upright, "Pendulum-v1") == []
    balanced = sample_rollouts("CartPole-v1", 5, 100, lambda obs: int(obs[2] + obs[3] > 0), dict(low=0.1, high=0.15))
    assert compare_with_env(balanced, "CartPole-v1") == []


def test_no_mismatch_for_noisy_demos_with_other_start_states():
    demos = sample_rollouts("CartPole-v1", 80, 100, reset_options=dict(low=-0.19, high=-0.17))
    rng, noise = np.random.default_rng(0), 0.2 * demos.obs.std(axis=0)
    assert compare_with_env(TransitionSample(*(rng.normal(rows, noise) for rows in demos)), "CartPole-v1") == []


def test_mismatch_detection_ignores_single_outlier():
    demos = sample_shipped_demos("pendulum")
    demos.obs[7, 1] = demos.next_obs[6, 1] = -9999
    assert compare_with_env(demos, "Pendulum-v1") == []
    assert compare_with_env(demos, "Pendulum-v1", lambda rows: rows[:, [1, 0, 2]])


@pytest.mark.parametrize(
    ("task", "env_id", "transform", "message"),
    [
        ("pendulum", "Pendulum-v1", lambda rows: rows[:, [1, 0, 2]], "a changes by -0.051 * b * c per step"),
        ("pendulum", "Pendulum-v1", lambda rows: rows * [1, 1, 57], "the environment's bounds are -8 to 8"),
        ("cartpole", "Pendulum-v1", lambda rows: rows[:, :3], "a changes by"),
        ("cartpole", "CartPole-v1", lambda rows: rows[:, [1, 0, 2, 3]], "a changes by 0.02 * b per step"),
        ("cartpole", "CartPole-v1", lambda rows: rows * [1, -1, 1, 1], "but by -0.02 * b in the demos"),
    ],
)
def test_mismatch_message_names_features(task, env_id, transform, message):
    assert message in compare_with_env(sample_shipped_demos(task), env_id, transform)[0]


def test_pixel_scale_mismatch():
    frames = TransitionSample(*np.random.default_rng(0).random((3, 4, 1024)))
    bounds, labels = get_space_bounds(None, 1024), None
    assert find_mismatches(frames, TransitionSample(*(rows / 2 for rows in frames)), bounds, labels) == []
    assert (
        "255 in the environment"
        in find_mismatches(frames, TransitionSample(*(rows * 255 for rows in frames)), bounds, labels)[0]
    )


@pytest.mark.parametrize("source", ["demos", "pretrained"])
def test_mismatch_stops_run_before_first_update_unless_allowed(source):
    demos = make_point_demos()
    sign_flipped = demos.replace(observations=demos.observations * [1, -1], feature_names=("x", "move"))
    save_demos(sign_flipped, "demos.npz")
    fit(sign_flipped, reward_form="linear").save("pretrained")
    keys = {source: "demos.npz" if source == "demos" else source, "reward_form": "linear"}
    for main, create in (with_trex(*make_point_config("dqn"), **keys), make_manual_config("dqn", **keys)):
        main.policy.random_collect_size = 200
        with pytest.raises(TrexError, match=r"(?s)`x` changes by 1 \* `move`.*allow_mismatch"):
            launch(main, create, 0, 64)
        assert not Path("run").exists()
    main.reward_model.update({"pretrained": dict(allow_mismatch=True), "demos": dict(ignore=["move"])}[source])
    launch(main, create, 0, 64)
