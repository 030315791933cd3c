import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding_trex import Demos, TrexError, load_demos
from ding_trex.demos import PairRanking, ScoreRanking, summarize_demos


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=12))
def test_score_ranking_lists_each_preference_once(scores):
    expected = [[i, j] for i, low in enumerate(scores) for j, high in enumerate(scores) if low < high]
    assert sorted(ScoreRanking(scores).listed().tolist()) == expected


def test_score_ranking_sampling_is_uniform():
    pairs = ScoreRanking([0, 0, 0, 1, 2]).sample(70_000, np.random.default_rng(0))
    _, counts = np.unique(pairs, axis=0, return_counts=True)
    assert counts == pytest.approx([10_000] * 7, rel=0.05)


def test_score_ranking_sampling_with_million_episodes():
    ranking = ScoreRanking(np.arange(10**6))
    pairs = ranking.sample(100, np.random.default_rng(0))
    assert ranking.pair_count == 10**6 * (10**6 - 1) // 2
    assert (pairs[:, 0] < pairs[:, 1]).all()


@given(st.permutations(range(5)), st.integers(1, 5))
def test_select_preserves_preferences_within_subset(order, size):
    chosen, scores = np.array(order[:size]), ScoreRanking([3, 1, 4, 1, 5])
    expected = sorted(scores.select(chosen).listed().tolist())
    assert sorted(PairRanking(scores.listed(), 5).select(chosen).listed().tolist()) == expected


NAMES = ("00050", "00100", "00150", "00200")
DEMOS = Demos(np.zeros((8, 2)), np.full(4, 2), ScoreRanking([4, 3, 2, 1]))


def load_with_ranking(text, names=None):
    with open("ranking.csv", "w", encoding="utf-8", newline="") as file:
        file.write(text)
    return load_demos(DEMOS.replace(names=names), "ranking.csv")


@pytest.mark.parametrize(
    "text",
    [
        "episode,score\n0,-1.5\n1,1200.25\n2,0.5\n3,0.5\n",
        "episode,score\n3,0.5\n1,1200.25\n0,-1.5\n2,0.5",
        "\ufeffEpisode;Score\r\n0;-1,5\r\n1;1.200,25\r\n2;0,5\r\n3;0,5\r\n",
        "sep=;\nepisode;score\n0;\N{MINUS SIGN}1,5\n1;1 200,25\n2;0,5\n3;,5\n",
        'My ranking, in June\n\nEPISODE , Score,Notes\n0, -1.5,poor\n,,\n\n1,"1,200.25",\n 2 ,5e-1,\n3,+0.5,ok\n,,\n',
        "score\tepisode id\n-1.5\t0.0\n1200.25\t1.0\n0.5\t2.0\n0.5\t3.0\n",
        "episode,score\n0,-1\n0,-2\n1,1200.25\n2,0.5\n3,0.5\n",
    ],
)
def test_score_table_dialects(text):
    assert load_with_ranking(text).ranking.scores.tolist() == [-1.5, 1200.25, 0.5, 0.5]


def test_rank_table_prefers_lower_ranks():
    assert load_with_ranking("episode,rank\n0,3\n1,1\n2,2\n3,2\n").ranking.rank_scores.tolist() == [0, 3, 1, 1]


def test_unlisted_episodes_are_unranked():
    assert load_with_ranking("episode,score\n3,1\n1,2\n").ranking.listed().tolist() == [[3, 1]]


@pytest.mark.parametrize("ids", [NAMES, ("50", "100", "150", "200"), ("0", "1", "2", "3")])
def test_label_table_with_ties_repeats_contradictions_and_cycles(ids):
    rows = [(0, 1, 1), (0, 1, 1), (2, 1, 0), (2, 0, 1), (1, 0, 1), (2, 3, 0.5)]
    demos = load_with_ranking(
        "A,B,label,scoreA,scoreB\n" + "".join(f"{ids[a]},{ids[b]},{x},0,0\n" for a, b, x in rows), NAMES
    )
    assert sorted(demos.ranking.pairs.tolist()) == [[0, 1], [0, 1], [1, 0], [1, 2], [2, 0]]
    summary = summarize_demos(demos)
    keys = ("pairs", "ties", "contradictions", "episodes_in_cycles", "unranked_episodes")
    assert [summary[key] for key in keys] == [5, 1, 1, 3, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("episode,score\n1,1\n4,2\n", "line 3 names the episode '4'"),
        ("A,B,label\n00001,00002,1\n", "'00001', which is not in the demos"),
        ("episode,score\n0,1\n1,good\n", "line 3, column `score`: 'good' is not a number"),
        ("episode,score\n0,1\n1,\n", "line 3 has no finite number"),
        ("episode,score\n0,1\n1,inf\n", "line 3 has no finite number"),
        ("episode,score\n0,1\n,2\n", "line 3 has no `episode`"),
        ('episode,score\n0,7\n1,"1,234"\n', "'1,234' could have a decimal mark or a thousands mark"),
        ("episode,score\n0,1,5\n1,2,5\n", "rows do not match its header"),
        ("left,right,choice\n0,1,left\n1,2,both\n", "line 3 has the choice 'both'"),
        ("left,right\n0,1\n", "its columns are `left`, `right`"),
        ("A,B,label\n0,1,2\n", "line 2 has the label 2"),
        ("0,1\n1,2\n", "none of its first 50 lines is a header"),
        ("episode,score\n", "no rows"),
    ],
)
def test_invalid_ranking_table_error(text, message):
    with pytest.raises(TrexError, match=f"^ranking.csv: .*{message}"):
        load_with_ranking(text)


def test_time_ranking_uses_checkpoint_or_index():
    assert load_demos(DEMOS, "time").ranking.rank_scores.tolist() == [0, 1, 2, 3]
    assert load_demos(DEMOS.replace(checkpoints=np.array([0, 0, 1, 1])), "time").ranking.pair_count == 4
