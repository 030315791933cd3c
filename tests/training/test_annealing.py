import math
from pathlib import Path

import pytest
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ding_trex import TrexError, launch, runs, with_true_reward
from tests.support import make_point_config


def train_and_get_lr_fractions(name, fraction, budget=320, launch_steps=None, **main_keys):
    """Return the final learning rates of the critic and the actor, as fractions of the configured ones."""
    main, create = with_true_reward(*make_point_config(name), max_env_step=budget)
    main.update(main_keys)
    main.policy.learn.update(final_lr_share=fraction, learning_rate_q=0.01, learning_rate_policy=0.001)
    main.policy.eval.evaluator.eval_freq = 10**9
    launch(main, create, 0, launch_steps)
    state = runs.read_checkpoint(Path(main.exp_name, runs.FINAL))
    critic, actor = (state[f"optimizer_{part}"]["param_groups"][0]["lr"] for part in ("q", "policy"))
    return critic / 0.01, actor / 0.001


@pytest.mark.parametrize(
    ("name", "fraction", "budget", "launch_steps", "expected"),
    [
        ("sac_columns", 0.2, 320, None, 0.2),
        ("sac_columns", 0.2, 300, None, 0.2),  # the last collection overshoots
        ("sac_columns", 0.2, 320, 160, 0.6),
        ("sac_columns", 0.2, None, 160, 0.2),
        ("sac_columns", 1, 320, None, 1),
        ("discrete_sac", 0, 320, None, 0),
    ],
)
def test_sac_learning_rates_decay_over_budget(name, fraction, budget, launch_steps, expected):
    assert train_and_get_lr_fractions(name, fraction, budget, launch_steps) == pytest.approx((expected, expected))


def test_resumed_run_continues_schedule():
    train_and_get_lr_fractions("sac_columns", 0.2, launch_steps=96)
    assert train_and_get_lr_fractions(
        "sac_columns", 0.2, launch_steps=160, exp_name="more", resume="run"
    ) == pytest.approx((0.6, 0.6))


@pytest.mark.parametrize(
    ("name", "fraction", "message"),
    [("sac", 1.5, "from 0 to 1"), ("sac", "0.1", "from 0 to 1"), ("ppo", 0.1, "for SAC")],
)
def test_invalid_final_lr_share_error(name, fraction, message):
    with pytest.raises(TrexError, match=message):
        train_and_get_lr_fractions(name, fraction)


@pytest.mark.parametrize(
    ("epochs", "launch_steps", "final_fraction"), [(math.inf, None, 0.36), (math.inf, 640, 0.28), (5, 640, 0.2)]
)
def test_ppo_schedule_with_infinite_epochs_spans_budget(epochs, launch_steps, final_fraction):
    main, create = with_true_reward(*make_point_config("ppo_fixed_adv"), max_env_step=320)
    main.policy.learn.update(learning_rate=0.01, lr_scheduler=dict(epoch_num=epochs, min_lr_lambda=0.2))
    main.policy.eval.evaluator.eval_freq, rates = 10**9, []
    with register_optimizer_step_pre_hook(lambda optimizer, *_: rates.append(optimizer.param_groups[0]["lr"])):
        launch(main, create, 0, launch_steps)
    assert (rates[0], rates[-1]) == pytest.approx((0.01, 0.01 * final_fraction))
