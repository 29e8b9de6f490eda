import weakref

import pytest
import torch

from gnn_impls import GCNConv
from gnn_impls.graph import recent
from gnn_impls.graph.recent import as_graph, reweighted

pytestmark = pytest.mark.filterwarnings("ignore:.*beta state")
SIZE = (9, 9)


def edge_index():
    return torch.randint(9, (2, 20))


def csr():
    return (torch.rand(SIZE) * (torch.rand(SIZE) < 0.3)).to_sparse_csr()


def sparse_tensor():
    return pytest.importorskip("torch_sparse").SparseTensor.from_dense(csr().to_dense())


@pytest.mark.parametrize("make", [edge_index, csr, lambda: csr().to_sparse_coo(), sparse_tensor])
def test_graphs_that_take_turns_are_all_kept(make):
    values = [make() for _ in range(3)]
    first = [as_graph(value, SIZE) for value in values]
    assert all(as_graph(value, SIZE) is graph for value, graph in zip(values, first, strict=True))


def test_an_equal_tensor_gets_the_last_graph():
    edges, weight = edge_index(), torch.rand(20)
    graph = as_graph(edges.clone(), SIZE)
    assert as_graph(edges.int(), SIZE) is graph
    assert reweighted(graph, weight) is reweighted(graph, weight.clone())
    assert as_graph(edges, (10, 10)).num_nodes == 10


def test_a_graph_and_its_layouts_die_with_the_tensor():
    layer, x, edges = GCNConv(3, 7, normalize=False), torch.randn(9, 3), edge_index()
    layer(x, edges)
    kept = weakref.ref(as_graph(edges, SIZE)._edges)
    layer(x, edge_index())
    assert kept() is not None
    del edges
    assert kept() is None


@pytest.mark.parametrize(("limit", "value"), [("MAX_GRAPHS", 3), ("MAX_LOAD", 2 * (18 + 20))])
def test_only_so_much_is_kept(limit, value, monkeypatch):
    monkeypatch.setattr(recent, limit, value)
    tensors = [edge_index() for _ in range(6)]
    graphs = [weakref.ref(as_graph(edges, SIZE)) for edges in tensors]
    assert [graph() is not None for graph in graphs] == [False] * 3 + [True] * 3


def test_an_edit_to_an_adj_t_is_seen():
    layer, x, adj_t = GCNConv(3, 7), torch.randn(9, 3), csr()
    for part in (adj_t.values(), adj_t.col_indices()):
        before = layer(x, adj_t)
        part.numpy()[-1] = 8 if part[-1] != 8 else 0
        after = layer(x, adj_t)
        assert not torch.allclose(before, after)
        torch.testing.assert_close(after, layer(x, adj_t.to_sparse_coo()))
