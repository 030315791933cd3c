"""Failures and edge cases of a run: each ends in a correct result or in an error that names the cause."""

import errno
import os
import shutil
import sys
from multiprocessing import active_children
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from click.testing import CliRunner
from ding import entry
from ding.envs import DingEnvWrapper
from easydict import EasyDict

from ding_trex import Demos, Reward, TrexError, launch, load_reward, runs, save_demos, with_trex, with_true_reward
from ding_trex.plugin.reward_model import TrexRewardModel
from ding_trex.runs.directory import DirectoryReservation
from ding_trex.training import current_reward, reward_source
from tests.support import (
    TIME_LIMIT,
    Point,
    fit,
    make_manual_config,
    make_point_config,
    make_point_demos,
    wait_until,
    write_config,
)


@pytest.fixture
def pretrained_keys(point_files):
    return dict(pretrained=str(point_files / "demos_reward"))


def disable_evaluation(main, create):
    main.policy.eval.evaluator.eval_freq = 10**9
    return main, create


def assert_resumable(error):
    state = runs.read_checkpoint(Path("run", runs.LATEST))
    assert all(weight.isfinite().all() for weight in state["model"].values())
    assert not Path("run", runs.FINAL).exists()
    assert f"step {state['last_step']}. To continue: ding-trex resume {Path('run').resolve()}" in str(error.value)


@pytest.mark.parametrize(("name", "manual_config"), [("dqn", True), ("ppo_continuous", False)])
def test_non_finite_observation_error(name, manual_config, pretrained_keys):
    main, create = disable_evaluation(
        *(
            make_manual_config(name, **pretrained_keys)
            if manual_config
            else with_trex(*make_point_config(name), **pretrained_keys)
        )
    )
    main.env.make_kwargs.nan_from_step = 40
    with pytest.raises(TrexError, match=r"environment 0 .*Point-v0.* nan in observation\[1\] .*step 160 of") as error:
        launch(main, create, 0, 1000)
    assert_resumable(error)


def test_superseded_run_error_names_latest_directory(pretrained_keys):
    main, create = disable_evaluation(*with_trex(*make_point_config("ppo"), **pretrained_keys))
    for name, previous_run in (("run", None), ("second", "run"), ("third", "second")):
        main.update(exp_name=name, resume=previous_run)
        launch(main, create, 0, 1)
        Path(name, runs.FINAL).unlink()
    for function in (runs.require_resumable, runs.get_final_checkpoint):
        with pytest.raises(TrexError, match=r"continued in .*third\. Pass that directory"):
            function(Path("run"))
    shutil.rmtree("third")
    assert runs.require_resumable(Path("second")) == Path("second")


def test_baseline_non_finite_reward_error():
    with pytest.raises(TrexError, match="reward of environment 0 at step 1 of the run is nan"):
        launch(*disable_evaluation(*with_true_reward(*make_point_config("ppo", "nan"))), 0, 100)


@pytest.mark.parametrize("name", ["dqn", "ppo"])
def test_diverged_weights_do_not_replace_checkpoint(name, pretrained_keys):
    main, create = disable_evaluation(*with_trex(*make_point_config(name), **pretrained_keys))
    main.policy.learn.learning_rate = 1e30
    with pytest.raises(TrexError, match="training has diverged") as error:
        launch(main, create, 0, 1000)
    assert_resumable(error)


def test_dead_subprocess_worker_error(pretrained_keys, monkeypatch):
    step, parent_pid = Point.step, os.getpid()

    def exit_in_worker(env, action):
        env.steps = getattr(env, "steps", 0) + 1
        return os._exit(1) if env.steps == 30 and os.getpid() != parent_pid else step(env, action)

    monkeypatch.setattr(Point, "step", exit_in_worker)
    main, create = disable_evaluation(*make_manual_config("dqn", **pretrained_keys))
    create.env_manager.type, before = "subprocess", set(active_children())
    with pytest.raises(TrexError, match="crashed or was killed") as error:
        launch(main, create, 0, 1000)
    assert_resumable(error)
    wait_until(lambda: set(active_children()) <= before)


def test_missing_yapf_error(pretrained_keys, monkeypatch):
    monkeypatch.setitem(sys.modules, "yapf", None)
    with pytest.raises(TrexError, match=r"pip install 'yapf>=0\.40\.2'"):
        launch(*with_trex(*make_point_config("ppo"), **pretrained_keys), 0, 100)
    assert not Path("run").exists()


def test_full_disk_error(pretrained_keys, monkeypatch):
    write = Path.write_bytes

    def write_until_disk_full(path, content):
        if Path("run", runs.PROGRESS).exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_until_disk_full)
    with pytest.raises(TrexError, match=r"No space left on device\. Free some space") as error:
        launch(*disable_evaluation(*with_trex(*make_point_config("ppo"), **pretrained_keys)), 0, 100)
    assert_resumable(error)


@pytest.mark.parametrize("wrapped", [False, True], ids=["trex_gym", "DingEnvWrapper"])
@pytest.mark.parametrize("manual_config", [False, True])
def test_time_limit_is_not_passed_as_termination(manual_config, wrapped, pretrained_keys, monkeypatch):
    calls, call = [], Reward.__call__

    def record_call(reward, obs, next_obs, terminated):
        calls.append(np.column_stack([next_obs[:, 0], terminated]))
        return call(reward, obs, next_obs, terminated)

    class WrappedEnv(DingEnvWrapper):
        def __init__(self, cfg):
            super().__init__(gymnasium.make("Point-v0"), seed_api=False)

    monkeypatch.setattr(Reward, "__call__", record_call)
    configs = disable_evaluation(
        *(
            make_manual_config("dqn", **pretrained_keys)
            if manual_config
            else with_trex(*make_point_config("dqn"), **pretrained_keys)
        )
    )
    configs[0].policy.learn.batch_size = 128
    configs[0].policy.random_collect_size = 0 if wrapped else 200  # the warm-up does not support gymnasium spaces
    envs = [WrappedEnv, [EasyDict()] * 4, [EasyDict()] * 2] if wrapped else None
    entry.serial_pipeline_reward_model_offpolicy(configs, 0, envs, max_env_step=300)
    x, terminated = np.concatenate(calls).T
    assert terminated.any()
    assert (x[terminated == 1] < -0.7).all()


def test_demo_terminations_are_inferred_from_env_time_limit(monkeypatch):
    fitted_demos = []
    monkeypatch.setattr(
        reward_source, "fit", lambda demos, *seed, **keys: fitted_demos.append(demos) or fit(demos, *seed, **keys)
    )
    demos = make_point_demos()
    terminated_indices = [i for i in range(len(demos)) if demos.steps[i] < TIME_LIMIT]
    # Without the time limit, a single truncation looks like a termination.
    indices = [*terminated_indices, np.flatnonzero(~demos.terminated)[0]]
    save_demos(
        Demos.from_episodes([demos.episode(i) for i in indices]).with_returns(demos.returns[indices]), "demos.npz"
    )
    launch(
        *disable_evaluation(
            *with_trex(*make_point_config("ppo"), demos="demos.npz", reward_form="linear", allow_chance=True)
        ),
        0,
        1,
    )
    assert fitted_demos[0].terminated.tolist() == [True] * len(terminated_indices) + [False]


def test_chance_level_fit_error():
    save_demos(make_point_demos(60).with_returns(np.random.default_rng(0).random(60)), "demos.npz")
    with pytest.raises(TrexError, match=r"no better than chance.*more ranked episodes.*allow_chance"):
        launch(*with_trex(*make_point_config("ppo"), demos="demos.npz", reward_form="linear"), 0, 1)
    assert [path.name for path in Path().iterdir()] == ["demos.npz"]


def test_zero_or_chance_level_pretrained_reward_error():
    demos = make_point_demos(6)
    Reward.from_constant(demos, 0).save("zero")
    fit(demos.with_returns(np.random.default_rng(0).random(6))).save("chance")
    for name, message in {"zero": "0 on every step", "chance": "no better than chance.*too small"}.items():
        with pytest.raises(TrexError, match=f"{message}.*allow_chance"):
            launch(*with_trex(*make_point_config("ppo"), pretrained=name), 0, 1)


def test_concurrent_runs_reserve_distinct_directories(pretrained_keys):
    Path("run").mkdir()
    with DirectoryReservation(Path("run")) as first, DirectoryReservation(Path("run")) as second:
        launch(*disable_evaluation(*with_trex(*make_point_config("ppo"), **pretrained_keys)), 0, 1)
    assert len({Path("run"), first.path, second.path, *runs.find_runs(Path())}) == 4
    assert len(list(Path().iterdir())) == 2


def test_absolute_exp_name_creates_one_directory(pretrained_keys, tmp_path, monkeypatch):
    main, create = disable_evaluation(*with_trex(*make_point_config("ppo"), **pretrained_keys))
    main.exp_name = str(tmp_path / "output/run")
    Path("working_directory").mkdir()
    monkeypatch.chdir("working_directory")
    launch(main, create, 0, 1)
    assert not list(Path().iterdir())
    assert all(Path(main.exp_name, name).exists() for name in (runs.CONFIG, runs.FINAL, "log/serial"))


def invoke_ding(*arguments):
    return CliRunner().invoke(entry.cli, ["-m", "serial_reward_model", "-c", "c.py", *arguments])


@pytest.mark.parametrize("steps", ["0", "-5"])
def test_env_step_below_one_error(steps, pretrained_keys, capsys):
    write_config("c.py", *with_trex(*make_point_config("ppo"), **pretrained_keys))
    result = invoke_ding("--env-step", steps)
    sys.excepthook(*result.exc_info)
    assert result.output + capsys.readouterr().err == f"error: --env-step cannot be {steps}. Give a number from 1.\n"
    assert [path.name for path in Path().iterdir()] == ["c.py"]


@pytest.mark.parametrize(("arguments", "limit"), [([], 64), (["--env-step", "1e8"], 10**8)])
def test_explicit_env_step_equal_to_default_overrides_budget(arguments, limit, pretrained_keys):
    write_config("c.py", *disable_evaluation(*with_trex(*make_point_config("ppo"), max_env_step=64, **pretrained_keys)))
    invoke_ding("--train-iter", "5", *arguments)
    state = runs.read_checkpoint(Path("run", runs.FINAL))
    assert (state["trex"]["step_limit"], state["last_step"] > 64) == (limit, limit > 64)


def test_engine_tables_are_written_to_log_file(pretrained_keys, capfd):
    launch(*make_manual_config("sac", **pretrained_keys), 0, 64)
    out, err = capfd.readouterr()
    assert out.startswith("T-REX run finished")
    assert all(line.startswith("[trex]") for line in err.splitlines())
    assert "Training Iteration" in Path("run", runs.LOG).read_text()


def test_summary_omits_best_demo_without_comparable_returns(point_files, capsys):
    save_demos(make_point_demos().replace(returns=None), "ratings.npz")
    for demos, reward_override in (("ratings.npz", None), (point_files / "demos.npz", "zero")):
        launch(
            *disable_evaluation(
                *with_trex(*make_point_config("ppo", reward_override), demos=demos, reward_form="linear")
            ),
            0,
            1,
        )
        out = capsys.readouterr().out
        assert "best demonstration" not in out
        assert ("no true return" in out) == (reward_override == "zero")


def test_load_state_dict_replaces_reward_during_run(point_files, pretrained_keys, monkeypatch):
    other_reward, uses_other_reward = load_reward(point_files / "reversed_reward"), []

    def load_other_reward(model, data):
        uses_other_reward.append(
            torch.allclose(data["reward"], other_reward(data["obs"], data["next_obs"], data["done"]))
        )
        model.load_state_dict(other_reward.state_dict())

    monkeypatch.setattr(TrexRewardModel, "collect_data", load_other_reward)
    launch(*disable_evaluation(*with_trex(*make_point_config("ppo"), **pretrained_keys)), 0, 128)
    assert uses_other_reward == [False, True]
    assert load_reward("run/reward_model").score(make_point_demos()) == pytest.approx(
        other_reward.score(make_point_demos())
    )


def test_failed_write_leaves_no_truncated_checkpoint(pretrained_keys, monkeypatch):
    save, write = torch.save, Path.write_bytes

    def write_partially(path, content):
        if path.name == "iteration_0.pth.tar":
            write(path, bytes(content)[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    def save_partially(state, target):
        """Fail too if a checkpoint is written in place, as by DI-engine's own hook."""
        return write_partially(Path(target), bytes(200)) if isinstance(target, str) else save(state, target)

    monkeypatch.setattr(torch, "save", save_partially)
    monkeypatch.setattr(Path, "write_bytes", write_partially)
    with pytest.raises(TrexError, match=r"No space left on device\. Free some space") as error:
        launch(*disable_evaluation(*with_trex(*make_point_config("ppo"), **pretrained_keys)), 0, 100)
    assert_resumable(error)
    assert os.listdir("run/ckpt") == ["latest.pth.tar"]


def test_policy_without_discount_requires_reward_model_discount(point_files, monkeypatch):
    monkeypatch.setattr(current_reward, "get_discount", lambda policy: None)
    keys = dict(demos=point_files / "demos.npz", reward_form="linear")
    with pytest.raises(TrexError, match=r"`ppo` has no `discount_factor`.*reward_model\.discount"):
        launch(*with_trex(*make_point_config("ppo"), **keys), 0, 1)
    launch(*disable_evaluation(*with_trex(*make_point_config("ppo"), discount=0.5, **keys)), 0, 1)
    assert load_reward("run/reward_model").options.discount == 0.5
