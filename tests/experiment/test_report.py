"""`ding-trex report`: its files, scoring functions, sensitivity and the page."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from tabulate import tabulate

from ding_trex import TrexError, launch, load_demos, runs, save_demos, with_trex
from ding_trex.experiment.compare.job import Job
from ding_trex.experiment.evaluate.sensitivity import compute_sensitivity
from ding_trex.experiment.report import figures
from ding_trex.experiment.report.formula_table import parse_formula
from ding_trex.experiment.report.load_results import load_results
from ding_trex.experiment.report.output import write_report
from ding_trex.reward.legend import FORMULA_LEGEND
from ding_trex.training import monitor, summary
from ding_trex.training.rollout_runner import RolloutRunner
from tests.browser import needs_chromium, open_browser, set_width
from tests.learning.image_tasks import make_goal_episodes, rank_episodes
from tests.support import fit, make_point_config, make_point_demos, run_cli

UNSAFE_TEXT = "<img src=x id=injected> $\\frac{"


def train_and_load_results(reward_override, demos):
    save_demos(demos, "demos.npz")
    launch(*with_trex(*make_point_config("ppo", reward_override), demos="demos.npz", reward_form="linear"), 0, 300)
    return load_results(Path(), episode_count=5)


def test_report_without_true_reward_omits_dependent_sections():
    text = write_report(train_and_load_results("nan", make_point_demos().replace(returns=None)), "title", Path())
    page = Path("report.html").read_text()
    assert "no true reward" in text
    assert "no true reward" in run_cli("evaluate", "run", "--episodes", 2).stdout
    has_section = [f'id="{name}"' in page for name in ("scores", "curves", "extrapolation", "training", "formula")]
    assert has_section == [False, False, False, True, True]
    assert "NaN" not in Path("results.json").read_text()


def test_report_compares_star_rated_demos_only_through_scorer():
    demos = make_point_demos()
    stars = demos.with_returns(np.digitize(demos.returns, np.quantile(demos.returns, [0.2, 0.4, 0.6, 0.8]))).ranking
    train_and_load_results(None, demos.replace(ranking=stars, returns=None))
    text = run_cli("report", ".", "--episodes", 5).stdout
    assert "best demonstration" not in text.lower()
    assert "The demonstrations record no true reward" in text

    Path("scores.py").write_text(
        "def get_max_x(episode): return episode.observations[:, 0].max()\n"
        "def count_actions(episode): return len(episode.actions)\n"
        "def return_none(episode): pass"
    )
    run_cli("report", ".", "--episodes", 5, "--score", "scores:get_max_x")
    results = json.loads(Path("results.json").read_text())
    evaluated = json.loads(run_cli("evaluate", "run", "--episodes", 5, "--score", "scores:get_max_x", "--json").stdout)
    assert results["best_demo"] == demos.observations[:, 0].max()
    assert results["runs"][0]["returns"] == evaluated["returns"]
    assert evaluated["returns"] == [
        episode.observations[:, 0].max() for episode in RolloutRunner.from_run(Path("run")).run(5)
    ]
    low, high = evaluated["mean_return_interval"]
    assert low <= evaluated["mean_return"] <= high
    assert "95% interval [" in run_cli("evaluate", "run", "--episodes", 2).stdout
    assert "Score by scores:get_max_x" in Path("report.html").read_text()
    assert (
        "could not be applied to the demonstrations"
        in run_cli("report", ".", "--episodes", 5, "--score", "scores:count_actions").stdout
    )
    assert (
        "scores:return_none returned None" in run_cli("evaluate", "run", "--score", "scores:return_none", code=2).stderr
    )


def copy_stored_job(job_directory="out/runs/trex/seed0"):
    return Path(shutil.copytree(Path(__file__).with_name("stored_job"), job_directory))


def test_report_reads_stored_job_and_replaces_its_own_files():
    assert Job.read(copy_stored_job()).env_step == 256
    shutil.copytree(Path(__file__).with_name("stored_report"), "out", dirs_exist_ok=True)
    for _ in range(2):  # replaces the files of an earlier version, and then those of this one
        assert run_cli("report", "out").stdout.startswith("T-REX beat the best demonstration.")
    assert json.loads(Path("out/results.json").read_text())["verdict"][0] == "T-REX beat the best demonstration."


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("results.json", b'{"format_version": 1, "runs": []}'),
        ("results.json", b"[1, 2]"),
        ("results.json", b"\xff"),
        ("report.html", b"<title>My own: T-REX report</title>"),
    ],
)
@pytest.mark.parametrize("arguments", [("report", "out"), ("compare", "missing.py", "--out", "out")])
def test_report_and_compare_reject_user_file_before_any_work(arguments, name, content):
    path = Path("out", name)
    path.parent.mkdir()
    path.write_bytes(content)
    assert f"{path}: ding-trex did not write this file" in run_cli(*arguments, code=2).stderr
    with pytest.raises(TrexError, match="did not write this file"):
        write_report([], "title", path.parent)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], content)


def test_report_lists_failed_job_and_ignores_foreign_result_file():
    Job("trex", 3, 256, "fingerprint").write(Path("out/runs/trex/seed3"))
    Path("out/runs/trex/seed3/error.txt").write_text("out of memory")
    Path("out/runs/tuning/trial").mkdir(parents=True)
    Path("out/runs/tuning/trial/result.json").write_text("{}")
    text = run_cli("report", "out").stdout
    assert text.startswith("T-REX has no result: 1 run ended in an error")
    assert "T-REX, seed 3 failed: out of memory" in text


def test_run_and_report_omit_best_demo_for_all_zero_reward_column(capsys):
    demos = make_point_demos()
    text = write_report(train_and_load_results(None, demos.replace(returns=np.zeros(len(demos)))), "title", Path())
    assert "best demonstration" not in (capsys.readouterr().out + text).lower()


def test_run_and_report_without_demos_do_not_mention_demos(monkeypatch):
    for module in (monitor, summary):  # any fraction would now cause a warning
        monkeypatch.setattr(module, "_OUT_OF_DISTRIBUTION_WARNING_FRACTION", -1)
    launch(*with_trex(*make_point_config("ppo"), judge="true_return", comparisons=4, reward_form="linear"), 0, 128)
    assert not re.search("the demos", Path("run", runs.LOG).read_text() + Path("run", runs.SUMMARY).read_text())
    text = run_cli("report", ".", "--episodes", 2).stdout
    (run,) = json.loads(Path("results.json").read_text())["runs"]
    assert (run["has_demos"], len(run["untrained_returns"])) == (False, 20)
    assert "for an untrained policy" in text
    assert not re.search("best demonstration|the demo", text, re.IGNORECASE)


@pytest.mark.parametrize(("center", "noise"), [(250.0, 1e-4), (0.0, 1e-6)])
def test_extrapolation_plot_shows_rounding_noise_as_equal_returns(center, noise):
    predicted = center + noise * np.random.default_rng(0).normal(size=20)
    result = dict(demos=None, returns=list(range(20)), predicted_returns=predicted.tolist())
    (axes,) = figures._plot_extrapolation(result).axes
    assert np.ptp(axes.collections[0].get_offsets()[:, 1]) == 0
    assert axes.get_title() == "All episodes: equal predicted returns"
    result["predicted_returns"] = (center + 0.01 * np.arange(20)).tolist()
    assert figures._plot_extrapolation(result).axes[0].get_title() == "All episodes: rank correlation 1.00"


def test_parse_formula_keeps_empty_cells_and_trailing_notes():
    rows = [
        ["type", "weight", "expression", "inclusion probability", "origin"],
        ["potential", "-30.2", "norm(x - goal_x, y - goal_y)", "0.99", "learned"],
        ["terminal", "+1,478", "x < 0.1", "", "heuristic"],
    ]
    text = tabulate(rows, tablefmt="plain", colalign=("left", "right", "left", "right"), disable_numparse=True)
    table = parse_formula(f"{text}\nplus a neural network")
    assert ([table.header, *table.rows], table.expression_index, table.notes) == (rows, 2, ["plus a neural network"])
    assert parse_formula("a neural network").notes == ["a neural network"]


def test_job_specification_keeps_stored_keys():
    job = Job("trex", 0, 256, "fingerprint", launch_directory="/project")
    job.write(Path())
    assert json.loads(Path("job.json").read_text())["launch_folder"] == "/project"
    assert Job.read(Path()) == job


def test_saliency_is_zero_in_masked_region():
    demos = load_demos(np.random.default_rng(0).integers(0, 255, (4, 3, 10, 12, 3), dtype=np.uint8), [1, 2, 3, 4])
    reward = fit(demos, reward_form="state", num_snippets=4, update_per_collect=1, mask=[(0, 3, 0, 12)])
    saliency = np.array(compute_sensitivity(reward, demos)["saliency"])
    assert (saliency.shape, saliency[:3].max(), saliency[3:].max()) == ((10, 12), 0, 1)


@needs_chromium
def test_page_shows_image_features_on_frames():
    demos = rank_episodes(*make_goal_episodes(12))
    reward, (run,) = fit(demos, reward_form="linear"), load_results(copy_stored_job().parents[2], 5)
    write_report([run | dict(formula=reward.explain(), explanation=compute_sensitivity(reward, demos))], "", Path())
    with open_browser() as browser:
        browser.get(Path("report.html").absolute().as_uri())
        images = browser.find_elements("css selector", "#illustrations img")
        names = [image.get_attribute("alt") for image in images if image.get_property("naturalWidth")]
        assert browser.find_element("id", "formula").text.count(f"{names[0]}: ") == 1
    assert names == [entry.name for entry in reward.feature_map.illustrations] != []


@needs_chromium
def test_page_fits_viewport_escapes_text_and_needs_no_network():
    (run,) = train_and_load_results(None, make_point_demos())
    run["explanation"]["features"][0]["name"] = UNSAFE_TEXT
    run["formula"] += f"\n{UNSAFE_TEXT}"
    run["name"] = UNSAFE_TEXT
    run["rounds"] = [dict(env_step=64, answers=3, predicted=2, of=3, formula=UNSAFE_TEXT + 200 * "x")]
    run["mean_return"] = run["best_demo"] + 1
    write_report(
        [run, {**run, "arm": UNSAFE_TEXT}, dict(arm="baseline", seed=0, error=UNSAFE_TEXT)], UNSAFE_TEXT, Path()
    )

    with open_browser() as browser:
        for width in (1366, 375):
            set_width(browser, width)
            browser.get(Path("report.html").absolute().as_uri())
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
            assert browser.execute_script("return [...document.images].map(i => i.naturalWidth > 0)") == [True] * 5
            cells = browser.find_elements("css selector", "#formula tr > :not(.expression)")
            assert len({cell.rect["x"] for cell in cells}) == len(parse_formula(run["formula"]).header) - 1
        assert FORMULA_LEGEND["potential"] in browser.find_element("id", "legend").text
        assert browser.find_element("tag name", "h1").text == UNSAFE_TEXT
        assert UNSAFE_TEXT in browser.find_element("id", "formula").text
        assert "2 of 3 predicted" in browser.find_element("id", "rounds").text
        assert not browser.find_elements("id", "injected")
        assert browser.find_element("id", "summary").text.startswith("T-REX beat the best demonstration")
        assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
