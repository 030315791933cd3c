"""The detection and imputation of missing-value codes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding_trex import fit, load_demos, load_reward, save_demos
from ding_trex.reward.outliers import impute_outliers
from tests.support import ROOT, run_cli

CODES = st.lists(st.sampled_from([-999, -9999, 999, -999.25, -32768, -1000, 1e30]), min_size=1, max_size=2)


def impute_table(values):
    """Impute one feature of shape (episodes, rows)."""
    demos, notes = impute_outliers(load_demos(values[..., None]).replace(feature_names=("x",)))
    return demos.observations.reshape(values.shape), notes


@given(CODES, st.sampled_from([0.02, 0.1, 0.6]), st.integers(0, 1000))
def test_codes_are_imputed_at_any_frequency(codes, fraction, seed):
    rng = np.random.default_rng(seed)
    values, is_missing = rng.normal(size=(30, 100)).astype(np.float32), rng.random((30, 100)) < fraction
    imputed, notes = impute_table(np.where(is_missing, rng.choice(codes, values.shape).astype(np.float32), values))
    np.testing.assert_array_equal(imputed[~is_missing], values[~is_missing])
    assert all(np.isin(row, expected).all() for row, expected in zip(imputed, values, strict=True))
    assert f"x has {is_missing.sum()} missing-value codes" in notes[0]


def test_episode_without_valid_value_gets_median():
    imputed, _ = impute_table(np.array([[1, 2, 9], [-999, -999, -999], [-999, 3, 4]], float))
    assert imputed.tolist() == [[1, 2, 9], [3, 3, 3], [3, 3, 4]]


@pytest.mark.parametrize(
    "transform",
    [
        lambda uniform: np.where(uniform < 0.3, 0, 100 + uniform),
        lambda uniform: np.where(uniform < 0.3, 30, 5 * uniform),
        lambda uniform: np.floor(100 * uniform),
        lambda uniform: np.array([0, 1, 2, 500])[(4 * uniform).astype(int)],
        lambda uniform: 99.0 * (uniform < 0.3),
    ],
    ids=["inactive sensor", "range limit", "count up to 99", "category", "flag"],
)
def test_repeated_extreme_measurements_are_not_codes(transform):
    assert not impute_table(transform(np.random.default_rng(0).random((30, 100))))[1]


def test_fit_keeps_reward_with_codes_in_main_feature():
    demos = load_demos(ROOT / "configs/lunarlander/demos.npz")
    observations = demos.observations.copy()
    observations[np.random.default_rng(0).random(len(observations)) < 0.1, 4] = -999
    reward = fit(demos.replace(observations=observations))
    assert np.corrcoef(reward.score(demos), demos.returns)[0, 1] > 0.95
    assert "angle has" in reward.report.notes[0]


def test_score_and_audit_impute_codes():
    values = np.linspace(0, 1, 60).reshape(6, 10, 1)
    values[:, 4] = values[:, 3]
    expected_returns = values[:, 1:].sum(axis=(1, 2))
    values[::2, 4] = -999
    save_demos(load_demos(values).with_returns(expected_returns), "demos.npz")
    Path("reward.toml").write_text('features = ["x"]\n[[terms]]\nexpression = "x"\nweight = 1')
    reward, demos = load_reward("reward.toml"), load_demos("demos.npz")
    np.testing.assert_allclose(reward.score(demos), expected_returns, rtol=1e-5)
    np.testing.assert_allclose(reward.score(demos, impute=False), values[:, 1:].sum(axis=(1, 2)), rtol=1e-5)
    run_cli("score", "reward.toml", "demos.npz", "--per-step", "--out", "steps.csv")
    step_sums = pd.read_csv("steps.csv").groupby("episode")["reward"].sum()
    np.testing.assert_allclose(step_sums, expected_returns, rtol=1e-5)
    audit = json.loads(run_cli("audit", "reward.toml", "--demos", "demos.npz", "--json").stdout)
    np.testing.assert_allclose(audit["rewards"][0]["predicted_returns"], expected_returns, rtol=1e-5)
