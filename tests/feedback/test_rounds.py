import math
from pathlib import Path

import numpy as np
import pytest
import torch
from ding.model import VAC

from ding_trex import Demos, TrexError, launch, load_demos, load_reward, save_demos, with_trex
from ding_trex.collect.models.vac import ValueActorCritic
from ding_trex.configs import templates
from ding_trex.feedback.history import RoundHistory, read_round_records
from ding_trex.reward.layout import ObservationLayout
from ding_trex.training.exploration import ExplorationNoise
from ding_trex.training.run import Run
from tests.feedback import judges
from tests.support import get_weights, make_point_demos, run_cli

PREFER_RIGHT = "tests.feedback.judges:prefer_right"


@pytest.fixture(autouse=True)
def reset_queried_pairs(monkeypatch):
    monkeypatch.setattr(judges, "queried_pairs", [])


def train_policy(policy_name="ppo", reward_override="zero", judge=PREFER_RIGHT, comparisons=12, steps=320, **options):
    configs = judges.make_judge_config(policy_name, reward_override, judge=judge, comparisons=comparisons, **options)
    return launch(*configs, 1, steps)


def read_run_labels(run_directory):
    return judges.read_label_rows(Path(run_directory, "rounds/answers.csv"))


def count_distinct_pairs(run_directory):
    return len({frozenset(row[:2]) for row in read_run_labels(run_directory)})


@pytest.mark.parametrize(("policy_name", "reward_override"), [("ppo", "noise"), ("sac_columns", "nan")])
def test_policy_depends_on_judge_and_not_on_true_reward(policy_name, reward_override):
    expected_weights = get_weights(train_policy(policy_name, None))
    assert all(math.isnan(episode.true_return) for pair in judges.queried_pairs for episode in pair)
    assert torch.equal(expected_weights, get_weights(train_policy(policy_name, reward_override)))
    reversed_weights = get_weights(train_policy(policy_name, None, "tests.feedback.judges:prefer_left"))
    assert not torch.equal(expected_weights, reversed_weights)


def test_run_without_demos_or_reward_learns_judge_preference():
    train_policy(comparisons=40, steps=1000)
    records, episodes = read_round_records(Path("run")), load_demos("run")
    assert len(judges.queried_pairs) == len(episodes.judgements) == records[-1]["answers"] == 40
    assert count_distinct_pairs("run") == 40
    assert judges.policy_moves_right("run")
    assert all(np.any(episodes.episode(index)) for index in range(len(episodes)))

    round_rewards = [load_reward(f"run/rounds/reward_{record['round']:03}") for record in records]
    final_reward = round_rewards[-1]
    assert np.array_equal(final_reward.score(episodes), load_reward("run/reward_model").score(episodes))
    held_out = make_point_demos()
    is_truncated = ~held_out.terminated
    assert np.corrcoef(final_reward.score(held_out)[is_truncated], held_out.returns[is_truncated])[0, 1] > 0.8


@pytest.mark.parametrize("label_count", [0, 7])
def test_run_resumes_with_all_labels_after_judge_exception(label_count, monkeypatch):
    monkeypatch.setattr(judges, "queries_before_failure", label_count)
    with pytest.raises(TrexError, match=r"(?s)raised OSError: simulated judge failure \(.*judges.py.*ding-trex resume"):
        train_policy()
    assert len(read_run_labels("run")) == label_count
    monkeypatch.setattr(judges, "queries_before_failure", None)
    run_cli("resume", "run")
    (resumed_run,) = Path().glob("run_*")
    assert read_run_labels(resumed_run)[:label_count] == read_run_labels("run")
    assert len(judges.queried_pairs) == count_distinct_pairs(resumed_run) == 12
    assert (resumed_run / "ckpt/final.pth.tar").exists()


@pytest.mark.parametrize(("judge", "label"), [("skip_pair", "skip"), ("tie_pair", "0.5")])
def test_labels_without_preference_use_budget_and_give_no_reward(judge, label):
    with pytest.raises(TrexError, match="no reward can be learned: the judge's 12 labels prefer no episode"):
        train_policy(judge=f"tests.feedback.judges:{judge}")
    assert [row[2] for row in read_run_labels("run")] == [label] * 12
    assert not load_reward("run/reward_model").score(make_point_demos(3)).any()


@pytest.mark.parametrize(("ranked", "initial_label_count"), [(True, 0), (False, 3)])
def test_demos_are_round_zero(ranked, initial_label_count):
    demos = make_point_demos(10)
    save_demos(demos if ranked else demos.replace(ranking=None), "demos.npz")
    train_policy(reward_override=None, judge="true_return", demos="demos.npz")
    assert [record["answers"] for record in read_round_records(Path("run"))] == [initial_label_count, 12]
    episodes = load_demos("run")
    assert episodes.ids[:10] == demos.ids
    returns = dict(zip(episodes.ids, episodes.returns, strict=True))
    assert all(returns[judgement.first] <= returns[judgement.second] for judgement in episodes.judgements)


@pytest.mark.parametrize(
    ("demo_observations", "rollout_observations"),
    [
        (np.arange(4), np.arange(4.0)[:, None]),
        ({"arm": {"angle": np.ones((4, 2))}}, {"arm": {"angle": np.zeros((4, 2))}, "clock": np.zeros((4, 1))}),
    ],
)
def test_round_history_converts_rollouts_to_demo_layout(demo_observations, rollout_observations):
    history = RoundHistory(Path())
    for observations in (demo_observations, rollout_observations):
        history.begin_round(Demos.from_episodes([observations]), [])
    layout = ObservationLayout.from_observations(load_demos(history.episodes).observations)
    assert layout == ObservationLayout.from_observations(demo_observations)


def test_discrete_observation_space_gives_discrete_reward_layout():
    policy = dict(collect=dict(n_sample=64), learn=dict(batch_size=32))
    baseline = templates.ppo(dict(env_id="FrozenLake-v1"), 64, policy)
    main_config, create_config = with_trex(*baseline, judge="tests.feedback.judges:prefer_right", comparisons=1)
    main_config.exp_name = "run"
    launch(main_config, create_config, 0)
    assert load_reward("run/reward_model").layout.kind == "discrete"


@pytest.mark.parametrize("policy_name", ["sac", "dqn_nstep"])
def test_replay_buffer_has_no_stale_rewards_after_round(policy_name, monkeypatch):
    buffer_sizes, train_iterations = [], []  # at the end of each round
    original_before_collect = Run.before_collect

    def check_buffer_before_collect(run, env_step):
        original_before_collect(run, env_step)
        round_count = len(read_round_records(run.directory))
        for transition in filter(None, run.pipeline.buffer.state_dict()["data"]):
            if policy_name == "sac":
                expected = float(run.reward(transition["obs"], transition["next_obs"], transition["done"]))
                assert transition["reward"] == pytest.approx(expected, abs=1e-4)
            else:  # n-step sums cannot be relabelled, so no transition may predate the last round
                assert round_count == 1 or transition["collect_iter"] >= train_iterations[-1]
        if round_count > len(buffer_sizes):
            buffer_sizes.append(run.pipeline.buffer.count())
            train_iterations.append(run.pipeline.learner.train_iter)

    monkeypatch.setattr(Run, "before_collect", check_buffer_before_collect)
    train_policy(policy_name)
    assert len(buffer_sizes) == 2
    assert (buffer_sizes[1] > 100) == (policy_name == "sac")


@pytest.mark.parametrize(("model_class", "options"), [(ValueActorCritic, {}), (VAC, {"sigma_type": "independent"})])
def test_exploration_noise_is_restored_only_where_it_decreased(model_class, options):
    model = model_class(3, 2, action_space="continuous", **options)

    def compute_log_sigmas():
        return model(torch.zeros(1, 3), "compute_actor")["logit"]["sigma"][0].log()

    exploration, initial_log_sigmas = ExplorationNoise(model), compute_log_sigmas()
    log_sigma_parameter = next(value for name, value in model.named_parameters() if "sigma" in name)
    log_sigma_parameter.data += torch.tensor([-2, 1])
    exploration.restore(model, 0.75)
    assert (compute_log_sigmas() - initial_log_sigmas).tolist() == pytest.approx([-0.5, 1], abs=1e-5)
