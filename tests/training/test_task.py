from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from gnn_impls.training import load_task
from tests.training.communities import communities, community_task


@pytest.mark.parametrize("sparse", [True, False])
def test_rows_sum_to_one_and_an_empty_row_stays_zero(sparse, monkeypatch):
    data = communities()
    data.x[0] = 0
    monkeypatch.setattr("gnn_impls.training.task.load_dataset", lambda name: [data])
    task = load_task("Cora", sparse=sparse)
    assert task.x.is_sparse == sparse
    assert_close(task.x.to_dense().sum(1), (torch.arange(data.num_nodes) > 0).float())
    assert [split[0] for split in (task.train, task.validation, task.test)] == [0, 1, 2]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"labels": torch.zeros(3, dtype=torch.int64)}, "labels must be"),
        ({"train": torch.tensor([99])}, "train split does not fit"),
        ({"test": torch.zeros(24, dtype=torch.bool)}, "test split must .* hold a node"),
    ],
)
def test_a_bad_task_is_refused(bad, message):
    with pytest.raises(ValueError, match=message):
        replace(community_task(), **bad)


def test_a_missing_device_is_refused():
    with pytest.raises(ValueError, match="no device 'abacus'"):
        load_task("cora", device="abacus")
