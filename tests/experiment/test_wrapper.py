"""`RewardWrapper` on single and vector environments."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from ding_trex import RewardWrapper, TrexError, load_reward

LEFT, RIGHT = 0, 1


class CounterEnv(gymnasium.Env):
    """Observes the step count, in one reused array. LEFT terminates the episode, and step 3 truncates it."""

    observation_space, action_space = gymnasium.spaces.Box(0, 9, (1,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.count = getattr(self, "count", np.zeros(1, np.float32))
        self.count[:] = 0
        return self.count, {}

    def step(self, action):
        self.count += 1
        return (
            (self.count.copy() if action == LEFT or self.count[0] == 3 else self.count),
            -1.0,
            action == LEFT,
            self.count[0] == 3,
            {},
        )


def encode_transition(obs, next_obs, terminated):
    """Return a reward whose decimal digits are `terminated`, `obs` and `next_obs`."""
    return 100 * terminated + 10 * obs[:, 0] + next_obs[:, 0]


def test_wrapper_with_autoreset_single_env():
    env = RewardWrapper(gymnasium.wrappers.Autoreset(CounterEnv()), encode_transition)
    env.reset()
    steps = [env.step(action) for action in (RIGHT, RIGHT, RIGHT, RIGHT, RIGHT, LEFT)]
    assert [step[1] for step in steps] == [1, 12, 23, 0, 1, 112]
    assert [step[4]["true_reward"] for step in steps] == [-1, -1, -1, 0, -1, -1]


@pytest.mark.parametrize(
    ("mode", "expected_truncating", "expected_terminating"),
    [
        (AutoresetMode.NEXT_STEP, [1, 12, 23, 0, 1], [1, 112, 0, 1, 12]),
        (AutoresetMode.SAME_STEP, [1, 12, 23, 1, 12], [1, 112, 1, 12, 23]),
        (AutoresetMode.DISABLED, [1, 12, 23, 1, 12], [1, 112, 1, 12, 23]),
    ],
)
def test_wrapper_with_each_vector_autoreset_mode(mode, expected_truncating, expected_terminating):
    env = RewardWrapper(SyncVectorEnv([CounterEnv] * 2, copy=False, autoreset_mode=mode), encode_transition)
    env.reset()
    reward_history = []
    for action in (RIGHT, LEFT, RIGHT, RIGHT, RIGHT):
        _, rewards, terminated, truncated, info = env.step(np.array([RIGHT, action]))
        reward_history.append(rewards)
        assert info["true_reward"].tolist() == [-1 if reward else 0 for reward in rewards]
        if mode == AutoresetMode.DISABLED and (done := terminated | truncated).any():
            env.reset(options={"reset_mask": done})
    assert np.transpose(reward_history).tolist() == [expected_truncating, expected_terminating]


def test_wrapper_return_matches_saved_reward(point_files):
    reward = load_reward(point_files / "demos_reward")
    env = RewardWrapper(gymnasium.make("tests.support:Point-v0", disable_env_checker=True), reward)
    observations, episode_return, done = [env.reset(seed=0)[0]], 0, False
    while not done:
        obs, step_reward, terminated, truncated, _ = env.step(RIGHT)
        observations, episode_return, done = [*observations, obs], episode_return + step_reward, terminated or truncated
    assert episode_return == pytest.approx(
        reward(np.array(observations[:-1]), np.array(observations[1:]), False).sum(), rel=1e-4
    )
    assert type(gymnasium.make(env.spec)) is RewardWrapper


def test_wrapper_flattens_tuple_observation():
    env = RewardWrapper(gymnasium.make_vec("Blackjack-v1", 2), lambda obs, next_obs, terminated: obs[:, 1])
    (_, dealer, _), _ = env.reset(seed=0)
    assert env.step(np.zeros(2, int))[1].tolist() == dealer.tolist()


@pytest.mark.parametrize(
    ("env", "reward", "message"),
    [(CounterEnv(), "reward_directory", "load_reward"), ([], encode_transition, "gymnasium")],
)
def test_wrapper_invalid_argument_error(env, reward, message):
    with pytest.raises(TrexError, match=message):
        RewardWrapper(env, reward)
