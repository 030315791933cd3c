"""The significance test of a fit, and its estimates of accuracy and of inclusion probabilities."""

import dataclasses
import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_ndtr, logsumexp
from scipy.stats import rankdata

from ding_trex import Demos, fit, load_demos, load_reward, save_demos
from ding_trex.demos import PairRanking, ScoreRanking
from ding_trex.learning.cross_validation import CrossValidation, compute_midranks
from ding_trex.learning.duplicates import merge_duplicate_ranks
from ding_trex.learning.fitting import fit_posterior
from ding_trex.learning.significance.candidates import Candidates, normalise_rows
from ding_trex.learning.significance.label_evidence import compute_log_e_value
from ding_trex.learning.significance.permutation import compute_candidate_p_value, compute_held_out_p_value
from ding_trex.learning.significance.random_effects import fit_random_effects
from ding_trex.reward.report import FitReport
from tests.learning.fixtures import QUICK_NETWORK_OPTIONS, make_random_walks
from tests.support import ROOT, make_random_demos

SEEDS = st.integers(0, 1000)


def make_candidates(rng, episode_count, candidate_count=10):
    columns = normalise_rows(rng.standard_t(3, (candidate_count, episode_count))) * episode_count**0.5
    log_prior = np.full(candidate_count, -math.log(candidate_count))
    return Candidates(columns.astype(np.float32), log_prior, rng.random(candidate_count) < 0.5)


def label_random_pairs(demos, scores, label_count):
    pairs = ScoreRanking(scores).sample(label_count, np.random.default_rng(0))
    return demos.replace(ranking=PairRanking(pairs, len(demos)))


@given(SEEDS, st.integers(1, 12))
def test_midranks_match_scipy(seed, count):
    values = np.random.default_rng(seed).integers(4, size=(3, count))
    np.testing.assert_array_equal(compute_midranks(values) + 1, rankdata(values, axis=1))


@pytest.mark.parametrize("scores", [np.arange(6), np.arange(30) < 2], ids=["six episodes", "two winners"])
def test_permutation_test_false_positive_rate(scores):
    rng = np.random.default_rng(0)
    candidates = make_candidates(rng, len(scores))
    p_values = [compute_candidate_p_value([ScoreRanking(rng.permutation(scores))], candidates, rng) for _ in range(60)]
    assert 3 <= np.sum(np.array(p_values) <= 0.2) <= 19


def test_held_out_test_false_positive_rate_with_dependent_folds():
    """Each fold's fit is a linear regression on the other folds."""
    rng, p_values = np.random.default_rng(0), []
    for _ in range(150):
        ranking, features = ScoreRanking(rng.normal(size=40)), rng.normal(size=(40, 8))
        validation = CrossValidation(ranking, rng)
        fold_scores = (validation.get_training_masks() * ranking.scores) @ features @ features.T
        p_values.append(compute_held_out_p_value([ranking], validation, fold_scores, rng))
    assert np.mean(np.array(p_values) <= 0.02) <= 0.03


def test_e_value_has_mean_one_under_adaptive_selection():
    """All 32 sequences of five coin flips, where each pair has the previous winner and a new episode."""
    candidates, log_e_values = make_candidates(np.random.default_rng(0), 6), []
    for outcomes in itertools.product([False, True], repeat=5):
        pairs = [(0, 0)]
        for episode, wins in enumerate(outcomes, 1):
            pairs.append((pairs[-1][1], episode) if wins else (episode, pairs[-1][1]))
        log_e_values.append(compute_log_e_value(np.array(pairs[1:]), candidates, None, np.random.default_rng(1)))
    assert np.exp(log_e_values).mean() == pytest.approx(1, abs=1e-4)
    assert np.ptp(log_e_values) > 1


@settings(max_examples=5)
@given(SEEDS)
def test_random_effects_ratio_matches_monte_carlo(seed):
    rng = np.random.default_rng(seed)
    pairs = ScoreRanking(rng.random(6)).sample(10, rng)
    margins = np.diff(rng.normal(size=(40_000, 6))[:, pairs])[..., 0]
    expected = max(logsumexp(log_ndtr(std * margins).sum(axis=1)) for std in (1, 4)) + math.log(2**10 / len(margins))
    assert fit_random_effects(pairs, 6, rng).log_ratio == pytest.approx(expected, abs=0.3)


def test_random_effects_draw_is_uncorrelated_with_feature_that_selects_pairs():
    """Every pair has one episode from each end of the feature's range, which inflates the win rates' correlation."""
    rng, feature, statistics = np.random.default_rng(0), np.repeat([-1, 1], 6), []
    for _ in range(100):
        pairs, scores = rng.integers(6, size=(12, 2)) + np.array([0, 6]), rng.normal(size=12)
        ordered = np.take_along_axis(pairs, scores[pairs].argsort(axis=1), axis=1)
        draw = fit_random_effects(ordered, 12, rng).score_draw
        statistics.append(np.nansum(draw * feature) ** 2 / np.isfinite(draw).sum())
    assert 0.6 < np.mean(statistics) < 1.4


def test_duplicates_share_mean_rank_and_labels():
    first_copies = np.array([0, 0, 2, 3])
    merged = merge_duplicate_ranks(ScoreRanking([0, 1000, 5, np.nan]), first_copies)
    np.testing.assert_array_equal(merged.scores, [1, np.nan, 1, np.nan])
    assert merge_duplicate_ranks(PairRanking([(0, 1), (1, 2)], 4), first_copies).pairs.tolist() == [[0, 2]]


def test_repeated_episodes_with_random_scores_are_not_significant():
    episodes, scores = make_random_walks(0, 20), np.random.default_rng(0).random(20)
    reward = fit(load_demos(np.tile(episodes, (3, 1, 1)), np.tile(scores, 3)))
    assert not reward.report.beats_chance
    assert "only 20 of the 60 episodes are distinct" in reward.report.notes[0]


def test_two_random_winners_are_not_significant_and_report_names_requirement():
    demos = load_demos(ROOT / "configs/pendulum/demos.npz")
    for seed in range(2):
        report = fit(demos.with_returns(np.random.default_rng(seed).permutation(len(demos)) < 2)).report
        assert not report.beats_chance
        assert "too small" in report.warnings()[0]
        assert 0.5 <= report.accuracy < 0.85


def test_small_ranking_is_tested_and_allow_chance_keeps_its_formula():
    demos = make_random_demos(12)
    report = fit(demos).report
    assert (report.beats_chance, report.accuracy_kind) == (True, "estimated")
    shuffled = demos.with_returns(np.random.default_rng(0).random(12))
    assert not fit(shuffled).score(demos).any()
    kept = fit(shuffled, allow_chance=True)
    assert kept.score(demos).any()
    assert "no better than chance" in kept.report.warnings()[0]


@pytest.mark.parametrize(("episode_count", "label_count"), [(10, 200), (40, 160)])
def test_consistent_labels_are_significant_only_if_observations_explain_them(episode_count, label_count):
    demos = make_random_demos(episode_count)
    assert fit_posterior(label_random_pairs(demos, demos.returns, label_count)).reward.report.beats_chance
    random_scores = np.random.default_rng(0).random(episode_count)
    assert not fit_posterior(label_random_pairs(demos, random_scores, label_count)).reward.report.beats_chance


@pytest.mark.parametrize("form", ["auto", "state"])
def test_posterior_and_fit_report_same_significance(form):
    demos = make_random_demos(40)
    demos, options = label_random_pairs(demos, demos.returns, 60), dict(QUICK_NETWORK_OPTIONS, reward_form=form)
    provisional, final = fit_posterior(demos, **options).reward.report, fit(demos, **options).report
    assert final.beats_chance
    assert final.accuracy > 0.8
    assert (provisional.p_value, provisional.accuracy) == pytest.approx((final.p_value, final.accuracy), rel=0.01)


@pytest.mark.parametrize("label_count", [None, 30])
def test_given_term_is_evidence_for_custom_form(label_count):
    episodes = np.random.default_rng(0).normal(size=(15, 6, 2))
    demos = load_demos(episodes, episodes[:, 1:].prod(axis=2).sum(axis=1)).replace(feature_names=("x", "y"))
    demos = label_random_pairs(demos, demos.ranking.scores, label_count) if label_count else demos
    assert fit(demos, reward_form="custom", terms=[dict(type="step", expression="x * y")]).report.beats_chance


def test_ignored_feature_is_no_evidence_for_network():
    episodes = make_random_walks(0, 16)
    demos = Demos.from_episodes(episodes).with_returns(episodes[:, 1:, 4].sum(axis=1))
    options = dict(reward_form="state", num_snippets=20, update_per_collect=1)
    assert fit(demos, ignore=[0, 1, 2, 3], **options).report.beats_chance
    assert not fit(demos, ignore=[4], **options).report.beats_chance


def test_report_is_saved_and_report_without_p_value_keeps_its_meaning():
    reward = fit(make_random_demos(12))
    reward.save("reward")
    assert load_reward("reward").report == reward.report
    untested = FitReport("terms", 9, 1.0, held_out=False, beats_chance=False, losses=[], seed=0)
    assert untested.describe_failed_test() is None
    assert "untested" in untested.warnings()[0]
    assert "no better than chance" in dataclasses.replace(untested, held_out=True).warnings()[0]


def test_courier_demos_print_only_true_terms_as_certain():
    """The true reward has the distance from the goal and a ball around the hazard, which are the first two rows."""
    probabilities = [
        row.inclusion_probability or 0 for row in fit(ROOT / "configs/courier/demos.npz").rows if row.weight
    ]
    assert min(probabilities[:2]) >= 0.95
    assert max(probabilities[2:]) < 0.8


def test_significant_labels_stay_significant_after_labels_of_indistinguishable_pairs():
    demos, rng = make_random_demos(60), np.random.default_rng(0)
    by_return = np.argsort(demos.returns)
    clear_pairs = np.column_stack([by_return[:30], by_return[30:]])
    coin_flips = rng.permuted(np.column_stack([by_return[:-1], by_return[1:]]).repeat(2, axis=0), axis=1)
    p_values = [
        fit_posterior(load_demos(demos, pairs)).reward.report.p_value
        for pairs in (clear_pairs, np.concatenate([clear_pairs, coin_flips]), coin_flips)
    ]
    assert max(p_values[:2]) <= 0.02 < p_values[2]


def test_label_order_survives_selection_and_saving():
    pairs = [[2, 3], [1, 0], [0, 2]]
    demos = load_demos(make_random_demos(4), np.array(pairs))
    save_demos(demos, "demos.npz")
    for ranking in (load_demos("demos.npz").ranking, demos.ranking.select(np.arange(4))):
        assert ranking.pairs_in_label_order.tolist() == pairs
