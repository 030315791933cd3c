"""`ding-trex audit` and `ding-trex score`."""

import csv
import io
import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau

from ding_trex import Demos, fit, load_demos, load_reward, save_demos
from ding_trex.demos import PairRanking, ScoreRanking
from ding_trex.demos.ranking import merge_rankings
from ding_trex.experiment.audit.concordance import compute_concordance, list_better_episodes
from ding_trex.experiment.audit.training_overlap import detect_training_overlap
from tests.support import make_random_demos, run_cli, run_program

FIXED_COLUMNS = ["episode", "step", "reward", "terminal", "timeout", "next_obs_missing"]


def write_reward(path, *terms, features=("a", "b")):
    """Each term is (type, expression, weight)."""
    blocks = [f'[[terms]]\ntype = "{kind}"\nexpression = "{text}"\nweight = {weight}' for kind, text, weight in terms]
    Path(path).write_text("\n".join([f"features = {json.dumps(features)}", *blocks]))
    return path


def make_constant_episodes(rows, length=3, **attributes):
    """Each episode repeats one of `rows`, and is truncated."""
    episodes = [np.tile(np.array(row, float), (length, 1)) for row in rows]
    return Demos.from_episodes(episodes, terminated=np.zeros(len(rows), bool), **attributes)


def run_audit(*arguments):
    return json.loads(run_cli("audit", *arguments, "--json").stdout, parse_constant=pytest.fail)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(-1, 9)), min_size=2, max_size=30))
def test_concordance_of_scores_matches_scipy_and_equivalent_labels(rows):
    predictions, scores = np.array(rows, float).T
    scores[scores < 0] = np.nan
    is_scored = ~np.isnan(scores)
    ranking = ScoreRanking(scores)
    ties = np.argwhere(np.triu(scores[:, None] == scores, 1))
    labels = PairRanking(np.argwhere(scores[:, None] < scores), len(scores), ties)
    concordance = compute_concordance(predictions, [ranking])
    np.testing.assert_equal(vars(concordance), vars(compute_concordance(predictions, [labels])))
    for reverse in (False, True):
        expected = list_better_episodes(0, [labels], reverse=reverse)
        assert sorted(list_better_episodes(0, [ranking], reverse=reverse)) == sorted(expected)
    if len(set(scores[is_scored])) > 1 and len(set(predictions[is_scored])) > 1:
        assert concordance.tau_b == pytest.approx(kendalltau(predictions[is_scored], scores[is_scored]).statistic)
    else:
        assert concordance.tau_b is None


def test_audit_attributes_misranked_episodes_to_terms():
    rows = [(0, 0), (1, 0.5), (2, 0), (3, 0), (4, 0), (5, -0.25)]
    save_demos(make_constant_episodes(rows).with_returns(range(6)), "demos.npz")
    write_reward("wrong.toml", ("step", "a", 1), ("step", "b", 5))
    write_reward("correct.toml", ("step", "a", 2))
    audit = run_audit("wrong.toml", "correct.toml", "--demos", "demos.npz")
    wrong, correct = audit["rewards"]
    assert wrong["predicted_returns"] == [0, 7, 4, 6, 8, 7.5]
    assert (wrong["accuracy"], wrong["tau_b"]) == pytest.approx((12 / 15, 9 / 15))
    assert [entry["episode"] for entry in wrong["disagreements"]] == [1, 2, 3, 4, 5]
    worst, *_, last = wrong["disagreements"]
    assert (worst["direction"], worst["errors"], worst["preferences"], worst["margin"]) == ("overrated", 2, 5, 2)
    assert list(worst["terms"].items()) == [("step: b", 5), ("step: a", -3)]
    assert (last["direction"], list(last["terms"].items())) == ("underrated", [("step: b", -2.5), ("step: a", 2)])
    assert (correct["accuracy"], correct["tau_b"], correct["disagreements"]) == (1, 1, [])
    (agreement,) = audit["agreement"]
    assert agreement["tau_b"] == pytest.approx(9 / 15)
    assert agreement["step_pearson"] == pytest.approx(np.corrcoef(wrong["predicted_returns"], range(6))[0, 1])

    text = run_cli("audit", "wrong.toml", "correct.toml", "--demos", "demos.npz", "--top", 1).stdout
    assert ["1", "overrated", "2/5", "7", "1", "+2", "+5", "step:", "b"] in [line.split() for line in text.splitlines()]
    assert "step: a" not in text and "underrated" not in text


def test_audit_reports_each_source_of_a_mixed_ranking():
    ranks = ScoreRanking([1, 2, 3, np.nan], "stars")
    labels = PairRanking([(3, 0), (3, 0), (0, 1)], 4, tied=[(1, 2)], source="annotator")
    demos = make_constant_episodes([(index, 0) for index in range(4)], ranking=merge_rankings([ranks, labels]))
    save_demos(demos, "demos.npz")
    write_reward("reward.toml", ("step", "a", 1))
    (result,) = run_audit("reward.toml", "--demos", "demos.npz", "--out", "plot.png")["rewards"]
    assert [source["accuracy"] for source in result["sources"]] == pytest.approx([1, 1 / 3])
    assert result["sources"][1]["tau_b"] == pytest.approx(-1 / np.sqrt(3 * 4))
    assert result["accuracy"] == pytest.approx(4 / 6)
    assert result["true_return"] is None
    assert (result["disagreements"][0]["episode"], result["disagreements"][0]["errors"]) == (3, 2)
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")
    assert "labels: annotator" in run_cli("audit", "reward.toml", "--demos", "demos.npz").stdout


@pytest.mark.parametrize("terms", [[("potential", "a", 0.1), ("step", "1", 0.1)], [("step", "a", 0)]])
def test_audit_counts_returns_within_rounding_error_as_ties(terms):
    episodes = np.random.default_rng(0).normal(size=(20, 50, 2))
    episodes[:, -1] = episodes[:, 0]
    save_demos(Demos.from_episodes(list(episodes)).with_returns(range(20)), "demos.npz")
    write_reward("reward.toml", *terms)
    (result,) = run_audit("reward.toml", "--demos", "demos.npz")["rewards"]
    assert (result["accuracy"], result["tau_b"], result["true_return"]["pearson"]) == (0.5, None, None)
    assert "no term separates" in run_cli("audit", "reward.toml", "--demos", "demos.npz").stdout


def test_training_overlap_of_same_partial_and_new_episodes():
    demos, new_demos = make_random_demos(), make_random_demos(seed=1)
    reward = fit(demos, reward_form="linear")
    episodes = [demos.episode(index) for index in range(len(demos))]
    assert detect_training_overlap(reward, Demos.from_episodes(episodes[::-1])).status == "same"
    assert detect_training_overlap(reward, new_demos).status == "none"
    overlap = detect_training_overlap(reward, load_demos([Demos.from_episodes(episodes[:7]), new_demos]))
    assert (overlap.status, overlap.matched_episode_count) == ("partial", 7)

    grid_demos = demos.replace(observations=np.sign(demos.observations))
    assert detect_training_overlap(fit(grid_demos, reward_form="linear"), grid_demos).status == "unknown"


def test_network_audit_and_step_table_match_score_without_final_observations():
    demos = make_random_demos(lengths=(1, 8)).replace(final_observations=False)
    reward = fit(demos, reward_form="state", num_snippets=64, hidden_sizes=[8])
    reward.save("reward")
    save_demos(demos, "demos.npz")
    (result,) = run_audit("reward", "--demos", "demos.npz")["rewards"]
    np.testing.assert_allclose(result["predicted_returns"], reward.score(demos), atol=1e-4)
    table = pd.read_csv(io.StringIO(run_cli("score", "reward", "demos.npz", "--per-step").stdout))
    assert table.groupby("episode").size().tolist() == demos.lengths.tolist()


def test_user_names_stay_text_in_terminal_plot_and_csv():
    names = ("=1+1", "$\\frac{$<b>", "\x1b[2J\nline")
    save_demos(make_constant_episodes([(2, 0), (1, 0), (0, 0)], names=names).with_returns(range(3)), "demos.npz")
    path = write_reward("$x^$.toml", ("step", "`=a,b`", 1), features=("=a,b", "c"))
    text = run_cli("audit", path, "--demos", "demos.npz", "--out", "plot.svg").stdout
    assert "\\x1b[2J\\nline" in text
    assert ElementTree.parse("plot.svg").getroot().tag.endswith("svg")
    assert {entry["episode"] for entry in run_audit(path, "--demos", "demos.npz")["rewards"][0]["disagreements"]} == {
        *names
    }
    run_cli("score", path, "demos.npz", "--per-step", "--out", "steps.csv")
    with open("steps.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == [*FIXED_COLUMNS, "step: `=a,b`"]
    assert [row[0] for row in rows[::2]] == ["'=1+1", *names[1:]]


def test_step_table_aligns_with_d4rl_rows_without_next_observations():
    observations = np.array([[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [64, 0]], np.float32)
    terminals, timeouts = [0, 0, 1, 0, 0, 0, 1], [0, 0, 0, 0, 1, 0, 0]
    np.savez("d4rl.npz", observations=observations, rewards=np.zeros(7), terminals=terminals, timeouts=timeouts)
    write_reward("reward.toml", ("step", "a", 1), ("potential", "a", 10), ("terminal", "a", 100))
    result = run_cli("score", "reward.toml", "d4rl.npz", "--per-step")
    assert pd.read_csv(io.StringIO(result.stdout)).to_dict("list") == {
        "episode": [0, 0, 0, 1, 1, 2, 2],
        "step": [0, 1, 2, 0, 1, 0, 1],
        "reward": [12, 24, 404, 96, 16, 384, 6464],
        "terminal": terminals,
        "timeout": timeouts,
        "next_obs_missing": [0, 0, 1, 0, 1, 0, 1],
        "step: a": [2, 4, 4, 16, 16, 64, 64],
        "potential: a": [10, 20, 0, 80, 0, 320, 0],
        "terminal: a": [0, 0, 400, 0, 0, 0, 6400],
    }
    assert "3 of 3 episodes have no final observation" in result.stderr
    assert "2 terminal steps hold 99.63%" in result.stderr


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_step_table_sums_to_episode_returns_across_chunks(suffix):
    if suffix == "parquet":
        pytest.importorskip("pyarrow")
    rng = np.random.default_rng(0)
    episodes = [{"p": rng.normal(size=(length, 1)), "q": rng.normal(size=(length, 1))} for length in (5000, 6000, 2)]
    demos = Demos.from_episodes(episodes, terminated=[True, False, True], names=("first", "second", "third"))
    save_demos(demos, "demos.npz")
    path = Path(write_reward("reward.toml", ("step", "a * diff(b)", 1), ("potential", "b", 2), ("terminal", "1", -3)))
    path.write_text("observation_shape = { p = [1], q = [1] }\n" + path.read_text())
    read_table = getattr(pd, f"read_{suffix}")
    assert "10,999 rows" in run_cli("score", path, "demos.npz", "--per-step", "--out", f"steps.{suffix}").stdout
    run_cli("score", path, "demos.npz", "--out", f"returns.{suffix}")
    steps, returns = read_table(f"steps.{suffix}"), read_table(f"returns.{suffix}")
    np.testing.assert_allclose(returns.predicted_return, load_reward(path).score(demos))
    np.testing.assert_allclose(steps.groupby("episode").reward.sum()[returns.episode], returns.predicted_return)
    np.testing.assert_allclose(steps.drop(columns=FIXED_COLUMNS).sum(axis=1), steps.reward, atol=1e-12)
    assert np.flatnonzero(steps.terminal).tolist() == [4998, 10_998]
    assert np.flatnonzero(steps.timeout).tolist() == [10_997]
    assert not steps.next_obs_missing.any()


def test_invalid_input_writes_nothing(monkeypatch):
    demos = make_constant_episodes([(1, 0), (2, 0), (-1, 0)], length=5000)
    save_demos(demos, "unranked.npz")
    save_demos(demos.with_returns(range(3)), "demos.npz")
    write_reward("reward.toml", ("step", "a", 1))
    write_reward("undefined.toml", ("step", "log(a)", 1))
    write_reward("wide.toml", ("step", "a", 1), features=("a", "b", "c"))
    for path in ("existing.csv", "existing.png"):
        Path(path).write_text("unchanged")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    expected_files = {path: path.read_bytes() for path in Path().iterdir()}
    for command, expected_message in {
        "score reward.toml demos.npz --per-step --out existing.csv": "already exists",
        "score reward.toml demos.npz --per-step --out steps.txt": "Use .csv or .parquet",
        "score reward.toml demos.npz --per-step --out steps.parquet": "`arrow` extra",
        "score undefined.toml demos.npz --per-step --out steps.csv": "log(a) is nan",
        "audit reward.toml --demos demos.npz --out existing.png": "already exists",
        "audit reward.toml --demos demos.npz --out plot.txt": ".png, .svg, .pdf",
        "audit reward.toml --demos unranked.npz": "unranked.npz: the episodes are not ranked",
        "audit reward.toml wide.toml --demos demos.npz --out plot.png": "demos.npz: wide.toml: ",
    }.items():
        assert expected_message in run_cli(*command.split(), code=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == expected_files


def test_audit_and_score_import_neither_di_engine_nor_torch(point_files):
    program = """
import sys
from ding_trex.cli import main

reward, demos = sys.argv[1:]
main(["audit", reward, "--demos", demos, "--out", "plot.png"], standalone_mode=False)
main(["score", reward, demos, "--per-step", "--out", "steps.csv"], standalone_mode=False)
print(sorted({"ding", "gym", "torch"} & sys.modules.keys()))
"""
    output = run_program("python", "-c", program, point_files / "demos_reward", point_files / "demos.npz")
    assert "It was fitted on these episodes" in output
    assert output.splitlines()[-1] == "[]"
