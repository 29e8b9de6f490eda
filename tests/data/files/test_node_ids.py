import numpy as np
import pytest

from gnn_impls.data.files.node_ids import number_nodes


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(0, 5, np.int64), (0, 90_000, np.int64), (-(2**63), 2**63, np.int64), (0, 2**64, np.uint64)],
)
def test_integers_are_numbered_as_numpy_unique_does(low, high, dtype):
    rng = np.random.default_rng(0)
    ids = rng.choice(rng.integers(low, high, size=20_000, dtype=dtype), size=(2, 50_000))
    index, labels = number_nodes(ids)
    assert np.array_equal(labels, np.unique(ids))
    assert np.array_equal(labels[index], ids)
