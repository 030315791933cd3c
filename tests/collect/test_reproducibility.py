"""The same seed gives the same weights for any number of workers."""

import pytest
import torch

from ding_trex import launch
from ding_trex.collect.envs import manager
from ding_trex.configs import templates
from tests.collect.helpers import make_small_config, train_model
from tests.support import get_weights

NOISY_ENV_ID = "tests.collect.probes:GlobalNoise-v0"


@pytest.fixture(autouse=True)
def enable_timing_probe(monkeypatch):
    monkeypatch.setattr(manager, "cpu_count", lambda: 2)


@pytest.mark.parametrize(
    ("env_id", "make_kwargs"),
    [("LunarLander-v2", {}), (NOISY_ENV_ID, {}), (NOISY_ENV_ID, dict(quiet_steps=55))],
    ids=["lunar lander", "all generators", "late numpy draws"],
)
def test_ppo_weights_do_not_depend_on_worker_count(env_id, make_kwargs):
    def train_weights(workers):
        configs = make_small_config(templates.ppo, env_id, make_kwargs=make_kwargs, manager=dict(workers=workers))
        configs[0].policy.learn.epoch_per_collect = 1
        return train_model(*configs, collection_count=4).state_dict()

    expected = train_weights(1)
    for workers in (2, None):
        torch.testing.assert_close(train_weights(workers), expected, rtol=0, atol=0)


def test_timing_probe_does_not_change_sac_warm_up():
    def train_weights(workers):
        settings = dict(make_kwargs=dict(continuous=True), manager=dict(workers=workers))
        return get_weights(launch(*make_small_config(templates.sac, NOISY_ENV_ID, **settings), 0))

    assert torch.equal(train_weights(None), train_weights(1))


def test_dizoo_env_weights_do_not_depend_on_worker_count():
    """dizoo's environments seed NumPy's global generator, and draw each episode's seed from it."""

    def train_weights(workers, manager_type="trex"):
        main, create = make_small_config(templates.ppo, "CartPole-v0", manager=dict(workers=workers))
        create.env = dict(type="cartpole", import_names=["dizoo.classic_control.cartpole.envs.cartpole_env"])
        create.env_manager.type = manager_type
        return train_model(main, create).state_dict()

    expected = train_weights(1)
    torch.testing.assert_close(train_weights(2), expected, rtol=0, atol=0)
    torch.testing.assert_close(train_weights(None, "subprocess"), expected, rtol=0, atol=0)
