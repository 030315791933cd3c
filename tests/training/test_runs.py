"""End-to-end runs: their budget, their output files, and resuming them."""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ding_trex import Demos, TrexError, launch, load_reward, runs, save_demos, with_trex
from ding_trex.configs import shipped
from ding_trex.plugin.configs import load_configs
from ding_trex.runs.config_parser import parse_config
from ding_trex.training import checkpoints
from tests.support import (
    LUNAR_LANDER_DIRECTORY,
    ROOT,
    is_alive,
    make_point_config,
    make_point_demos,
    run_cli,
    run_program,
    start_program,
    wait_until,
    write_config,
)


def test_ding_cli_trains_and_evaluates_two_seeds():
    """The shipped config, with a short budget and with demos at a relative path."""
    Path("local.npz").write_bytes((LUNAR_LANDER_DIRECTORY / "demos.npz").read_bytes())
    changes = "\nmain_config.reward_model.demos = 'local.npz'\nmain_config.policy.collect.collector.max_env_step = 8192"
    Path("short.py").write_text((LUNAR_LANDER_DIRECTORY / "lunarlander_trex_ppo_config.py").read_text() + changes)
    out = run_program("ding", "-m", "serial_reward_model", "-c", "short.py", "-s", 0, "-s", 1)
    assert out.count("T-REX run finished: 8,192 steps") == out.count("best demonstration  -5") == 2

    first, second = runs.find_runs(Path("short_result"))
    assert [load_reward(run / runs.REWARD).report.seed for run in (first, second)] == [0, 1]
    tags = set(EventAccumulator(str(first / "log/serial")).Reload().Tags()["scalars"])
    assert {"trex/true_return", "trex/learned_return", "trex/outside_demos", "trex_fit/held_out_accuracy"} <= tags
    assert "Eval is over" in run_program("ding", "-m", "eval", "-c", "short.py", "--load-path", first / runs.FINAL)


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*/*_trex_*_config.py")), ids=lambda path: path.stem)
def test_shipped_config_runs_and_matches_baseline_settings(config):
    (main, create), (baseline, _) = load_configs(config), load_configs(Path(str(config).replace("_trex_", "_")))
    assert baseline.policy.collect.collector.true_reward
    baseline.policy.collect.collector.true_reward = False
    assert repr((main.policy, main.env)) == repr((baseline.policy, baseline.env))
    main.env.update(evaluator_env_num=1, n_evaluator_episode=1)
    if config.parent.name == "atari":  # its demos are too large to bundle, so the user records them
        main.env.collector_env_num = 1
        with pytest.raises(TrexError, match=main.reward_model.demos):
            launch(main, create, 0, 1)
        return
    assert main.reward_model.demos.startswith(shipped(config.parent.name))
    launch(main, create, 0, 1)
    assert runs.read_summary(Path(main.exp_name))["best_demo"] is not None
    discount = main.policy.collect.get("discount_factor") or main.policy.learn.discount_factor
    assert load_reward(Path(main.exp_name) / runs.REWARD).options.discount == discount


def test_trained_policy_outperforms_demos(point_files):
    main, create = with_trex(*make_point_config("ppo_fixed_adv"), demos=point_files / "demos.npz", max_env_step=5000)
    main.policy.learn.learning_rate, main.policy.eval.evaluator.eval_freq = 3e-3, 10**6
    launch(main, create, seed=0)
    result = json.loads(run_cli("evaluate", "run", "--json", "--episodes", 30).stdout)
    assert len(set(result["returns"])) == 30
    assert result["mean_return"] > 1.5 * make_point_demos().returns.max()


def test_summary_warnings_without_true_reward(capsys):
    demos = make_point_demos(60)
    shifted_demos = Demos(demos.observations + 50, demos.lengths).with_returns(np.random.default_rng(0).random(60))
    save_demos(shifted_demos, "demos.npz")
    overrides = dict(allow_chance=True, allow_mismatch=True)
    launch(*with_trex(*make_point_config("ppo", "nan"), demos="demos.npz", reward_form="linear", **overrides), 0, 200)
    out = capsys.readouterr().out
    assert all(text in out for text in ("no true return", "no better than chance", "left the demos' coverage"))


@pytest.mark.parametrize(("budget", "launch_steps", "steps"), [(128, None, 128), (128, 64, 64), (128, 192, 192)])
def test_launch_steps_override_config_budget(budget, launch_steps, steps, point_files):
    configs = with_trex(*make_point_config("ppo"), pretrained=point_files / "demos_reward", max_env_step=budget)
    launch(*configs, 0, launch_steps)
    assert runs.read_checkpoint(Path("run", runs.FINAL))["last_step"] == steps


def read_training_state(checkpoint):
    state = runs.read_checkpoint(checkpoint)
    state["trex"].pop("step_limit")
    return state


@pytest.mark.parametrize(
    ("name", "signal_number"), [("ppo", signal.SIGKILL), ("ppo", signal.SIGTERM), ("sac", signal.SIGINT)]
)
def test_resume_after_signal_restores_full_state(name, signal_number, point_files, monkeypatch):
    main, create = with_trex(*make_point_config(name), demos=point_files / "demos.npz", max_env_step=10**6)
    main.policy.eval.evaluator.eval_freq, main.reward_model.reward_form = 10**9, "linear"
    main.policy.learn.lr_scheduler = dict(epoch_num=10**4, min_lr_lambda=0.1)
    main.env.manager, create.env_manager.type = dict(workers=2), "trex"
    process = start_program(
        "ding", "-m", "serial_reward_model", "-c", write_config("c.py", main, create), start_new_session=True
    )
    latest, children = Path("run", runs.LATEST), []
    try:
        wait_until(lambda: Path("run/ckpt/iteration_0.pth.tar").exists())
        time.sleep(0.5)
        if signal_number == signal.SIGKILL:
            wait_until(lambda: runs.read_checkpoint(latest)["last_step"] > 0)
        assert "still running" in run_cli("resume", "run", code=2).stderr
        children = psutil.Process(process.pid).children(recursive=True)
        send_signal = os.killpg if signal_number == signal.SIGINT else os.kill  # Ctrl-C reaches the whole group
        send_signal(process.pid, signal_number)
        _, stderr = process.communicate(timeout=30)
    finally:
        process.kill()
    assert process.returncode != 0
    assert "WARNING" not in stderr
    assert children
    wait_until(lambda: not any(map(is_alive, children)))
    assert "ding-trex resume" in run_cli("evaluate", "run", code=2).stderr

    stopped, restored, save = read_training_state(latest), [], checkpoints.save_checkpoint
    assert stopped["last_step"] > 0
    assert {"ppo": "value_normaliser", "sac": "log_alpha"}[name] in stopped["trex"]

    def save_and_record(learner, path, limit):
        save(learner, path, limit)
        restored.append(read_training_state(path))

    monkeypatch.setattr(checkpoints, "save_checkpoint", save_and_record)
    run_cli("resume", "run", "--env-step", stopped["last_step"] + 100)
    assert repr(restored[0]) == repr(stopped)
    torch.testing.assert_close(restored[0]["model"], stopped["model"], rtol=0, atol=0)
    continued = runs.find_runs(Path())[-1]
    assert 100 <= runs.read_summary(continued)["env_step"] - stopped["last_step"] < 250
    assert (continued / "reward_model/weights.npz").read_bytes() == Path("run/reward_model/weights.npz").read_bytes()


def test_parse_config_executes_no_code():
    cfg = parse_config("{'a': [Tanh(), LeakyReLU(negative_slope=0.5)], 'b': (-inf, float('inf'), None)}")
    assert (cfg.a[1].negative_slope, list(cfg.b)) == (0.5, [-np.inf, np.inf, None])
    with pytest.raises(TrexError, match="mkdir"):
        parse_config("{'a': __import__('os').mkdir('made')}")
    assert not Path("made").exists()
