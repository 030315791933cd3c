"""Fits of very many episodes or features, and of slow searches."""

import numpy as np
import pytest

from ding_trex import TrexError, fit, load_demos
from ding_trex.learning.terms import selection
from ding_trex.learning.training_data import MAX_EPISODES
from tests.learning.fixtures import make_random_walks, rank_by_reward


def test_too_many_episodes_error():
    demos = load_demos(np.zeros((MAX_EPISODES + 1, 2, 1), np.float32), np.arange(MAX_EPISODES + 1))
    with pytest.raises(TrexError, match=r"50,001 episodes.*at most 50,000"):
        fit(demos)


def test_report_notes_reduced_library_for_many_features():
    episodes = np.random.default_rng(0).normal(size=(12, 3, 1025)).astype(np.float32)
    notes = fit(load_demos(episodes, episodes[:, 1:, 0].sum(axis=1)), reward_form="linear").report.notes
    assert any("1,025 features, more than 1,024" in note for note in notes)


def test_search_logs_progress_once_interval_has_passed(monkeypatch, capsys):
    monkeypatch.setattr(selection, "_PROGRESS_INTERVAL", 0)
    fit(rank_by_reward(make_random_walks(0, 20), lambda x: x[..., 0]), reward_form="linear")
    assert "searching for terms on the folds: iteration 1 of at most" in capsys.readouterr().err
