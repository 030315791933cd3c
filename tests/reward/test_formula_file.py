"""A reward as a TOML file: the round trip, files that are written by hand, and errors."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding_trex import Reward, RewardWrapper, TrexError, fit, load_demos, load_reward, trees
from ding_trex.reward.expressions import quote_name
from ding_trex.reward.formula_file import build_reward_data
from ding_trex.reward.term_file import TermFile
from tests.support import ROOT, Point, run_cli, run_program

STORED_DIRECTORIES = sorted(ROOT.glob("tests/stored/v*/reward_*")) + sorted(
    ROOT.glob("tests/stored/*/run/reward_model")
)
CARTPOLE_FILE = """
features = ["x", "x speed", "angle", "turning speed"]

[[terms]]
type = "potential"
expression = "abs(angle)"
weight = -10

[[terms]]
expression = "abs(diff(`x speed`))"
weight = -2

[[terms]]
type = "terminal"
expression = "1"
weight = -5
"""


def write_file(text):
    Path("reward.toml").write_text(text, encoding="utf-8")
    return "reward.toml"


@pytest.mark.parametrize("directory", STORED_DIRECTORIES, ids=lambda path: "/".join(path.parts[-3:]))
def test_toml_reproduces_stored_reward_or_rejects_other_components(directory):
    reward = load_reward(directory)
    if reward.has_network or reward.progress:
        component = "a neural network" if reward.has_network else "a progress component"
        assert f"includes {component}" in run_cli("explain", directory, "--format", "toml", code=2).stderr
        return
    restored = load_reward(write_file(run_cli("explain", directory, "--format", "toml").stdout))
    obs, next_obs = np.random.default_rng(0).normal(0, 0.3, (2, 200, *reward.layout.shapes[""]))
    terminated = np.arange(200) % 4 == 0
    np.testing.assert_array_equal(restored(obs, next_obs, terminated), reward(obs, next_obs, terminated))
    assert restored.control_cost_importance == reward.control_cost_importance


@given(
    st.lists(st.text(), min_size=2, max_size=2, unique=True),
    st.lists(st.tuples(st.sampled_from(["step", "potential", "terminal"]), st.floats(-1e9, 1e9)), max_size=4),
    st.floats(0.01, 100),
    st.floats(-5, 5),
)
def test_toml_round_trip_with_arbitrary_names_weights_and_rescaling(names, types_and_weights, scale, offset):
    expression = "norm({}, 0.1 - {})".format(*map(quote_name, names))
    terms = [dict(type=term_type, expression=expression, weight=weight) for term_type, weight in types_and_weights]
    data = build_reward_data(TermFile.parse(dict(features=names, terms=terms)), allow_import=False)
    reward = Reward(**vars(data)).rescale(scale, offset)
    restored = load_reward(write_file(reward.to_toml()))
    steps = (*np.random.default_rng(0).normal(size=(2, 8, 2)), np.arange(8) % 2)
    np.testing.assert_array_equal(restored(*steps), reward(*steps))
    assert restored.feature_names == tuple(names)


@pytest.mark.parametrize(
    "encode",
    [
        lambda states: states + 3,
        lambda states: np.stack([states == 2, states], 1).reshape(-1, 2, 1) * 1.0,
        lambda states: {"is": {"two": states == 2}, "other values": np.stack([states, -states], 1)},
    ],
    ids=["discrete", "matrix", "dict"],
)
def test_toml_preserves_observation_layout(encode):
    episodes = np.random.default_rng(0).integers(0, 5, (15, 12))
    reward = fit(load_demos(list(map(encode, episodes)), np.sum(episodes[:, 1:] == 2, axis=1)), reward_form="linear")
    restored, states = load_reward(write_file(reward.to_toml())), encode(np.arange(5))
    np.testing.assert_array_equal(restored(states, states, False), reward(states, states, False))
    assert restored(trees.take(states, 2), trees.take(states, 2), False) == reward(states, states, False).max()


def test_hand_written_file_works_in_wrapper_score_and_save():
    reward = load_reward(write_file(CARTPOLE_FILE))
    env = RewardWrapper(gymnasium.make("CartPole-v1"), reward)
    rows, total, terminated = [env.reset(seed=0)[0]], 0, False
    while not terminated:
        obs, step_reward, terminated, _, _ = env.step(1)
        rows.append(obs)
        total += step_reward
    rows = np.array(rows)
    expected = -10 * (abs(rows[-2, 2]) - abs(rows[0, 2])) - 2 * np.abs(np.diff(rows[:, 1])).sum() - 5
    reward.save("saved")
    assert [total, *load_reward("saved").score(load_demos([rows]))] == pytest.approx([expected] * 2, rel=1e-5)
    assert np.isnan(reward.compute_demo_distance(rows)).all()
    assert reward.report.warnings() == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("weight = -2", "", "term 2 has no `weight`"),
        ("weight = -2", "wieght = -2", "term 2: unknown key `wieght`"),
        ("weight = -2", "weight = nan", "term 2: `weight` cannot be nan"),
        ("weight = -2", "weight = true", "term 2: `weight` cannot be True"),
        ("weight = -2", 'weight = -2\nsign = "positive"', "term 2: `weight` is -2, but `sign`"),
        ("weight = -2", "weight = ", "not valid TOML.*line 11"),
        ('"terminal"', '"final"', "term 3: `type` cannot be 'final'"),
        ('expression = "1"', "", "term 3: `expression` is missing"),
        ("abs(angle)", "abs(angel)", "term 1: unknown feature 'angel' at column 5"),
        ("abs(angle)", "diff(angle)", "term 1: a potential term cannot use diff"),
        ('"turning speed"', '"x"', "same name"),
        ("features =", "# ", "observations are not described"),
        ("features =", "observation_shape = [2]\nfeatures =", "4 names for 2 values"),
        ("features =", 'extractor = "os:getcwd"\nfeatures =', "needs the function os:getcwd"),
    ],
)
def test_load_invalid_file_error(old, new, message):
    with pytest.raises(TrexError, match=f"^reward.toml: .*{message}"):
        load_reward(write_file(CARTPOLE_FILE.replace(old, new)))


def test_undefined_expression_error_names_term_and_state():
    reward = load_reward(write_file(CARTPOLE_FILE.replace("abs(diff(`x speed`))", "log(x)")))
    with pytest.raises(TrexError, match=r"log\(x\) is nan on a step to \(x = -1\)"):
        reward(np.ones(4), -np.ones(4), False)


def test_wrapper_keeps_float64_observations():
    offset = 5_800_000.0
    reward = load_reward(write_file(f'features = ["x", "v"]\n[[terms]]\nexpression = "x - {offset}"\nweight = 1'))
    env = gymnasium.wrappers.TransformObservation(Point(), lambda obs: obs + offset, None)
    env = RewardWrapper(env, reward)
    env.reset(seed=0)
    _, step_reward, _, _, info = env.step(1)
    assert step_reward == pytest.approx(info["true_reward"], abs=1e-6)


def test_formula_commands_import_neither_torch_nor_scipy_stats(point_files):
    program = """
import sys
from ding_trex.cli import main

for command in (["fit", sys.argv[1], "--out", "r"], ["score", "r", sys.argv[1]], ["explain", "r", "--format", "toml"]):
    main(command, standalone_mode=False)
print(sorted({"torch", "scipy.stats"} & sys.modules.keys()))
"""
    *output, imported = run_program("python", "-c", program, point_files / "demos.npz").splitlines()
    assert {"saved in r", "episode,predicted_return", 'type = "step"'} <= set(output)
    assert imported == "[]"
