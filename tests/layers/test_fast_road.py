"""Input that every back end serves itself, with PyG's numbers."""

import pytest
import torch
import torch_geometric.nn as pyg
from torch.testing import assert_close

import gnn_impls
from gnn_impls import Backend, GATConv, GCNConv, Graph, register_backend
from gnn_impls.backends import BackendUnavailable
from tests.layers.both_imports import LAYERS, NODES, assert_same, inputs, on, with_gradients

pytestmark = [
    pytest.mark.usefixtures("asserted_road"),
    pytest.mark.filterwarnings("ignore:.*(beta state|Converting sparse|invariant)"),
]
BIPARTITE = ["GATConv", "GATv2Conv", "SAGEConv", "GINConv"]


def simple_edges(sources, targets, count=60):
    pairs = torch.randperm(sources * targets)[:count]
    return torch.stack([pairs // targets, pairs % targets])


@pytest.mark.parametrize("kind", BIPARTITE)
@pytest.mark.parametrize("size", [(17, 9), (9, 17), (9, 9)])
def test_bipartite_input(kind, size, backend):
    def program(lib):
        layer = on(backend, LAYERS[kind](lib))
        x, edges = [inputs(count)[0] for count in size], simple_edges(*size)
        return with_gradients(layer(tuple(x), edges), layer, *x)

    assert_same(program)


@pytest.mark.parametrize("kind", ["GATConv", "SAGEConv"])
@pytest.mark.parametrize("size", [None, (17, 9)])
def test_targets_without_features(kind, size):
    def program(lib):
        layer, x = on("fused_cpu", getattr(lib, kind)((6, 3), 5)), inputs(17)[0]
        return with_gradients(layer((x, None), simple_edges(17, 9), size=size), layer, x)

    assert_same(program)


@pytest.mark.parametrize("kind", BIPARTITE)
def test_a_graph_holds_a_bipartite_one(kind):
    layer, edges = LAYERS[kind](gnn_impls), simple_edges(17, 9)
    x, graph = (torch.randn(17, 6), torch.randn(9, 6)), Graph.from_edge_index(edges, (17, 9))
    assert (graph.num_sources, graph.num_targets, graph.density) == (17, 9, 60 / (17 * 9))
    assert_close(layer(x, graph), layer(x, edges))
    with pytest.raises(ValueError, match="17 sources and 9 targets"):
        layer(x[0], graph)


@pytest.mark.parametrize(
    "options",
    [
        *({"fill_value": fill} for fill in ("mean", "max", "add", 0.5, torch.arange(4.0))),
        {"add_self_loops": False},
    ],
)
@pytest.mark.parametrize("size", [(9, 9), (17, 9)])
def test_edge_features(options, size):
    def program(lib):
        layer = on("fused_cpu", LAYERS["GATConv"](lib, edge_dim=4, **options))
        x = [inputs(count)[0] for count in size]
        edges, attr = torch.randint(9, (2, 60)), torch.randn(60, 4, requires_grad=True)
        return with_gradients(layer(tuple(x), edges, attr), layer, *x, attr)

    assert_same(program)


def test_edge_features_on_every_back_end(backend):
    def program(lib):
        layer, x = on(backend, LAYERS["GATConv"](lib, edge_dim=1)), inputs(9)[0]
        attr = torch.randn(60, requires_grad=True)
        return with_gradients(layer(x, simple_edges(9, 9), attr), layer, x, attr)

    assert_same(program)


def test_edge_features_on_the_complete_graph():
    layer, graph = GATConv(6, 5, 3, edge_dim=2), Graph.complete(6)
    x, attr = torch.randn(6, 6), torch.randn(36, 2)
    assert_close(layer(x, graph, attr), layer(x, graph.edge_index, attr))


class SquareOnly(Backend):
    """As a plug-in was written before there was bipartite input."""

    name = "square_only"

    def gcn(self, layout, x):
        edges, scale = layout
        return torch.zeros_like(x).index_add(0, edges.target, scale[:, None] * x[edges.source])

    def gat(self, edges, h, attention):
        scores = (h * attention.src).sum(-1)[edges.source] + (h * attention.dst).sum(-1)[
            edges.target
        ]
        weights = torch.nn.functional.leaky_relu(scores, attention.negative_slope).exp()
        totals = h.new_zeros(h.shape[:2]).index_add(0, edges.target, weights)
        messages = (weights / totals[edges.target])[..., None] * h[edges.source]
        return torch.zeros_like(h).index_add(0, edges.target, messages)


@pytest.mark.parametrize("kind", ["GATConv", "SAGEConv"])
@pytest.mark.parametrize("size", [(17, 9), (9, 9)])
def test_a_plug_in_for_square_graphs_gets_bipartite_ones_stacked(kind, size):
    test_bipartite_input(kind, size, register_backend(SquareOnly).name)


def test_a_plug_in_never_drops_edge_features():
    from gnn_impls.backends.edge_list import EdgeList

    rewritten = type("Mine", (EdgeList,), {"name": "mine", "gat": SquareOnly.gat})
    layer = GATConv(6, 5, edge_dim=1, backend=register_backend(rewritten).name)
    with pytest.raises(BackendUnavailable, match="no edge features"):
        layer(*inputs(9, 20), torch.randn(20))


@pytest.mark.parametrize("kind", LAYERS)
def test_a_batch_with_any_leading_axes(kind, backend):
    layer, edges = on(backend, LAYERS[kind](gnn_impls)), inputs(9, 30)[1]
    x = torch.randn(3, 1, 9, 6, requires_grad=True)
    each = torch.stack([layer(one, edges) for one in x[:, 0]])[:, None]
    assert_close(with_gradients(layer(x, edges), layer, x), with_gradients(each, layer, x))


def test_batch_sizes_share_one_layout():
    layer, graph = GCNConv(6, 7, backend="csr"), Graph.from_edge_index(inputs()[1], NODES)
    kept = set()
    for size in range(1, 9):
        layer(torch.randn(size, NODES, 6), graph)
        kept.add((len(graph._cache), len(graph._edges.with_self_loops()._cache)))
    assert len(kept) == 1


@pytest.mark.parametrize("kind", ["SAGEConv", "GINConv", "GATv2Conv"])
@pytest.mark.parametrize("form", ["coo", "csr", "SparseTensor"])
def test_the_new_layers_read_adj_t_as_pyg_does(kind, form):
    def program(lib):
        layer, x = on("csr", LAYERS[kind](lib)), (inputs(17)[0], inputs(9)[0])
        matrix = torch.rand(9, 17) * (torch.rand(9, 17) < 0.3)
        if form == "SparseTensor":
            return layer(x, pytest.importorskip("torch_sparse").SparseTensor.from_dense(matrix))
        return layer(x, matrix.to_sparse() if form == "coo" else matrix.to_sparse_csr())

    assert_same(program)


@pytest.mark.parametrize("second_derivative", [False, True])
def test_a_layers_other_maps_on_enough_rows_for_our_own_product(second_derivative):
    def program(lib):
        layer, x = on("fused_cpu", lib.SAGEConv(64, 64, project=True)), torch.randn(1100, 64)
        out = layer(x.requires_grad_(), torch.randint(1100, (2, 3000)))
        if second_derivative:
            (out,) = torch.autograd.grad(out.square().sum(), x, create_graph=True)
        return with_gradients(out, layer, x)

    assert_same(program)


def test_hetero_conv_takes_the_fast_road():
    def program(lib):
        layers = {
            ("a", "to", "b"): lib.GATConv((-1, -1), 5, add_self_loops=False),
            ("b", "to", "a"): lib.SAGEConv((-1, -1), 7),
        }
        edges = dict(zip(layers, (simple_edges(17, 9), simple_edges(9, 17)), strict=True))
        out = pyg.HeteroConv(layers)({"a": torch.randn(17, 6), "b": torch.randn(9, 4)}, edges)
        assert lib is pyg or {layer.road.name for layer in layers.values()} <= {
            "fused_cpu",
            "dense",
        }
        return out

    assert_same(program)


def test_auto_keeps_a_nan_where_pyg_keeps_it():
    def program(lib):
        edges = torch.combinations(torch.arange(30)).T
        edges, x = torch.cat([edges, edges.flip(0)], dim=1), torch.randn(31, 6)
        x[30] = torch.nan  # on an isolated node of a graph that suits a dense matrix
        return lib.GCNConv(6, 7)(x, edges)

    assert_same(program)
