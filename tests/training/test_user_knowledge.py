"""A hand-written reward, and the keys `terms`, `features` and `network`, in runs, rounds and resumes."""

from pathlib import Path

import pytest

from ding_trex import TrexError, fit, launch, runs, with_trex
from ding_trex.runs.rewards import load_run_reward
from tests.learning.fixtures import QUICK_NETWORK_OPTIONS
from tests.reward.user_code import FEATURES, TERMS_FILE
from tests.support import make_point_config, run_cli

NETWORK = "tests.reward.user_code:build_dropout_network"


def test_run_trains_on_hand_written_file():
    Path("reward.toml").write_text('features = ["x", "move"]\n[[terms]]\nexpression = "x"\nweight = 2')
    launch(*with_trex(*make_point_config("ppo"), pretrained="reward.toml"), 0, 128)
    point = runs.read_progress(Path("run"))[-1]
    assert point["learned_reward"] == pytest.approx(2 * point["true_reward"], abs=1e-5)
    assert "outside_demos" not in point
    assert runs.read_summary(Path("run"))["warnings"] == []


def test_pretrained_reward_imports_user_code_only_with_permission(point_files):
    fit(point_files / "demos.npz", reward_form="linear", features=FEATURES).save("reward")
    with pytest.raises(TrexError, match="allow_import=True"):
        launch(*with_trex(*make_point_config("ppo"), pretrained="reward"), 0, 64)
    main, create = with_trex(*make_point_config("ppo"), pretrained="reward", allow_import=True)
    main.exp_name = "allowed"
    launch(main, create, 0, 64)
    assert load_run_reward(Path("allowed")).options.features == FEATURES


def test_rounds_keep_terms_and_features_on_resume_without_file():
    Path("terms.toml").write_text(TERMS_FILE)
    keys = dict(terms="terms.toml", features=FEATURES, reward_form="custom", judge="true_return", comparisons=8)
    launch(*with_trex(*make_point_config("ppo"), max_env_step=128, **keys), 0)
    Path("terms.toml").unlink()
    Path("run", runs.FINAL).unlink()
    run_cli("resume", "run", "--env-step", 192)
    (resumed,) = set(runs.find_runs(Path())) - {Path("run")}
    assert runs.read_summary(resumed)["env_step"] == 192
    assert [term.expression for term in load_run_reward(resumed).formula.terms] == ["x", "product"]


def test_rounds_train_user_network_and_keep_it_on_resume():
    keys = dict(QUICK_NETWORK_OPTIONS, network=NETWORK, reward_form="state", judge="true_return", comparisons=8)
    launch(*with_trex(*make_point_config("ppo"), max_env_step=128, **keys), 0)
    Path("run", runs.FINAL).unlink()
    run_cli("resume", "run", "--env-step", 192)
    (resumed,) = set(runs.find_runs(Path())) - {Path("run")}
    assert runs.read_summary(resumed)["env_step"] == 192
    assert "Dropout" in repr(load_run_reward(resumed).components[1].module)
