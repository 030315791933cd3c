"""Tables with a row per step."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ding_trex.demos import load_demos, select_features
from ding_trex.errors import TrexError
from tests.demos.fixtures import (
    CONCATENATED,
    OBS,
    RETURNS,
    REWARDS,
    STEPS,
    TERMINATED,
    assert_loads_episodes,
    make_end_flags,
)


def make_step_log(final=True):
    rows = [
        dict(episode=f"run {n}", step=t, x=o[t, 0], y=o[t, 1], action=1, reward=r[t], terminated=ends[t])
        | (dict(next_x=o[t + 1, 0], next_y=o[t + 1, 1]) if final else {})
        for n, (o, r, ends) in enumerate(zip(OBS, REWARDS, make_end_flags(TERMINATED), strict=True))
        for t in range(len(r))
    ]
    return pd.DataFrame(rows)


@pytest.mark.parametrize("final", [True, False])
def test_csv_and_parquet_step_logs(final):
    make_step_log(final).to_parquet("log.parquet")
    make_step_log(final).to_csv("log.csv")
    for name in ("log.parquet", "log.csv"):
        assert assert_loads_episodes(name, final=final).names[:2] == ("run 0", "run 1")


def test_interleaved_spreadsheet_step_log():
    frame = make_step_log().sort_values("step", kind="stable").rename(columns=str.title).assign(Comment="fine")
    text = frame.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    Path("log.CSV").write_text("Export of 2 January\n\n" + text + ";;;\n", encoding="utf-8-sig")
    assert_loads_episodes("log.CSV")


def test_parquet_observations_in_one_column_of_lists():
    frame = make_step_log(final=False)
    frame.assign(obs=frame[["x", "y"]].to_numpy().tolist()).drop(columns=["x", "y"]).to_parquet("log.parquet")
    assert_loads_episodes("log.parquet", final=False)


def test_reward_derived_names_are_excluded():
    make_step_log().assign(cumulativeReward=1.0, episode_return=2.0, Score=3.0).to_csv("log.csv")
    assert_loads_episodes("log.csv")
    make_step_log().rename(columns={"reward": "r"}).to_csv("log.csv")
    with pytest.raises(TrexError, match="`r` could be the reward"):
        load_demos("log.csv")


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("x", None, "line 6, in episode run 1, has no finite number for `x`"),
        ("reward", None, "line 6 has no reward"),
        ("step", 0, "repeats step 0"),
    ],
)
def test_invalid_cell_error_has_location(column, value, message):
    frame = make_step_log()
    frame.loc[4, column] = value
    frame.to_csv("log.csv")
    with pytest.raises(TrexError, match=message):
        load_demos("log.csv")


def test_numbered_features_sorted_and_empty_column_ignored():
    Path("log.csv").write_text("obs_10,obs_2,episode,obs_1,terminated\n10,2,a,1,\n")
    demos = load_demos("log.csv")
    assert (demos.observations.tolist(), demos.terminated) == ([[1, 2, 10]], None)


def get_feature_names(demos):
    return [name.lower() for name in demos.feature_names]


def test_list_cells_in_csv():
    frame = make_step_log(final=False)
    frame.assign(obs=list(frame[["x", "y"]].to_numpy())).drop(columns=["x", "y"]).to_csv("log.csv")
    assert_loads_episodes("log.csv", final=False)


@pytest.mark.parametrize("indicators", [["done"], ["step"], ["terminated", "truncated"], ["is_first"]])
def test_boundary_indicators_without_episode_column(write_csv, indicators):
    frame = make_step_log().assign(
        done=CONCATENATED["done"], truncated=CONCATENATED["timeouts"], is_first=CONCATENATED["step"] == 0
    )
    assert_loads_episodes(write_csv(frame[["x", "y", "next_x", "next_y", "reward", *indicators]]))


def test_missing_boundary_column_error(write_csv):
    with pytest.raises(TrexError, match=r"(?i)its columns are `x`, `y`, `reward`. Give it a column `episode`"):
        load_demos(write_csv(make_step_log()[["x", "y", "reward"]]))


@pytest.mark.parametrize("name", ["state_of_charge", "state", "dist_to_next_pipe", "next_pipe", "time_left", "cell_id"])
def test_features_with_alias_like_names_are_kept(write_csv, name):
    frame = make_step_log(final=False).rename(columns={"y": name})
    assert get_feature_names(assert_loads_episodes(write_csv(frame), final=False)) == ["x", name]


def test_metadata_and_outcome_columns_are_excluded(write_csv):
    frame = make_step_log(final=False)
    returns, last = np.repeat(RETURNS, STEPS), CONCATENATED["done"]
    others = dict(
        wall_time=np.arange(len(frame)) / 3, global_step=np.arange(len(frame)), robot_id=CONCATENATED["episode"] % 3
    )
    others |= dict(success=returns > 0, x_is_pad=False, note="fine", day="2024-01-02", next_x=make_step_log().next_x)
    others |= dict(points=frame.groupby("episode").reward.cumsum(), bonus=frame.reward, evaluation=np.exp(returns))
    others |= dict(medal=np.where(last, returns, np.nan), prize=np.where(last, 2 * returns, 0))
    demos = assert_loads_episodes(write_csv(frame.assign(**others)), final=False)
    assert {name.lower() for name in demos.excluded_columns} == {*frame, *others} - {"x", "y"}


def test_binary_reward_copy_is_excluded():
    frame = make_step_log(final=False).assign(
        reward=10.0 * CONCATENATED["terminals"] - 1, at_goal=CONCATENATED["terminals"]
    )
    assert load_demos(write_plain_csv(frame)).excluded_columns["at_goal"] == "a flag that is the reward"


def write_plain_csv(frame, name="log.csv"):
    frame.to_csv(name, index=False)
    return name


def test_external_ranking_copy_excluded_and_other_constants_kept():
    frame = make_step_log(final=False).assign(skill=CONCATENATED["episode"] // 4, mass=CONCATENATED["episode"] % 5)
    assert get_feature_names(load_demos(write_plain_csv(frame), np.arange(12))) == ["x", "y", "mass"]
    assert get_feature_names(load_demos("log.csv", np.arange(12), columns="skill,x")) == ["skill", "x"]


def test_columns_are_matched_by_name(write_csv):
    frame = make_step_log()
    both = load_demos([write_plain_csv(frame, "a.csv"), write_csv(frame[frame.columns[::-1]])])
    np.testing.assert_allclose(both.episode(12), OBS[0], atol=1e-6)
    assert_loads_episodes(select_features(load_demos("log.csv"), ["x", "y"]))
    assert_loads_episodes("log.csv", columns=["x", "y"])
    with pytest.raises(TrexError, match=r"^b.csv: there is no feature named `y`, only `x`, `z`"):
        load_demos(["a.csv", write_plain_csv(make_step_log(final=False).rename(columns={"y": "z"}), "b.csv")])


@pytest.mark.parametrize(("columns", "message"), [("x,z", "no feature named `z`"), ("x,reward", "never a feature")])
def test_invalid_columns_error(columns, message):
    with pytest.raises(TrexError, match=message):
        load_demos(write_plain_csv(make_step_log()), columns=columns)


def test_integer_states_keep_integer_dtype(write_csv):
    demos = load_demos(write_csv(pd.DataFrame(dict(episode=[0, 0, 1], state=[3, 4, 5]))))
    np.testing.assert_array_equal(demos.observations, [[3], [4], [5]], strict=True)


@pytest.mark.parametrize("label", ["Total", "GRAND TOTAL:", "Average", "Summe"])
def test_summary_row_is_skipped_or_rejected(write_csv, label):
    frame = make_step_log(final=False).drop(columns="terminated")
    frame.loc[len(frame)] = {**frame.sum(numeric_only=True), "episode": label}
    if label == "Summe":
        with pytest.raises(TrexError, match=r"line \d+ is a total"):
            load_demos(write_csv(frame))
    else:
        assert_loads_episodes(write_csv(frame), final=False)


@pytest.mark.parametrize("unused", [[], ["step"]])
def test_id_case_variants_are_merged(write_csv, unused):
    frame = make_step_log().drop(columns=unused)
    frame.loc[3, "episode"] = "RUN 1"
    assert assert_loads_episodes(write_csv(frame)).names[1] == "run 1"


def test_id_case_variants_with_shared_steps_stay_separate():
    assert len(assert_loads_episodes(write_plain_csv(make_step_log().replace({"run 0": "RUN 1"})))) == 12


def test_reused_episode_id_error():
    frame = make_step_log().drop(columns="step").replace({"run 1": "run 0"})
    with pytest.raises(TrexError, match="`terminated` puts an episode's boundary at line 4"):
        load_demos(write_plain_csv(frame))


def test_final_observation_row_without_reward(write_csv):
    rows = [pd.DataFrame(dict(episode=n, x=o[:, 0], y=o[:, 1], reward=[*REWARDS[n], None])) for n, o in enumerate(OBS)]
    assert_loads_episodes(write_csv(pd.concat(rows)))


def test_score_and_stars_are_not_true_returns(write_csv):
    for name in ("score", "stars"):
        demos = load_demos(
            write_csv(make_step_log().drop(columns="reward").assign(**{name: CONCATENATED["episode"] % 5}))
        )
        assert (demos.returns, demos.ranking.scores[:6].tolist()) == (None, [0, 1, 2, 3, 4, 0])


def test_mistyped_episode_id_error():
    frame = make_step_log()
    frame.loc[4, "episode"] = "rnu 1"
    with pytest.raises(
        TrexError, match="line 6 is the only line of episode 'rnu 1', and has the step that episode 'run 1'"
    ):
        load_demos(write_plain_csv(frame))


def test_numbered_columns_are_renamed_by_position():
    demos = load_demos(write_plain_csv(make_step_log(final=False).rename(columns=dict(x="obs_0", y="obs_1"))))
    assert assert_loads_episodes(select_features(demos, ["a", "b"]), final=False).feature_names == ("a", "b")
    np.testing.assert_array_equal(select_features(demos, ["obs_1"]).observations, demos.observations[:, 1:])


def test_varying_grade_error():
    write_plain_csv(make_step_log(final=False).rename(columns=dict(y="grade")))
    with pytest.raises(TrexError, match="`grade` changes within episode run 0"):
        load_demos("log.csv")
    assert_loads_episodes("log.csv", final=False, columns=["x", "grade"])


def test_score_ranks_episodes_with_all_zero_rewards():
    assert (
        load_demos(write_plain_csv(make_step_log().assign(reward=0, score=CONCATENATED["episode"]))).ranking.level_count
        == 12
    )
