"""What the tutorials do, on every back end, and the mistakes in their code that none may make."""

import math

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data

from gnn_impls import GATConv, GCNConv, Graph
from gnn_impls.backends import dispatch
from gnn_impls.graph.cache import tensor_bytes

pytestmark = pytest.mark.usefixtures("asserted_road")


@pytest.fixture(params=["gcn", "gat"])
def layer(request, backend):
    return (
        GCNConv(6, 7, backend=backend)
        if request.param == "gcn"
        else GATConv(6, 5, 3, backend=backend)
    )


def with_gradient(out, x):
    return out, torch.autograd.grad(out.square().sum(), x)[0]


def summing(layer):
    for parameter in layer.parameters():
        torch.nn.init.ones_(parameter)
    return layer


def test_a_batch_of_matrices_is_each_graph_alone(layer):
    adj, x = (
        torch.rand(3, 5, 5) * (torch.rand(3, 5, 5) < 0.4),
        torch.randn(3, 5, 6).requires_grad_(),
    )
    alone = torch.stack([layer(*pair) for pair in zip(x, map(Graph.from_dense, adj), strict=True)])
    assert_close(with_gradient(layer(x, Graph.from_dense(adj)), x), with_gradient(alone, x))


@pytest.mark.parametrize("complete", [False, True])
def test_one_graph_serves_a_whole_batch(layer, complete):
    graph = Graph.complete(5) if complete else Graph.from_dense(torch.rand(5, 5).triu())
    x = torch.randn(3, 5, 6).requires_grad_()
    alone = torch.stack([layer(each, graph) for each in x])
    assert_close(with_gradient(layer(x, graph), x), with_gradient(alone, x))


def test_a_pyg_batch_of_different_sizes(layer):
    graphs = [Data(torch.randn(n, 6), torch.randint(n, (2, 2 * n))) for n in (3, 8, 1)]
    batch = Batch.from_data_list(graphs)
    alone = torch.cat([layer(graph.x, graph.edge_index) for graph in graphs])
    assert_close(layer(batch.x, batch.edge_index), alone)


@pytest.mark.parametrize("loops", [False, True])
def test_a_complete_graph_is_all_pairs(layer, loops):
    layer.add_self_loops = loops
    x, listed = torch.randn(9, 6).requires_grad_(), Graph.from_dense(torch.ones(9, 9))
    assert_close(with_gradient(layer(x, Graph.complete(9)), x), with_gradient(layer(x, listed), x))


def test_weights_on_a_complete_graph_count(backend):
    layer, x, weight = GCNConv(6, 7, backend=backend), torch.randn(3, 6), torch.rand(9)
    assert_close(
        layer(x, Graph.complete(3), weight), layer(x, Graph.complete(3).edge_index, weight)
    )


@pytest.mark.parametrize("name", ["dense", "fused_cpu", "auto"])
def test_a_complete_graph_stores_no_edges(name):
    graph = Graph.complete(500)
    for layer in (GCNConv(6, 7, backend=name), GATConv(6, 5, 3, backend=name)):
        layer(torch.randn(500, 6), graph)
        assert tensor_bytes(dispatch.prepare(graph, layer._request())[1]) < 500**2
    assert "pairs" not in graph._edges._cache


def test_the_degree_matrix_has_no_infinite_entries(backend):
    layer = summing(GCNConv(1, 1, bias=False, add_self_loops=False, backend=backend))
    out = layer(torch.ones(3, 1), torch.tensor([[0, 1], [1, 0]]))
    assert out.flatten().tolist() == [1, 1, 0]


def test_degrees_count_the_loop_whatever_the_feature_count(backend):
    layer = summing(GCNConv(3, 1, bias=False, backend=backend))
    out = layer(torch.ones(2, 3), torch.tensor([[0], [1]]))
    assert_close(out.flatten(), torch.tensor([3, 3 / 2 + 3 / math.sqrt(2)]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_node_without_neighbours_gets_zero_not_the_mean(backend, dtype):
    layer = summing(GATConv(1, 1, add_self_loops=False, bias=False, backend=backend)).to(dtype)
    out = layer(torch.tensor([[1], [2], [6]], dtype=dtype), torch.tensor([[0], [1]]))
    assert out.flatten().tolist() == [0, 1, 0]


def test_dropout_acts_in_training_only(backend):
    layer = summing(GATConv(1, 1, dropout=0.25, bias=False, backend=backend))
    x, graph = torch.ones(600, 1), Graph.from_edge_index(torch.empty(2, 0).long(), 600)
    assert_close(layer.eval()(x, graph), x)
    out = layer.train()(x, graph)
    assert_close(out.unique(), torch.tensor([0, 4 / 3]))
    assert 0.18 < (out == 0).float().mean() < 0.32


def test_a_listed_loop_is_not_doubled(backend):
    layer = summing(
        GCNConv(1, 1, normalize=False, add_self_loops=True, bias=False, backend=backend)
    )
    assert layer(torch.ones(1, 1), Graph.from_dense(torch.ones(1, 1))).item() == 1
