"""What releases showed or stored. Never edit or regenerate the files beside this one."""

import runpy
from importlib import import_module
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from gnn_impls import GATConv, GCNConv, SAGEConv, register_backend

HERE = Path(__file__).parent
IMPORTS = {
    "": "Backend available_backends register_backend export_onnx Graph GATConv GCNConv GATv2Conv "
    "SAGEConv GINConv set_backend GAT GCN DeepGAT accelerate compare compare_model",
    ".backends": "Attention PairAttention Backend BackendUnavailable Cost Problem",
    ".backends.edge_list": "EdgeList",
    ".backends.fused_cpu": "FusedCpu",
    ".graph": "Edges WeightedEdges",
    ".data.files": "ReadOptions read_graph",
    ".data.summary": "summarise",
    ".data.sampling": "neighbourhoods",
    ".training": "Recipe Run Task load_task load_weights save_weights train",
}


@pytest.mark.parametrize("module", IMPORTS)
def test_the_documented_imports(module):
    found = import_module(f"gnn_impls{module}")
    assert [name for name in IMPORTS[module].split() if not hasattr(found, name)] == []


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("segment_backend", "Segment"),
        *(("known_costs", name) for name in ("Twin", "Twice", "Hungry")),
    ],
)
def test_the_example_plug_ins(file, name):
    plug_in = register_backend(runpy.run_path(HERE / "examples" / f"{file}.py")[name]).name
    x, edges = torch.randn(9, 6, requires_grad=True), torch.randint(5, (2, 30))
    calls = [(GCNConv(6, 7), x), (GATConv(6, 5, 3), x), (GATConv(6, 5, 3), x.expand(2, 9, 6))]
    for layer, features in [*calls, (SAGEConv(6, 7), (x, x[:5]))]:
        results = []
        for layer.backend in (plug_in, "dense"):
            out = layer(features, edges)
            results.append((out, torch.autograd.grad(out.square().sum(), x)))
        assert_close(*results, rtol=1e-4, atol=1e-4)


def test_pickled_models_and_graphs_load_and_run():
    state = torch.get_rng_state()
    stored = torch.load(HERE / "models.pt", weights_only=False)
    assert torch.equal(state, torch.get_rng_state())
    x, graph = stored["x"], stored["graph"]
    assert stored["models"]["deep"].convs[0].backend == "edge_list"
    for name, model in stored["models"].items():
        assert_close(model(x, graph), stored["outputs"][name])
        layers = [each for each in model.modules() if hasattr(each, "road")]
        assert "pyg" not in {layer.road.name for layer in layers}
        for layer in layers:
            layer.backend = "auto"
            layer.register_message_forward_hook(lambda *_: None)
        assert_close(model(x, graph), stored["outputs"][name])
    assert stored["lazy"](x, graph).shape == (12, 7)
    assert list(stored["lazy"].state_dict()) == ["bias", "lin.weight"]


@pytest.fixture
def layers_2():
    """Subclasses of PyG's layers and accelerated models, each with a call and its output."""
    return torch.load(HERE / "layers-2.pt", weights_only=False)


@pytest.mark.usefixtures("any_size")
@pytest.mark.usefixtures("any_size")
def test_pickled_subclasses_and_accelerated_models_give_their_outputs(layers_2):
    assert len(layers_2["calls"]) == 38
    for name, call in layers_2["calls"].items():
        model = call["model"]
        layers = [each for each in model.modules() if hasattr(each, "road")]
        assert [layer.road.name for layer in layers] == call["roads"], name
        for layer in layers:
            layer.road = None
        out = model(*call["inputs"])
        assert_close(out, call["output"], msg=name)
        on_pyg = [layer.road.name == "pyg" for layer in layers]
        assert on_pyg == [road == "pyg" for road in call["roads"]], name
        if parameters := list(model.parameters()):
            torch.autograd.grad(out.sum(), parameters)
    assert layers_2["calls"]["GINConv"]["model"].backend == "edge_list"


def test_pickled_subclasses_give_their_outputs_on_pygs_code_too(layers_2):
    for name, call in layers_2["calls"].items():
        for layer in call["model"].modules():
            if hasattr(layer, "road"):
                layer.backend = "auto"
                layer.register_message_forward_hook(lambda *_: None)
        assert_close(call["model"](*call["inputs"]), call["output"], msg=name)


def test_pickled_lazy_subclasses_still_take_their_width(layers_2):
    shapes = [
        layer(layers_2["x"], layers_2["edge_index"]).shape for layer in layers_2["lazy"].values()
    ]
    assert shapes == [(12, 3)] * 3


@pytest.fixture
def layers_3():
    """Recorded layers, dropout modules and the other accelerated kinds. Most had run already."""
    return torch.load(HERE / "layers-3.pt", weights_only=False)["calls"]


def served_layers(model):
    return [each for each in model.modules() if hasattr(each, "backend")]


def test_pickled_recorded_layers_give_their_outputs_and_still_reach_a_back_end(layers_3):
    assert len(layers_3) == 30
    for name, call in layers_3.items():
        model, layers = call["model"], served_layers(call["model"])
        if call["has_run"]:
            roads = [each.road.name for each in model.modules() if hasattr(each, "road")]
            assert roads == call["roads"], name
        out = model(*call["inputs"])
        assert_close(out, call["output"], msg=name)
        if parameters := list(model.parameters()):
            torch.autograd.grad(out.sum(), parameters, allow_unused=True)
        for layer in layers:  # `auto` may leave so small a graph to PyG
            layer.backend, layer.road = "fused_cpu", None
        assert_close(model(*call["inputs"]), call["output"], msg=name)
        assert [layer.road.name for layer in layers] == ["fused_cpu"] * len(layers), name


def test_pickled_recorded_layers_give_their_outputs_on_pygs_code_too(layers_3):
    for name, call in layers_3.items():
        for layer in served_layers(call["model"]):
            layer.backend = "auto"
            layer.register_message_forward_hook(lambda *_: None)
        assert_close(call["model"](*call["inputs"]), call["output"], msg=name)


@pytest.mark.parametrize("name", ["Dropout", "MLP", "GIN with dropout", "GAT with dropout"])
def test_pickled_dropout_still_drops_in_training(layers_3, name):
    model, inputs = layers_3[name]["model"].train(), layers_3[name]["inputs"]
    assert not torch.equal(model(*inputs), model(*inputs))


@pytest.mark.filterwarnings("error")
def test_a_pickled_cache_of_pygs_keeps_its_first_graph(layers_3):
    x, edge_index, weight = layers_3["GCNConv cached"]["inputs"]
    for call in (layers_3["GCNConv cached"], layers_3["APPNP cached"]):
        assert_close(call["model"](x, edge_index.flip(0), weight), call["output"])
    ours = layers_3["our GCNConv cached"]["model"]
    ours(x, edge_index, weight)
    with pytest.warns(UserWarning, match="cached=True"):
        ours(x, edge_index.flip(0), weight)
