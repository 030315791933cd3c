"""Resuming keeps every label, the budget and the directory's name, and refuses a run that is in use."""

import shutil
from pathlib import Path

import pytest
import torch
from ding.entry import serial_pipeline_preference_based_irl

from ding_trex import TrexError, launch, runs, with_true_reward
from ding_trex.feedback.judges import FunctionJudge, JudgeCommand
from ding_trex.runs.directory import remove_timestamp
from ding_trex.runs.lock import lock_run
from ding_trex.training import checkpoints, run
from tests.feedback import judges
from tests.support import make_point_config, run_cli


@pytest.fixture(autouse=True)
def reset_queried_pairs(monkeypatch):
    monkeypatch.setattr(judges, "queried_pairs", [])


def raise_interrupt(*_):
    raise KeyboardInterrupt


def make_baseline_config(policy_name):
    main, create = with_true_reward(*make_point_config(policy_name))
    main.policy.eval.evaluator.eval_freq = 10**9
    return main, create


def make_judge_config():
    return judges.make_judge_config("ppo", "zero", judge="tests.feedback.judges:prefer_right", comparisons=12)


def train_until_closing_evaluation(configs, steps):
    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(KeyboardInterrupt):
        monkeypatch.setattr(run, "write_summary", raise_interrupt)
        launch(*configs, 0, steps)


def find_newest_run():
    return runs.find_runs(Path())[-1]


def test_locked_run_is_not_resumed():
    main, create = make_baseline_config("ppo")
    train_until_closing_evaluation((main, create), 64)
    main.resume = "run"
    with lock_run(Path("run")), pytest.raises(TrexError, match="run: this run is still running"):
        launch(main, create, 0, 128)
    assert runs.find_runs(Path()) == [Path("run")]
    assert not Path("run", runs.CONTINUED).exists()


@pytest.mark.parametrize(
    ("owner", "function_name"),
    [(shutil, "copytree"), (checkpoints.Checkpointer, "save_latest"), (run.Run, "before_collect")],
    ids=["while copying", "before the first checkpoint", "before the first collection"],
)
def test_interrupted_resume_keeps_all_labels(owner, function_name, monkeypatch):
    monkeypatch.setattr(judges, "queries_before_failure", 2)
    with pytest.raises(TrexError, match="simulated judge failure"):
        launch(*make_judge_config(), 0, 320)
    monkeypatch.setattr(owner, function_name, raise_interrupt)
    run_cli("resume", "run", code=1)
    expected_run = find_newest_run() if function_name == "before_collect" else Path("run")
    labels = judges.read_label_rows(runs.require_resumable(expected_run) / "rounds/answers.csv")
    assert labels == judges.read_label_rows("run/rounds/answers.csv")
    assert len(labels) == 2


def test_resume_remembers_stop_command(monkeypatch):
    responses = iter([1, 0, JudgeCommand.STOP])  # a further query raises StopIteration
    monkeypatch.setattr(FunctionJudge, "compare", lambda *_: next(responses))
    train_until_closing_evaluation(make_judge_config(), 64)
    run_cli("resume", "run", "--env-step", 192)
    assert runs.read_summary(find_newest_run())["env_step"] == 192
    assert len(judges.read_label_rows(find_newest_run() / "rounds/answers.csv")) == 2


@pytest.mark.parametrize("has_judge", [False, True])
def test_resume_at_budget_does_not_train(has_judge):
    train_until_closing_evaluation(make_judge_config() if has_judge else make_baseline_config("sac"), 128)
    result = run_cli("resume", "run")
    assert f"{'T-REX' if has_judge else 'True-reward'} run finished" in result.stdout
    before, after = (runs.read_checkpoint(directory / runs.FINAL) for directory in (Path("run"), find_newest_run()))
    assert (after["last_step"], after["last_iter"]) == (before["last_step"], before["last_iter"])
    torch.testing.assert_close(after["model"], before["model"], rtol=0, atol=0)


def test_resume_at_budget_is_rejected_by_pipeline_that_always_trains():
    main, create = make_baseline_config("sac")
    train_until_closing_evaluation((main, create), 128)
    main.resume = "run"
    with pytest.raises(TrexError, match="has reached its step budget"):
        serial_pipeline_preference_based_irl((main, create), 0, max_env_step=128)
    assert runs.require_resumable(Path("run")) == Path("run")


def test_resumed_warm_up_stays_within_budget():
    main, create = make_baseline_config("sac")
    main.policy.random_collect_size = 128
    train_until_closing_evaluation((main, create), 160)
    run_cli("resume", "run", "--env-step", 224)
    assert runs.read_summary(find_newest_run())["env_step"] == 224


def test_resume_replaces_timestamp_in_directory_name():
    main, create = make_baseline_config("ppo")
    Path("run").mkdir()
    main.exp_name = "run_200101_000000"
    train_until_closing_evaluation((main, create), 64)
    run_cli("resume", main.exp_name)
    assert [len(path.name) for path in runs.find_runs(Path())] == [len(main.exp_name)] * 2


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a_270110_051717_2", "a"),
        ("a_270110_051717_270111_000000", "a"),
        ("seed_1", "seed_1"),
        ("a_123456", "a_123456"),
    ],
)
def test_remove_timestamp(name, expected):
    assert remove_timestamp(name) == expected
