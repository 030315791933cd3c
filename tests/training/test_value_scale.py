import numpy as np
import torch
from ding.config import compile_config
from ding.policy import create_policy

from ding_trex import with_true_reward
from ding_trex.compat.policy import get_model, get_value_normaliser
from ding_trex.training.value_scale import PopArtNormaliser
from tests.support import make_point_config


def test_popart_preserves_values_when_return_scale_changes():
    main, create = with_true_reward(*make_point_config("ppo"))
    policy = create_policy(compile_config(main, create_cfg=create, auto=True, save_cfg=False).policy).learn_mode
    normaliser, obs = PopArtNormaliser.install(policy), torch.linspace(-1, 1, 8).view(4, 2)

    def compute_values():
        return get_model(policy)(obs, mode="compute_critic")["value"] * get_value_normaliser(policy).std

    expected = compute_values()
    get_value_normaliser(policy).update(np.array([-10.0, 10.0]))
    torch.testing.assert_close(compute_values(), expected)
    normaliser.apply_scale()
    assert 9.9 < normaliser.std < 10.1
    torch.testing.assert_close(compute_values(), expected)
