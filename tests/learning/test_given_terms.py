"""The keys `terms` and `heuristics`, and `reward_form="custom"`."""

from pathlib import Path

import numpy as np
import pytest

from ding_trex import TrexError, fit, load_demos, load_reward
from ding_trex.experiment.arms import shuffle_ranking
from ding_trex.learning.fitting import fit_posterior
from tests.learning import fixtures
from tests.support import LUNAR_LANDER_DIRECTORY

PRODUCT = dict(expression="x * y")


def compute_true_reward(obs):
    return 3 * obs[..., 0] * obs[..., 1] - obs[..., 4]


@pytest.fixture(scope="module")
def demos():
    return fixtures.rank_by_reward(fixtures.make_random_walks(0, 40), compute_true_reward)


def get_weights(reward, origin="given"):
    return {term.expression: term.weight for term in reward.formula.terms if term.origin == origin}


def test_search_adds_to_term_without_weight(demos):
    reward = fit(demos, terms=[PRODUCT, dict(expression="noise")])
    assert list(get_weights(reward)) == ["x * y", "noise"], "an irrelevant term stays in the model too"
    assert get_weights(reward)["x * y"] / get_weights(reward, "learned")["heat"] == pytest.approx(-3, rel=0.15)
    assert fixtures.compute_test_correlation(reward, compute_true_reward) > 0.98


def test_supported_weight_sets_units_of_other_terms(demos):
    reward = fit(demos, reward_form="custom", terms=[dict(expression="heat"), dict(PRODUCT, weight=300)])
    assert get_weights(reward) == {"x * y": pytest.approx(300), "heat": pytest.approx(-100, rel=0.1)}
    assert len(reward.formula.terms) == 2


@pytest.mark.parametrize("expression", ["x > 100", "noise"], ids=["absent", "irrelevant"])
def test_unsupported_weight_is_added_to_normalised_reward(demos, expression):
    terms = [PRODUCT, dict(expression="heat"), dict(expression=expression, weight=50)]
    reward = fit(demos, reward_form="custom", terms=terms)
    parts = reward.decompose(demos.observations, demos.observations, False)
    assert get_weights(reward)[expression] == pytest.approx(50)
    assert np.sqrt(np.mean((parts["step: x * y"] + parts["step: heat"]) ** 2)) == pytest.approx(1, rel=0.05)
    assert (reward.report.accuracy > 0.9) == (expression == "x > 100"), "the accuracy is that of the final reward"


def test_sign_holds_against_ranking(demos):
    terms = [dict(PRODUCT, sign="positive"), dict(expression="heat", sign="positive")]
    weights = get_weights(fit(demos, reward_form="custom", terms=terms))
    assert 0 < weights["heat"] < 0.1 * weights["x * y"]


def test_term_without_variation_is_reported(demos):
    reward = fit(demos, reward_form="custom", terms=[PRODUCT, dict(type="terminal", expression="1")])
    assert "term 2, 1, has the same sum in every episode" in reward.report.notes[0]


@pytest.mark.parametrize("is_ranked", [True, False])
def test_given_weight_survives_uninformative_ranking(demos, is_ranked):
    terms = [dict(PRODUCT, weight=2)]
    if is_ranked:
        reward = fit(shuffle_ranking(demos, 0), terms=terms)
    else:
        reward = fit_posterior(demos.replace(ranking=None), terms=terms).reward
    assert get_weights(reward) == {"x * y": pytest.approx(2)}


def test_exported_file_as_terms_reproduces_reward_and_names_features(demos):
    reward = fit(demos, reward_form="linear")
    Path("terms.toml").write_text(reward.to_toml())
    unnamed = demos.replace(feature_names=None)
    fit(unnamed, reward_form="custom", terms=Path("terms.toml")).save("reward")
    Path("terms.toml").unlink()
    np.testing.assert_allclose(load_reward("reward").score(unnamed), reward.score(demos))


@pytest.mark.parametrize(
    ("heuristics", "has_bonus"), [(True, True), (False, False), (["goal_bonus"], True), ([], False)]
)
def test_heuristics_key_selects_heuristics(heuristics, has_bonus):
    reward = fit(load_demos(LUNAR_LANDER_DIRECTORY / "demos.npz"), heuristics=heuristics)
    assert bool(get_weights(reward, "heuristic")) == has_bonus


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(reward_form="custom"), "Set `terms`"),
        (dict(reward_form="state", terms=[PRODUCT]), "network alone"),
        (dict(terms=["x * y"]), "term 1: a term is a table or a dict"),
        (dict(terms=[PRODUCT, dict(expression="x * z")]), "`terms`: term 2: unknown feature 'z' at column 5"),
        (dict(terms=[dict(expression="log(x)")]), r"`terms`: the term log\(x\) is nan"),
        (dict(terms="missing.toml"), "missing.toml: there is no such file"),
        (dict(heuristics=["bonus"]), "unknown heuristic 'bonus'"),
        (dict(heuristics=3), "True, False or a list"),
    ],
)
def test_invalid_option_error(demos, options, message):
    with pytest.raises(TrexError, match=message):
        fit(demos, **options)


def test_terms_with_image_network_error():
    with pytest.raises(TrexError, match="Set `features`"):
        fit(load_demos(np.zeros((2, 3, 1, 12, 12), np.uint8), [0, 1]), terms=[dict(expression="1")], network="a:b")
