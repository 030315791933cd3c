"""`ding-trex compare`: its jobs, their failures, resumption, and execution on a cluster."""

import json
import os
import shutil
import signal
import socket
from pathlib import Path

import numpy as np
import psutil
import pytest

from ding_trex import launch, load_demos, load_reward, runs, with_trex, with_true_reward
from ding_trex.experiment import arms
from ding_trex.experiment.compare import progress
from ding_trex.experiment.compare.job import ERROR_FILE, LOG_FILE, RESULT_FILE, Job, read_completed_steps
from ding_trex.experiment.compare.runner import run_jobs
from tests.reward.user_code import FEATURES, TERMS_FILE
from tests.support import ROOT, is_alive, make_point_config, run_cli, start_program, wait_until, write_config

FEW_EPISODES = ("--episodes", 4)


@pytest.fixture(autouse=True)
def export_python_path(monkeypatch):
    """Let the jobs' processes import the test environment."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def write_trex_config(point_files, policy_name="ppo", reward_override=None, **options):
    shutil.copy(point_files / "demos.npz", "demos.npz")
    configs = make_point_config(policy_name, reward_override)
    main, create = with_trex(*configs, demos="demos.npz", max_env_step=256, reward_form="linear", **options)
    main.policy.eval.evaluator.eval_freq = 10**9
    return write_config("config.py", main, create)


def read_results(directory="out"):
    return json.loads(Path(directory, "results.json").read_text())


def test_compare_reports_failure_reuses_finished_jobs_and_rejects_changed_experiment(point_files):
    arguments = ("compare", write_trex_config(point_files, "sac"), "--seeds", "4", "--out", "out", *FEW_EPISODES)
    job_directory, baseline_result = Path("out/runs/trex/seed4"), Path("out/runs/baseline/seed4/result.json")
    (job_directory / "pretrained").mkdir(parents=True)  # the job fails to load a reward from this empty directory
    assert "T-REX, seed 4 failed" in run_cli(*arguments, code=1).stdout
    error = (job_directory / ERROR_FILE).read_text()
    assert "no reward.json" in error
    assert read_results()["runs"][0]["error"] == f"{error} (see {job_directory.absolute() / LOG_FILE})"
    baseline_mtime = baseline_result.stat().st_mtime_ns

    (job_directory / "pretrained").rmdir()
    assert "too few seeds" in run_cli(*arguments).stdout
    assert not (job_directory / ERROR_FILE).exists()
    assert baseline_result.stat().st_mtime_ns == baseline_mtime
    results = read_results()
    assert [(run["arm"], run["env_step"] // 256, len(run["returns"])) for run in results["runs"]] == [
        ("trex", 1, 4),
        ("baseline", 1, 4),
    ]
    assert [path.is_symlink() for path in sorted(Path("out").rglob("demos.npz"))] == [False, True, True]
    assert results["versions"]["DI-engine"] == "0.5.3"

    assert "another config" in run_cli(*arguments, "--env-step", "1e3", code=2).stderr
    shutil.copy(point_files / "reversed.npz", "demos.npz")
    assert "another config" in run_cli(*arguments, code=2).stderr
    write_trex_config(point_files, "sac", ensemble_size=2)
    assert "another config" in run_cli(*arguments, code=2).stderr
    assert read_results() == results


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("raise ImportError('broken installation')", "ImportError: broken installation"),
        ("raise SystemExit('missing licence')", "missing licence"),
        ("raise SystemExit(3)", "the job's process exited with status 3"),
        ("os.kill(os.getpid(), 9)", "the job's process was terminated by signal 9"),
    ],
    ids=["exception", "exit message", "exit status", "signal"],
)
def test_run_jobs_reports_cause_of_failure_regardless_of_log(statement, expected):
    directory = Path("trex/seed0").absolute()
    Job("trex", 0, 64, "fingerprint").write(directory)
    (directory / ERROR_FILE).write_text("the error of an earlier attempt")
    # This package in the job's working directory shadows DI-engine, so that the job fails during its imports.
    (directory / "ding").mkdir()
    (directory / "ding/__init__.py").write_text(f"import os\nprint('ValueError: unrelated', flush=True)\n{statement}")
    (result,) = run_jobs([directory])
    assert result["error"].startswith(expected)
    assert "ValueError: unrelated" in (directory / LOG_FILE).read_text()


def test_compare_without_true_reward_skips_baseline_and_uses_scorer(point_files, monkeypatch):
    monkeypatch.setattr(progress, "_LOG_INTERVAL_SECONDS", 0)
    Path("user.py").write_text(
        "def get_final_x(episode): return episode.observations[-1, 0]\n"
        "def judge(first, second): return int(get_final_x(second) > get_final_x(first))"
    )
    config = write_trex_config(point_files, reward_override="nan", judge="user:judge", comparisons=4)
    result = run_cli("compare", config, "--seeds", 0, "--out", "out", "--score", "user:get_final_x", *FEW_EPISODES)
    assert "0 of 1 runs done; trex/seed0" in result.stderr
    assert "no baseline is trained" in result.stderr
    assert "for the best demonstration" in result.stdout
    (run,) = read_results()["runs"]
    assert (run["scored_by"], run["rounds"][-1]["answers"]) == ("user:get_final_x", 4)


def test_compare_rejects_page_judge(point_files):
    config = write_trex_config(point_files, judge="page")
    assert "waits for a person" in run_cli("compare", config, "--out", "out", code=2).stderr


def test_compare_rejects_user_files_in_job_directory(point_files):
    path = Path("out/runs/baseline/seed1/config.py")
    path.parent.mkdir(parents=True)
    path.write_text("edited")
    result = run_cli("compare", write_trex_config(point_files), "--out", "out", code=2)
    assert f"{path}: this file is not from a comparison" in result.stderr
    assert (path.read_text(), Path("out/runs/trex").exists()) == ("edited", False)


def test_killed_compare_leaves_no_process_and_resumes(point_files):
    config = write_trex_config(point_files)
    arguments = ("compare", config, "--seeds", 0, "--out", "out", "--env-step", 8000, *FEW_EPISODES)
    job_directory = Path("out/runs/trex/seed0")
    process = start_program("ding-trex", *arguments)
    try:
        wait_until(lambda: read_completed_steps(job_directory) > 300)
        children = psutil.Process(process.pid).children(recursive=True)
    finally:
        process.kill()
    wait_until(lambda: not any(map(is_alive, children)))
    assert not (job_directory / RESULT_FILE).exists()
    run_cli(*arguments)
    assert "continuing attempt001 from step" in (job_directory / LOG_FILE).read_text()
    steps = [record["env_step"] for record in read_results()["runs"][0]["curve"]]
    assert steps == sorted(set(steps))
    assert (steps[0], steps[-1]) == (64, 8000)


def test_cluster_receives_user_terms_survives_killed_worker_and_returns_job_errors(point_files):
    from distributed import Client

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    local_options = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    Path("without_trex.py").write_text("import sys\nsys.modules['ding_trex'] = None")
    processes = [start_program("dask", "scheduler", "--port", port, "--preload", "without_trex.py", *local_options)]
    workers = {}

    def list_busy_workers():
        return [worker for name, worker in workers.items() if any(Path(name).rglob(runs.CONFIG))]

    try:
        for name in ("worker_a", "worker_b"):
            Path(name).mkdir()
            worker_options = ("--nthreads", 1, "--no-nanny", "--local-directory", Path(name).absolute())
            workers[name] = start_program("dask", "worker", address, *local_options, *worker_options, cwd=name)
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        Path("terms.toml").write_text(TERMS_FILE)
        config = write_trex_config(point_files, terms="terms.toml", features=FEATURES)
        arguments = ("compare", config, "--seeds", 0, "--out", "out", "--env-step", 2000)
        arguments += ("--scheduler", address, *FEW_EPISODES)
        processes.append(compare := start_program("ding-trex", *arguments))
        busy_workers = []  # the scheduler may assign both jobs to either worker
        wait_until(lambda: busy_workers.extend(list_busy_workers()) or busy_workers)
        os.kill(busy_workers[0].pid, signal.SIGKILL)
        _, stderr = compare.communicate(timeout=200)
        assert compare.returncode == 0, stderr
        assert [run["env_step"] for run in read_results()["runs"]] == [2048, 2048]
        assert len(list(Path("out").rglob("final.pth.tar"))) == 2
        assert sum(not path.is_symlink() for path in Path("out").rglob("demos.npz")) == 1

        job_directory = Path("out/runs/trex/seed0")
        assert "product" in json.loads((job_directory / RESULT_FILE).read_text())["formula"]
        assert (job_directory / arms.TERMS_FILE).read_text() == TERMS_FILE

        (job_directory / RESULT_FILE).unlink()
        (job_directory / "ding.py").write_text("raise ImportError('broken installation')")  # shadows DI-engine
        assert "T-REX, seed 0 failed: ImportError: broken installation" in run_cli(*arguments, code=1).stdout
        assert "broken installation" in (job_directory / ERROR_FILE).read_text()

        Path("terms.toml").write_text(TERMS_FILE.replace("= 2", "= 3"))
        assert "not comparable" in run_cli(*arguments, code=2).stderr
    finally:
        for process in (*processes, *workers.values()):
            process.kill()


def test_control_configs_differ_from_trex_only_in_reward(point_files):
    shutil.copy(point_files / "demos.npz", arms.DEMOS_FILE)
    trex = with_trex(*make_point_config("ppo"), demos="elsewhere.npz", ranking="ranking.csv")
    controls = {arm: arms.build_arm_configs(arm, trex, seed=0)[0] for arm in arms.CONTROLS}
    for main in controls.values():
        assert (main.policy, main.env, main.reward_model.ranking) == (trex[0].policy, trex[0].env, None)
    assert controls["state_form"].reward_model.reward_form == "state"
    assert controls["random_ranking"].reward_model.allow_chance
    for arm, expected in (("constant_plus", 1), ("constant_minus", -1)):
        assert load_reward(controls[arm].reward_model.pretrained)(np.zeros(2), np.ones(2), False) == expected
    original = load_demos(arms.DEMOS_FILE).ranking.rank_scores
    shuffled = load_demos(controls["random_ranking"].reward_model.demos).ranking.rank_scores
    assert sorted(original) == sorted(shuffled)
    assert (original != shuffled).mean() > 0.8


def test_report_separates_manually_launched_runs_by_config_and_names_duplicates(point_files):
    configs = make_point_config("ppo")
    for name, seed, ranking in (("a", 0, "demos"), ("b", 1, "demos"), ("old/b", 1, "demos"), ("c", 0, "reversed")):
        configs[0].exp_name = name
        launch(*with_trex(*configs, pretrained=point_files / f"{ranking}_reward"), seed, 64)
    configs[0].exp_name = "d"
    launch(*with_true_reward(*configs), 0, 64)
    assert "b has the same config and seed (1) as old/b" in run_cli("report", ".", *FEW_EPISODES).stdout
    assert [run["name"] for run in read_results(".")["runs"] if "duplicate_of" in run] == ["b"]
    assert "b, not counted" in Path("report.html").read_text()
    run_counts = {arm["arm"]: len(arm["scores"]) for arm in read_results(".")["arms"]}
    assert run_counts == {"trex": 2, "baseline": 1, "T-REX 2 (c)": 1}
