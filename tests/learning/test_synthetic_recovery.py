"""Recovery of synthetic ground-truth rewards, measured on new episodes."""

import re

import numpy as np
import pytest
from scipy.stats import spearmanr

from ding_trex import Demos, TrexError, fit, load_demos
from ding_trex.configs.courier.driver import starred_demos
from ding_trex.demos import Judgement, PairRanking
from ding_trex.learning.fitting import fit_posterior
from ding_trex.reward.term_types import STEP
from tests.learning.fixtures import (
    compute_distance,
    compute_test_correlation,
    make_high_leverage_demos,
    make_random_walks,
    make_survival_demos,
    rank_by_reward,
)

# The true reward of each observation, and the expected text in the explanation.
GROUND_TRUTHS = {
    "distance": (lambda x: -compute_distance(x, [0, 1], x[..., 2:4]), "norm(x - `goal x`, y - `goal y`)"),
    "interleaved": (
        lambda x: -compute_distance(x, [0, 4], x[..., [3, 2]]),
        "norm(x - `goal y`, heat - `goal x`)",
    ),
    "relative ball": (lambda x: -1.0 * (compute_distance(x, [0, 1], x[..., 2:4]) < 0.6), "within(norm(x - `goal x`"),
    "fixed ball": (lambda x: 1.0 * (compute_distance(x, [0, 1], [0.4, -0.3]) < 0.6), "within(norm(x - 0."),
    "optimum": (lambda x: -abs(x[..., 4] - 0.45), "abs(heat - 0.4"),
    "threshold": (lambda x: 1.0 * (x[..., 4] > 0.3), " * (heat - 0."),
}


def add_pair_labels(demos, get_label, count, episode_indices):
    pairs = np.random.default_rng(0).choice(episode_indices, (count, 2))
    return demos.judged(
        [Judgement(demos.ids[a], demos.ids[b], get_label(a, b), "simulated") for a, b in pairs if a != b]
    )


@pytest.mark.parametrize("name", GROUND_TRUTHS)
def test_fit_recovers_and_explains_single_term(name):
    true_reward, expected_text = GROUND_TRUTHS[name]
    reward = fit(rank_by_reward(make_random_walks(0), true_reward))
    assert compute_test_correlation(reward, true_reward) > 0.85
    assert expected_text in reward.explain().splitlines()[1]
    assert reward.rows[0].inclusion_probability >= 0.9


@pytest.mark.parametrize("terminal_reward", [-20, 20])
def test_fit_recovers_terminal_reward_magnitude(terminal_reward):
    episodes, terminated = make_random_walks(0), np.random.default_rng(1).random(80) < 0.4
    returns = episodes[:, 1:, 4].sum(axis=1) + terminal_reward * terminated
    reward = fit(Demos.from_episodes(episodes, terminated=terminated).with_returns(returns))
    obs, hotter_obs = np.eye(6)[[5, 4]]
    heat_weight = reward(obs, hotter_obs, False) - reward(obs, obs, False)
    assert (reward(obs, obs, True) - reward(obs, obs, False)) / heat_weight == pytest.approx(terminal_reward, rel=0.15)


@pytest.mark.parametrize(
    ("step_reward", "terminal_reward", "form", "expected_steps"),
    [(1, 0, "auto", 0), (1, 0, "linear", 0), (-1, 0, "auto", 0), (1, 15, "auto", -15), (1, -10, "auto", 10)],
)
def test_fit_separates_terminal_reward_from_survival_reward(step_reward, terminal_reward, form, expected_steps):
    reward, obs = fit(make_survival_demos(step_reward, terminal_reward), reward_form=form), np.zeros(2)
    non_terminal = reward(obs, obs, False)
    assert (non_terminal - reward(obs, obs, True)) / abs(non_terminal) == pytest.approx(expected_steps, abs=2)


def test_fit_recovers_dense_linear_reward():
    weights, episodes = np.random.default_rng(0).normal(size=30), make_random_walks(0, 100, 30)
    reward = fit(load_demos(episodes, (episodes[:, 1:] @ weights).sum(axis=1)))
    assert compute_test_correlation(reward, lambda x: x @ weights, 30) > 0.95


def test_fit_returns_zero_reward_for_random_rankings():
    """The false positive rate is about 1 in 30."""
    rewards = [fit(load_demos(make_random_walks(seed), np.random.default_rng(seed).random(80))) for seed in range(8)]
    assert sum(reward.explain() == "0 on every step" and not reward.report.beats_chance for reward in rewards) >= 7


def test_fit_tolerates_label_noise():
    true_reward, rng = GROUND_TRUTHS["distance"][0], np.random.default_rng(0)
    demos = rank_by_reward(make_random_walks(0), true_reward)
    pairs = demos.ranking.listed()
    noisy_ranking = PairRanking(np.where(rng.random((len(pairs), 1)) < 0.2, pairs[:, ::-1], pairs), len(demos))
    assert compute_test_correlation(fit(demos.replace(ranking=noisy_ranking)), true_reward) > 0.97


def test_few_pair_labels_keep_influence_beside_full_ranking():
    """Only the episodes with pair labels differ in heat."""
    episodes = make_random_walks(0, 130)
    episodes[:100, :, 4] = 0
    returns = (episodes[:, 1:, 0] + 2 * episodes[:, 1:, 4]).sum(axis=1)
    demos = load_demos([load_demos(episodes[:100], returns[:100]), load_demos(episodes[100:])])
    reward = fit(add_pair_labels(demos, lambda a, b: float(returns[b] > returns[a]), 40, np.arange(100, 130)))
    assert compute_test_correlation(reward, lambda x: x[..., 0] + 2 * x[..., 4]) > 0.9


def test_ties_exclude_confounded_feature():
    """In the ranked episodes, x and heat are collinear. The tied episodes differ in heat alone."""
    episodes = make_random_walks(0, 60)
    episodes[:30, :, 4], episodes[30:, :, 0] = episodes[:30, :, 0] + 1e-4, 0
    demos = load_demos([load_demos(episodes[:30], episodes[:30, 1:, 4].sum(axis=1)), load_demos(episodes[30:])])
    reward = fit(add_pair_labels(demos, lambda a, b: 0.5, 30, np.arange(30, 60)))
    assert compute_test_correlation(reward, lambda x: x[..., 0]) > 0.97


@pytest.mark.parametrize("step", [0, 7, 30])
@pytest.mark.parametrize("value", [-9999, 50, 1e30])
def test_single_outlier_is_imputed_and_reported(step, value):
    true_reward = GROUND_TRUTHS["optimum"][0]
    demos = rank_by_reward(make_random_walks(0, 30), true_reward)
    demos.observations[3 * 31 + step, 4] = value
    reward = fit(demos)
    assert compute_test_correlation(reward, true_reward) > 0.99
    kind = "missing-value code" if value == -9999 else "outlier"
    assert f"heat has 1 {kind}, such as {value:g} in episode 3, step {step}" in reward.report.lines()[2]
    assert demos.observations[3 * 31 + step, 4] == np.float32(value), "the caller's array is not modified"


def test_recurring_large_values_are_not_outliers():
    episodes, rng = make_random_walks(0), np.random.default_rng(0)
    episodes[..., 5] = 30 * (rng.random((80, 31)) < 0.015) + rng.normal(0, 0.1, (80, 31))
    assert not fit(rank_by_reward(episodes, lambda x: -x[..., 5])).report.notes


@pytest.mark.parametrize("ignore", [["heat"], [4], "HEAT"])
@pytest.mark.parametrize("form", ["auto", "state"])
def test_reward_is_invariant_to_ignored_feature(ignore, form):
    demos, rows = rank_by_reward(make_random_walks(0, 30), lambda x: x[..., 4] + x[..., 0]), make_random_walks(1)[0]
    reward = fit(demos, ignore=ignore, reward_form=form, num_snippets=50, update_per_collect=2)
    changed = rows + np.float32(np.arange(31)[:, None] * np.eye(6)[4])
    np.testing.assert_array_equal(reward(rows[:-1], rows[1:], False), reward(changed[:-1], changed[1:], False))
    assert reward(rows[:-1], rows[1:], False).std() > 0


def test_ignore_unknown_feature_error():
    with pytest.raises(TrexError, match=r"`ignore` names 'haet'.*goal y, heat"):
        fit(rank_by_reward(make_random_walks(0), GROUND_TRUTHS["optimum"][0]), ignore=["haet"])


def test_report_notes_unused_network_options():
    demos = rank_by_reward(make_random_walks(0, 30), GROUND_TRUTHS["optimum"][0])
    assert "learning_rate changed nothing" in fit(demos, reward_form="linear", learning_rate=1e-3).report.notes[0]


def test_posterior_concentrates_with_more_labels():
    episodes = make_random_walks(0, 40)
    returns, unranked = episodes[:, 1:, 4].sum(axis=1), load_demos(episodes)

    def compute_sample_accuracy(demos):
        samples = fit_posterior(demos).score_draws
        assert samples.std(axis=0).min() > 0
        return np.mean((samples[:, :, None] > samples[:, None]) == (returns[:, None] > returns))

    labelled = add_pair_labels(unranked, lambda a, b: float(returns[b] > returns[a]), 60, np.arange(40))
    assert compute_sample_accuracy(unranked) < 0.6 < 0.85 < compute_sample_accuracy(labelled)


def test_fit_prunes_linear_term_from_one_high_leverage_episode():
    terms = fit(make_high_leverage_demos()).formula.terms
    assert not [term for term in terms if term.type is STEP and re.fullmatch(r"obs\[\d\]", term.expression)]


def test_fit_prunes_uncertain_rare_region():
    """A narrow band around vx = 0 fits these noisy ratings by chance. A reward for it would stop the policy."""
    reward, obs = fit(starred_demos(80, 1001), 1001), np.tile([0.5, 0.5, 0, 0.2, -0.5, -0.5, 0, 0], (2, 1))
    obs[1, 2] = 0.1
    assert np.ptp(reward(obs, obs, False)) < 0.1


def test_explanation_merges_near_duplicate_balls():
    rng = np.random.default_rng(0)
    episodes = (rng.uniform(-1, 1, (100, 1, 2)) + rng.normal(0, 0.03, (100, 400, 2)).cumsum(axis=1)).clip(-1.5, 1.5)
    reward = fit(load_demos(episodes, (np.linalg.norm(episodes[:, 1:], axis=2) < 0.4).sum(axis=1)))
    assert "within(" in reward.explain().splitlines()[1]
    assert sum(row.importance for row in reward.rows if row.origin == "learned" and row.type) > 0.85


def test_pairwise_search_recovers_suppressor_terms():
    """The reward is heat minus the goal distance, which are correlated. Feature 5 is the reward plus noise."""

    def compute_true_reward(rows):
        return rows[..., 4] - compute_distance(rows, [0, 1], rows[..., 2:4])

    def make_episodes(seed):
        rows = make_random_walks(seed, feature_count=12)
        rows[..., 4] = compute_distance(rows, [0, 1], rows[..., 2:4]) + 0.2 * rows[..., 4]
        rows[..., 5] = compute_true_reward(rows) + 0.15 * rows[..., 5]
        return rows, compute_true_reward(rows[:, 1:]).sum(axis=1)

    test_episodes, test_returns = make_episodes(99)
    for seed in range(3):
        reward = fit(load_demos(*make_episodes(seed)))
        assert spearmanr(reward.score(load_demos(test_episodes)), test_returns).statistic > 0.95


def test_effort_penalty_is_robust_to_collisions():
    """Penalised forces change three velocities. Rare collisions change them much more, without a penalty."""
    rng = np.random.default_rng(0)
    forces = rng.uniform(-1, 1, (2, 80, 60, 3)) * rng.uniform(0.7, 1, (2, 80, 1, 1))
    velocities = (forces + 8 * rng.normal(size=forces.shape) * (rng.random(forces.shape) < 0.01)).cumsum(axis=2)
    costs = np.square(forces[:, :, 1:]).sum(axis=(2, 3))
    reward = fit(load_demos(velocities[0], -costs[0]))
    assert ") ** 2, 4)" in reward.explain().splitlines()[1]
    assert spearmanr(reward.score(load_demos(velocities[1])), -costs[1]).statistic > 0.75
