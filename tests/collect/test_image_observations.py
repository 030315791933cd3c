"""The data types of collected images, and policies that read only a part of a dict."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from ding_trex import trees
from ding_trex.configs import templates
from tests.collect import helpers, probes

FRAMES, VECTORS = spaces.Box(0, 255, (7, 7, 3), np.uint8), spaces.Box(-1, 1, (2,))


def collect_with_reward_inputs(main, create):
    """Return the samples of one collection, and the `next_obs` that the reward was given."""
    inputs = []

    def compute_rewards(obs, next_obs, terminated):
        inputs.append(next_obs)
        return np.zeros(len(terminated), np.float32)

    return helpers.collect_samples(main, create, compute_rewards), inputs[0]


@pytest.mark.parametrize(("template", "dtype"), [(templates.ppo, torch.uint8), (templates.sac, torch.float32)])
def test_images_stay_bytes_for_reward_and_ppo(template, dtype, monkeypatch):
    monkeypatch.setattr(probes, "SPACES", dict(observations=FRAMES, actions=VECTORS))
    samples, next_obs = collect_with_reward_inputs(
        *helpers.make_small_config(template, "tests.collect.probes:Probe-v0")
    )
    assert (next_obs.dtype, samples[0]["obs"].dtype) == (np.uint8, dtype)


def test_ppo_samples_omit_entry_that_only_reward_reads(monkeypatch):
    monkeypatch.setattr(probes, "SPACES", dict(observations=spaces.Dict(camera=FRAMES, state=VECTORS)))
    main, create = helpers.make_small_config(templates.ppo, "tests.collect.probes:Probe-v0")
    main.policy.model.obs_shape = [["state", [2]]]
    samples, next_obs = collect_with_reward_inputs(main, create)
    assert (list(trees.get_leaves(samples[0]["obs"])), list(next_obs)) == (["state"], ["camera", "state"])
