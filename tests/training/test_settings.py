import pytest

from ding_trex import TrexError
from ding_trex.training.settings import RewardModelConfig


def test_flat_section_is_split_into_run_and_fit_settings():
    section = {**RewardModelConfig.get_defaults(), "comparisons": 7, "reward_form": "linear"}
    settings = RewardModelConfig.from_config(section)
    assert settings.comparisons == 7
    assert settings.get_fit_options("cpu", 0.9) == dict(reward_form="linear", discount=0.9, cuda=False)


def test_explicit_discount_overrides_policy_discount():
    assert RewardModelConfig.from_config(dict(discount=0.999)).get_fit_options("cpu", 0.9)["discount"] == 0.999


@pytest.mark.parametrize(
    ("section", "message"),
    [
        (dict(learning_rat=1), "Did you mean `learning_rate`"),
        (dict(fit={}), "unknown reward_model key `fit`"),
        (dict(comparisons=True), "`comparisons` cannot be True"),
        (dict(discount=2, judge_port=-1), "`discount` cannot be 2.*`judge_port` cannot be -1"),
        (dict(judge="page", pretrained="reward"), "cannot be refitted"),
    ],
)
def test_invalid_section_error(section, message):
    with pytest.raises(TrexError, match=message):
        RewardModelConfig.from_config(section)
