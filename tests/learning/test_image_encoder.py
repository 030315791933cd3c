"""Rewards from a pretrained image encoder. The model is downloaded from the Hugging Face Hub."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

from ding_trex import TrexError, fit, load_reward
from tests.learning.image_tasks import AGENT_COLOUR, draw_squares, rank_episodes

transformers = pytest.importorskip("transformers")


def make_height_episodes(count, seed):
    """Return three frames of a square per episode, and each step's reward: its height."""
    rng = np.random.default_rng(seed)
    positions = rng.integers(6, 34, (count, 1, 2)) + rng.integers(-2, 3, (count, 3, 2))
    return np.array([draw_squares({AGENT_COLOUR: episode}) for episode in positions]), -positions[:, 1:, 0]


def test_default_encoder_ranks_fresh_episodes_after_reload(monkeypatch):
    # A timeout of decades, as the environment may set for a mirror, overflows in the HTTP client's `poll`.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 3600)
    reward = fit(rank_episodes(*make_height_episodes(24, 0)), features="encoder", reward_form="linear")
    reward.save("reward")
    demos = rank_episodes(*make_height_episodes(12, 1))
    assert spearmanr(load_reward("reward").score(demos), demos.returns, alternative="greater").pvalue < 0.01
    assert "principal component" in reward.explain()


def test_encoder_directory_is_loaded_only_from_safetensors():
    demos = rank_episodes(*make_height_episodes(4, 0))
    model = transformers.ResNetModel(transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1]))
    model.save_pretrained("model")
    Path("model/preprocessor_config.json").write_text('{"size": 32}')
    Path("model/model.safetensors").rename("weights")
    torch.save(model.state_dict(), "model/pytorch_model.bin")
    with pytest.raises(TrexError, match=r"cannot load the image encoder.*safetensors"):
        fit(demos, image_encoder="model")
    Path("weights").rename("model/model.safetensors")
    assert fit(demos, image_encoder="model", reward_form="linear").feature_map.names[0] == "embedding[0]"
