import gym
import numpy as np
import pytest

import ding_trex.plugin  # noqa: F401

GYM_ENV_IDS = [
    env_id
    for env_id, spec in gym.envs.registry.items()
    if str(spec.entry_point).startswith(("gym.envs.box2d", "gym.envs.classic_control"))
]


@pytest.mark.parametrize("env_id", GYM_ENV_IDS)
def test_gym_env_steps_and_renders_on_numpy_2(env_id, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = gym.make(env_id)
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(6):
        obs, reward, *_ = env.step(env.action_space.sample())
        assert type(obs) is np.ndarray
        assert obs.dtype == env.observation_space.dtype
        assert np.isfinite(reward)
    assert np.ptp(env.render(mode="rgb_array")) > 0
