import sys
from functools import partial

import pytest
import torch
import torch_geometric.nn
from torch import nn
from torch.testing import assert_close

from gnn_impls import (
    GCN,
    DeepGAT,
    GATConv,
    GATv2Conv,
    GCNConv,
    GINConv,
    Graph,
    SAGEConv,
    TransformerConv,
    accelerate,
    export_onnx,
    set_backend,
)

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore:improved=True has no effect")

WIDTH = 5


class EveryOption(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(WIDTH, 4)
        self.convs = nn.ModuleList(
            [
                GCNConv(4, 3),
                GCNConv(4, 3, improved=True, normalize="row"),
                GCNConv(4, 3, normalize="col", add_self_loops=False),
                GCNConv(4, 3, normalize=False, bias=False),
                GATConv(4, 3, heads=2, residual=True, dropout=0.5, negative_slope=0.1),
                GATConv(4, 3, heads=2, concat=False, add_self_loops=False),
                GATConv((4, 4), 3),
                GATv2Conv(4, 3, heads=2),
                GATv2Conv(4, 3, add_self_loops=False),
                TransformerConv(4, 3, heads=2, beta=True),
                SAGEConv(4, 3),
                SAGEConv(4, 5, aggr="sum", project=True),
                GINConv(nn.Linear(4, 3), eps=0.5),
            ]
        )
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.5)

    def forward(self, x, graph):
        return torch.cat([conv(self.encoder(x), graph) for conv in self.convs], dim=1)


class Custom(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.conv, self.call = GCNConv(WIDTH, 3), forward

    def forward(self, x, graph):
        return self.call(self.conv, x, graph)


def graphs():
    """Node counts and edges."""
    awkward = [[0, 0, 0, 1, 2, 2, 2, 3, 4], [1, 1, 1, 1, 2, 2, 1, 1, 0]]  # 5 and 6 are isolated
    yield 7, torch.tensor(awkward)
    yield 4, torch.empty(2, 0, dtype=torch.int64)
    yield 1, torch.zeros(2, 1, dtype=torch.int64)
    yield 1, torch.empty(2, 0, dtype=torch.int64)
    # Enough edges into few targets for ONNX Runtime to use several threads.
    yield 400, torch.stack([torch.randint(400, (20_000,)), torch.randint(200, (20_000,))])


def assert_agrees(model, path, scale=1):
    model = set_backend(model, "edge_list").double().eval()
    session = onnxruntime.InferenceSession(path)
    names = [each.name for each in session.get_inputs()]
    for nodes, edge_index in graphs():
        x, weight = torch.randn(nodes, WIDTH) * scale, torch.rand(edge_index.shape[1])
        adj = torch.zeros(nodes, nodes).index_put(tuple(edge_index), weight, accumulate=True)
        given = {"x": x, "edge_index": edge_index, "edge_weight": weight, "adj": adj}
        graph = Graph.from_edge_index(edge_index, nodes, weight if "edge_weight" in names else None)
        expected = model(x.double(), Graph.from_dense(adj) if "adj" in names else graph)
        (out,) = session.run(["out"], {name: given[name].numpy() for name in names})
        assert_close(torch.tensor(out).double(), expected, rtol=1e-4, atol=1e-4 * scale)


@pytest.mark.parametrize(
    ("options", "inputs"),
    [
        ({}, {"edge_index": [2, "edges"]}),
        ({"weighted": True}, {"edge_index": [2, "edges"], "edge_weight": ["edges"]}),
        ({"form": "dense"}, {"adj": ["nodes", "nodes"]}),
    ],
)
@pytest.mark.slow
def test_every_layer_option_agrees_on_other_graphs(options, inputs, tmp_path):
    model, path = EveryOption(), tmp_path / "model.onnx"
    export_onnx(model, path, **options)
    onnx.checker.check_model(path, full_check=True)
    shapes = {each.name: each.shape for each in onnxruntime.InferenceSession(path).get_inputs()}
    assert shapes == {"x": ["nodes", WIDTH], **inputs}
    assert b".py" not in path.read_bytes()
    assert_agrees(model, path)


@pytest.mark.slow
def test_a_network_is_exported_in_eval_mode_and_left_as_it_was(tmp_path):
    model = DeepGAT(WIDTH, 2, 3, num_blocks=1, heads=2, backend="fused_cpu").double()
    export_onnx(model, tmp_path / "model.onnx")
    first = model.convs[0]
    assert (model.training, first.backend, first.bias.dtype) == (True, "fused_cpu", torch.float64)
    assert_agrees(model, tmp_path / "model.onnx")


@pytest.mark.slow
def test_a_single_layer_survives_large_scores(tmp_path):
    layer = GATConv(WIDTH, 3, heads=2)
    export_onnx(layer, tmp_path / "layer.onnx")
    assert_agrees(layer, tmp_path / "layer.onnx", scale=100)


@pytest.mark.parametrize("kind", [TransformerConv, partial(GATConv, add_self_loops=False)])
@pytest.mark.slow
def test_edge_features_that_the_model_makes_itself(kind, tmp_path):
    def forward(conv, x, edges):
        source, target = edges if torch.is_tensor(edges) else edges.edge_index
        return conv(x, edges, x.index_select(0, source) - x.index_select(0, target))

    model = Custom(forward)
    model.conv = kind(WIDTH, 3, heads=2, edge_dim=WIDTH)
    export_onnx(model, tmp_path / "model.onnx")
    assert_agrees(model, tmp_path / "model.onnx")


@pytest.mark.slow
def test_pygs_cache_is_not_exported(tmp_path):
    layer = accelerate(torch_geometric.nn.GCNConv(WIDTH, 3, cached=True))
    export_onnx(layer, tmp_path / "layer.onnx")
    layer.cached = False
    assert_agrees(layer, tmp_path / "layer.onnx")


@pytest.mark.slow
def test_a_model_without_a_linear_map_needs_its_width(tmp_path):
    layer, path = GINConv(nn.Identity()), tmp_path / "layer.onnx"
    with pytest.raises(ValueError, match=r"no linear map.*pass in_channels"):
        export_onnx(layer, path)
    export_onnx(layer, path, in_channels=WIDTH)
    assert_agrees(layer, path)


def own_graph(conv, x, graph):
    return conv(x, Graph.complete(3 if torch.compiler.is_exporting() else len(x)))


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda conv, x, graph: (conv(x, graph), x), "must return one tensor"),
        (lambda conv, x, graph: conv(x[:, 1:], graph), "in_channels=5"),
        (lambda conv, x, graph: conv(x, graph) / 0, "not finite"),
        (own_graph, "must get the graph that the model was called with"),
        (lambda conv, x, graph: conv(x, graph) * (2 if x.sum() > 0 else 3), "cannot be exported"),
        (lambda conv, x, graph: conv(x, graph) + torch.compiler.is_exporting(), "output differs"),
    ],
)
@pytest.mark.slow
def test_a_module_that_would_export_wrongly_is_refused(forward, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        export_onnx(Custom(forward), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_bad_arguments_are_refused(tmp_path):
    path = tmp_path / "model.onnx"
    with pytest.raises(ValueError, match="form must be"):
        export_onnx(GCN(WIDTH, 4, 2), path, form="sparse")
    with pytest.raises(ValueError, match="call it once"):
        export_onnx(GCN(-1, 4, 2), path)
    with pytest.raises(ValueError, match="holds no gnn_impls layer"):
        export_onnx(nn.Linear(2, 2), path)
    with pytest.raises(ValueError, match="in_channels=9"):
        export_onnx(GCN(WIDTH, 4, 2), path, in_channels=9)


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(ValueError, match=r"onnxscript.*pip install .*\[onnx\]"):
        export_onnx(GCN(WIDTH, 4, 2), tmp_path / "model.onnx")
