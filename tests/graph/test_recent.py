import weakref

import pytest
import scipy.sparse
import torch
from torch_geometric import EdgeIndex

from gnn_impls import GATConv, GCNConv
from gnn_impls.graph import recent
from gnn_impls.graph.cache import tensor_bytes
from gnn_impls.graph.recent import as_graph, reweighted

pytestmark = pytest.mark.filterwarnings("ignore:.*beta state")
SIZE = (9, 9)


def edge_index():
    return torch.randint(9, (2, 20))


def with_a_step(edges):
    return edges.repeat_interleave(2, dim=1)[:, ::2]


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
    layer, x, edges = GATConv(3, 7), torch.randn(9, 3), edge_index()
    layer(x, edges)
    kept = weakref.ref(as_graph(edges, SIZE)._edges)
    layer(x, edge_index())
    assert kept() is not None
    del edges
    assert kept() is None


def test_only_so_many_are_kept(monkeypatch):
    monkeypatch.setattr(recent, "MAX_TENSORS", 3)
    tensors = [edge_index() for _ in range(6)]
    graphs = [weakref.ref(as_graph(edges, SIZE)) for edges in tensors]
    assert [graph() is not None for graph in graphs] == [False] * 3 + [True] * 3


@pytest.mark.parametrize("count", [2000, 5000])
def test_a_pass_over_many_graphs_keeps_about_as_much_as_their_tensors_take(count, monkeypatch):
    monkeypatch.setattr(recent, "SPARE_BYTES", 0)
    monkeypatch.setattr(recent, "_shelf", recent._Shelf())
    layers = [GCNConv(3, 7, backend="fused_cpu"), GATConv(3, 7)]
    x = torch.randn(300, 3, requires_grad=True)
    tensors, graphs = [torch.randint(300, (2, count)) for _ in range(40)], []
    for edges in tensors:
        sum(layer(x, edges) for layer in layers).sum().backward()
        graphs.append(weakref.ref(as_graph(edges, (300, 300))))
    kept = [tensor_bytes(graph()) for graph in graphs if graph() is not None]
    assert len(kept) > 2
    assert sum(kept[:-1]) <= sum(edges.nbytes for edges in tensors)


def test_making_room_looks_only_at_the_graphs_in_use(monkeypatch):
    counted = []
    monkeypatch.setattr(recent, "_shelf", shelf := recent._Shelf())
    monkeypatch.setattr(recent, "tensor_bytes", lambda held: counted.append(held) or 1)
    tensors = [torch.randint(9, (2, 5000)) for _ in range(50)]
    for edges in tensors:
        counted.clear()
        as_graph(edges, SIZE)
        assert len(counted) <= 2
    del edges, tensors
    assert (len(shelf.tensors), len(shelf.graphs), shelf.excess) == (0, 0, 0)


def test_a_plug_ins_arrays_are_counted():
    assert tensor_bytes(scipy.sparse.eye_array(100, format="csr")) >= 100 * (8 + 4 + 4)


@pytest.mark.parametrize(
    ("form", "size"),
    [
        (torch.Tensor.to_sparse_csc, 4 * 4 + 8 * 4 + 8 * 5),
        (lambda matrix: matrix.to_sparse_bsc((2, 2)), 4 * 8 + 8 * 2 + 8 * 3),
        (lambda matrix: EdgeIndex(matrix.nonzero().T.contiguous()), 8 * 8),
    ],
)
def test_a_plug_in_may_keep_any_kind_of_tensor(form, size):
    edges = edge_index()
    layout = as_graph(edges, SIZE).cached("mine", lambda: form(torch.eye(4)))
    assert as_graph(edge_index(), SIZE).num_edges == 20
    assert size <= tensor_bytes(layout) <= 2 * size


@pytest.mark.parametrize(("count", "backend"), [(recent.SMALL_GRAPH, "auto"), (20, "dense")])
def test_a_large_graph_does_not_outlive_its_tensor(count, backend):
    edges = torch.randint(9, (2, count))
    GCNConv(3, 7, backend=backend)(torch.randn(9, 3), edges)
    kept = weakref.ref(as_graph(edges, SIZE))
    assert as_graph(edges.clone(), SIZE, dense=True) is kept()
    del edges
    assert kept() is None


def test_an_edit_to_an_adj_t_is_seen():
    layer, x, adj_t = GCNConv(3, 7), torch.randn(9, 3), csr()
    for part in (adj_t.values(), adj_t.col_indices()):
        before = layer(x, adj_t)
        part.numpy()[-1] = 8 if part[-1] != 8 else 0
        after = layer(x, adj_t)
        assert not torch.allclose(before, after)
        torch.testing.assert_close(after, layer(x, adj_t.to_sparse_coo()))


@pytest.mark.parametrize("count", [20, 40_000])
@pytest.mark.parametrize(
    "form", [torch.clone, torch.Tensor.int, lambda e: e.T.contiguous().T, with_a_step]
)
def test_an_edit_through_numpy_reaches_the_next_call_however_it_is_compared(form, count):
    layer, x = GCNConv(3, 3, normalize=False), torch.randn(900, 3)
    edges = form(torch.randint(899, (2, count)))
    for _ in range(2):
        assert not layer(x, edges)[899].any()
    edges.numpy()[1, -1] = 899
    assert layer(x, edges)[899].all()
