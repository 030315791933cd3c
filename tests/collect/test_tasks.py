from itertools import pairwise

import numpy as np
import pytest
import torch
from gym.envs.box2d.lunar_lander import heuristic

from ding_trex import load_demos
from ding_trex.collect.envs.gym_env import GymEnv
from ding_trex.configs import lunarlander, shipped, templates
from ding_trex.configs.courier import driver, env
from tests.collect.helpers import (
    collect_samples,
)


def test_without_exhaust_preserves_lander_transitions():
    def run_episodes(**env_settings):
        lander, rng = GymEnv({**lunarlander.ppo()[0].env, **env_settings}), np.random.default_rng(0)
        lander.seed(0)
        steps = []
        for _ in range(4):
            obs, done = lander.reset(), False
            while not done:
                obs, reward, done, _ = lander.step(
                    heuristic(lander._env, obs) if rng.random() < 0.8 else rng.integers(4)
                )
                steps.append([*obs, *reward])
        return np.array(steps), len(lander._env.unwrapped.particles)

    (rendered, rendered_particle_count), (headless, headless_particle_count) = run_episodes(render=True), run_episodes()
    assert rendered[:, 6].sum() > 50, "the legs must touch the ground"
    assert rendered_particle_count > headless_particle_count == 0
    np.testing.assert_array_equal(headless, rendered)


def test_courier_demos_match_generator_and_reward_formula():
    demos = load_demos(shipped("courier/demos.npz"))
    np.testing.assert_allclose(demos.observations, driver.starred_demos().observations, atol=1e-5)
    assert demos.feature_names == tuple(env.FEATURE_NAMES)
    assert np.unique(demos.ranking.scores, return_counts=True)[1].tolist() == [16] * 5
    position, _, goal, hazard = demos.observations.reshape(80, 61, 4, 2)[:, 1:].transpose(2, 0, 1, 3)
    penalties = np.linalg.norm(position - goal, axis=2) + 3 * (np.linalg.norm(position - hazard, axis=2) < 0.25)
    np.testing.assert_allclose(demos.returns, -penalties.sum(axis=1), rtol=1e-4)


def test_courier_render_y_axis_points_up():
    courier = env.Courier()
    courier.reset(seed=0)
    courier.position = (0.6, 0.6)
    rows, columns = np.nonzero(courier.render().max(axis=2) < 50)
    np.testing.assert_allclose([rows.mean(), columns.mean()], [40, 120], atol=1.5)


def test_envpool_transitions_consecutive_without_reset_steps():
    pytest.importorskip("envpool")
    main, create = lunarlander.ppo()
    main.env.update(envpool=True, collector_env_num=4)
    main.policy.update(recompute_adv=True, collect={**main.policy.collect, "n_sample": 1200})
    samples = collect_samples(main, create)
    assert sum(bool(sample["done"]) for sample in samples) >= 4
    crash_reward = min(sample["reward"] for sample in samples)
    for sample, next_sample in pairwise(samples):
        assert sample["traj_flag"] or torch.equal(sample["next_obs"], next_sample["obs"])
        assert (sample["next_obs"] - sample["obs"])[:2].abs().max() < 0.2
        assert not sample["done"] or (sample["reward"] == crash_reward and next_sample["obs"][1] > 1.3)


def test_envpool_unbounded_scalar_observation():
    pytest.importorskip("envpool")
    env = dict(env_id="FingerSpin-v1", library="envpool", collector_env_num=2)
    (first_sample, *_) = collect_samples(*templates.ppo(env, 1000, dict(collect=dict(n_sample=8))))
    assert {name: len(values) for name, values in first_sample["obs"].items()} == {
        "position": 4,
        "velocity": 3,
        "touch": 2,
        "target_position": 2,
        "dist_to_target": 1,
    }
