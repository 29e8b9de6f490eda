import numpy as np
import pytest

from gnn_impls.data.files.edges import number_nodes


@pytest.mark.parametrize(("low", "high"), [(0, 5), (0, 90_000), (-(2**63), 2**63)])
def test_integers_are_numbered_as_numpy_unique_does(low, high):
    rng = np.random.default_rng(0)
    ids = rng.choice(rng.integers(low, high, size=20_000), size=(2, 50_000))
    index, labels = number_nodes(ids)
    assert np.array_equal(labels, np.unique(ids))
    assert np.array_equal(labels[index], ids)
