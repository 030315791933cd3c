"""The keys `features` and `network`, built-in extractors, and the permission to import."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from ding_trex import TrexError, fit, load_demos, load_reward, save_demos, trees
from ding_trex.features import EXTRACTORS, FeatureExtractor
from tests.learning.fixtures import PROBE_TRANSITIONS, QUICK_NETWORK_OPTIONS, compute_probe_rewards
from tests.reward import user_code
from tests.support import make_random_demos, run_cli

MODULE = "tests.reward.user_code"


class ChangeExtractor(FeatureExtractor):
    name = "change"
    step_outputs = frozenset({"change"})

    def __init__(self, unit):
        self.unit = unit

    @classmethod
    def fit(cls, demos):
        assert demos.ranking is demos.returns is None
        return cls(np.array(demos.observations.std()))

    def get_state(self):
        return {"unit": self.unit}

    def extract(self, obs, next_obs):
        return {"change": np.abs(next_obs - obs).mean(axis=(1, 2, 3)) / self.unit}


def make_frames():
    rng = np.random.default_rng(0)
    return (rng.integers(0, 200, (15, 6, 1, 1, 1)) + rng.integers(0, 30, (15, 6, 12, 14, 3))).astype(np.uint8)


def test_features_join_vector_and_reward_accepts_raw_observations():
    episodes = np.random.default_rng(0).normal(size=(30, 8, 3))
    demos = load_demos(episodes, episodes[:, 1:, :2].prod(axis=2).sum(axis=1))
    reward = fit(demos, reward_form="linear", features=user_code.compute_product, ignore=["obs[2]"])
    assert reward.rows[0].text == "product"
    assert np.corrcoef(compute_probe_rewards(reward), PROBE_TRANSITIONS[1, :, :2].prod(axis=1))[0, 1] > 0.99
    assert reward.score(demos)[0] == pytest.approx(reward(episodes[0, :-1], episodes[0, 1:], False).sum(), rel=1e-5)
    reward.save("reward")
    Path("reward.toml").write_text(reward.to_toml())
    copies = [load_reward(path, allow_import=True) for path in ("reward", "reward.toml")]
    for copy in [*copies, pickle.loads(pickle.dumps(reward))]:
        np.testing.assert_array_equal(compute_probe_rewards(copy), compute_probe_rewards(reward))


def test_features_replace_image_and_do_not_see_masked_pixels():
    frames = make_frames()
    demos = load_demos(frames, frames[:, 1:].sum(axis=(1, 2, 3, 4)))
    terms = [dict(expression="brightness")]
    reward = fit(
        demos, reward_form="custom", terms=terms, features=f"{MODULE}:compute_brightness", mask=[(0, 1, 0, 14)]
    )
    assert reward.feature_map.names == ("brightness", "rows[0]", "rows[1]")
    assert reward.report.accuracy > 0.95
    Path("reward.toml").write_text(reward.to_toml())
    changed = frames[0].astype(np.float32)  # as a run passes them
    changed[:, 0] = 255
    restored = load_reward("reward.toml", allow_import=True)
    np.testing.assert_array_equal(restored(changed, changed, False), reward(frames[0], frames[0], False))


def test_features_replace_only_image_of_dict_observation():
    episodes = [
        {"sensors": {"camera": frames, "speed": np.arange(6.0)}, "x": np.ones((6, 2))} for frames in make_frames()
    ]
    scores = [episode["sensors"]["camera"][1:].sum() for episode in episodes]
    reward = fit(load_demos(episodes, scores), reward_form="linear", features=f"{MODULE}:compute_camera_brightness")
    assert reward.feature_map.names == ("sensors/speed[0]", "x[0]", "x[1]", "brightness")
    assert reward.rows[0].text == "brightness"
    assert reward(trees.take(episodes[0], 0), trees.take(episodes[0], 1), False).shape == ()


def test_builtin_extractor_is_fitted_stored_and_sees_both_observations(request):
    EXTRACTORS.register(ChangeExtractor)
    request.addfinalizer(lambda: EXTRACTORS.unregister("change"))
    frames = make_frames()
    changes = np.abs(np.diff(frames.astype(int), axis=1)).mean(axis=(2, 3, 4))
    demos = load_demos(frames.astype(np.float32), changes.sum(axis=1))
    reward = fit(demos, features="change")
    reward.save("reward")
    Path("reward.toml").write_text(reward.to_toml())
    for copy in map(load_reward, ("reward", "reward.toml")):
        rewards = copy(frames[0, :-1], frames[0, 1:], False)
        assert rewards.sum() == pytest.approx(reward.score(demos)[0], abs=1e-4)
        assert np.corrcoef(rewards, changes[0])[0, 1] > 0.95
    with pytest.raises(TrexError, match="'change' describes a step"):
        fit(demos, features="change", terms=[dict(type="potential", expression="change")])


def test_network_is_trained_reproducibly_and_saved():
    options = {**QUICK_NETWORK_OPTIONS, "reward_form": "state", "network": f"{MODULE}:build_dropout_network"}
    random_state = torch.get_rng_state()
    reward = fit(make_random_demos(), **options | {"learning_rate": 3e-3})
    reward.save("reward")
    for other in (
        load_reward("reward", allow_import=True),
        fit(make_random_demos(), **options | {"learning_rate": 3e-3}),
    ):
        np.testing.assert_array_equal(compute_probe_rewards(other), compute_probe_rewards(reward))
    assert np.corrcoef(compute_probe_rewards(reward), PROBE_TRANSITIONS[1, :, 0])[0, 1] > 0.9
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(("key", "function"), [("features", "compute_product"), ("network", "build_dropout_network")])
def test_load_imports_user_code_only_with_permission(key, function):
    Path("my_module.py").write_text(Path(user_code.__file__).read_text())
    demos, form = make_random_demos(), "state" if key == "network" else "linear"
    save_demos(demos, "demos.npz")
    fit(demos, reward_form=form, **{key: f"my_module:{function}"}, **QUICK_NETWORK_OPTIONS).save("reward")
    del sys.modules["my_module"]
    for permission in (False, ["other:function"]):
        with pytest.raises(TrexError, match=f"^reward: .*my_module:{function}.*allow_import=True"):
            load_reward("reward", allow_import=permission)
    assert "--allow-import" in run_cli("score", "reward", "demos.npz", code=2).stderr
    run_cli("explain", "reward", code=2 if key == "network" else 0)
    assert "my_module" not in sys.modules
    assert len(run_cli("score", "reward", "demos.npz", "--allow-import").stdout.splitlines()) == 1 + len(demos)
    del sys.modules["my_module"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(features="product"), 'write "module:function"'),
        (dict(features=lambda obs: obs), "Define it in a module"),
        (dict(features="missing_module:function"), "cannot import missing_module:function"),
        (dict(features=f"{MODULE}:return_array"), "returned ndarray. Return a non-empty dict"),
        (dict(features=f"{MODULE}:return_too_few_rows"), "one row per observation"),
        (dict(features=f"{MODULE}:return_nan"), "NaN or infinity for 'gap'"),
        (dict(features=f"{MODULE}:return_existing_name"), r"'obs\[0\]', which is already a feature"),
        (dict(features=f"{MODULE}:centre_on_batch"), "in a batch than alone"),
        (dict(features=f"{MODULE}:raise_key_error"), r"raised KeyError.*user_code.py, line \d+"),
        (dict(network=f"{MODULE}:return_array"), "must return a torch.nn.Module"),
        (dict(network=f"{MODULE}:build_two_output_network"), "one reward per observation"),
    ],
)
def test_invalid_user_function_error(options, message):
    with pytest.raises(TrexError, match=message):
        fit(make_random_demos(), reward_form="state", **options)
