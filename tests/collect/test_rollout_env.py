import numpy as np
import pytest

from ding_trex.compat.envs import RolloutEnvAdapter


class SeedOnlyEnv:
    time_limit = 2

    def seed(self, seed):
        self.seed_arguments = [seed]

    def reset(self):
        return np.array(self.seed_arguments)


class DynamicSeedEnv(SeedOnlyEnv):
    def seed(self, seed, dynamic_seed=True):
        self.seed_arguments = [seed, dynamic_seed]


class KeywordSeedEnv(SeedOnlyEnv):
    def seed(self, seed, **kwargs):
        self.seed_arguments = [seed, *kwargs.values()]


@pytest.mark.parametrize(
    ("env_class", "expected"), [(SeedOnlyEnv, [7]), (DynamicSeedEnv, [7, False]), (KeywordSeedEnv, [7, False])]
)
def test_reset_disables_dynamic_seed_if_accepted(env_class, expected):
    assert RolloutEnvAdapter(env_class()).reset(7).tolist() == expected


def test_reset_propagates_type_error_from_seed():
    class BrokenEnv(SeedOnlyEnv):
        def seed(self, seed, dynamic_seed=True):
            if not dynamic_seed:
                raise TypeError("a bug in seed")
            super().seed(seed)

    with pytest.raises(TypeError, match="a bug in seed"):
        RolloutEnvAdapter(BrokenEnv()).reset(7)


@pytest.mark.parametrize(
    ("step_count", "info", "terminated"), [(1, {}, True), (2, {}, False), (2, {"TimeLimit.truncated": False}, True)]
)
def test_step_infers_truncation_only_without_flag(step_count, info, terminated):
    env = SeedOnlyEnv()
    env.step = lambda done: (np.zeros(1), 0.0, done, {"eval_episode_return": np.array([3.0]), **info})
    adapter = RolloutEnvAdapter(env)
    adapter.reset(0)
    results = [adapter.step(index == step_count - 1) for index in range(step_count)]
    assert (results[-1].done, results[-1].terminated, results[-1].true_return) == (True, terminated, 3.0)
