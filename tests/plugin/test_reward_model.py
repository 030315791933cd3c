import copy
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from ding.reward_model import create_reward_model
from ding.utils import REWARD_MODEL_REGISTRY
from easydict import EasyDict

from ding_trex import TrexError, launch, load_reward, save_demos, with_trex
from ding_trex.learning.network.trainer import NetworkTrainer
from ding_trex.training import reward_source
from tests.reward.mock_gpu import Remote, mock_gpu
from tests.support import make_point_config, make_random_demos


def create_model(**keys):
    return create_reward_model(EasyDict(type="trex", **keys), "cpu", None)


def make_transitions(**extra):
    rows = torch.linspace(-1, 1, 16).view(4, 2, 2)
    return [dict(obs=obs, next_obs=next_obs, reward=torch.ones(1), done=False, **extra) for obs, next_obs in rows]


def estimate_rewards(reward_model):
    return torch.stack([item["reward"] for item in reward_model.estimate(make_transitions())])


def test_default_config_has_documented_values():
    cfg = REWARD_MODEL_REGISTRY.get("trex").default_config()
    assert (cfg.learning_rate, cfg.update_per_collect, cfg.num_trajs, cfg.num_snippets) == (1e-5, 100, 0, 6000)


def test_estimate_replaces_list_items_without_mutating_transitions(point_files):
    reward_model, originals = create_model(pretrained=point_files / "demos_reward"), make_transitions()
    batch = list(originals)
    assert reward_model.estimate(batch) is batch
    assert all(item["reward"] == 1 for item in originals)
    obs, next_obs = (torch.stack([item[key] for item in originals]) for key in ("obs", "next_obs"))
    expected = load_reward(point_files / "demos_reward")(obs, next_obs, False)
    assert torch.equal(torch.stack([item["reward"] for item in batch]), expected[:, None])


@pytest.mark.parametrize("extra", [{"adv": 0.0}, {"return": 0.0}, {"value_gamma": 0.9}])
def test_estimate_reward_derived_keys_error(extra, point_files):
    with pytest.raises(TrexError, match="with_trex"):
        create_model(pretrained=point_files / "demos_reward").estimate(make_transitions(**extra))


def test_standalone_model_fits_once_and_round_trips(point_files):
    keys = dict(reward_form="state", num_snippets=50, update_per_collect=2, max_snippet_length=8, allow_chance=True)
    fitted = create_model(demos=point_files / "demos.npz", **keys)
    fitted.train()
    expected = estimate_rewards(fitted)
    fitted.collect_data(make_transitions())
    fitted.train()
    fitted.clear_data()
    fitted.save(path=".", name="last")
    restored = create_model(demos=point_files / "reversed.npz")
    restored.load_state_dict(copy.deepcopy(fitted.state_dict()))
    for other in (fitted, restored, create_model(pretrained="reward_model", allow_chance=True)):
        assert torch.equal(estimate_rewards(other), expected)


def test_misspelt_key_error_suggests_close_match():
    for build in (create_model, lambda **keys: with_trex(*make_point_config("ppo"), **keys)):
        with pytest.raises(TrexError, match="Did you mean `demos`"):
            build(demo="demos.npz")


def test_with_trex_copies_configs_and_defers_loading_demos(point_files):
    configs = make_point_config("ppo")
    main, create = with_trex(*configs, demos="missing.npz", reward_form="linear")
    assert configs == make_point_config("ppo")
    main.reward_model.demos = str(point_files / "reversed.npz")
    launch(main, create, 0, 64)
    states = np.array([[-1.0, 0], [1, 0]])
    assert load_reward("run/reward_model")(states, states, False).argmax() == 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (dict(demos="other.npz"), r"other.npz: .*shape \(3,\), but it was given shape \(2,\)"),
        (dict(demos="missing.npz"), "missing.npz: cannot open it"),
        (dict(), "Set reward_model.demos"),
    ],
)
def test_invalid_demos_stop_run_before_first_update(keys, message, tmp_path):
    save_demos(make_random_demos(), "other.npz")
    with pytest.raises(TrexError, match=message):
        launch(*with_trex(*make_point_config("sac"), **keys), 0, 64)
    assert [path.name for path in tmp_path.iterdir()] == ["other.npz"]


def test_dizoo_legacy_keys_are_accepted():
    keys = dict(continuous=True, offline_data_path="abs data path", reward_model_path="ant.params", checkpoint_min=0)
    assert with_trex(*make_point_config("ppo"), **keys)[0].reward_model.continuous


def test_fit_receives_only_explicit_keys(point_files, monkeypatch):
    fit_options, fit = [], reward_source.fit
    monkeypatch.setattr(
        reward_source, "fit", lambda demos, seed, **keys: fit_options.append(keys) or fit(demos, seed, **keys)
    )
    keys = dict(reward_form="linear", num_snippets=6000, feature_names=("x", "move"), ignore=("move",))
    launch(*with_trex(*make_point_config("ppo"), demos=point_files / "demos.npz", **keys), 0, 1)
    assert fit_options == [{**keys, "cuda": False, "discount": 0.99, "allow_chance": False}]


@pytest.mark.parametrize(
    "keys", [dict(learning_rate=1e-5), dict(update_per_collect=3), dict(num_trajs=0), dict(num_snippets=40)], ids=str
)
def test_documented_key_trains_network_and_logs_its_loss(keys, point_files, monkeypatch):
    trained_options, train = [], NetworkTrainer.train

    def train_briefly(trainer):
        trained_options.append(options := trainer._data.options)
        trainer._data.options = options.model_copy(update=dict(update_per_collect=2, num_snippets=16))
        return train(trainer)

    monkeypatch.setattr(NetworkTrainer, "train", train_briefly)
    main, create = make_point_config("ppo")
    main.reward_model = dict(type="trex", demos=point_files / "demos.npz", **keys)
    launch(main, create, 0, 1)
    assert [options.model_dump(include=set(keys)) for options in trained_options] == [keys]
    report = load_reward("run/reward_model").report
    assert report.form == "terms", "the formula is exact, so held-out episodes must reject the network"
    assert re.search(r"held-out accuracy.*: formula (0\.9|1\.0)\d, network \d\.\d\d", "\n".join(report.lines()))
    assert len(report.losses) == 2
    assert any(b"trex_fit/loss" in path.read_bytes() for path in Path("run/log").rglob("events.*"))


def test_judge_function_is_stored_as_import_path():
    assert (
        with_trex(*make_point_config("ppo"), judge=make_random_demos)[0].reward_model.judge
        == "tests.support:make_random_demos"
    )
    with pytest.raises(TrexError, match="module:function"):
        with_trex(*make_point_config("ppo"), judge=lambda first, second: 1)


def test_estimate_keeps_transitions_on_gpu(point_files):
    expected = estimate_rewards(create_model(pretrained=point_files / "demos_reward"))
    with mock_gpu():
        reward_model = create_model(pretrained=point_files / "demos_reward")
        data = [{key: torch.as_tensor(value).to("cuda") for key, value in item.items()} for item in make_transitions()]
        reward_model.collect_data(data)
        actual = torch.stack([item["reward"] for item in reward_model.estimate(data)])
        assert isinstance(actual, Remote)
        assert actual.tolist() == expected.tolist()
