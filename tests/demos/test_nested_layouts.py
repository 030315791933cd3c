"""Nested lists, tuples and dicts: each is read correctly or rejected, and `fields` identifies the rejected ones."""

import pickle
import re
import sys
import types
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ding_trex.demos import load_demos
from ding_trex.errors import TrexError
from tests.demos.fixtures import CONCATENATED, EPISODES, OBS, REWARDS, STEPS, TERMINATED, assert_loads_episodes

PART_ORDERS = [
    ("obs", "action"),
    ("obs", "reward"),
    ("obs", "next_obs"),
    ("obs", "step"),
    ("obs", "action", "time"),
    ("obs", "action", "reward"),
    ("obs", "action", "done"),
    ("obs", "action", "next_obs"),
    ("obs", "reward", "next_obs"),
    ("obs", "action", "reward", "done"),
    ("obs", "action", "reward", "next_obs"),
    ("obs", "action", "next_obs", "reward"),
    ("obs", "action", "reward", "next_obs", "done"),
    ("obs", "action", "next_obs", "reward", "done"),
]


def make_episodes(step_counts, shape, action_shape, is_smooth=False):
    rng, episodes = np.random.default_rng(0), []
    for count in step_counts:
        rows = rng.normal(size=(count + 1, *shape)).astype(np.float32)
        rows = rows[0] + rows.cumsum(axis=0) / 20 if is_smooth else rows
        actions, rewards = rng.integers(4, size=(count, *action_shape)), rng.normal(size=count)
        done = np.arange(count) == count - 1
        episodes.append(dict(obs=rows[:-1], action=actions, reward=rewards, next_obs=rows[1:], done=done))
        episodes[-1].update(step=np.arange(count), time=np.arange(count) / 10)
    return episodes


def nest_episodes(episodes, parts, container, nesting):
    def make_record(values):
        return dict(zip(parts, values, strict=True)) if container is dict else container(values)

    columns = [[episode[part] for part in parts] for episode in episodes]
    steps = [[make_record(step) for step in zip(*episode, strict=True)] for episode in columns]
    parallel_columns = list(zip(*columns, strict=True))
    return {
        "flat steps": [step for episode in steps for step in episode],
        "steps by episode": steps,
        "steps by episode name": {f"run_{index}": episode for index, episode in enumerate(steps)},
        "arrays by episode": [make_record(episode) for episode in columns],
        "lists by episode": [make_record([list(column) for column in episode]) for episode in columns],
        "rlds arrays": [dict(steps=dict(zip(parts, episode, strict=True))) for episode in columns],
        "under a key": dict(data=steps),
        "steps under a key": [dict(steps=episode) for episode in steps],
        "concatenated columns": make_record([np.concatenate(column) for column in parallel_columns]),
        "columns of episodes": make_record([list(column) for column in parallel_columns]),
    }[nesting]


NESTINGS = [
    *("flat steps", "steps by episode", "steps by episode name", "arrays by episode", "lists by episode"),
    *("rlds arrays", "under a key", "steps under a key", "concatenated columns", "columns of episodes"),
]


def load_pickled(data, directory=Path(), **options):
    (directory / "demos.pkl").write_bytes(pickle.dumps(data))
    return load_demos(directory / "demos.pkl", **options)


def assert_matches(demos, episodes):
    assert len(demos) == len(episodes)
    for index, episode in enumerate(episodes):
        rows = np.concatenate([episode["obs"], episode["next_obs"][-1:]])
        assert demos.lengths[index] >= len(rows) - 1
        np.testing.assert_array_equal(demos.episode(index), rows[: demos.lengths[index]])
    if demos.ranking is not None:
        np.testing.assert_allclose(demos.ranking.scores, [episode["reward"].sum() for episode in episodes], atol=1e-6)


EPISODE_STRATEGY = st.builds(
    make_episodes,
    st.one_of(st.lists(st.integers(3, 9), min_size=2, max_size=5), st.integers(3, 6).map(lambda count: [count] * 4)),
    st.sampled_from([(2,), (3,), (5, 4), (3, 3), (4, 4, 3)]),
    st.sampled_from([(), (2,), (3,), (4,)]),
    st.booleans(),
)


@settings(max_examples=200)
@given(EPISODE_STRATEGY, st.sampled_from(PART_ORDERS), st.sampled_from([tuple, list, dict]), st.sampled_from(NESTINGS))
def test_any_nesting_is_read_correctly_or_rejected(tmp_path_factory, episodes, parts, container, nesting):
    # With nothing but an action per row, a matrix observation has exactly the structure of an episode.
    observation_shape, action_shape = (episodes[0][part].shape[1:] for part in ("obs", "action"))
    has_action_per_row = len(observation_shape) > 1 and observation_shape[0] - sum(action_shape) in (0, 1)
    is_named_steps = container is dict and nesting in ("flat steps", "concatenated columns")
    assume(not (has_action_per_row and is_named_steps and set(parts) - {"time"} == {"obs", "action"}))
    try:
        demos = load_pickled(nest_episodes(episodes, parts, container, nesting), tmp_path_factory.getbasetemp())
    except TrexError:
        assert container is not dict or is_named_steps
    else:
        assert_matches(demos, episodes)


@settings(max_examples=60)
@given(
    st.lists(st.integers(3, 12), min_size=2, max_size=4) | st.integers(3, 12).map(lambda count: [count] * 3),
    st.integers(1, 12),
    st.sampled_from([tuple, list]),
    st.sampled_from(["list", "names", "key"]),
)
def test_reward_among_floats_is_never_a_feature(tmp_path_factory, step_counts, feature_count, container, nesting):
    episodes = make_episodes(step_counts, (feature_count,), ())
    steps = [list(map(container, np.column_stack([e["obs"], e["reward"]]).tolist())) for e in episodes]
    data = dict(list=steps, names={f"run_{index}": rows for index, rows in enumerate(steps)}, key=dict(data=steps))
    with pytest.raises(TrexError, match=r"(?s)Found: .*float.*--fields observation="):
        load_pickled(data[nesting], tmp_path_factory.getbasetemp())


@settings(max_examples=60)
@given(EPISODE_STRATEGY, st.sampled_from([tuple, list]), st.sampled_from([int, np.int64, float, str]), st.booleans())
def test_episode_id_is_never_a_score(tmp_path_factory, episodes, container, id_type, is_id_first):
    parts = [(episode["obs"], id_type(index)) for index, episode in enumerate(episodes)]
    data = [container(pair[::-1] if is_id_first else pair) for pair in parts]
    with pytest.raises(TrexError, match="--fields") as error:
        load_pickled(data, tmp_path_factory.getbasetemp())
    demos = load_pickled(data, tmp_path_factory.getbasetemp(), fields=str(error.value).split()[-1])
    assert_matches(demos, episodes)
    assert demos.ranking is None


@settings(max_examples=40)
@given(
    EPISODE_STRATEGY, st.permutations(PART_ORDERS[-1]), st.sampled_from([tuple, list]), st.sampled_from(NESTINGS[:5])
)
def test_fields_identifies_any_order_of_parts(tmp_path_factory, episodes, parts, container, nesting):
    data = nest_episodes(episodes, parts, container, nesting)
    demos = load_pickled(data, tmp_path_factory.getbasetemp(), fields={part: parts.index(part) for part in parts})
    assert_matches(demos, episodes)
    assert demos.returns is not None


@pytest.mark.parametrize("nesting", [*NESTINGS[:3], "steps under a key"])
@pytest.mark.parametrize("container", [tuple, list])
@pytest.mark.parametrize("flags", [["terminals"], ["done"], ["terminals", "timeouts"]])
def test_five_part_transitions(flags, container, nesting):
    episodes = [dict(episode, action=episode["step"]) for episode in EPISODES]
    data = nest_episodes(episodes, ("obs", "action", "rewards", "next_obs", *flags), container, nesting)
    Path("demos.pkl").write_bytes(pickle.dumps(data))
    assert_loads_episodes("demos.pkl")


@pytest.mark.parametrize(
    ("parts", "nesting", "fields"),
    [
        (PART_ORDERS[-1], "flat steps", "observation=0,action=1,next_observation=2,reward=3,done=4"),
        (PART_ORDERS[-4], "steps by episode", "observation=0,action=1,reward=2,next_observation=3"),
        (("obs", "reward"), "arrays by episode", "observation=0,reward=1"),
    ],
)
def test_layout_error_suggests_working_fields(parts, nesting, fields):
    episodes = make_episodes([5, 8, 6], (3,), ())
    data = nest_episodes(episodes, parts, tuple, nesting)
    with pytest.raises(TrexError, match=rf"(?s)Found: .*float32 array .*--fields {fields}$"):
        load_pickled(data)
    demos = load_pickled(data, fields=fields)
    assert_matches(demos, episodes)
    assert demos.returns is not None


@pytest.mark.parametrize("nesting", ["flat steps", "arrays by episode"])
def test_unknown_keys_error_suggests_working_fields(nesting):
    episodes = make_episodes([5, 8, 6], (3,), ())
    names = dict(obs="s", action="a", reward="gain", next_obs="s2", done="over")
    renamed = [{name: episode[key] for key, name in names.items()} for episode in episodes]
    data = nest_episodes(renamed, list(names.values()), dict, nesting)
    with pytest.raises(TrexError, match="--fields observation=s,action=a,reward=gain,next_observation=s2") as error:
        load_pickled(data)
    assert_matches(load_pickled(data, fields=re.findall(r"--fields (\S+)", str(error.value))[0]), episodes)


@pytest.mark.parametrize("container", [tuple, dict])
def test_flat_steps_without_boundaries_error(container):
    data = nest_episodes(make_episodes([5, 8], (3,), (2,)), ("obs", "action"), container, "flat steps")
    with pytest.raises(TrexError, match="13 steps, and nothing marks where episodes end"):
        load_pickled(data)


@pytest.mark.parametrize("parts", [("obs", "action", "next_obs"), ("obs", "reward", "next_obs", "done")])
def test_matrix_step_dicts_are_split_into_episodes(parts):
    episodes = make_episodes([5, 8, 6], (5, 4), (5,))
    assert_matches(load_pickled(nest_episodes(episodes, parts, dict, "flat steps")), episodes)


@pytest.mark.parametrize("indicator", ["episode", "is_first", "truncated"])
def test_matrix_step_dicts_with_other_boundary_indicators(indicator):
    episodes = make_episodes([5, 8, 6], (5, 4), ())
    for index, episode in enumerate(episodes):
        done = episode["done"]
        episode.update(episode=[index] * len(done), is_first=done[::-1], truncated=done)
    assert_matches(load_pickled(nest_episodes(episodes, ("obs", indicator), dict, "flat steps")), episodes)


def test_tuple_of_episodes_and_scores_requires_fields():
    with pytest.raises(TrexError, match=r"--fields observation=0,score=1$"):
        load_pickled((OBS, list(range(12))))
    assert load_pickled((OBS, list(range(12))), fields="observation=0,score=1").steps.tolist() == STEPS


def test_mostly_stationary_episodes_are_not_next_observations():
    episodes = [np.minimum(np.arange(30)[:, None] * speed, 4) for speed in (1, 2, 4)]
    assert len(load_pickled(episodes)) == 3


def test_shuffled_transitions_error():
    steps = nest_episodes(make_episodes([9, 8, 6], (3,), ()), PART_ORDERS[-2], dict, "flat steps")
    with pytest.raises(TrexError, match="may be shuffled"):
        load_pickled(steps[::2] + steps[1::2])


def test_equal_length_episodes_with_scores_require_smooth_rows_or_fields():
    noise = np.random.default_rng(0).normal(size=(4, 50, 3))
    assert load_pickled(list(zip(noise.cumsum(axis=1), [1.0, 2.5, 3.0, 4.0], strict=True))).ranking.pair_count == 6
    ambiguous = list(zip(noise, [1.0, 2.5, 3.0, 4.0], strict=True))
    with pytest.raises(TrexError, match=r"--fields observation=0,score=1$"):
        load_pickled(ambiguous)
    assert load_pickled(ambiguous, fields="observation=0,score=1").lengths.tolist() == [50] * 4


MATRICES = np.random.default_rng(0).normal(size=(26, 5, 4))
VECTOR_ENV_STEPS = MATRICES[0] + MATRICES.cumsum(axis=0) / 20
FLOAT_PAIRS = [list(zip(e["obs"][:, 0].tolist(), e["rewards"].tolist(), strict=True)) for e in EPISODES]
AMBIGUOUS_STRUCTURES = {
    "matrix steps": ([dict(obs=matrix) for matrix in MATRICES], "26 entries may be episodes of equal length, or steps"),
    "integer steps": ([dict(state=np.array([step, 2])) for step in range(9)], "may be episodes of equal length"),
    "vector env steps": ([dict(obs=rows, reward=rows[:, 0]) for rows in VECTOR_ENV_STEPS], "or steps"),
    "vector env tuples": ([(rows, [0] * 5, rows[:, 0]) for rows in VECTOR_ENV_STEPS], "or steps"),
    "float pairs": (FLOAT_PAIRS, "--fields observation=0,reward=1$"),
    "long float tuples": ([[step * 5 for step in episode] for episode in FLOAT_PAIRS], "not a documented layout"),
    "steps with a score": ([(episode, 0.5) for episode in FLOAT_PAIRS], "observations or whole steps"),
    "step dicts with a score": ([([dict(obs=row, gain=1) for row in rows], 0.5) for rows in OBS], "whole steps"),
    "parallel arrays": ((OBS[0][:-1], OBS[0][1:]), "--fields observation=0,next_observation=1$"),
    "matrix transitions": ([(MATRICES[t], MATRICES[t + 1], t == 24) for t in range(25)], "next_observation=1,done=2$"),
    "frames": ([np.zeros((8, 8, 3), np.uint8)] * 9, "9 steps, and nothing marks where episodes end"),
    "list of parallel arrays": ([OBS[0][:-1], OBS[0][1:]], "--fields observation=0,next_observation=1$"),
    "stacked parallel arrays": (np.stack([OBS[0][:-1], OBS[0][1:]]), "--fields observation=0,next_observation=1$"),
    "stacked transitions": (np.stack([OBS[1][:-1], OBS[1][1:]], 1), "--fields observation=0,next_observation=1$"),
    "observations and actions": ([OBS[4], OBS[5]], "If each is an episode, put them in a dict under `observations`"),
    "lists of floats": ([rows.tolist() for rows in OBS], "If every number is a feature, pass --fields observation=0-1"),
    "long lists of floats": ([[list(step * 2) for step in e] for e in FLOAT_PAIRS], "observation=0-2,reward=3$"),
    "integer scores": (list(zip(OBS, STEPS, strict=True)), "(?s)a rank .* or an id .*--fields observation=0,score=1$"),
    "integer positions": ([np.array([step, 2]) for step in range(9)], "may be episodes of equal length"),
    "two named episodes": (dict(traj_1=list(OBS[4]), traj_2=list(OBS[5])), "`traj_1` holds no segments"),
    "several episodes per dict": ([CONCATENATED, CONCATENATED], "puts an episode's boundary at row 2"),
}


@pytest.mark.parametrize("name", AMBIGUOUS_STRUCTURES)
def test_ambiguous_structure_error(name):
    data, message = AMBIGUOUS_STRUCTURES[name]
    with pytest.raises(TrexError, match=message):
        load_pickled(data)


def test_fields_identifies_ambiguous_structures():
    pairs = load_pickled(FLOAT_PAIRS, fields="observation=0,reward=1")
    np.testing.assert_array_equal(pairs.observations, CONCATENATED["obs"][:, 0])
    np.testing.assert_allclose(pairs.returns, [rewards.sum() for rewards in REWARDS])
    assert load_pickled(FLOAT_PAIRS, fields="observation=0-1").observations.shape == (sum(STEPS), 2)
    assert load_pickled([rows.tolist() for rows in OBS], fields="observation=0-1").steps.tolist() == STEPS
    assert load_demos([rows.tolist() for rows in OBS], np.arange(len(OBS))).steps.tolist() == STEPS
    scored = load_pickled(list(zip(OBS, STEPS, strict=True)), fields="observation=0,score=1")
    assert scored.ranking.scores.tolist() == STEPS
    records = [dict(obs=matrix, terminated=index in (4, 25)) for index, matrix in enumerate(MATRICES)]
    assert len(load_pickled(records, fields="observation=obs")) == 26
    assert load_pickled(records, fields="observation=obs,terminated=terminated").lengths.tolist() == [5, 21]


@pytest.mark.parametrize("part", ["action", "reward"])
def test_frame_step_dicts_are_split_at_terminations(part):
    steps = [
        {"obs": np.full((8, 8, 3), t, np.uint8), part: 1, "terminated": t in (4, 9), "t": t % 5} for t in range(10)
    ]
    assert load_pickled(steps).observations.shape == (10, 8, 8, 3)


def test_matrix_step_dicts_with_terminated_are_not_stacked_episodes():
    steps = [dict(obs=matrix, action=1, terminated=index in (4, 25)) for index, matrix in enumerate(MATRICES)]
    assert load_pickled(steps).lengths.tolist() == [5, 21]


def test_equal_length_episodes_under_observations_key():
    assert load_pickled([dict(observations=rows) for rows in MATRICES]).lengths.tolist() == [5] * 26


def test_flag_key_present_only_where_set():
    steps = nest_episodes(EPISODES, ("obs", "rewards", "terminals", "timeouts"), dict, "flat steps")
    steps = [{key: value for key, value in step.items() if key != "timeouts" or value} for step in steps]
    assert_loads_episodes(load_pickled(steps), final=False)


@pytest.mark.parametrize("reset_step", [{}, dict(reward=None)])
def test_reset_step_without_reward(reset_step):
    episodes = [
        [dict(reset_step, obs=rows[0]), *(dict(obs=rows[t + 1], reward=reward) for t, reward in enumerate(rewards))]
        for rows, rewards in zip(OBS, REWARDS, strict=True)
    ]
    assert_loads_episodes(load_pickled(episodes))


def test_in_memory_next_observations_are_not_features():
    demos = load_demos([dict(obs=rows[:-1], next_obs=rows[1:]) for rows in OBS])
    np.testing.assert_array_equal(demos.observations, np.concatenate(OBS))


def test_unnamed_final_flag_is_not_a_reward():
    data = [(e["obs"], e["step"], e["terminals"] * 1.0) for e in EPISODES]
    with pytest.raises(TrexError, match="part 2 of its tuples may be the reward or a `done` flag"):
        load_pickled(data)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("rewrd=1", "invalid entry 'rewrd=1'"),
        ("reward", "invalid entry 'reward='"),
        ("reward=a+b", "Only observations may join keys"),
        ("observation=0,reward=0", "uses `0` twice"),
        ("observation=obs+rewards", "the true reward is never a feature"),
        ("reward=gain", "`fields` names `gain`, which it does not have"),
    ],
)
def test_invalid_fields_error(fields, message):
    with pytest.raises(TrexError, match=message):
        load_pickled(EPISODES, fields=fields)


def test_fields_reward_inside_observations_is_excluded():
    data = [dict(obs=dict(x=episode["obs"], gain=episode["rewards"])) for episode in EPISODES]
    demos = load_pickled(data, fields="reward=obs/gain")
    assert (list(demos.observations), demos.returns[0]) == (["x"], pytest.approx(REWARDS[0].sum()))


@pytest.mark.parametrize("in_memory", [False, True])
def test_reward_action_and_flag_keys_are_excluded_at_any_depth(in_memory):
    observations = [
        dict(arm=dict(x=e["obs"], log=dict(reward=e["rewards"], action=e["step"], done=e["done"]))) for e in EPISODES
    ]
    demos = load_demos(observations) if in_memory else load_pickled(dict(observations=observations))
    assert list(demos.observations) == ["arm/x"]
    assert set(demos.excluded_columns) == {"arm/log/reward", "arm/log/action", "arm/log/done"}


def test_key_with_the_word_reward_is_excluded_unless_selected():
    data = [dict(obs=dict(x=e["obs"], prev_reward=np.roll(e["rewards"], 1))) for e in EPISODES]
    assert load_pickled(data).excluded_columns == {"prev_reward": "the reward"}
    assert list(load_pickled(data, columns="x,prev_reward").observations) == ["x", "prev_reward"]


@pytest.mark.parametrize("indicator", ["timeouts", "episode"])
def test_records_with_several_episodes_error(indicator):
    batch = dict(obs=CONCATENATED["obs"], terminals=np.zeros(sum(STEPS), bool), **{indicator: CONCATENATED[indicator]})
    with pytest.raises(TrexError, match=f"`{indicator}` puts an episode's boundary"):
        load_pickled([batch, batch])


@pytest.mark.parametrize("placeholder", [0.0, np.nan])
def test_rlds_placeholder_final_observation_is_missing(placeholder):
    records = []
    for rows, rewards, terminated in zip(OBS, REWARDS, TERMINATED, strict=True):
        is_last = np.arange(len(rows)) == len(rewards)
        observations = np.where(is_last[:, None], np.float32(placeholder), rows)
        steps = dict(observation=observations, reward=[*rewards, 0], is_last=is_last, is_terminal=is_last & terminated)
        records.append(dict(steps=steps))
    Path("demos.pkl").write_bytes(pickle.dumps(records))
    assert_loads_episodes("demos.pkl", final=False)


@pytest.mark.parametrize("placeholder", [None, np.zeros(3, np.float32)])
def test_placeholder_next_observation_is_missing(placeholder):
    steps = nest_episodes(make_episodes([5, 8, 6], (3,), ()), PART_ORDERS[-2], list, "flat steps")
    demos = load_pickled([(*step[:3], placeholder if step[4] else step[3], step[4]) for step in steps])
    assert demos.steps.tolist() == demos.lengths.tolist() == [5, 8, 6]


def test_discrete_final_state_of_zeros_is_kept():
    episodes = [dict(obs=np.array([[count, 1.0], [0, 1], [0, 0]]), rewards=[1.0, count]) for count in (1, 2)]
    assert load_pickled(episodes).lengths.tolist() == [3, 3]


def test_imitation_trajectories_without_import(monkeypatch):
    @dataclass(frozen=True)
    class TrajectoryWithRew:
        obs: np.ndarray
        acts: np.ndarray
        infos: np.ndarray
        terminal: bool
        rews: np.ndarray

    TrajectoryWithRew.__module__, TrajectoryWithRew.__qualname__ = "imitation.data.types", "TrajectoryWithRew"
    module = types.SimpleNamespace(TrajectoryWithRew=TrajectoryWithRew)
    trajectories = [
        TrajectoryWithRew(rows, np.zeros(len(rewards)), np.array([{}] * len(rewards)), True, rewards)
        for rows, rewards in zip(OBS, REWARDS, strict=True)
    ]
    with monkeypatch.context() as patch:
        for name in ("imitation", "imitation.data", "imitation.data.types"):
            patch.setitem(sys.modules, name, module)
        Path("demos.pkl").write_bytes(pickle.dumps(trajectories))
    assert_loads_episodes("demos.pkl")
    assert "imitation" not in sys.modules


def test_object_arrays_in_numpy_files():
    starts = np.array([True, *(CONCATENATED["step"][1:, None] == 0)], dtype=object)
    np.savez("flags.npz", obs=CONCATENATED["obs"], rewards=CONCATENATED["rewards"], episode_starts=starts)
    assert_loads_episodes("flags.npz", final=False)
    np.savez("ragged.npz", obs=np.array(OBS, dtype=object), rewards=np.array(REWARDS, dtype=object))
    assert_loads_episodes("ragged.npz")
    np.save("ragged.npy", np.array(OBS, dtype=object))
    assert load_demos("ragged.npy").steps.tolist() == STEPS


def test_missing_inner_reward_error():
    episodes = nest_episodes(EPISODES, ("obs", "rewards"), dict, "steps by episode")
    del episodes[1][2]["rewards"]
    with pytest.raises(TrexError, match="episode 1 has the score nan from `rewards`"):
        load_pickled(episodes)


@pytest.mark.parametrize("name", ["lists of floats", "list of parallel arrays"])
def test_in_memory_ambiguous_structure_error(name):
    data, message = AMBIGUOUS_STRUCTURES[name]
    with pytest.raises(TrexError, match=message):
        load_demos(data)


def test_in_memory_short_lists_of_one_hot_states():
    first, second, third = np.eye(3)
    assert load_demos([[first, second], [first, third]]).lengths.tolist() == [2, 2]
