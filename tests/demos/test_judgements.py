"""Ids, judgements and sources of ranking, through combining, saving and loading."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ding_trex.demos import Demos, Judgement, ScoreRanking, load_demos, save_demos, select_features
from ding_trex.demos.ranking_table import read_preference_labels
from ding_trex.errors import TrexError


def make_demos(count, seed=0, **fields):
    return Demos.from_episodes(list(np.random.default_rng(seed).normal(size=(count, 3, 2))), **fields)


def test_content_id_is_stable():
    assert Demos(np.arange(4.0).reshape(2, 2), [2]).ids == ("ep-4c9c4f354e",)


def test_ids_preserved_by_combine_save_and_reorder():
    named, plain = make_demos(2, names=("a", "b"), feature_names=("x", "y")), make_demos(2, seed=1)
    both = select_features(load_demos([plain, named, named]), ["y", "x"])
    save_demos(both, "both.npz")
    assert load_demos("both.npz").ids == (*plain.ids, "a", "b", "a~2", "b~2")
    assert load_demos("both.npz").feature_names == ("y", "x")


def test_ranking_table_resolves_combined_episodes_by_id_or_index():
    both = load_demos([make_demos(2, names=("1", "0")), make_demos(2, seed=1)])
    for row, expected in ((f"1,{both.ids[3]}", [[0, 3]]), ("1,3", [[1, 3]])):
        Path("ranking.csv").write_text(f"worse,better\n{row}\n")
        assert load_demos(both, "ranking.csv").ranking.pairs.tolist() == expected


def test_ranking_sources_round_trip_separately():
    demos = load_demos([make_demos(3).with_returns([1, 2, 2]), make_demos(2, seed=1)])
    ids = demos.ids
    records = [
        Judgement(ids[3], ids[4], 1, "page"),
        Judgement(ids[0], ids[4], 0.5, "page"),
        Judgement(ids[1], ids[0], 1),
    ]
    save_demos(demos.judged(records[:1]).judged(records[1:]), "mixed.npz")
    loaded = load_demos("mixed.npz")
    assert loaded.judgements == records
    assert [source.source for source in loaded.ranking.sources] == ["returns", "page", "judgements"]
    np.testing.assert_array_equal(loaded.ranking.sources[0].scores, [1, 2, 2, np.nan, np.nan])
    assert sorted(loaded.ranking.select(np.array([4, 3, 0, 2])).listed().tolist()) == [[1, 0], [2, 3]]


def test_mixed_ranking_sampling_weights_scores_linearly():
    demos = make_demos(100).with_returns(np.arange(100))
    demos = demos.judged([Judgement(demos.ids[n], demos.ids[0], 1) for n in range(1, 6)])
    pairs = demos.ranking.sample(20_000, np.random.default_rng(0))
    assert np.mean(pairs[:, 1] == 0) == pytest.approx(5 / 105, rel=0.1)


def test_invalid_judgement_error():
    with pytest.raises(TrexError, match="outcome 2"):
        Judgement("a", "b", 2)
    with pytest.raises(TrexError, match="names the episode 'c'"):
        make_demos(2, names=("a", "b")).judged([Judgement("a", "c", 1)])


@pytest.mark.parametrize(
    "columns",
    [
        dict(A=[0, 3, 0], B=[1, 2, 3], label=[1, 0, -1]),
        dict(left=[0, 3, 0], right=[1, 2, 3], choice=["right", "Left", "tie"]),
        dict(episode_1=[0, 3, 0], episode_2=[1, 2, 3], winner=["1", "3", "draw"]),
        dict(A=[0, 3, 0, 1], B=[1, 2, 3, 2], label=["1", "0", "0.5", "skip"], source="page"),
    ],
)
def test_ranking_table_label_encodings(write_csv, columns):
    ranking = load_demos(make_demos(4), write_csv(pd.DataFrame(columns))).ranking
    assert (ranking.pairs.tolist(), ranking.tied.tolist()) == ([[0, 1], [2, 3]], [[0, 3]])


@pytest.mark.parametrize("columns", [dict(chosen=[1, 3], rejected=[0, 1]), dict(episode=[0, 1, 3], stars=[1, 4.5, 5])])
def test_ranking_table_with_ordered_pairs_or_stars(write_csv, columns):
    demos = load_demos(make_demos(4), write_csv(pd.DataFrame(columns)))
    assert demos.returns is None
    assert demos.ranking.rank_scores[0] < demos.ranking.rank_scores[1] < demos.ranking.rank_scores[3]


def test_rounds_directory_with_labels():
    save_demos(make_demos(2, names=("a", "=b")).with_returns([0, 1]), "run/rounds/episodes_000.npz")
    save_demos(make_demos(1, seed=1, names=("c",)), "run/rounds/episodes_001.npz")
    answers = Path("run/rounds/answers.csv")
    answers.write_text("A,B,label\n")
    assert load_demos("run").judgements == []
    answers.write_text("A,B,label\nc,'=b,0\na,c,skip\n")
    assert load_demos("run").judgements == [Judgement("=b", "c", 1, "answers")]
    assert read_preference_labels(answers, load_demos("run/rounds")) == [(2, 1, 0), (0, 2, None)]


def test_true_returns_exclude_other_scores():
    arrays = dict(observations=np.zeros((4, 2)), lengths=[2, 2])
    cases = [(dict(returns=[-7.5, 3]), False), (dict(ranks=[1, 2], true_returns=[1, 5]), True)]
    cases += [(dict(returns=[-7.5, 3], format_version=1), True), (dict(returns=[1, 5], format_version=1), False)]
    for number, (ranking, has_true_returns) in enumerate(cases):
        np.savez("demos.npz", **arrays, **ranking)
        save_demos(load_demos("demos.npz"), f"{number}.npz")
        assert (load_demos(f"{number}.npz").returns is not None) == has_true_returns


def test_true_returns_without_ranking_stay_unranked():
    save_demos(make_demos(2, returns=np.array([1.0, 2.0])), "played.npz")
    assert load_demos("played.npz").ranking is None


@pytest.mark.parametrize(
    ("rows", "terminated"), [([11, 4, 6], [0, 1, 1]), ([6, 6, 4], [1, 1, 1]), ([10, 10, 4], [0, 0, 1])]
)
def test_step_limit_overrides_only_inferred_terminations(rows, terminated):
    inferred = Demos(np.zeros((sum(rows), 2)), rows, ScoreRanking([1, 2, 3]))
    save_demos(load_demos([inferred, make_demos(1, terminated=[False])]), "demos.npz")
    assert load_demos("demos.npz", step_limit=10).terminated.tolist() == [*terminated, False]


def test_npz_loading_imports_no_heavy_library():
    save_demos(make_demos(2).with_returns([0, 1]), "demos.npz")
    code = (
        "import sys; from ding_trex.demos import load_demos, summarize_demos; "
        "summarize_demos(load_demos('demos.npz')); print(*sys.modules)"
    )
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "ding", "pandas", "scipy", "h5py", "pyarrow"} & set(imported)
