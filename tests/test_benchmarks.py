"""The protocol's statistics, job list, runner and publisher."""

import importlib
import math
import os
import pkgutil
import shutil
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

import benchmarks
from benchmarks import REPOSITORY_ROOT, publish, results, speed
from benchmarks.arms import ARMS
from benchmarks.arrivals import ERRAND_ID
from benchmarks.baselines import get_baseline_directory, prepare_baseline, prepare_demos
from benchmarks.di_engine_cases import GYM_ADAPTER_PATH
from benchmarks.jobs import Condition, Settings, list_jobs
from benchmarks.protocol import BASELINE_ARM, FIRST_SEED, MAX_DEMO_NORMALISED_RETURN, PAPER_ARM, TASKS, TREX_ARM
from benchmarks.provenance import read_commit
from benchmarks.records import read_records, write_published_records
from benchmarks.runner import run_jobs
from benchmarks.scores import ReferenceReturns, estimate_interquartile_mean
from benchmarks.sections import list_conditions
from benchmarks.tables import NOT_MEASURED, fill_page
from ding_trex import load_demos
from ding_trex.configs import shipped, templates

# These import imitation and highway-env, which are not dependencies of the project.
PEER_MODULE_NAMES = ("imitation_rounds", "parking")
MODULE_NAMES = [
    module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name not in PEER_MODULE_NAMES
]
PROVENANCE = dict(commit="1234567", versions={"Python": "3.14.0"}, hardware="a CPU")
DOCS_PAGES = ("docs/results.md", "docs/calibration.md")


@pytest.fixture
def repository(tmp_path):
    """A directory with the pages that publishing rewrites."""
    for name in ("docs", "benchmarks"):
        Path(name).mkdir()
    for page in DOCS_PAGES:
        shutil.copy(REPOSITORY_ROOT / page, page)
    Path("README.md").write_text("before\n<!-- results:start -->\nan outdated table\n<!-- results:end -->\nafter\n")
    return tmp_path


@pytest.fixture
def make_jobs(tmp_path, monkeypatch):
    """A factory of one job for each function, whose name is its arm."""
    monkeypatch.setattr("benchmarks.runner.collect_provenance", lambda: PROVENANCE)
    monkeypatch.setattr("benchmarks.runner._PRELOADED_MODULES", ())

    def create_jobs(*functions):
        conditions = [Condition("main", "task", function.__name__, 1, 0, function) for function in functions]
        return list_jobs(conditions, Settings(tmp_path / "work"))

    return create_jobs


def make_lander_records():
    returns_by_arm = {BASELINE_ARM: (110, 110), TREX_ARM: (90, 110), PAPER_ARM: (0, 0)}
    fields = dict(section="main", task="lander", env_step=2, untrained_return=-100, best_demo=10, **PROVENANCE)
    return [
        dict(fields, arm=arm, seed=FIRST_SEED + offset, mean_return=mean_return, curve=[[1, 0], [2, mean_return]])
        for arm, returns in returns_by_arm.items()
        for offset, mean_return in enumerate(returns)
    ]


def count_calls(job):
    with open("calls.txt", "a") as file:
        print(job.name, file=file)
    return {"mean_return": np.float32(2.345678)}


def raise_error(job):
    raise ValueError("a defect")


def exit_process(job):
    os._exit(3)


def test_modules_import_without_peer_libraries():
    assert all(importlib.import_module(f"benchmarks.{name}").__doc__ for name in MODULE_NAMES)


def test_scores_are_not_clipped_and_stopped_run_counts_as_untrained():
    runs = [dict(stopped="the ranking has only ties"), dict(mean_return=20), dict(mean_return=90)]
    references = ReferenceReturns(untrained=0, best_demo=10, baseline=50)
    assert references.compute_scores(runs) == [-0.25, 0.25, 2]
    assert references.compute_scores(runs, from_untrained=True) == [0, 0.4, 1.8]


@pytest.mark.parametrize("baseline", [10, 5, math.nan])
def test_scores_are_omitted_unless_baseline_exceeds_best_demo(baseline):
    assert ReferenceReturns(0, 10, baseline).compute_scores([dict(mean_return=20)]) == []


def test_interquartile_mean_ignores_outer_quartiles():
    assert estimate_interquartile_mean([[-1000, 0, 1], [2, 3, 6], [7, 1000]]).value == 3


def test_bootstrap_interval_resamples_whole_tasks():
    assert estimate_interquartile_mean([[0, 0, 0], [1, 1, 1]]).interval == (0, 1)
    assert estimate_interquartile_mean([[0, 1], [0, 1]]).interval == (0.5, 0.5)
    assert estimate_interquartile_mean([[0, 1]]).interval is None
    scores = np.random.default_rng(0).normal(size=(50, 2))
    estimate = estimate_interquartile_mean(scores)
    low, high = estimate.interval
    assert low < estimate.value < high
    assert high - low == pytest.approx(
        2 * 1.96 * 1.09 / math.sqrt(scores.size), rel=0.3
    )  # 1.09: the IQM's asymptotic std


@given(st.lists(st.integers(0, 4), max_size=5))
def test_list_jobs_is_seed_major(seed_counts):
    conditions = [Condition("main", "task", str(index), count, 0, None) for index, count in enumerate(seed_counts)]
    keys = [(job.seed - FIRST_SEED, int(job.condition.arm)) for job in list_jobs(conditions, Settings(Path()))]
    assert keys == [(offset, index) for offset in range(4) for index, count in enumerate(seed_counts) if offset < count]


def test_protocol_jobs_have_unique_names():
    names = [job.name for job in list_jobs(list_conditions(), Settings(Path()), seed_count=2)]
    assert len(set(names)) == len(names) > 0


def test_dry_run_lists_selected_jobs():
    arguments = "main --tasks hopper,bipedal --arms trex --seeds 3001,3002 --work work --dry-run"
    job_lines, _ = CliRunner().invoke(results.main, arguments).output.split("\n\n")
    assert [line.partition(":")[0] for line in job_lines.splitlines()] == [
        "main-hopper-trex-3001",
        "main-hopper-trex-3002",
    ]
    assert not Path("work").exists()
    assert "no task 'hopper'" in CliRunner().invoke(results.main, "sac --tasks hopper --dry-run").output


def test_run_jobs_continues_after_failures_and_skips_finished_jobs(make_jobs):
    jobs = make_jobs(raise_error, exit_process, count_calls)
    assert run_jobs(jobs) == jobs[:2]
    assert run_jobs(jobs[2:]) == []
    assert Path("calls.txt").read_text().split() == [jobs[2].name]
    [record] = read_records(Path("work"))
    assert record.items() >= dict(PROVENANCE, arm="count_calls", seed=FIRST_SEED, mean_return=2.3457).items()


def test_run_jobs_defers_job_whose_baseline_is_locked(make_jobs):
    def load_baseline(job):
        return prepare_baseline("lander", job.seed, job.settings.work_directory)

    def finish_baseline(job):
        (directory / "record.json").write_text('{"mean_return": 1}')
        return {"mean_return": 0}

    directory = get_baseline_directory("lander", FIRST_SEED, Path("work"))
    with FileLock(directory / "baseline.lock"):
        assert run_jobs(make_jobs(load_baseline, finish_baseline)) == []
    assert [record["mean_return"] for record in read_records(Path("work"))] == [0, 1]


def test_run_jobs_refuses_work_directory_of_another_commit(make_jobs):
    Path("work").mkdir()
    Path("work/version.json").write_text('{"commit": "7654321", "step_limit": null}')
    with pytest.raises(click.ClickException, match="7654321"):
        run_jobs(make_jobs(count_calls))


def test_read_commit_is_dirty_only_with_changed_code(repository):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], [*identity, "commit", "--allow-empty", "--message=test"]):
        subprocess.run(["git", *arguments], check=True, capture_output=True)
    Path("benchmarks/results.jsonl").touch()
    assert not read_commit(repository).endswith("-dirty")
    Path("benchmarks/protocol.py").touch()
    assert read_commit(repository).endswith("-dirty")


@pytest.mark.parametrize(
    ("changes", "changed_count", "message"),
    [
        (dict(commit="7654321"), 1, "mix the commits 1234567, 7654321"),
        (dict(commit="1234567-dirty"), None, "Commit the changes"),
        (dict(seed=FIRST_SEED - 1), 1, f"seed={FIRST_SEED - 1}"),
        (dict(overrides=dict(step_limit=1)), 1, "step_limit"),
    ],
)
def test_publish_records_refuses_records_outside_protocol(repository, changes, changed_count, message):
    records = make_lander_records()
    for record in records[:changed_count]:
        record.update(changes)
    with pytest.raises(click.ClickException, match=message):
        publish.publish_records(records, repository)
    assert "an outdated table" in Path("README.md").read_text()
    assert not Path(publish.RECORDS_PATH).exists()


def test_publish_records_fills_measured_blocks_only(repository):
    publish.publish_records(make_lander_records(), repository)
    readme, page = Path("README.md").read_text(), Path("docs/results.md").read_text()
    assert readme.startswith("before\n") and readme.endswith("after\n") and "outdated" not in readme
    for expected in ("| -0.10 ", "| 0.90 ", "| 1.00 ", f"({publish.FIGURE_PATH})"):
        assert expected in readme
    assert "90.0, 110" in page and "`1234567`" in page
    assert f"<!-- sac:start -->\n\n{NOT_MEASURED}\n" in page
    assert Path(publish.FIGURE_PATH).is_file()
    assert len(read_records(Path(publish.RECORDS_PATH))) == 6


def test_later_records_replace_task_and_their_commit_is_named(repository):
    lander_records = make_lander_records()
    write_published_records(Path("old.jsonl"), lander_records + [dict(run, task="hopper") for run in lander_records])
    write_published_records(
        Path("new.jsonl"), [dict(run, task="hopper", commit="7654321") for run in lander_records[:3]]
    )
    records = read_records(Path("old.jsonl"), Path("new.jsonl"))
    assert [record["commit"] for record in records] == ["7654321"] * 3 + ["1234567"] * 6
    publish.publish_records(records, repository)
    assert "`1234567`, on a CPU. Commit `7654321` gave `main/hopper`." in Path("docs/results.md").read_text()


def test_committed_pages_match_committed_records(repository):
    has_figure = (REPOSITORY_ROOT / publish.FIGURE_PATH).exists()
    pages = publish.format_pages(read_records(REPOSITORY_ROOT / publish.RECORDS_PATH), repository, has_figure)
    for page in DOCS_PAGES:
        assert pages[page] == Path(page).read_text()
    speed_tables = speed.format_tables(read_records(speed.RECORDS_PATH))
    assert fill_page(speed.PAGE_PATH, {"speed": speed_tables}) == speed.PAGE_PATH.read_text()


@pytest.mark.parametrize("arm", ["inverted", "time", "nine", "offset_landing", "random_ranking"])
def test_demo_transform_changes_ranking(arm):
    demos = load_demos(shipped("lunarlander/demos.npz"))
    transformed_demos = ARMS[arm].transform_demos(demos, 0)
    assert len(transformed_demos) == (9 if arm == "nine" else len(demos))
    assert not np.array_equal(transformed_demos.ranking.listed(), demos.ranking.listed())


def test_gym_adapter_path_defines_entry_point():
    assert "def adapt_gym(" in GYM_ADAPTER_PATH.read_text()


def test_prepare_baseline_bounds_demo_returns_and_deletes_checkpoints(tmp_path, monkeypatch):
    make_configs = partial(templates.ppo, dict(env_id=ERRAND_ID), 8000, dict(learn=dict(epoch_per_collect=1)))
    monkeypatch.setitem(
        TASKS, "errand", replace(TASKS["errand"], make_configs=make_configs, evaluation_episode_count=12)
    )
    record, demos = prepare_baseline("errand", 0, tmp_path), prepare_demos("errand", 0, tmp_path)
    improvement = max(record["mean_return"] - record["untrained_return"], 0)
    assert record["demo_count"] == len(demos) > 0
    assert record["best_demo"] == pytest.approx(demos.returns.max(), rel=1e-4)
    assert record["best_demo"] <= record["untrained_return"] + MAX_DEMO_NORMALISED_RETURN * improvement
    assert [step for step, _ in record["curve"]] == [4096, 8192]
    assert len(set(demos.checkpoints)) > 1
    assert not list(tmp_path.rglob("iteration_*"))
