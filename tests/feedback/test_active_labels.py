"""The path from the ranking page's queries through `fit` to a run."""

from pathlib import Path

import numpy as np
import pytest

from ding_trex import fit, launch, load_demos, load_reward, with_trex
from ding_trex.configs import lunarlander
from ding_trex.feedback.judges import SimulatedJudge
from ding_trex.feedback.preference_log import PreferenceLog
from ding_trex.feedback.query_loop import QueryLoop
from ding_trex.learning.fitting import fit_posterior
from tests.support import LUNAR_LANDER_DIRECTORY


def test_correct_active_labels_beat_chance_and_start_run():
    demos_path, labels_path = LUNAR_LANDER_DIRECTORY / "demos.npz", Path("labels.csv")
    demos = load_demos(demos_path)
    judge, indices = SimulatedJudge(dict(zip(demos.ids, demos.returns, strict=True)).get, 0, 0), range(len(demos))
    log = PreferenceLog(labels_path, demos.replace(ranking=None, returns=None))
    query_loop = QueryLoop(judge, log, fit_posterior, 0)
    query_loop.collect_labels(indices, indices, [None] * len(demos), 80)

    reward = fit(load_demos(demos_path, labels_path))
    true_accuracy = np.mean(np.diff(reward.score(demos)[demos.ranking.listed()]) > 0)
    assert not reward.report.warnings()
    assert reward.report.accuracy == pytest.approx(true_accuracy, abs=0.1)
    assert reward.report.p_value == pytest.approx(query_loop.fit_reward().report.p_value, rel=0.05)

    main, create = with_trex(*lunarlander.ppo(), demos=demos_path, ranking=labels_path)
    main.exp_name, create.env_manager.type = "run", "base"
    main.env.update(collector_env_num=2, evaluator_env_num=1, n_evaluator_episode=1)
    main.policy.collect.n_sample = main.policy.learn.batch_size
    launch(main, create, 0, 1)
    assert load_reward("run/reward_model").report.beats_chance
