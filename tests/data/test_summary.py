import json

import numpy as np
import pytest
import torch

from gnn_impls.data.summary import summarise
from gnn_impls.graph import Graph


def facts(pairs, weights=None, nodes=5):
    index = torch.tensor(pairs, dtype=torch.int64).reshape(-1, 2).T
    weight = None if weights is None else torch.tensor(weights, dtype=torch.float32)
    graph = Graph.from_edge_index(index, num_nodes=nodes, edge_weight=weight)
    return json.loads(json.dumps(summarise(graph), allow_nan=False))


def test_every_fact():
    assert facts([(0, 1), (0, 1), (0, 2), (3, 3)], [0, -2, 1.5, 1]) == {
        "nodes": 5,
        "edges": 4,
        "density": 0.2,
        "in_degree": {"min": 0, "median": 1, "mean": 0.8, "max": 2},
        "out_degree": {"min": 0, "median": 0, "mean": 0.8, "max": 3},
        "self_loops": 1,
        "repeats": 1,
        "isolated_nodes": 1,
        "weights": {"min": -2, "max": 1.5, "zero": 1, "negative": 1},
        "symmetric": False,
    }


@pytest.mark.parametrize(
    ("pairs", "weights", "symmetric"),
    [
        ([(0, 1), (2, 2), (1, 0)], None, True),
        ([(0, 1), (1, 2), (2, 0)], None, False),
        ([(0, 1), (0, 1), (1, 0)], None, False),
        ([(0, 1), (1, 0)], [2, 2], True),
        ([(0, 1), (1, 0)], [2, 3], False),
        ([(0, 1), (0, 1), (1, 0), (1, 0)], [2, 3, 3, 2], True),
    ],
)
def test_symmetry(pairs, weights, symmetric):
    assert facts(pairs, weights)["symmetric"] is symmetric


@pytest.mark.parametrize("nodes", [0, 1, 3])
def test_no_edges(nodes):
    summary = facts([], [], nodes)
    assert (summary["isolated_nodes"], summary["weights"]) == (nodes, None)


def test_symmetry_of_many_repeated_edges_rests_on_every_weight():
    rng = np.random.default_rng(0)
    pairs, weights = rng.integers(2, size=(200, 2)) + np.array([0, 2]), rng.integers(4, size=200)
    order = rng.permutation(400)
    pairs, weights = np.vstack([pairs, pairs[:, ::-1]])[order], np.tile(weights, 2)[order]
    assert facts(pairs, weights)["symmetric"]
    weights[7] = (weights[7] + 1) % 4
    assert not facts(pairs, weights)["symmetric"]
