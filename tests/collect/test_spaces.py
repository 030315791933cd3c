import sys

import numpy as np
import pytest
import torch
from ding.policy import PolicyFactory
from easydict import EasyDict
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from ding_trex import Demos, TrexError, launch, save_demos, trees, with_trex
from ding_trex.collect.envs.gym_env import GymEnv
from ding_trex.collect.envs.pool import replace_env_pool
from ding_trex.collect.envs.spaces import ActionMap
from ding_trex.configs import starter, templates
from tests.collect import probes
from tests.collect.helpers import (
    collect_samples,
    create_collector_and_policy,
    make_small_config,
    make_trex_collector_config,
    train_model,
)
from tests.support import get_weights

PROBE_ID = "tests.collect.probes:Probe-v0"
PARTLY_BOUNDED_SPACE = spaces.Box(np.float32([0, -np.inf, 0]), np.float32([10, np.inf, np.inf]))


@pytest.fixture(autouse=True)
def reset_probe():
    probes.ACTIONS.clear()
    probes.SPACES.clear()


@pytest.mark.parametrize(
    ("space", "values"),
    [
        (spaces.Discrete(3, start=-1), [{-1, 0, 1}]),
        (spaces.MultiDiscrete([2, 4], start=[5, -1]), [{5, 6}, {-1, 0, 1, 2}]),
        (spaces.MultiDiscrete([3]), [{0, 1, 2}]),
        (spaces.MultiBinary([2, 2]), [{0, 1}] * 4),
        (spaces.Box(1, 3, (1, 2), np.int64), [{1, 2, 3}] * 2),
    ],
    ids=str,
)
def test_ppo_samples_exactly_the_valid_discrete_actions(space, values):
    probes.SPACES["actions"] = space
    train_model(*make_small_config(templates.ppo, PROBE_ID))
    assert all(map(space.contains, probes.ACTIONS))
    assert list(map(set, np.reshape(probes.ACTIONS, (64, -1)).T)) == values


def test_action_map_scales_each_dimension_by_its_bounds():
    probes.SPACES["actions"] = PARTLY_BOUNDED_SPACE
    env = GymEnv(dict(env_id=PROBE_ID, library="gymnasium"))
    env.reset()
    for action in ([0.5, -7, 7], [-3, 0, -1]):
        env.step(np.array(action))
    np.testing.assert_array_equal(probes.ACTIONS, [[7.5, -7, 7], [0, 0, 0]])


@given(st.lists(st.floats(-5, 5, width=32), min_size=6, max_size=6))
def test_action_map_same_for_tensors_and_arrays(numbers):
    batch = np.float32(numbers).reshape(2, 3)
    for space, actions in [
        (PARTLY_BOUNDED_SPACE, batch),
        (spaces.MultiDiscrete([6] * 3, start=[-2] * 3), abs(batch) // 1),
    ]:
        mapped = ActionMap(space)(actions)
        assert all(map(space.contains, mapped))
        torch.testing.assert_close(ActionMap(space)(torch.tensor(actions)), torch.tensor(mapped))


def test_warm_up_actions_uniform():
    probes.SPACES["actions"] = spaces.Box(0, 10, (1,))
    main, create = make_trex_collector_config("sac")
    main.env.update(env_id=PROBE_ID, make_kwargs={})
    collector, policy = create_collector_and_policy(main, create)
    action_space = GymEnv(main.env).action_space
    action_space.seed(0)
    collector.reset_policy(PolicyFactory.get_random_policy(policy.collect_mode, action_space=action_space))
    collector.collect(n_sample=400)
    assert np.histogram(probes.ACTIONS, bins=4, range=(0, 10))[0].min() > 70


@pytest.mark.parametrize("template", [templates.ppo, templates.sac])
def test_nested_dict_observations_reach_encoder(template):
    inner = spaces.Dict(grid=spaces.Box(3, 4, (2, 2)), lamp=spaces.MultiBinary(2))
    probes.SPACES.update(observations=spaces.Dict(a=inner, items=spaces.Discrete(3)), actions=spaces.Box(-1, 1, (1,)))
    mean, _ = train_model(*make_small_config(template, PROBE_ID)).inputs.numbers.mean_and_std
    np.testing.assert_allclose(mean, [3.5] * 4 + [0.5] * 2 + [1], atol=0.45)


@pytest.mark.parametrize(("env_id", "feature_count"), [("FrozenLake-v1", 1), ("Blackjack-v1", 3)])
def test_training_with_discrete_and_tuple_observations(env_id, feature_count):
    main, create = make_small_config(templates.ppo, env_id, library="gymnasium")
    env, rng, episodes = GymEnv(main.env), np.random.default_rng(0), []
    env.seed(0)
    for _ in range(40):
        rows, done = [env.reset()], False
        while not done:
            obs, _, done, _ = env.step(rng.integers(2))
            rows.append(obs)
        episodes.append(np.array(rows))
    assert episodes[0].shape[1] == feature_count
    save_demos(Demos.from_episodes(episodes).with_returns([rows[1:, 0].sum() for rows in episodes]), "demos.npz")
    policy = launch(*with_trex(main, create, demos="demos.npz", reward_form="linear"))
    assert policy.learn_mode.get_attribute("model").return_scale[0] > 0


@pytest.mark.parametrize(
    ("probe_spaces", "message"),
    [
        (dict(actions=spaces.Dict(a=spaces.Discrete(2))), "action space Dict.* is not supported"),
        (dict(observations=spaces.Dict(mission=spaces.Text(5))), "space Text.* not numeric"),
        ({}, "SAC needs continuous actions"),
    ],
)
def test_unsupported_space_error(probe_spaces, message):
    probes.SPACES.update(probe_spaces)
    with pytest.raises(TrexError, match=message):
        templates.sac(dict(env_id=PROBE_ID), 100)


def test_gym_wrapper_preserves_truncation_flag():
    env_settings = dict(
        make_kwargs=dict(max_episode_steps=14), collector_wrapper="tests.collect.probes:apply_identity_wrapper"
    )
    samples = collect_samples(*make_small_config(templates.ppo, "CartPole-v1", **env_settings), n_sample=400)
    assert (
        0 < sum(bool(sample["done"]) for sample in samples) < sum(bool(sample["traj_flag"]) for sample in samples) - 5
    )


def test_weights_independent_of_reset_inplace():
    main, create = make_trex_collector_config("sac")
    expected = get_weights(launch(main, create, 2, 200))
    create.env_manager, main.env.manager = dict(type="subprocess"), dict(reset_inplace=True)
    assert torch.equal(get_weights(launch(main, create, 2, 200)), expected)


def test_envpool_only_task_collection_and_seeding():
    pytest.importorskip("envpool")
    main, create = make_small_config(templates.ppo, "ReacherEasy-v1", make_kwargs=dict(max_episode_steps=7))
    assert main.env.library == "envpool"
    assert train_model(main, create).inputs.numbers.totals[0].tolist() == [32] * 6

    def run_episode(seed):
        env = GymEnv(main.env)
        env.seed(seed)
        first_obs = env.reset()
        assert [env.step(np.zeros(2)).info.get("TimeLimit.truncated") for _ in range(7)] == [None] * 6 + [True]
        return np.concatenate(list(trees.get_leaves(first_obs).values())).tolist()

    assert run_episode(1) == run_episode(1) != run_episode(2)


def test_envpool_render_skips_headless_mujoco(monkeypatch):
    pytest.importorskip("envpool")
    monkeypatch.setattr(sys, "platform", "linux")
    for name in ("DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    cartpole, reacher = (
        GymEnv(dict(env_id=name, library="envpool", render=True)) for name in ("CartPole-v1", "ReacherEasy-v1")
    )
    cartpole.reset()
    reacher.reset()
    assert (cartpole.render_frame().shape[2], reacher.render_frame()) == (3, None)


def test_atari_frame_stacking_and_convolutions():
    pytest.importorskip("ale_py")
    main, create = make_small_config(templates.ppo, "ALE/Pong-v5", make_kwargs=dict(max_episode_steps=10))
    assert GymEnv(main.env).time_limit == 10
    assert main.policy.model.obs_shape == [4, 84, 84]
    main.policy.learn.epoch_per_collect = 1
    assert train_model(main, create, collection_count=1).inputs.images[0].layers[0].weight.grad.any()


def test_replace_env_pool_preserves_atari_settings():
    pytest.importorskip("envpool")
    main = EasyDict(env=dict(env_id="PongNoFrameskip-v4", frame_stack=2))
    replace_env_pool(main, EasyDict(env=dict(type="atari"), env_manager=dict(type="env_pool")))
    assert GymEnv(main.env).reset().shape == (2, 84, 84)


def test_starter_config_executes():
    namespace = {"__name__": "config"}
    exec(starter.generate_config_source("Pendulum-v1"), namespace)
    main = namespace["main_config"]
    assert (main.exp_name, main.policy.action_space, main.policy.model.obs_shape) == (
        "pendulum_trex_ppo",
        "continuous",
        3,
    )
    with pytest.raises(TrexError, match="cannot make Pendulom-v1"):
        starter.generate_config_source("Pendulom-v1")


def test_di_engine_model_keys_select_di_engine_model():
    policy = dict(model=dict(obs_shape=4, action_shape=2, encoder_hidden_size_list=[8, 64]))
    assert type(train_model(*make_small_config(templates.ppo, "CartPole-v1", policy=policy))).__name__ == "VAC"
