import pytest

from ding_trex import load_reward
from ding_trex.feedback.reward_rescaling import match_reward_scale
from ding_trex.rollout import split_into_episodes
from tests.support import make_point_demos

DISCOUNT = 0.9


@pytest.fixture
def old_reward(point_files):
    return load_reward(point_files / "demos_reward")


@pytest.fixture
def episodes():
    return split_into_episodes(make_point_demos(5))


def compute_rewards(reward, episode):
    return reward(episode.observations[:-1], episode.observations[1:], False)


def test_match_reward_scale_inverts_affine_transform(old_reward, episodes):
    result = match_reward_scale(old_reward.rescale(3, 5), old_reward, episodes, DISCOUNT, may_shift=True)
    expected = compute_rewards(old_reward, episodes[0])
    assert compute_rewards(result.reward, episodes[0]) == pytest.approx(expected, abs=1e-4)
    assert result.unexplained_variance == pytest.approx(0, abs=1e-4)


def test_match_reward_scale_without_shift_only_multiplies(old_reward, episodes):
    result = match_reward_scale(old_reward.rescale(1, 0.5), old_reward, episodes, DISCOUNT, may_shift=False)
    ratios = compute_rewards(result.reward, episodes[0]) / (compute_rewards(old_reward, episodes[0]) + 0.5)
    assert ratios == pytest.approx(ratios[0], rel=1e-3)


def test_match_reward_scale_reversed_reward_is_fully_unexplained(old_reward, episodes, point_files):
    reversed_reward = load_reward(point_files / "reversed_reward")
    result = match_reward_scale(reversed_reward, old_reward, episodes, DISCOUNT, may_shift=True)
    assert result.unexplained_variance == 1
