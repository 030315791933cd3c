"""The `wrapper` key, and the rewards that `GymEnv` accepts."""

import numpy as np
import pytest

from ding_trex import TrexError, launch
from ding_trex.collect.envs.gym_env import GymEnv
from ding_trex.collect.envs.pool import PoolVectorEnv
from ding_trex.configs import templates
from ding_trex.training.rollout_runner import RolloutRunner
from tests.collect.helpers import make_small_config

WRAPPER = "tests.collect.probes:append_constant_feature"


def make_env(**settings):
    return GymEnv(dict(env_id="tests.collect.probes:Endless-v0", library="gymnasium", **settings))


def test_wrapper_applies_to_collection_and_evaluation(tmp_path):
    launch(*make_small_config(templates.ppo, "tests.support:Point-v0", steps=32, wrapper=WRAPPER))
    (episode,) = RolloutRunner.from_run(tmp_path / "run").run(1)
    assert (episode.observations[:, 2] == 7).all()


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        ("missing:wrap", "cannot import missing:wrap"),
        ("builtins:len", "failed .TypeError"),
        ("builtins:id", "must return"),
    ],
)
def test_invalid_wrapper_error(wrapper, message):
    with pytest.raises(TrexError, match=rf"env\.wrapper: .*{message}"):
        make_env(wrapper=wrapper)


def test_wrapper_with_envpool_error():
    with pytest.raises(TrexError, match=r"envpool cannot apply env\.wrapper"):
        PoolVectorEnv(make_env(wrapper=WRAPPER, envpool=True), env_count=1, seed=0, thread_count=1)


@pytest.mark.parametrize("reward", [np.array([2.0]), np.array(2), [2.0], np.float32(2), 2])
def test_step_accepts_reward_with_one_element(reward):
    env = make_env(make_kwargs=dict(reward=reward))
    env.reset()
    assert env.step(np.array(0)).reward.tolist() == [2.0]


@pytest.mark.parametrize("reward", [np.zeros(2), None])
def test_non_scalar_reward_error(reward):
    env = make_env(make_kwargs=dict(reward=reward))
    env.reset()
    with pytest.raises(TrexError, match=r"not one number.*env\.wrapper"):
        env.step(np.array(0))
