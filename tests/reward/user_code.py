"""Functions that stand for a user's module, for the keys `features` and `network`."""

import numpy as np

FEATURES = "tests.reward.user_code:compute_product"
TERMS_FILE = """
features = ["x", "move"]

[[terms]]
expression = "x"
weight = 2

[[terms]]
expression = "product"
"""


def compute_product(obs):
    return {"product": obs[:, 0] * obs[:, 1]}


def compute_brightness(frames):
    assert frames.dtype == np.uint8
    return {"brightness": frames.mean(axis=(1, 2, 3)), "rows": frames.mean(axis=(2, 3))[:, :2]}


def compute_camera_brightness(obs):
    return {"brightness": obs["sensors"]["camera"].mean(axis=(1, 2, 3))}


def return_array(obs):
    return obs


def return_too_few_rows(obs):
    return {"first": obs[:1, 0]}


def return_nan(obs):
    return {"gap": np.full(len(obs), np.nan)}


def return_existing_name(obs):
    return {"obs": obs}


def centre_on_batch(obs):
    return {"centred": obs[:, 0] - obs[:, 0].mean()}


def raise_key_error(obs):
    return {}["missing"]


def build_dropout_network(shape):
    from torch import nn

    return nn.Sequential(nn.Linear(shape[0], 16), nn.Dropout(0.1), nn.ReLU(), nn.Linear(16, 1))


def build_two_output_network(shape):
    from torch import nn

    return nn.Linear(shape[0], 2)
