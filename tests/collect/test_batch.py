import pytest
import torch

from ding_trex import trees
from ding_trex.collect.batch import Batch

_COLUMN = torch.arange(3.0)


@pytest.mark.parametrize(
    "column",
    [_COLUMN, {"mu": _COLUMN, "sigma": -_COLUMN}, {"arm": {"angle": _COLUMN}, "goal": 2 * _COLUMN}],
    ids=["flat", "dict", "nested"],
)
def test_batch_rows_match_nested_columns(column):
    batch = Batch.from_columns({"column": column, "done": torch.zeros(3)})
    assert len(batch) == 3
    for index, row in enumerate(batch):
        expected = trees.get_leaves(trees.take(column, index))
        assert trees.get_leaves(row["column"]) == expected
        assert trees.get_leaves(batch[index]["column"]) == expected
