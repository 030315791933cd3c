from pathlib import Path

import numpy as np
import pytest

from ding_trex import TrexError
from ding_trex.feedback.judges import FunctionJudge, QueryEpisode, SimulatedJudge


def compare_ids(judge, first_id="a", second_id="b"):
    """Query a judge about two episodes that have only ids."""
    return judge.compare(QueryEpisode(first_id, None, None), QueryEpisode(second_id, None, None))


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("tests.feedback.judges:return_invalid_label", "returned 'the second'"),
        ("missing_module:compare", "cannot import"),
        ("human", '"page"'),
    ],
)
def test_function_judge_error_states_cause(name, expected_message):
    with pytest.raises(TrexError, match=expected_message):
        compare_ids(FunctionJudge(name, Path()))


def test_function_judge_imports_from_launch_directory():
    Path("local_judge.py").write_text("def return_tie(first, second): return 0.5")
    assert compare_ids(FunctionJudge("local_judge:return_tie", Path())) == 0.5


def test_simulated_judge_label_noise_rate():
    judge = SimulatedJudge(get_true_return=float, label_noise_rate=0.1, seed=0)
    outcomes = [compare_ids(judge, str(index), str(index + 1)) for index in range(1000)]
    assert np.mean(outcomes) == pytest.approx(0.9, abs=0.03)
