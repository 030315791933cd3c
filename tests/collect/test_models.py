import numpy as np
import pytest
import torch
from ding.model import ContinuousQAC, create_model
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from ding_trex import trees
from ding_trex.collect.envs.spaces import find_categorical_features, get_observation_shape
from ding_trex.collect.models.encoders import ObservationEncoder, RunningStandardiser
from ding_trex.collect.models.qac import QActorCritic
from ding_trex.configs import templates
from ding_trex.observations import convert_observation
from tests.collect.helpers import (
    make_small_config,
    train_model,
)


def get_linear_layers(module):
    return [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)]


@pytest.mark.parametrize("twin_critic", [False, True])
def test_qac_matches_di_engine_model_with_same_weights(twin_critic):
    kwargs = dict(obs_shape=3, action_shape=2, action_space="reparameterization", twin_critic=twin_critic)
    kwargs.update(actor_head_hidden_size=8, critic_head_hidden_size=16, critic_head_layer_num=2)
    torch.manual_seed(0)
    reference, model = ContinuousQAC(**kwargs), QActorCritic(**kwargs, obs_scale=2.0)
    *hidden, mu, sigma = get_linear_layers(reference.actor)
    critics = zip(
        *map(get_linear_layers, reference.critic_head if twin_critic else [reference.critic_head]), strict=True
    )
    for network, layers in ((model.actor, [*zip(hidden), (mu, sigma)]), (model.critic, critics)):
        for weight, bias, linear_group in zip(network.weights, network.biases, layers, strict=True):
            weight.data = torch.cat([layer.weight for layer in linear_group]).view_as(weight)
            bias.data = torch.cat([layer.bias for layer in linear_group]).view_as(bias)
    obs, action = torch.randn(5, 3), torch.randn(5, 2)
    torch.testing.assert_close(model(obs, "compute_actor"), reference(2 * obs, "compute_actor"))
    torch.testing.assert_close(
        model(dict(obs=obs, action=action), "compute_critic"),
        reference(dict(obs=2 * obs, action=action), "compute_critic"),
    )


@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.floats(-1e3, 1e3))
def test_running_standardiser_matches_full_batch_statistics(sizes, offset):
    rows = offset + torch.randn(sum(sizes), 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([0, 1, 50])
    standardiser = RunningStandardiser(3)
    for chunk in rows.split(sizes):
        standardiser.update_statistics(chunk)
    mean, std = standardiser.mean_and_std
    torch.testing.assert_close(mean, rows.mean(0), atol=1e-3, rtol=1e-5)
    torch.testing.assert_close(std, (rows.var(0, correction=0) + 1e-4).sqrt(), atol=1e-3, rtol=1e-3)


def test_encoder_one_hot_in_nested_spaces():
    space = spaces.Dict(b=spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.Discrete(3, start=-1)]), a=spaces.Discrete(2))
    encoder = ObservationEncoder(get_observation_shape(space), find_categorical_features(space))
    obs = trees.map_tree(torch.tensor, trees.stack([convert_observation(dict(a=1, b=(np.array([0.5, 0.25]), -1)))]))
    assert encoder(obs).tolist() == [[1, 0.5, 0.25, -1, 0, 1, 1, 0, 0]]


def test_encoder_image_in_dict_keeps_category_indices():
    space = spaces.Dict(camera=spaces.Box(0, 255, (40, 36, 3), np.uint8), gear=spaces.Discrete(2))
    encoder = ObservationEncoder(get_observation_shape(space), find_categorical_features(space))
    encoded = encoder(dict(camera=torch.zeros(1, 40, 36, 3), gear=torch.ones(1, 1)))
    assert (encoded.shape[1], encoded[0, -3:].tolist()) == (256 + 3, [1, 0, 1])


@pytest.mark.parametrize("template", [templates.ppo, templates.sac])
def test_training_invariant_to_reward_scale(template):
    def compute_trained_logits(reward_unit):
        configs = make_small_config(
            template, "tests.collect.probes:Rescaled-v0", make_kwargs=dict(reward_unit=reward_unit, continuous=True)
        )
        model = train_model(*configs, collection_count=4)
        return model(torch.tensor([[5.0, 5.0], [5.3, 4.9]]), mode="compute_actor")["logit"]

    torch.testing.assert_close(compute_trained_logits(1 / 32), compute_trained_logits(4096), atol=2e-3, rtol=1e-2)


@pytest.mark.parametrize("template", [templates.ppo, templates.sac])
def test_observation_statistics_in_state_dict(template):
    main, create = make_small_config(
        template, "tests.collect.probes:Rescaled-v0", make_kwargs=dict(obs_unit=100, continuous=True)
    )
    model, restored = train_model(main, create), create_model(main.policy.model)
    restored.load_state_dict(model.state_dict())
    encoded = restored.inputs(torch.tensor([[500.0, 500.0], [520.0, 510.0]]))
    assert encoded.abs().max() < 3
    assert (encoded[1] - encoded[0]).min() > 0.3
