"""The state that `rank` and a run publish to the page, with a simulated judge in place of the browser."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ding_trex import TrexError, launch, load_reward
from ding_trex.feedback.judges import JudgeCommand
from ding_trex.feedback.page import PageJudge
from ding_trex.feedback.preference_log import PreferenceLabel, add_labels_to_ranking
from ding_trex.feedback.quality import assess_reward_quality
from ding_trex.learning.fitting import fit_posterior
from ding_trex.reward.report import TARGET_ACCURACY
from tests.feedback.judges import make_judge_config, make_labels, policy_moves_right, prefer_right, read_label_rows
from tests.support import make_random_demos, run_cli

DEMOS = make_random_demos(20)


@pytest.fixture
def published_states(monkeypatch):
    """The page's whole state after each update. Reviews time out at once."""
    states = [{}]
    monkeypatch.setattr(PageJudge, "update_status", lambda _, **status: states.append(states[-1] | status))
    monkeypatch.setattr("ding_trex.feedback.page._REVIEW_TIMEOUT_SECONDS", 0)
    return states


def assess_labels(labels):
    labelled_demos = add_labels_to_ranking(DEMOS.replace(ranking=None, returns=None), labels)
    return assess_reward_quality(fit_posterior(labelled_demos).reward, labels)


def test_quality_of_correct_labels_reaches_target_and_ignores_skips():
    labels = make_labels(DEMOS.returns, 120)
    quality = assess_labels(labels[:80])
    assert (quality["status"], quality["preference_count"]) == ("target_reached", 80)
    assert assess_labels([*labels[:80], *(label._replace(outcome=None) for label in labels[80:])]) == quality


@pytest.mark.parametrize(
    ("labels", "expected_status"),
    [
        ([], "too_few_labels"),
        (make_labels(np.zeros(20), 20), "too_few_labels"),
        (make_labels(np.zeros(20), 60), "chance"),
        ([PreferenceLabel(0, index, (None, 0.5)[index % 2]) for index in range(1, 20)], "mostly_undecided"),
    ],
)
def test_quality_of_uninformative_labels_has_no_formula(labels, expected_status):
    quality = assess_labels(labels)
    assert (quality["status"], quality["formula"]) == (expected_status, None)
    assert quality["accuracy"] < 0.6


@pytest.mark.parametrize(("label_count", "expected_status"), [(149, "below_target"), (150, "plateau")])
def test_quality_of_significant_fit_below_target(label_count, expected_status, point_files):
    reward = load_reward(point_files / "demos_reward")
    report = dataclasses.replace(reward.report, accuracy=TARGET_ACCURACY - 0.01)
    quality = assess_reward_quality(dataclasses.replace(reward, report=report), make_labels(DEMOS.returns, label_count))
    assert quality["status"] == expected_status
    assert len(quality["formula"]) == 1 + len(reward.rows)


def test_fit_accepts_labels_of_rank_with_columns_and_step_limit(published_states, monkeypatch):
    steps = [
        {"episode": index, "x": x, "y": y, "z": z}
        for index in range(6)
        for x, y, z in DEMOS.episode(index)[: 5 + index]
    ]
    pd.DataFrame(steps).to_csv("log.csv", index=False)
    queried_episodes = []

    def compare(_, first, second):
        queried_episodes.extend([first.episode, second.episode])
        return float(prefer_right(first.episode, second.episode))

    monkeypatch.setattr(PageJudge, "compare", compare)
    read_options = ("--columns", "x,z", "--step-limit", 10)
    run_cli("rank", "log.csv", "--out", "answers.csv", *read_options)
    assert {episode.observations.shape[1] for episode in queried_episodes} == {2}
    assert {episode.terminated for episode in queried_episodes} == {False, True}
    assert len(read_label_rows("answers.csv")) == 15
    assert published_states[-1]["exit_reason"] == "exhausted"
    run_cli("fit", "log.csv", "--ranking", "answers.csv", "--out", "reward", *read_options)
    assert published_states[-1]["quality"]["accuracy"] == pytest.approx(load_reward("reward").report.accuracy)
    run_cli("inspect", "log.csv", "--ranking", "answers.csv", "--columns", "y")


def test_run_with_page_judge_trains_policy(published_states, monkeypatch):
    monkeypatch.setattr(PageJudge, "compare", lambda _, *pair: float(prefer_right(*(side.episode for side in pair))))
    launch(*make_judge_config("ppo", "zero", judge="page", comparisons=40), 0, 3000)
    assert len(read_label_rows("run/rounds/answers.csv")) == published_states[-1]["quality"]["preference_count"] == 40
    assert policy_moves_right("run")


def test_resumed_run_is_busy_until_its_unfinished_round_ends(published_states, monkeypatch):
    def compare_until_failure(_, first, second):
        if published_states[-1]["label_count"] == 5:
            raise TrexError("simulated judge failure")
        return float(prefer_right(first.episode, second.episode))

    monkeypatch.setattr(PageJudge, "compare", compare_until_failure)
    with pytest.raises(TrexError, match="simulated judge failure"):
        launch(*make_judge_config("ppo", "zero", judge="page", comparisons=12), 1, 320)
    assert "exit_reason" not in published_states[-1]

    published_states[:] = [{}]
    states_at_query = []
    monkeypatch.setattr(PageJudge, "compare", lambda *_: states_at_query.extend(published_states) or JudgeCommand.STOP)
    run_cli("resume", "run")
    assert states_at_query[-1]["training"]["next_round_step"] is None
    assert all(state["busy_message"] for state in states_at_query if "training" in state)
    assert states_at_query[-1]["quality"]["preference_count"] == 5
    assert (published_states[-1]["busy_message"], published_states[-1]["exit_reason"]) == (None, "trained")
    assert len(read_label_rows(next(Path().glob("run_*/rounds/answers.csv")))) == 5
