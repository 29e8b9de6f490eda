import copy
import math
import pickle

import numpy as np
import pytest
import scipy.sparse
import torch

from gnn_impls import GCNConv, Graph

EDGES = torch.tensor([[0, 0, 1, 3], [1, 2, 2, 0]])
WEIGHTS = torch.tensor([0.5, 2.0, 3.0, 4.0])
ADJ = torch.zeros(4, 4).index_put(tuple(EDGES), WEIGHTS)


def triples(graph):
    return sorted(zip(*graph.edge_index.tolist(), graph.edge_weight.tolist(), strict=True))


@pytest.mark.parametrize(
    "build",
    [
        lambda: Graph.from_edge_index(EDGES.int(), edge_weight=WEIGHTS),
        lambda: Graph.from_dense(ADJ),
        lambda: Graph.from_dense(ADJ.T, rows="target"),
        lambda: Graph.from_dense(ADJ.clone().requires_grad_()),
        lambda: Graph.from_sparse(ADJ.to_sparse()),
        lambda: Graph.from_sparse(ADJ.T.to_sparse_csr(), rows="target"),
        lambda: Graph.from_scipy(scipy.sparse.csr_array(ADJ.numpy())),
        lambda: Graph.from_scipy(scipy.sparse.csc_matrix(ADJ.numpy().T), rows="target"),
        lambda: pickle.loads(pickle.dumps(Graph.from_dense(ADJ))),
        lambda: copy.deepcopy(Graph.from_dense(ADJ)),
    ],
)
def test_every_source_gives_the_same_graph(build):
    graph = build()
    assert triples(graph) == [(0, 1, 0.5), (0, 2, 2.0), (1, 2, 3.0), (3, 0, 4.0)]
    assert (graph.num_nodes, graph.num_edges, graph.density) == (4, 4, 1 / 3)


def test_sparse_matrices_keep_repeated_entries():
    twice = torch.sparse_coo_tensor([[0, 0], [1, 1]], [1.0, 2.0], (2, 2), check_invariants=True)
    listed = scipy.sparse.coo_array(([1, 2], ([0, 0], [1, 1])), shape=(2, 2))
    for graph in (Graph.from_sparse(twice), Graph.from_scipy(listed)):
        assert triples(graph) == [(0, 1, 1.0), (0, 1, 2.0)]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Graph.from_edge_index(EDGES, 3), "index 3, which is out of range"),
        (lambda: Graph.from_edge_index(-EDGES, 4), "index -3"),
        (lambda: Graph.from_edge_index(EDGES.T), r"shape \[2, E\]"),
        (lambda: Graph.from_edge_index(EDGES.float()), "int64"),
        (lambda: Graph.from_edge_index([[0], [1]]), "type list"),
        (lambda: Graph.from_edge_index(EDGES, 4.5), "num_nodes"),
        (lambda: Graph.from_edge_index(EDGES, 10**12), "num_nodes"),
        (lambda: Graph.from_edge_index(EDGES, 4, WEIGHTS[:2]), "one weight per edge"),
        (lambda: Graph.from_edge_index(EDGES, 4, WEIGHTS.long()), "floating-point"),
        (lambda: Graph.from_edge_index(EDGES, 4, WEIGHTS.to("meta")), "device"),
        (lambda: Graph.from_edge_index(EDGES, 4, WEIGHTS / 0), "edge 0 is inf"),
        (lambda: Graph.from_dense(ADJ * math.nan), "not finite"),
        (lambda: Graph.from_dense(ADJ[:3]), "square"),
        (lambda: Graph.from_dense(ADJ, rows="columns"), "rows must be"),
        (lambda: Graph.from_sparse(ADJ), "sparse"),
        (lambda: Graph.from_scipy(ADJ.numpy()), "SciPy"),
        (lambda: Graph.from_scipy(scipy.sparse.csr_array(ADJ.numpy() * 1j)), "real"),
    ],
)
def test_bad_input_names_its_cause(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


def test_no_edit_reaches_a_graph():
    edges, weights = EDGES.clone(), WEIGHTS.clone()
    graph = Graph.from_edge_index(edges, 4, weights)
    for tensor in (edges, weights, graph.edge_index, graph.edge_weight):
        tensor.zero_()
    assert triples(graph) == triples(Graph.from_dense(ADJ))


@pytest.mark.parametrize("count", [4, 300_000])
def test_an_edit_through_numpy_is_seen(count):
    edges, weights = np.zeros((2, count), dtype=np.int64), np.ones(count, dtype=np.float32)
    layer = GCNConv(1, 1, normalize=False, bias=False, backend="fused_cpu")
    torch.nn.init.ones_(layer.lin.weight)
    inputs = torch.ones(4, 1), torch.from_numpy(edges), torch.from_numpy(weights)
    assert layer(*inputs)[3] == 0
    edges[1, -1] = 3
    assert layer(*inputs)[3] == 1
    weights[-1] = 7
    assert layer(*inputs)[3] == 7


@pytest.mark.parametrize("dense", [False, True])
def test_learned_weights_are_read_on_every_call(backend, dense):
    learned = (ADJ if dense else WEIGHTS).clone().requires_grad_()
    graph = Graph.from_dense(learned) if dense else Graph.from_edge_index(EDGES, 4, learned)
    layer, x = GCNConv(3, 7, backend=backend), torch.randn(4, 3)
    for _ in range(2):
        fresh = Graph.from_edge_index(EDGES, 4, graph.edge_weight.detach())
        out = layer(x, graph)
        torch.testing.assert_close(out, layer(x, fresh))
        assert torch.autograd.grad(out.square().sum(), learned)[0].abs().sum() > 0
        learned.data *= 3
    learned.data *= math.nan
    with pytest.raises(ValueError, match="not finite"):
        layer(x, graph)


def test_a_negative_degree_names_its_node(backend):
    with pytest.raises(ValueError, match="node 2 has a negative"):
        GCNConv(1, 1, backend=backend)(torch.ones(4, 1), EDGES, torch.tensor([1.0, 1, -5, 1]))
