import gymnasium
import numpy as np
import pytest
import torch

from ding_trex import TrexError, fit, launch, load_demos, load_policy, save_demos, with_trex
from ding_trex.collect.models.vac import ValueActorCritic
from ding_trex.configs import shipped, templates
from ding_trex.training.action_penalty import set_action_penalty


class Saturating(gymnasium.Env):
    """Every action above 0.1 has the same effect. Every episode is one step."""

    observation_space, action_space = gymnasium.spaces.Box(-1, 1, (1,)), gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1), {}

    def step(self, action):
        return np.minimum(action, 0.1), 0.0, True, False, {}


gymnasium.register("Saturating-v0", Saturating)


def train_and_get_action(name, **keys):
    final_states = np.linspace(-1, 0.1, 40)
    save_demos(load_demos(np.stack([0 * final_states, final_states], axis=1)[..., None], final_states), f"{name}.npz")
    env = dict(env_id=f"{__name__}:Saturating-v0", collector_env_num=2, evaluator_env_num=1, n_evaluator_episode=1)
    configs = templates.ppo({**env, "manager": dict(workers=1)}, 1280, dict(learn=dict(learning_rate=5e-3)))
    configs[0].policy.collect.n_sample, configs[0].policy.learn.batch_size = 32, 16
    main, create = with_trex(*configs, demos=f"{name}.npz", reward_form="linear", **keys)
    main.exp_name = name
    launch(main, create, 0)
    return load_policy(name)(np.zeros(1)).item()


def test_action_penalty_shrinks_saturated_action():
    assert (
        0.1
        < train_and_get_action("penalised", action_penalty=0.3)
        < 0.7 * train_and_get_action("free", action_penalty=0)
    )


def test_action_penalty_gradient_equals_half_squared_mean_action():
    model, obs = ValueActorCritic(3, 2, "continuous"), torch.randn(5, 3)

    def compute_gradient(penalty, explicit_penalty):
        model.action_penalty = penalty
        mean = model(obs, "compute_actor_critic")["logit"]["mu"]
        loss = mean[0, 0] / 100 + explicit_penalty * mean.square().sum(dim=1).mean() / 2
        return torch.autograd.grad(loss, model.networks.weights[-1])[0]

    torch.testing.assert_close(compute_gradient(3, 0), compute_gradient(0, 3))
    assert not torch.allclose(compute_gradient(3, 0), compute_gradient(0, 0))


def test_default_action_penalty_follows_control_cost_importance():
    rng, model = np.random.default_rng(0), ValueActorCritic(3, 2, "continuous")
    velocities = (rng.uniform(-1, 1, (60, 30, 3)) * rng.uniform(0.5, 1, (60, 1, 1))).cumsum(axis=1)

    def fit_penalty(scores):
        set_action_penalty(model, fit(load_demos(velocities, scores)), None)
        return model.action_penalty

    assert 0 < fit_penalty(velocities[:, 1:, 0].sum(axis=1)) < 0.1
    assert fit_penalty(-np.square(np.diff(velocities, axis=1)).sum(axis=(1, 2))) > 0.8


@pytest.mark.parametrize("value", [-0.1, float("nan"), "much"])
def test_invalid_action_penalty_error(value):
    with pytest.raises(TrexError, match="action_penalty"):
        train_and_get_action("run", action_penalty=value)


def test_action_penalty_default_is_zero_for_progress_reward():
    model, reward = ValueActorCritic(2, 1, "continuous"), fit(shipped("mountaincar/demos.npz"), ranking="expert")
    set_action_penalty(model, reward, 0.2)
    assert model.action_penalty == 0.2
    set_action_penalty(model, reward, None)
    assert model.action_penalty == 0
