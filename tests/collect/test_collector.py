from collections import defaultdict

import numpy as np
import pytest
import torch
from ding.entry import serial_pipeline_onpolicy
from ding.rl_utils import v_1step_td_data, v_1step_td_error
from ding.utils import deep_merge_dicts

from ding_trex import TrexError, launch, trees
from tests.collect.helpers import (
    collect_samples,
    create_collector_and_policy,
    make_trex_collector_config,
)
from tests.support import TIME_LIMIT, get_weights, make_point_config


def assert_fields_close(first, second, keys):
    for key in keys:
        for a, b in zip(trees.get_leaves(first[key]).values(), trees.get_leaves(second[key]).values(), strict=True):
            torch.testing.assert_close(torch.as_tensor(a).flatten(), torch.as_tensor(b).flatten(), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("policy_name", ["sac", "discrete_sac", "dqn", "dqn_nstep", "a2c", "ppo_offpolicy", "pg"])
def test_collector_matches_di_engine_transitions(policy_name):
    main, create = make_point_config(policy_name)
    if policy_name == "pg":
        create.collector = dict(type="episode")
    reference_samples, samples = (
        collect_samples(main, create),
        collect_samples(*make_trex_collector_config(policy_name, bootstrap_time_limits=False)),
    )
    assert len(reference_samples) == len(samples) > 0
    for expected, actual in zip(reference_samples, samples, strict=True):
        assert expected.keys() == actual.keys()
        assert_fields_close(expected, actual, expected)


@pytest.mark.parametrize("policy_name", ["ppo", "ppo_fixed_adv", "ppo_continuous"])
def test_ppo_sampler_matches_di_engine_transitions_and_advantages(policy_name):
    def set_sample_count(main, create):
        main.policy.collect.n_sample = 4 * 2 * TIME_LIMIT
        return main, create

    reference_samples = collect_samples(
        *set_sample_count(*make_point_config(policy_name)), n_sample=400, drop_extra=False
    )
    reference_by_obs = defaultdict(list)
    for sample in reference_samples:
        reference_by_obs[tuple(sample["obs"].tolist())].append(sample)
    samples = collect_samples(*set_sample_count(*make_trex_collector_config(policy_name, bootstrap_time_limits=False)))
    assert len(samples) == 160
    compared_count, segment = 0, []
    for sample in samples:
        expected = reference_by_obs[tuple(sample["obs"].tolist())].pop(0)
        assert_fields_close(expected, sample, set(expected) - {"adv", "traj_flag", "collect_iter"})
        segment.append((expected, sample))
        if sample["traj_flag"]:
            # The collectors split unfinished episodes at different steps, so only compared_count ones are compared.
            for pair in segment if sample["done"] else []:
                assert_fields_close(*pair, ["adv", "traj_flag"])
                compared_count += 1
            segment = []
    assert compared_count > 80


def test_sac_sampler_matches_di_engine_transitions():
    main, create = make_point_config("sac_columns")
    main.policy.collect.collector = {}
    reference_samples = collect_samples(main, create, n_sample=400, drop_extra=False)
    samples = collect_samples(
        *make_trex_collector_config("sac_columns", bootstrap_time_limits=False, return_steps=1), n_sample=200
    )
    assert len(samples) == 200
    assert any(sample["done"] for sample in samples)
    for sample in samples:
        expected = reference_samples.pop(
            next(i for i, other in enumerate(reference_samples) if torch.equal(other["obs"], sample["obs"]))
        )
        assert_fields_close({**expected, "done": float(expected["done"])}, sample, set(expected) - {"collect_iter"})


@pytest.mark.parametrize("return_steps", [2, 5, 60])
def test_sac_sampler_n_step_target(return_steps):
    env_count, discount, value = 4, 0.9, 7.0
    main, create = make_trex_collector_config("sac_columns", return_steps=return_steps)
    main.policy.learn.discount_factor = discount
    n_step_samples = collect_samples(main, create, n_sample=200)
    one_step_samples = collect_samples(*make_trex_collector_config("sac_columns", return_steps=1), n_sample=200)
    stop_reasons = set()
    for row, sample in enumerate(n_step_samples):
        steps = []
        for step in one_step_samples[row::env_count][:return_steps]:
            if steps and not torch.equal(steps[-1]["next_obs"], step["obs"]):
                stop_reasons.add("termination" if steps[-1]["done"] else "time limit")
                break
            steps.append(step)
        expected = 0 if steps[-1]["done"] else value
        for step in reversed(steps):
            expected = step["reward"] + discount * expected
        data = v_1step_td_data(expected, torch.tensor(value), sample["reward"], sample["done"], None)
        assert v_1step_td_error(data, discount)[0] < 1e-9
        assert_fields_close(steps[0], sample, ["obs", "action"])
        assert_fields_close(steps[-1], sample, ["next_obs"])
    assert stop_reasons == {"termination", "time limit"}


@pytest.mark.parametrize(
    ("policy_name", "overrides", "message"),
    [
        ("sac", {}, "needs DI-engine's `sac` with the `trex_replay` buffer"),
        ("ppo", {}, "needs DI-engine's `sac`"),
        ("sac_columns", dict(learn=dict(ignore_done=True)), "ignore_done"),
        ("sac_columns", dict(collect=dict(n_sample=30)), "multiple of collector_env_num"),
        ("sac_columns", dict(collect=dict(collector=dict(return_steps=0))), "cannot be 0"),
        ("sac_columns", dict(model=dict(obs_shape=[3, 8, 8])), "remove policy.model.type"),
    ],
)
def test_unsupported_sac_settings_error(policy_name, overrides, message):
    main, create = make_trex_collector_config(policy_name, return_steps=3)
    main.policy = deep_merge_dicts(main.policy, overrides)
    with pytest.raises(TrexError, match=message):
        collect_samples(main, create)


def test_reward_receives_final_observations_and_termination_flags():
    reward_inputs = []

    def reward(obs, next_obs, terminated):
        reward_inputs.append((obs, next_obs, terminated))
        return np.zeros(len(obs), np.float32)

    main, create = make_trex_collector_config("ppo")
    main.policy.collect.n_sample = 400
    samples = collect_samples(main, create, reward)
    obs, next_obs, terminated = map(np.concatenate, zip(*reward_inputs, strict=True))
    np.testing.assert_allclose(next_obs[:, 0], obs[:, 0] + next_obs[:, 1], atol=1e-5)  # never the next episode's start
    assert terminated.any()
    assert (terminated == (next_obs[:, 0] < -0.7)).sum() == len(obs)
    assert sum(bool(sample["done"]) for sample in samples) == terminated.sum()
    assert sum(bool(sample["traj_flag"]) for sample in samples) > terminated.sum() + 4


@pytest.mark.parametrize(
    "manager", [dict(type="trex", workers=1), dict(type="trex", workers=3), dict(type="subprocess")]
)
def test_weights_independent_of_env_manager(manager):
    main, create = make_trex_collector_config("ppo")
    expected = get_weights(launch(main, create, 2, 300))
    create.env_manager = dict(manager)
    assert torch.equal(get_weights(launch(main, create, 2, 300)), expected)


def test_rollout_buffer_matches_on_policy_pipeline():
    expected = get_weights(serial_pipeline_onpolicy(make_trex_collector_config("ppo"), 2, max_env_step=300))
    assert torch.equal(get_weights(launch(*make_trex_collector_config("ppo"), 2, 300)), expected)


def test_collect_without_reward_error():
    with pytest.raises(TrexError, match="no T-REX reward model"):
        collect_samples(*make_trex_collector_config("sac", true_reward=False))


@pytest.mark.parametrize("steady_values", [False, True])
def test_steady_values_preserve_critic_output_after_normaliser_update(steady_values):
    main, create = make_trex_collector_config("ppo_fixed_adv", steady_values=steady_values)
    main.policy.learn.value_norm = True
    collector, policy = create_collector_and_policy(main, create)
    normaliser = policy.learn_mode.get_attribute("running_mean_std")
    collector.collect()
    normaliser.update(np.array([-10.0, 10.0]))
    batch = collector.collect()
    critic_output = policy.learn_mode.get_attribute("model")(batch["obs"], mode="compute_critic")["value"]
    torch.testing.assert_close(
        batch["value"] * normaliser.std, critic_output * (1 if steady_values else 10), rtol=1e-3, atol=1e-5
    )
