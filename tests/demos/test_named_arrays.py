"""Named arrays in each container format, with each boundary indicator."""

import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding_trex.demos import load_demos
from ding_trex.demos.layouts.nested_lists import read_nested_data
from ding_trex.demos.read_options import ReadOptions
from ding_trex.errors import TrexError
from tests.demos.fixtures import CONCATENATED, OBS, RETURNS, REWARDS, STEPS, TERMINATED, assert_loads_episodes

STEP_ARRAYS = dict(observations=CONCATENATED["obs"], rewards=CONCATENATED["rewards"])
D4RL = dict(STEP_ARRAYS, terminals=CONCATENATED["terminals"], timeouts=CONCATENATED["timeouts"])


def write_arrays(arrays, file_name="demos.npz"):
    if file_name.endswith(".npz"):
        np.savez(file_name, **arrays)
    elif file_name.endswith(".pkl"):
        Path(file_name).write_bytes(pickle.dumps(arrays))
    else:
        with h5py.File(file_name, "w") as file:
            file.update(arrays)
    return file_name


@pytest.fixture(params=["demos.npz", "demos.h5", "demos.pkl"])
def file_name(request):
    return request.param


@pytest.mark.parametrize(
    "indicators",
    [
        dict(terminals=CONCATENATED["terminals"], timeouts=CONCATENATED["timeouts"]),
        dict(terminals=CONCATENATED["terminals"] * 1.0, episode_terminals=CONCATENATED["done"] * 1.0),
        dict(episode_starts=CONCATENATED["step"] == 0, episode_returns=RETURNS),
        dict(episode_starts=np.cumsum(STEPS) - STEPS),
        dict(episode_ends=np.cumsum(STEPS)),
        dict(dones=CONCATENATED["done"][:, None]),
        dict(traj_lengths=STEPS),
        dict(episode_id=100 - CONCATENATED["episode"]),
        dict(is_first=CONCATENATED["step"] == 0, is_last=CONCATENATED["done"], is_terminal=CONCATENATED["terminals"]),
    ],
    ids=lambda indicators: "+".join(indicators),
)
def test_boundary_indicators(file_name, indicators):
    assert_loads_episodes(write_arrays(STEP_ARRAYS | indicators, file_name), final=False)
    assert_loads_episodes(
        write_arrays(dict(STEP_ARRAYS, next_observations=CONCATENATED["next_obs"], **indicators), f"next_{file_name}")
    )


@given(
    st.lists(st.integers(2, 6), min_size=2, max_size=8),
    st.sampled_from(["done", "is_first", "episode", "t"]),
    st.booleans(),
)
def test_episode_lengths_recovered_from_any_indicator(steps, indicator, final):
    step, episode = np.concatenate([np.arange(n) for n in steps]), np.repeat(np.arange(len(steps)), steps)
    indicators = dict(done=np.roll(step == 0, -1), is_first=step == 0, episode=episode, t=step)
    rows = np.arange(len(step) + final * len(steps))[:, None] / 2
    demos = read_nested_data(
        {"obs": rows, "reward": np.ones(len(step)), indicator: indicators[indicator]}, ReadOptions()
    )
    assert demos.returns.tolist() == demos.steps.tolist() == (demos.lengths - final).tolist() == steps


def test_interleaved_rows_are_sorted_by_episode(file_name):
    order = np.argsort(CONCATENATED["step"], kind="stable")
    assert_loads_episodes(write_arrays({key: column[order] for key, column in CONCATENATED.items()}, file_name))


def test_rlds_last_step_is_final_observation(file_name):
    last = np.concatenate([np.arange(len(o)) == len(o) - 1 for o in OBS])
    steps = dict(observation=np.concatenate(OBS), reward=np.concatenate([[*r, 0] for r in REWARDS]), is_last=last)
    steps |= dict(is_first=np.roll(last, 1), is_terminal=last & np.repeat(TERMINATED, np.add(STEPS, 1)))
    assert_loads_episodes(write_arrays({f"steps/{key}": column for key, column in steps.items()}, file_name))


def test_openai_baselines_stacked_episodes(file_name):
    demos = load_demos(
        write_arrays(dict(obs=np.stack(OBS[4:])[:, :-1], rews=np.stack(REWARDS[4:]), ep_rets=RETURNS[4:]), file_name)
    )
    np.testing.assert_array_equal(demos.episode(1), OBS[5][:-1])
    np.testing.assert_allclose(demos.returns, RETURNS[4:])


def test_unknown_arrays_require_columns(file_name):
    write_arrays(
        dict(
            x=CONCATENATED["obs"][:, 0],
            y=CONCATENATED["obs"][:, 1],
            reward=CONCATENATED["rewards"],
            done=CONCATENATED["done"],
        ),
        file_name,
    )
    assert assert_loads_episodes(file_name, final=False, columns=["x", "y"]).feature_names == ("x", "y")
    with pytest.raises(TrexError, match="name the features with `columns`"):
        load_demos(file_name)


def test_columns_selects_feature_names(file_name):
    demos = load_demos(write_arrays(dict(D4RL, feature_names=["x", "y"]), file_name), columns=["y"])
    assert (demos.feature_names, demos.excluded_columns) == (("y",), {"x": "not among `columns`"})
    np.testing.assert_array_equal(demos.observations, CONCATENATED["obs"][:, 1:])


@pytest.mark.parametrize("goal", [[8, 9], [7, 8], [6, 7, 9]])
def test_consecutive_terminals_are_not_boundaries(goal):
    is_near_goal = np.isin(np.arange(15), goal)
    arrays = dict(observations=np.arange(30.0).reshape(15, 2), rewards=is_near_goal, terminals=is_near_goal)
    demos = load_demos(write_arrays(dict(arrays, timeouts=np.arange(15) % 5 == 4)))
    assert (demos.steps.tolist(), demos.returns.tolist()) == ([5, 5, 5], [0, len(goal), 0])


def test_truncations_from_step_limit_or_next_observations():
    arrays = dict(STEP_ARRAYS, terminals=CONCATENATED["terminals"])
    assert_loads_episodes(write_arrays(arrays), final=False, step_limit=5)
    assert_loads_episodes(write_arrays(dict(arrays, next_observations=CONCATENATED["next_obs"])))


def test_unmarked_truncation_error():
    rng = np.random.default_rng(0)
    rows = np.concatenate([np.linspace(0, 1, 20)[:, None] + rng.normal(size=3) / 10 for _ in range(4)])
    assert len(load_demos(write_arrays(dict(observations=rows, terminals=np.arange(80) % 20 == 19)))) == 4
    for ends in ([19, 39, 59], [19, 59, 79]):
        with pytest.raises(TrexError, match="Give the environment's `step_limit`"):
            load_demos(write_arrays(dict(observations=rows, terminals=np.isin(np.arange(80), ends))))


def test_auto_reset_observation_is_dropped():
    assert_loads_episodes(
        write_arrays(dict(D4RL, next_observations=np.roll(CONCATENATED["obs"], -1, axis=0))), final=False
    )
    next_rows = np.where(
        CONCATENATED["timeouts"][:, None], np.roll(CONCATENATED["obs"], -1, axis=0), CONCATENATED["next_obs"]
    )
    assert load_demos(write_arrays(dict(D4RL, next_observations=next_rows))).final_observations.tolist() == TERMINATED


@pytest.mark.parametrize(
    ("indicators", "message"),
    [
        ({}, "47 steps, and nothing marks where episodes end"),
        (dict(lengths=[8, sum(STEPS) - 8], dones=CONCATENATED["done"]), "`dones` puts an episode's boundary at row 2"),
        (dict(episode_starts=CONCATENATED["step"] == 0, timeouts=CONCATENATED["step"] == 0), "`timeouts` puts"),
        (dict(done=CONCATENATED["done"], env_id=CONCATENATED["step"] % 2), "`env_id` puts"),
        (
            dict(terminals=CONCATENATED["terminals"], resets=CONCATENATED["done"]),
            "`resets` may mark where episodes end",
        ),
        (dict(terminals=CONCATENATED["step"] > 1), "episodes of one step, or one episode that continues"),
        (dict(done=CONCATENATED["done"][1:]), "47 observations, but ends are marked for 46"),
        (dict(episode_ends=[3, 8]), "`episode_ends` goes from 3 to 8"),
    ],
)
def test_ambiguous_boundaries_error(file_name, indicators, message):
    with pytest.raises(TrexError, match=message):
        load_demos(write_arrays(STEP_ARRAYS | indicators, file_name))


@pytest.mark.parametrize("indicator", ["dones", "mask"])
def test_stacked_episodes_with_inner_boundary_error(indicator):
    arrays = {"obs": np.zeros((3, 6, 2)), "rewards": np.ones((3, 6)), indicator: np.eye(3, 6, dtype=bool)}
    with pytest.raises(TrexError, match=f"`{indicator}`"):
        load_demos(write_arrays(arrays))


def test_reward_and_flag_keys_excluded_from_dict_observations(file_name):
    arrays = {
        "observation/x": CONCATENATED["obs"],
        "observation/reward": CONCATENATED["rewards"],
        "observation/is_last": CONCATENATED["done"],
    }
    demos = load_demos(write_arrays(dict(arrays, done=CONCATENATED["done"]), file_name))
    assert (list(demos.observations), set(demos.excluded_columns)) == (["x"], {"reward", "is_last"})


def test_one_numbered_array_per_episode(file_name):
    assert (
        load_demos(write_arrays({f"traj_{n}": rows for n, rows in enumerate(OBS)}, file_name)).steps.tolist() == STEPS
    )


REPLAY_BUFFER = dict(
    STEP_ARRAYS, next_observations=CONCATENATED["next_obs"], actions=CONCATENATED["obs"], dones=CONCATENATED["done"]
)


def test_stable_baselines_buffer_of_one_environment(file_name):
    assert_loads_episodes(write_arrays({key: rows[:, None] for key, rows in REPLAY_BUFFER.items()}, file_name))


@pytest.mark.parametrize("environment_count", [2, 4])
@pytest.mark.parametrize("unused", ["actions", "next_observations"])
def test_buffer_of_parallel_environments_error(environment_count, unused):
    arrays = {key: np.stack([rows] * environment_count, 1) for key, rows in REPLAY_BUFFER.items() if key != unused}
    with pytest.raises(TrexError, match="steps of parallel environments"):
        load_demos(write_arrays(arrays))


def test_zero_padding_error():
    preallocated = {key: np.concatenate([rows, np.zeros_like(rows)]) for key, rows in REPLAY_BUFFER.items()}
    padded = np.stack([np.pad(rows, ((0, 6 - len(rows)), (0, 0))) for rows in OBS])
    for arrays in (preallocated, dict(observations=padded, returns=RETURNS)):
        with pytest.raises(TrexError, match="may be padding, or the unused part of a buffer"):
            load_demos(write_arrays(arrays))
    assert len(load_demos(write_arrays(dict(observations=np.concatenate(padded), lengths=[6] * 12)))) == 12


def test_torchrl_next_group():
    next_group = dict(observation=CONCATENATED["next_obs"], reward=CONCATENATED["rewards"], done=CONCATENATED["done"])
    arrays = dict(observation=CONCATENATED["obs"], done=np.zeros(sum(STEPS), bool), next=next_group)
    assert_loads_episodes(write_arrays(arrays, "demos.pkl"))


@pytest.mark.parametrize(
    "indicators",
    [
        {"meta/episode_ends": np.cumsum(STEPS)},
        dict(not_done=1.0 - CONCATENATED["done"], next_obs=CONCATENATED["next_obs"]),
    ],
    ids=["nested", "unknown"],
)
def test_boundary_error_suggests_working_fields(file_name, indicators):
    with pytest.raises(TrexError, match="--fields") as error:
        load_demos(write_arrays(STEP_ARRAYS | indicators, file_name))
    assert_loads_episodes(file_name, final="next_obs" in indicators, fields=str(error.value).split()[-1])
