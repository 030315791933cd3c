"""`columns`, `fields`, several files, episode ids, and the columns that are excluded by value."""

import logging
import pickle
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from ding_trex.console import logger
from ding_trex.demos import Demos, load_demos, save_demos, summarize_demos
from ding_trex.errors import TrexError
from tests.demos.fixtures import CONCATENATED, EPISODES, OBS, RETURNS, STEPS, assert_loads_episodes

ROWS, REWARDS, DONE = (CONCATENATED[key] for key in ("obs", "rewards", "done"))
STEP_LOG = pd.DataFrame(dict(x=ROWS[:, 0], y=ROWS[:, 1], reward=REWARDS, done=DONE))


@pytest.fixture
def notes(monkeypatch):
    messages, handler = [], logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    monkeypatch.setattr(logger, "handlers", [handler])
    return messages


def write_table(frame, name="log.csv"):
    frame.to_csv(name, index=False)
    return name


def write_record(arrays, name):
    if name.endswith(".hdf5"):
        with h5py.File(name, "w") as file:
            file.update(arrays)
    elif name.endswith(".npz"):
        np.savez(name, **arrays)
    elif name.endswith(".pkl"):
        Path(name).write_bytes(pickle.dumps(arrays))
    else:
        write_table(pd.DataFrame(dict(x=arrays["obs"][:, 0], y=arrays["obs"][:, 1], reward=arrays["rewards"])), name)
    return name


@pytest.mark.parametrize("suffix", ["hdf5", "npz", "pkl", "csv"])
def test_one_file_per_episode(suffix):
    records = [dict(obs=episode["obs"], rewards=episode["rewards"]) for episode in EPISODES]
    paths = [write_record(record, f"run_{index}.{suffix}") for index, record in enumerate(records)]
    assert assert_loads_episodes(paths, final=False).names[10] == "run_10"
    with pytest.raises(TrexError, match=r"nothing marks where episodes end|Give it a column `episode`"):
        load_demos(paths[0])


def test_one_file_per_episode_counts_steps_by_actions():
    paths = [write_record({"obs/qpos": e["obs"], "action": e["obs"]}, f"{n}.hdf5") for n, e in enumerate(EPISODES)]
    demos = load_demos(paths)
    assert (demos.steps.tolist(), demos.ranking) == (STEPS, None)


@pytest.mark.parametrize("columns", ["2,0,1", [2, 0, 1], "2,0-1"])
def test_columns_by_position(columns):
    packed = np.random.default_rng(0).normal(size=(4, 6, 4))
    np.save("packed.npy", packed)
    save_demos(Demos.from_episodes(packed), "native.npz")
    for source in ("packed.npy", "native.npz", list(packed)):
        demos = load_demos(source, columns=columns)
        np.testing.assert_array_equal(demos.episode(1), packed[1][:, [2, 0, 1]])
        assert (demos.feature_names, demos.ids) == (None, load_demos(source).ids)
    with pytest.raises(TrexError, match="no feature named `4`, only `0`, `1`, `2`, `3`"):
        load_demos("packed.npy", columns="0,4")


def test_fields_splits_packed_array():
    np.save("packed.npy", np.column_stack([ROWS, REWARDS, DONE]))
    assert_loads_episodes("packed.npy", final=False, fields="observation=0-1,reward=2,done=3")


@pytest.mark.parametrize("observation", ["", "observation=x+y,"])
def test_fields_names_table_columns(write_csv, observation):
    frame = STEP_LOG.rename(columns=dict(reward="r")).drop(columns="done").assign(flight=CONCATENATED["episode"])
    demos = assert_loads_episodes(write_csv(frame), final=False, fields=f"{observation}reward=r,episode=flight")
    assert len(demos.feature_names) == 2
    with pytest.raises(TrexError, match="never a feature"):
        load_demos("log.csv", columns="x,r", fields="reward=r,episode=flight")


def test_reward_and_action_among_feature_names_are_excluded():
    rows = np.column_stack([ROWS, REWARDS, DONE])
    np.savez("demos.npz", obs=rows, feature_names=["x", "y", "reward", "action"], rewards=REWARDS, done=DONE)
    assert assert_loads_episodes("demos.npz", final=False).feature_names == ("x", "y")
    for columns in ("x,reward", "0,2"):
        with pytest.raises(TrexError, match="never a feature"):
            load_demos("demos.npz", columns=columns)


@pytest.mark.parametrize(
    "transform",
    [np.negative, lambda r: 3 * r + 7, np.exp, lambda r: -(r**3), lambda r: np.maximum(-r, 0), lambda r: r.round(1)],
)
def test_monotone_reward_copy_is_excluded(transform):
    frame = STEP_LOG.assign(
        effort=transform(REWARDS), next_x=CONCATENATED["next_obs"][:, 0], next_y=CONCATENATED["next_obs"][:, 1]
    )
    assert assert_loads_episodes(write_table(frame)).excluded_columns["effort"] == "a monotone function of the reward"


def test_declared_cost_feature_is_excluded():
    np.savez(
        "named.npz", obs=np.column_stack([ROWS, -REWARDS]), feature_names=["x", "y", "cost"], rewards=REWARDS, done=DONE
    )
    assert_loads_episodes("named.npz", final=False)
    assert_loads_episodes(write_table(STEP_LOG.assign(cost=-REWARDS)), final=False, columns="x,y,cost")
    np.savez("dict.npz", **{"obs/x": ROWS, "obs/cost": -REWARDS}, rewards=REWARDS, done=DONE)
    assert list(load_demos("dict.npz").observations) == ["x"]


def test_feature_that_determines_sparse_reward_is_kept():
    frame = STEP_LOG.assign(reward=1.0 * (STEP_LOG.x > 0), cost=STEP_LOG.y**2)
    assert load_demos(write_table(frame)).feature_names == ("x", "y", "cost")


@pytest.mark.parametrize("extra_columns", [{}, dict(r=1.0)], ids=["default features", "no default features"])
def test_ids_do_not_depend_on_columns(extra_columns):
    write_table(STEP_LOG.drop(columns="reward").assign(**extra_columns))
    assert load_demos("log.csv", columns="x").ids == load_demos("log.csv", columns="y,x").ids
    assert extra_columns or load_demos("log.csv").ids == load_demos("log.csv", columns="y").ids


def test_ids_hashed_from_selected_or_excluded_columns_still_resolve():
    write_table(STEP_LOG.assign(cost=-REWARDS))
    for columns, hashed_rows in (("y", ROWS[:, 1:]), (None, np.column_stack([ROWS, -REWARDS]))):
        ids = Demos(hashed_rows, STEPS).ids
        Path("labels.csv").write_text(f"A,B,label\n{ids[2]},{ids[5]},1\n")
        assert load_demos("log.csv", "labels.csv", columns=columns).ranking.pairs.tolist() == [[2, 5]]


def test_all_zero_reward_is_not_a_true_return():
    demos = load_demos(write_table(STEP_LOG.assign(reward=0), "zero.csv"))
    assert (demos.returns, demos.ranking) == (None, None)
    assert load_demos(["zero.csv", write_table(STEP_LOG)]).returns.tolist() == pytest.approx([0] * 12 + RETURNS)
    save_demos(demos.with_returns(np.zeros(12)), "stored.npz")
    assert load_demos("stored.npz").returns.tolist() == [0] * 12


def test_summary_counts_duplicate_episodes():
    assert summarize_demos(load_demos(OBS))["duplicate_episodes"] == 0
    assert summarize_demos(load_demos([*OBS, OBS[0], OBS[0], OBS[3]]))["duplicate_episodes"] == 3


def test_clock_column_note(notes):
    np.savez("demos.npz", states=np.column_stack([CONCATENATED["step"] * 0.05, ROWS]), done=DONE)
    load_demos(["demos.npz", "demos.npz"])
    assert len(notes) == 1
    assert "column 0 of the observations is a clock" in notes[0]
    assert load_demos("demos.npz", columns=notes[0].split()[-1]).observations.shape[1] == 2
    assert len(notes) == 1


def test_invalid_value_error_names_episode_id():
    episodes = {f"run_{index + 7}": dict(episode) for index, episode in enumerate(EPISODES)}
    episodes["run_8"]["rewards"] = episodes["run_8"]["rewards"] * np.nan
    with pytest.raises(TrexError, match="episode run_8 has the score nan from `rewards`"):
        load_demos(write_record(episodes, "demos.pkl"))
    episodes["run_9"]["obs"] = episodes["run_9"]["obs"] * np.inf
    with pytest.raises(TrexError, match="episode run_9, step 0"):
        load_demos(write_record(episodes, "demos.pkl"))
