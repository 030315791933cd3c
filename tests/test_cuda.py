"""Fits and whole runs on a real GPU."""

from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.stats import spearmanr

from ding_trex import Demos, fit, launch, load_demos, load_policy, load_reward, runs, save_demos, trees, with_trex
from ding_trex.configs import catch, shipped, templates
from tests.collect import helpers, probes
from tests.feedback import judges
from tests.learning import image_tasks
from tests.learning.fixtures import QUICK_NETWORK_OPTIONS, REWARD_FORMS, compute_probe_rewards
from tests.support import POLICIES, get_weights, make_point_config, make_random_demos, run_cli, run_program

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
NETWORK_OPTIONS = dict(
    reward_form="state", num_snippets=50, update_per_collect=1, min_snippet_length=3, allow_chance=True
)
VECTORS, FRAMES = spaces.Box(-1, 1, (2,)), spaces.Box(0, 255, (2, 40, 40), np.uint8)


def train_on_gpu(main, create, steps=200):
    main.policy.cuda = True
    weights = get_weights(launch(main, create, 1, steps))
    assert weights.is_cuda
    assert weights.isfinite().all()
    return weights


@pytest.mark.parametrize("form", REWARD_FORMS)
def test_fit_on_gpu_matches_cpu(form):
    reward, expected = (
        fit(make_random_demos(), reward_form=form, cuda=cuda, **QUICK_NETWORK_OPTIONS) for cuda in (True, False)
    )
    assert [network.module.spread.is_cuda for network in reward.components[1:]] == [True] * (form == "state")
    np.testing.assert_allclose(
        compute_probe_rewards(reward), compute_probe_rewards(expected), atol=0.05
    )  # rewards are about 1
    reward.save("reward")
    np.testing.assert_allclose(compute_probe_rewards(load_reward("reward")), compute_probe_rewards(reward), atol=1e-3)


@pytest.mark.parametrize("shape", [(3,), FRAMES.shape])
def test_network_fit_on_gpu_is_accurate_and_deterministic(shape):
    rng = np.random.default_rng(0)
    levels = rng.permutation(np.arange(0, 200, 5))
    frames = np.uint8([level + rng.integers(50, size=(12, *shape)) for level in levels])
    demos = Demos.from_episodes(list(frames[:30])).with_returns(levels[:30])
    test_demos, options = (
        Demos.from_episodes(list(frames[30:])),
        dict(QUICK_NETWORK_OPTIONS, reward_form="state", cuda=True),
    )
    first, second = (fit(demos, **options).score(test_demos) for _ in range(2))
    assert spearmanr(first, levels[30:]).statistic > 0.9
    np.testing.assert_array_equal(first, second)
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("name", POLICIES)
def test_policy_on_gpu_depends_on_ranking_and_not_true_reward(name, point_files):
    def train(reward_override, ranking):
        return train_on_gpu(
            *with_trex(
                *make_point_config(name, reward_override), demos=point_files / f"{ranking}.npz", **NETWORK_OPTIONS
            )
        )

    clean = train(None, "demos")
    assert torch.equal(clean, train("nan", "demos"))
    assert not torch.equal(clean, train(None, "reversed"))


@pytest.mark.parametrize("form", ["auto", "state"])
@pytest.mark.parametrize("name", ["ppo", "ppo_continuous", "sac", "sac_columns"])
def test_rounds_on_gpu_depend_on_judge_and_not_true_reward(name, form):
    def train(reward_override, judge):
        keys = dict(NETWORK_OPTIONS if form == "state" else {}, judge=f"tests.feedback.judges:{judge}", comparisons=12)
        return train_on_gpu(*judges.make_judge_config(name, reward_override, **keys), 320)

    clean = train(None, "prefer_right")
    assert torch.equal(clean, train("nan", "prefer_right"))
    assert not torch.equal(clean, train(None, "prefer_left"))


@pytest.mark.parametrize(
    ("template", "observations", "actions"),
    [
        (templates.ppo, VECTORS, spaces.MultiDiscrete([2, 4])),
        (templates.ppo, FRAMES, spaces.Discrete(3)),
        (templates.ppo, spaces.Dict(a=VECTORS, b=spaces.Discrete(3)), VECTORS),
        (templates.sac, spaces.Dict(a=VECTORS, b=spaces.Discrete(3)), VECTORS),
    ],
    ids=["choices", "frames", "continuous ppo", "sac"],
)
def test_template_run_on_gpu_is_exported_evaluated_and_resumed(template, observations, actions, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setattr(probes, "SPACES", dict(observations=observations, actions=actions))
    episodes = [trees.stack([observations.sample() for _ in range(11)]) for _ in range(12)]
    save_demos(Demos.from_episodes(episodes).with_returns(np.arange(12)), "demos.npz")
    configs = helpers.make_small_config(template, "tests.collect.probes:Probe-v0")
    train_on_gpu(*with_trex(*configs, demos="demos.npz", **NETWORK_OPTIONS), 128)
    assert actions.contains(load_policy("run")(observations.sample()))
    run_cli("export", "run", "--out", "policy.onnx")
    run_cli("evaluate", "run", "--episodes", 2)
    Path("run", runs.FINAL).unlink()
    run_cli("resume", "run", "--env-step", 256)
    assert runs.read_summary(runs.find_runs(Path())[-1])["env_step"] >= 256


@pytest.mark.parametrize("name", ["ppo", "sac_columns"])
def test_gpu_run_is_evaluated_and_resumed_on_cpu(name, point_files, monkeypatch):
    train_on_gpu(*with_trex(*make_point_config(name), demos=point_files / "demos.npz", **NETWORK_OPTIONS))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    run_program("ding-trex", "evaluate", "run", "--episodes", 2)
    Path("run", runs.FINAL).unlink()
    run_program("ding-trex", "resume", "run", "--env-step", 400)
    assert runs.read_summary(runs.find_runs(Path())[-1])["env_step"] >= 400


def test_worker_processes_start_after_cuda_initialisation(point_files):
    def train(workers):
        main, create = with_trex(*make_point_config("ppo"), demos=point_files / "demos.npz", **NETWORK_OPTIONS)
        main.env.manager, create.env_manager.type = dict(workers=workers), "trex"
        return train_on_gpu(main, create)

    assert torch.equal(train(1), train(2))


def test_network_fit_on_gpu_stores_frames_once_and_matches_cpu():
    grids, rewards = image_tasks.make_pellet_episodes(12, 10)
    demos = image_tasks.rank_episodes(image_tasks.stack_frames(image_tasks.render_grids(grids)), rewards)
    options = dict(NETWORK_OPTIONS, mask=[(0, 4, 0, 35)])
    scores, expected = (fit(demos, cuda=cuda, **options).score(demos) for cuda in (True, False))
    np.testing.assert_allclose(scores, expected, rtol=0.05)


def test_policy_on_gpu_learns_catch_from_ranked_videos():
    main, create = with_trex(*catch.ppo(), demos=shipped("catch/demos.npz"))
    main.exp_name = "run"
    train_on_gpu(main, create, 40_000)
    assert runs.read_summary(Path("run"))["final_return"] > load_demos(shipped("catch/demos.npz")).returns.max()


def test_image_encoder_runs_on_gpu():
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    transformers.ResNetModel(config).save_pretrained("model")
    Path("model/preprocessor_config.json").write_text('{"size": 32}')
    demos = image_tasks.rank_episodes(*image_tasks.make_goal_episodes(6))
    torch.cuda.reset_peak_memory_stats()
    scores = fit(demos, image_encoder="model", reward_form="linear").score(demos)
    assert np.ptp(scores) > 0
    assert torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated()
