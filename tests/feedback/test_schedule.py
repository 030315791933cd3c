import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ding_trex.feedback.schedule import Schedule


@given(st.integers(1, 10_000), st.integers(100, 10**8), st.booleans())
def test_schedule_spends_label_budget_before_last_quarter(comparisons, step_limit, ranked):
    schedule = Schedule.create(comparisons, step_limit, ranked=ranked)
    assert (schedule.count_due_labels(0) == 0) == ranked
    assert (np.diff(schedule.cumulative_label_counts) > 0).all()
    assert schedule.count_due_labels(0.75 * step_limit) == comparisons
    assert schedule.get_next_round_step(0.75 * step_limit) is None
    if next_step := schedule.get_next_round_step(0):
        assert schedule.count_due_labels(next_step - 1) < schedule.count_due_labels(next_step)
