"""A run refuses a reward that depends on digits which float32 observations do not have."""

from pathlib import Path

import numpy as np
import pytest

from ding_trex import Demos, TrexError, fit, launch, save_demos, with_trex
from ding_trex.training.precision import require_float32_precision
from tests.support import make_point_config

OFFSET = 5_800_000.0


def make_demos(offsets, as_dict=False):
    episodes = np.random.default_rng(0).normal(0, 0.1, (30, 12, 2)).cumsum(axis=1)
    shifted = [{"a": obs[:, :1], "b": obs[:, 1:]} if as_dict else obs for obs in episodes + offsets]
    return Demos.from_episodes(shifted).with_returns(episodes[:, 1:, 1].sum(axis=1))


def test_run_rejects_reward_on_feature_with_large_offset():
    save_demos(make_demos([0, OFFSET]), "demos.npz")
    with pytest.raises(TrexError, match=r"demos.npz: obs\[1\] has a standard deviation .* Subtract the offset"):
        launch(*with_trex(*make_point_config("ppo"), demos="demos.npz", reward_form="linear"), 0, 64)
    assert not Path("run").exists()


@pytest.mark.parametrize("as_dict", [False, True])
def test_only_offset_of_used_feature_is_rejected(as_dict):
    require_float32_precision(fit(make_demos([OFFSET, 0], as_dict), reward_form="linear"))
    with pytest.raises(TrexError, match="float32"):
        require_float32_precision(fit(make_demos([0, OFFSET], as_dict), reward_form="linear"))
