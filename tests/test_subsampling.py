import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ding_trex.subsampling import subsample_indices


@given(st.integers(0, 5000), st.integers(2, 300), st.booleans())
def test_subsample_indices_are_distinct_evenly_spaced_and_span_the_range(count, limit, nearest):
    indices = subsample_indices(count, limit, nearest=nearest)
    assert len(np.unique(indices)) == len(indices) == min(count, limit)
    if count > 1:
        assert (indices[0], indices[-1]) == (0, count - 1)
        assert np.abs(np.diff(indices) - (count - 1) / (len(indices) - 1)).max() <= 1
