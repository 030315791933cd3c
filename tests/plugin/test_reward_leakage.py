"""The environment's true reward never reaches a T-REX policy."""

import copy
import pickle
from importlib import import_module
from pathlib import Path

import pytest
import torch
from ding import entry
from ding.entry.serial_entry_preference_based_irl import serial_pipeline_preference_based_irl
from ding.entry.serial_entry_preference_based_irl_onpolicy import serial_pipeline_preference_based_irl_onpolicy

from ding_trex import TrexError, launch, with_trex, with_true_reward
from tests.support import POLICIES, get_weights, make_manual_config, make_point_config, make_point_demos

STEPS = 200


def assert_no_reward_leakage(train):
    reference_weights = train(None, "demos")
    assert torch.isfinite(reference_weights).all()
    assert torch.equal(reference_weights, train("noise", "demos"))
    assert torch.equal(reference_weights, train("nan", "demos"))
    assert not torch.equal(reference_weights, train(None, "reversed"))
    assert not list(Path().glob("run*/ckpt/ckpt_best*"))


@pytest.mark.parametrize("name", POLICIES)
def test_no_leakage_with_trex(name, point_files):
    def train(reward_override, ranking):
        configs = with_trex(*make_point_config(name, reward_override), pretrained=point_files / f"{ranking}_reward")
        return get_weights(launch(*configs, seed=1, max_env_step=STEPS))

    assert_no_reward_leakage(train)


@pytest.mark.parametrize(
    ("module", "continuous"),
    [
        ("classic_control.cartpole.config.cartpole_ppo_offpolicy_config", False),
        ("box2d.lunarlander.config.lunarlander_ppo_config", False),
        ("classic_control.pendulum.config.pendulum_sac_config", True),
    ],
)
def test_no_leakage_for_dizoo_policy_with_only_reward_model_section(module, continuous, point_files):
    stock = import_module(f"dizoo.{module}")

    def train(reward_override, ranking):
        main, create = make_point_config("sac" if continuous else "ppo", reward_override)
        main.policy, create.policy = copy.deepcopy((stock.main_config.policy, stock.create_config.policy))
        main.policy.update(cuda=False, random_collect_size=128 * continuous)
        main.policy.model.update(obs_shape=2, action_shape=1 if continuous else 2)
        main.policy.learn.update(epoch_per_collect=1)
        main.policy.collect.n_sample = 128
        main.reward_model = dict(type="trex", pretrained=point_files / f"{ranking}_reward")
        return get_weights(launch(main, create, 1, 257))

    assert_no_reward_leakage(train)


def test_leakage_check_detects_true_reward_baseline():
    policies = [
        launch(*with_true_reward(*make_point_config("ppo", reward_override)), 1, STEPS)
        for reward_override in (None, None, "noise")
    ]
    assert torch.equal(get_weights(policies[0]), get_weights(policies[1]))
    assert not torch.equal(get_weights(policies[0]), get_weights(policies[2]))


@pytest.mark.parametrize("name", ["sac", "discrete_sac", "dqn"])
def test_no_leakage_for_manual_config_with_one_step_policy(name, point_files):
    def train(reward_override, ranking):
        return get_weights(
            launch(*make_manual_config(name, reward_override, demos=str(point_files / f"{ranking}.npz")), 1, STEPS)
        )

    assert_no_reward_leakage(train)


@pytest.mark.parametrize("name", ["ppo", "ppo_offpolicy", "a2c", "pg", "dqn_nstep"])
def test_manual_config_with_multi_step_policy_error(name, point_files):
    main, create = make_manual_config(name, None, demos=str(point_files / "demos.npz"))
    with pytest.raises(TrexError, match=r"ding_trex.with_trex\(main_config, create_config\)"):
        launch(main, create, 1, STEPS)
    assert not Path("run").exists()
    launch(*with_trex(main, create), 1, STEPS)  # the fix that the message suggests


def test_no_leakage_for_baseline_config_switched_to_trex(point_files):
    def train(reward_override, ranking):
        main, create = with_true_reward(*make_point_config("ppo_offpolicy", reward_override))
        main.reward_model = dict(type="trex", pretrained=str(point_files / f"{ranking}_reward"))
        return get_weights(launch(main, create, 1, STEPS))

    assert_no_reward_leakage(train)


def test_no_leakage_in_on_policy_pipeline(point_files):
    def train(reward_override, ranking):
        configs = with_trex(*make_point_config("a2c", reward_override), pretrained=point_files / f"{ranking}_reward")
        return get_weights(entry.serial_pipeline_reward_model_onpolicy(configs, 1, max_env_step=STEPS))

    assert_no_reward_leakage(train)


def make_built_in_config(name, reward_override, ranking):
    """Write the built-in T-REX's pickles, and return a config with its keys."""
    demos, sign = make_point_demos(), -1 if ranking == "reversed" else 1
    stages = [range(start, start + 10) for start in (0, 10, 20)]
    Path("run").mkdir(exist_ok=True)
    Path("run/episodes_data.pkl").write_bytes(pickle.dumps([[list(demos.episode(i)) for i in s] for s in stages]))
    Path("run/learning_returns.pkl").write_bytes(pickle.dumps([[sign * demos.returns[i] for i in s] for s in stages]))
    main, create = make_point_config(name, reward_override)
    main.reward_model = dict(type="trex", min_snippet_length=3, max_snippet_length=10, update_per_collect=1)
    main.reward_model.update(checkpoint_min=0, checkpoint_max=2, checkpoint_step=1, learning_rate=1e-5)
    main.reward_model.update(expert_model_path="expert", reward_model_path="reward.params", data_path="data")
    return main, create


@pytest.mark.parametrize(
    ("pipeline", "name"),
    [
        (serial_pipeline_preference_based_irl, "sac"),
        (serial_pipeline_preference_based_irl, "ppo_offpolicy"),
        (serial_pipeline_preference_based_irl_onpolicy, "ppo"),
    ],
)
def test_no_leakage_in_preference_pipelines(pipeline, name):
    assert_no_reward_leakage(
        lambda reward_override, ranking: get_weights(
            pipeline(make_built_in_config(name, reward_override, ranking), 1, max_env_step=STEPS)
        )
    )
    assert Path("run/reward_model.1").is_dir(), "the previous run's reward must be kept"


def test_no_leakage_in_middleware_learner(point_files):
    from ding.config import compile_config
    from ding.data import DequeBuffer
    from ding.envs import BaseEnvManagerV2
    from ding.framework import OnlineRLContext, task
    from ding.framework.middleware import OffPolicyLearner, StepCollector, data_pusher, eps_greedy_handler
    from ding.policy import create_policy
    from ding.reward_model import create_reward_model
    from ding.utils import set_pkg_seed

    from ding_trex.collect.envs.gym_env import GymEnv

    def train(reward_override, ranking):
        main, create = make_manual_config("dqn", reward_override, pretrained=str(point_files / f"{ranking}_reward"))
        cfg = compile_config(main, create_cfg=create, auto=True, save_cfg=False)
        set_pkg_seed(1)
        envs = BaseEnvManagerV2([lambda: GymEnv(cfg.env)] * 2, cfg.env.manager)
        envs.seed(1)
        policy, buffer = create_policy(cfg.policy), DequeBuffer(1000)
        with task.start(ctx=OnlineRLContext()):
            task.use(eps_greedy_handler(cfg))
            task.use(StepCollector(cfg, policy.collect_mode, envs))
            task.use(data_pusher(cfg, buffer))
            task.use(
                OffPolicyLearner(cfg, policy.learn_mode, buffer, create_reward_model(cfg.reward_model, "cpu", None))
            )
            task.run(max_step=3)
        if reward_override == "nan":
            assert all(item.data["reward"].isnan().all() for item in buffer.storage), "the buffer must be unchanged"
        return get_weights(policy)

    assert_no_reward_leakage(train)


def test_reward_in_observations_error(point_files):
    main, create = with_trex(*make_point_config("sac"), demos=point_files / "demos.npz")
    main.env.obs_plus_prev_action_reward = True
    with pytest.raises(TrexError, match="obs_plus_prev_action_reward"):
        launch(main, create, 1, STEPS)


def test_no_leakage_for_stock_ppo_in_on_policy_pipeline(point_files):
    def train(reward_override, ranking):
        main, create = make_manual_config("ppo", reward_override, pretrained=str(point_files / f"{ranking}_reward"))
        return get_weights(entry.serial_pipeline_reward_model_onpolicy((main, create), 1, max_env_step=STEPS))

    assert_no_reward_leakage(train)
