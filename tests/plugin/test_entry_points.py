"""Each entry point adapts a T-REX config, or rejects it before a policy trains on the true reward."""

import gc
import math
import textwrap
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import dizoo
import pytest
import torch
from ding import entry
from ding.config import compile_config
from ding.data import DequeBuffer
from ding.entry.cli import cli
from ding.envs import BaseEnvManager, BaseEnvManagerV2
from ding.framework import OnlineRLContext, task
from ding.framework.middleware import OffPolicyLearner, StepCollector, data_pusher, eps_greedy_handler
from ding.policy import DQNPolicy
from ding.reward_model import create_reward_model
from ding.utils import ENV_MANAGER_REGISTRY
from easydict import EasyDict

from ding_trex import TrexError, launch, with_trex
from ding_trex.collect.envs.gym_env import GymEnv
from ding_trex.compat.dizoo import diagnose_missing_name
from ding_trex.configs import shipped
from ding_trex.plugin import entry_points
from ding_trex.plugin.configs import load_configs
from tests.support import get_weights, make_point_config, write_config

DIZOO_TREX_CONFIGS = sorted(Path(dizoo.__file__).parent.glob("**/*_trex_*_config.py"))


def make_one_line_config(name, **keys):
    main, create = make_point_config(name)
    main.reward_model = dict(type="trex", **keys)
    return main, create


def run_ding(mode, configs):
    cli(["-m", mode, "-c", write_config("config.py", *configs), "-s", "0", "--env-step", "1"], standalone_mode=False)


@pytest.mark.parametrize("mode", ["serial", "serial_onpolicy", "serial_offline", "serial_ngu"])
def test_mode_without_reward_model_error(mode):
    with pytest.raises(TrexError, match="ding -m serial_reward_model"):
        run_ding(mode, make_one_line_config("dqn", demos="demos.npz"))
    assert not Path("run").exists()


@pytest.mark.parametrize("manager", ["base", "subprocess", "trex"])
@pytest.mark.parametrize("location", ["main", "create", "with_trex"])
def test_serial_pipeline_error_wherever_the_type_is_set(location, manager):
    main, create = make_point_config("dqn")
    create.env_manager.type = manager
    if location == "with_trex":
        main, create = with_trex(main, create)
    else:
        (main if location == "main" else create).reward_model = dict(type="trex")
    with pytest.raises(TrexError, match="serial_pipeline would not train on that reward"):
        entry.serial_pipeline((main, create), max_env_step=1)
    assert not Path("run").exists()


def test_parallel_pipeline_error():
    with pytest.raises(TrexError, match="parallel_pipeline would not train on that reward"):
        entry.parallel_pipeline((*make_one_line_config("dqn"), EasyDict()), seed=0)


def test_imitation_pipeline_rejects_only_the_trained_config():
    trex_configs = make_one_line_config("dqn")
    with pytest.raises(TrexError, match="serial_pipeline_sqil would not train on that reward"):
        entry.serial_pipeline_sqil(trex_configs, make_point_config("dqn"), max_env_step=1)
    main, create = make_point_config("dqn")
    main.policy.collect.model_path = "missing.pth.tar"
    with pytest.raises(FileNotFoundError, match="missing"):  # the expert's weights are read after compilation
        entry.serial_pipeline_sqil((main, create), trex_configs, max_env_step=1)


def test_run_without_reward_model_matches_stock_env_manager():
    def train(exp_name):
        main, create = make_point_config("dqn")
        main.exp_name, main.env.stop_value = exp_name, 1000
        weights = get_weights(entry.serial_pipeline((main, create), seed=1, max_env_step=100))
        return weights, Path(exp_name, "total_config.py").read_text().replace(exp_name, "")

    assert ENV_MANAGER_REGISTRY["base"] is not BaseEnvManager
    weights, saved_config = train("with_hook")
    with patch.dict(ENV_MANAGER_REGISTRY, base=BaseEnvManager):
        expected_weights, expected_config = train("without_hook")
    assert torch.equal(weights, expected_weights)
    assert saved_config == expected_config


@pytest.mark.parametrize("has_reward_model", [False, True])
def test_pipeline_closes_envs_on_return(has_reward_model, point_files, monkeypatch):
    """Envs that are left to the garbage collector close at exit, after their worker processes have been killed."""
    closed_managers = []
    monkeypatch.setattr(BaseEnvManager, "close", lambda manager: closed_managers.append(id(manager)))
    main, create = make_point_config("dqn")
    main.env.stop_value = 1000
    if has_reward_model:
        main.reward_model = dict(type="trex", pretrained=str(point_files / "demos_reward"))
    pipeline = entry.serial_pipeline_reward_model_offpolicy if has_reward_model else entry.serial_pipeline
    gc.collect()
    closed_managers.clear()
    gc.disable()
    try:
        pipeline((main, create), max_env_step=100)
        assert len(set(closed_managers)) == 2
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_one_line_config_matches_with_trex(name, point_files):
    configs = make_one_line_config(name, pretrained=point_files / "demos_reward")
    expected = get_weights(launch(*with_trex(*configs), 1, 128))
    assert torch.equal(get_weights(launch(*configs, 1, 128)), expected)


def load_small_dizoo_config(name, demos):
    main, create = load_configs(next(Path(dizoo.__file__).parent.glob(f"*/*/config/{name}_config.py")))
    main.reward_model = dict(type="trex", demos=shipped(demos), reward_form="linear", allow_chance=True)
    main.env.update(collector_env_num=2, evaluator_env_num=1, n_evaluator_episode=1)
    main.policy.update(random_collect_size=0, eval=dict(evaluator=dict(eval_freq=10**9)))
    main.policy.collect.n_sample = 128
    main.policy.learn.update(epoch_per_collect=1, batch_size=64)
    create.env_manager.type = "base"
    return main, create


@pytest.mark.parametrize("name", ["cartpole_ppo", "pendulum_ppo", "pendulum_sac"])
def test_dizoo_config_trains_with_one_line(name, capsys):
    launch(*load_small_dizoo_config(name, f"{name.partition('_')[0]}/demos.npz"), 0, 1)
    assert "T-REX run finished: 128 steps" in capsys.readouterr().out


def test_dizoo_discrete_sac_trains_with_the_lines_in_its_error(capsys):
    main, create = load_small_dizoo_config("lunarlander_discrete_sac", "lunarlander/demos.npz")
    with pytest.raises(KeyError) as caught:
        launch(main, create, 0, 1)
    lines = str(diagnose_missing_name(caught.value)).partition("\n\n")[2]
    exec(textwrap.dedent(lines), dict(main_config=main, create_config=create))
    launch(main, create, 0, 1)
    assert "T-REX run finished" in capsys.readouterr().out


@pytest.mark.parametrize("uses_registries", [True, False])
def test_middleware_script_without_estimate_error(uses_registries, point_files):
    entry_points._estimating_models.clear()
    main, create = make_one_line_config("dqn", pretrained=str(point_files / "demos_reward"))
    arguments = dict(create_cfg=create, auto=True) if uses_registries else dict(policy=DQNPolicy, env=GymEnv)
    cfg = compile_config(main, save_cfg=False, **arguments)
    assert (cfg.env.stop_value == math.inf) is uses_registries
    create_reward_model(cfg.reward_model, "cpu", None).train()  # the learner does not receive it
    envs = BaseEnvManagerV2([lambda: GymEnv(cfg.env)] * 2, cfg.env.manager)
    policy, buffer = DQNPolicy(cfg.policy), DequeBuffer(1000)
    initial_weights = get_weights(policy)
    with pytest.raises(TrexError, match="OffPolicyLearner"), task.start(ctx=OnlineRLContext()):
        task.use(eps_greedy_handler(cfg))
        task.use(StepCollector(cfg, policy.collect_mode, envs))
        task.use(data_pusher(cfg, buffer))
        task.use(OffPolicyLearner(cfg, policy.learn_mode, buffer))
        task.run(max_step=3)
    assert torch.equal(get_weights(policy), initial_weights)


@pytest.mark.parametrize("path", DIZOO_TREX_CONFIGS, ids=lambda path: path.stem)
def test_dizoo_trex_config_error_names_next_command(path):
    main, create = load_configs(path)
    main.env.update(collector_env_num=1, evaluator_env_num=1)
    create.env_manager.type = "base"
    commands = {"mujoco": r"init DIR --env \w+-v5", "atari": r"init DIR --env ALE/\w+-v5"}
    with pytest.raises(TrexError, match=f"ding-trex {commands.get(create.env.type, 'demos CONFIG')}"):
        launch(main, create, 0, 1)


def test_dizoo_frozen_lake_error_names_replacement():
    stock = import_module("dizoo.frozen_lake.config.frozen_lake_dqn_config")
    with pytest.raises(TrexError, match="ding-trex init DIR --env FrozenLake-v1"):
        launch(*with_trex(stock.main_config, stock.create_config), 0, 1)


@pytest.mark.parametrize("mode", ["serial_trex", "serial_trex_onpolicy"])
def test_missing_trex_mode_diagnosis(mode):
    with pytest.raises(ImportError) as caught:
        run_ding(mode, make_one_line_config("dqn"))
    assert "ding -m serial_reward_model" in str(diagnose_missing_name(caught.value))


def test_missing_trex_pipeline_diagnosis_ignores_other_imports():
    with pytest.raises(ImportError) as caught:
        from ding.entry import serial_pipeline_trex  # noqa: F401
    assert isinstance(diagnose_missing_name(caught.value), TrexError)
    other_error = ModuleNotFoundError(name="trex")
    assert diagnose_missing_name(other_error) is other_error
