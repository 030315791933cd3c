"""Use of a run's final policy: as a callable, as ONNX, and for recording episodes and videos."""

from pathlib import Path

import av
import gymnasium
import numpy as np
import pytest
import torch
from ding.entry import eval as ding_eval

from ding_trex import TrexError, clips, launch, load_demos, load_policy, runs, with_true_reward
from ding_trex.configs import templates
from ding_trex.rollout import run_episodes
from ding_trex.training.rollout_runner import RolloutRunner
from tests.support import make_point_config, run_cli

SMALL_BATCHES = dict(collect=dict(n_sample=64), learn=dict(batch_size=32))


def train_baseline(configs):
    configs[0].exp_name = "run"
    configs[0].env.update(collector_env_num=2, evaluator_env_num=1, n_evaluator_episode=1)
    launch(*with_true_reward(*configs), 0, 128)
    return Path("run")


def make_template_config(template, env_id, **policy):
    return template(env=dict(env_id=env_id, library="gymnasium"), steps=128, policy={**SMALL_BATCHES, **policy})


@pytest.mark.parametrize(
    "make_configs",
    [
        lambda: make_template_config(templates.ppo, "CartPole-v1"),
        lambda: make_template_config(templates.ppo, "Pendulum-v1"),
        lambda: make_template_config(templates.sac, "Pendulum-v1", random_collect_size=64),
        lambda: make_point_config("dqn"),
    ],
    ids=["discrete ppo", "continuous ppo", "sac", "dqn"],
)
def test_loaded_and_exported_policies_reproduce_evaluation_episode(make_configs):
    onnxruntime = pytest.importorskip("onnxruntime")
    run = train_baseline(make_configs())
    assert "obs float[batch" in run_cli("export", run, "--out", "policy.onnx").stdout
    runner, policy = RolloutRunner.from_run(run), load_policy(run)
    (episode,) = runner.run(1)

    env = gymnasium.make(runner.cfg.env.env_id, disable_env_checker=True)
    seed = np.random.SeedSequence([episode.seed, 1, 0]).generate_state(1).item()
    observations, actions = [env.reset(seed=seed)[0]], []
    for _ in range(episode.steps):
        actions.append(policy(observations[-1]))
        assert env.action_space.contains(actions[-1])
        observations.append(env.step(actions[-1])[0])
    np.testing.assert_allclose(observations, episode.observations, atol=1e-5)

    (onnx_actions,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"obs": episode.observations[:-1]})
    assert onnx_actions.dtype == env.action_space.dtype
    np.testing.assert_allclose(onnx_actions, actions, atol=1e-4)
    with pytest.raises(TrexError, match="one observation of shape"):
        policy(episode.observations)


def test_play_writes_unranked_demos_clips_and_video():
    run = train_baseline(make_point_config("ppo"))
    run_cli("play", run, "--episodes", 3, "--explore", "--out", "new.npz", "--video", "new.mp4")
    demos = load_demos("new.npz")
    assert (len(demos), demos.ranking, demos.returns) == (3, None, None)
    for index in range(3):
        frames = list(clips.decode_frames(clips.get_clip_path("new.npz", index).read_bytes()))
        marker_columns = [frame.to_ndarray(format="gray").mean(axis=0).argmax() for frame in frames]
        np.testing.assert_allclose(marker_columns, 16 + 10 * demos.episode(index)[:, 0], atol=1.1)
        assert frames[-1].time == pytest.approx(demos.steps[index] / 10)
    with av.open("new.mp4") as video:
        assert len(list(video.decode(video=0))) == demos.lengths.sum()
    assert "already exists" in run_cli("play", run, "--video", "new.mp4", code=2).stderr
    assert ".mp4 or .webm" in run_cli("play", run, "--video", "new.avi", code=2).stderr

    ding_eval(make_point_config("ppo"), load_path=str(run / runs.FINAL), replay_path="replays")
    assert len(list(Path("replays").glob("*.mp4"))) >= 2


def test_rollout_is_reproducible_and_preserves_global_rng_state():
    runner = RolloutRunner(*with_true_reward(*make_point_config("ppo_continuous")), 0)
    rng_states = torch.get_rng_state(), np.random.get_state()[1].copy()
    first, repeated, with_other_noise = (
        run_episodes(runner.policy.collect_mode, runner.make_rollout_env, [5], noise_seed=n)[0] for n in (0, 0, 1)
    )
    assert torch.equal(rng_states[0], torch.get_rng_state())
    assert np.array_equal(rng_states[1], np.random.get_state()[1])
    assert np.array_equal(first.observations, repeated.observations)
    assert (first.observations[:2, 0] == with_other_noise.observations[:2, 0]).tolist() == [True, False]
    assert first.true_return == pytest.approx(first.observations[1:, 0].sum(), abs=1e-4)


def test_rollout_resamples_noise_every_hold_steps():
    class RandomPolicy:
        def reset(self):
            pass

        def forward(self, inputs):
            return {key: {"action": torch.rand(1)} for key in inputs}

    runner = RolloutRunner(*with_true_reward(*make_point_config("ppo_continuous")), 0)
    (episode,) = run_episodes(RandomPolicy(), runner.make_rollout_env, [5], noise_hold_steps=4)
    assert np.flatnonzero(np.diff(np.ravel(episode.actions))).tolist() == [3, 7, 11, 15]
