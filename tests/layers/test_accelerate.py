import copy
import pickle
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.testing import assert_close
from torch_geometric.explain import DummyExplainer

from gnn_impls import Graph, accelerate, set_backend
from tests.layers.both_imports import (
    EDGES,
    LAYERS,
    NODES,
    Model,
    assert_same,
    inputs,
    needs_to_hetero,
    with_gradients,
)
from tests.layers.test_either_road import explainer, weighted_adj_t

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta state|Converting sparse|invariant)")

ARGUMENTS = {
    "GraphConv": (6, 7, "mean"),
    "APPNP": (3, 0.1),
    "SGConv": (6, 7, 2),
    "SSGConv": (6, 7, 0.1, 2),
    "TAGConv": (6, 7),
    "GCN2Conv": (6, 0.1),
    "LGConv": (),
    "ARMAConv": (6, 7, 2, 2),
    "MixHopConv": (6, 7),
    "ChebConv": (6, 7, 3),
    "ClusterGCNConv": (6, 7),
    "GatedGraphConv": (7, 2),
    "SimpleConv": (),
}
UNWEIGHTED = ("ClusterGCNConv", "GATConv", "GATv2Conv", "SAGEConv", "GINConv")
KINDS = [*LAYERS, *ARGUMENTS]


def build(kind):
    return LAYERS[kind](pyg) if kind in LAYERS else getattr(pyg, kind)(*ARGUMENTS[kind])


def call(layer, x, *graph):
    return layer(x, x, *graph) if isinstance(layer, pyg.GCN2Conv) else layer(x, *graph)


def assert_unchanged(program, on_pyg=False):
    """`program` gives the same with `accelerate` as without, and did use what that changed."""
    results = []

    def change(model):
        results.append(accelerate(model))
        return model

    assert_same(program, (change, lambda model: model))
    (model,) = results
    assert roads(model) == {"pyg"} if on_pyg else is_fast(model)


def roads(model):
    return {layer.road.name for layer in model.modules() if getattr(layer, "road", None)}


def is_fast(model):
    """Whether every layer's last call ran on a back end."""
    layers = [each for each in model.modules() if isinstance(each, pyg.MessagePassing)]
    found = [getattr(layer, "road", None) for layer in layers]
    return bool(found) and all(road and road.name != "pyg" for road in found)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["edge_index", "weights", "learned", "csr", "SparseTensor"])
@pytest.mark.usefixtures("any_size")
def test_a_layer_keeps_its_numbers_and_leaves_pygs_road(kind, form):
    def program(change):
        layer, (x, edges) = change(build(kind)), inputs()
        weight = (torch.rand(EDGES) + 0.5).requires_grad_(form == "learned")
        graph = (edges,) if form == "edge_index" or kind in UNWEIGHTED else (edges, weight)
        if form in ("csr", "SparseTensor") and kind not in ("ChebConv", "ARMAConv"):
            matrix = torch.zeros(NODES, NODES).index_put(tuple(edges), weight)
            graph = (matrix.to_sparse_csr(),)
            if form == "SparseTensor":
                graph = (pytest.importorskip("torch_sparse").SparseTensor.from_dense(matrix),)
        out = call(layer, x, *graph)
        return with_gradients(out, layer, x, weight)

    assert_unchanged(program)


def test_a_coo_matrix_with_repeated_entries():
    def program(change):
        layer, (x, edges) = change(build("GATConv")), inputs()
        return with_gradients(layer(x, weighted_adj_t(edges)), layer, x)

    assert_unchanged(program, on_pyg=True)


@pytest.mark.parametrize("bias", [False, True])
def test_autocast_gives_pygs_dtype(bias):
    layer, arguments = pyg.GCNConv(6, 7, normalize=False, bias=bias), inputs()
    with torch.autocast("cpu", torch.bfloat16):
        expected = layer(*arguments).dtype
        assert accelerate(layer)(*arguments).dtype == expected
    assert is_fast(layer)


def test_pygs_cache_goes_stale_as_in_pyg():
    def program(change):
        layer = change(pyg.GCNConv(6, 7, cached=True))
        return layer(*inputs()), layer(*inputs())

    assert_unchanged(program)


@pytest.mark.parametrize("name", ["GraphSAGE", "GCN", "GAT", "GIN"])
def test_pygs_own_models_with_trimmed_layers(name):
    def program(change):
        model, x = change(getattr(pyg, name)(-1, 7, 2, 5)), inputs(9)[0]
        edges = torch.tensor([[2, 3, 4, 5, 6, 7, 8], [0, 1, 1, 2, 3, 3, 4]])
        hops = {"num_sampled_nodes_per_hop": [2, 3, 4], "num_sampled_edges_per_hop": [3, 4]}
        out = model(x, edges, **hops)
        return with_gradients(out, model, x)

    assert_unchanged(program)


@needs_to_hetero
@pytest.mark.parametrize("early", [False, True])
def test_to_hetero(early):
    def program(change):
        types = [("a", "to", "b"), ("b", "to", "a")]
        model = pyg.GraphSAGE(-1, 7, 2)
        model = pyg.to_hetero(change(model) if early else model, (["a", "b"], types))
        model = model if early else change(model)
        x = {"a": torch.randn(9, 6), "b": torch.randn(12, 4)}
        out = model(x, {each: torch.randint(9, (2, 20)) for each in types})
        assert is_fast(model) == (change is accelerate)
        return out

    assert_same(program, (accelerate, lambda model: model))  # to_hetero copies the layers


@pytest.mark.parametrize("kind", ["GCNConv", "TAGConv"])
def test_an_explainer_before_and_after(kind):
    def program(change):
        model, arguments = Model(build(kind)), inputs()
        masked = [*arguments, None, torch.rand(EDGES)]
        explainer(model, DummyExplainer()).get_masked_prediction(*masked)
        out = explainer(change(model), DummyExplainer()).get_masked_prediction(*masked)
        return out, model(*arguments)

    assert_unchanged(program)


@pytest.mark.parametrize("kind", KINDS)
def test_copies_pickles_and_a_second_call(kind):
    layer, arguments = build(kind), inputs()
    parameters, keys = list(layer.parameters()), list(layer.state_dict())
    expected, text = call(layer, *arguments), repr(layer)
    assert accelerate(accelerate(layer)) is layer
    assert (repr(layer), list(layer.state_dict())) == (text, keys)
    assert all(a is b for a, b in zip(parameters, layer.parameters(), strict=True))
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert_close(call(set_backend(twin, "csr"), *arguments), expected)
        assert roads(twin) == {"csr"}


def test_it_says_what_it_left_and_why(capsys):
    class Mine(pyg.GCNConv):
        pass

    deep = pyg.EdgeConv(pyg.MLP([12, 7, 7], norm=None))
    layers = [pyg.SAGEConv(6, 7, "max"), Mine(6, 7), pyg.SAGEConv(6, 7, "std"), deep]
    kinds = list(map(type, layers))
    model = accelerate(nn.ModuleList(layers), "csr", verbose=True)
    assert capsys.readouterr().out.splitlines() == [
        "0 (SAGEConv): accelerated",
        "1 (Mine): accelerated",
        "2 (SAGEConv): left alone, since aggr is 'std'",
        "3 (EdgeConv): left alone, since its message runs a network on each edge",
    ]
    assert list(map(type, layers))[2:] == kinds[2:]
    with pytest.warns(UserWarning, match="back end 'csr' cannot serve"):
        for layer in model:
            layer(*inputs())
    assert [layer.road for layer in model] == [
        ("pyg", "csr cannot run: it has no aggregation of an elementwise message"),
        ("csr", ""),
        ("pyg", "aggr is 'std'"),
        ("pyg", "its message runs a network on each edge"),
    ]


@pytest.mark.filterwarnings("error:back end .* cannot serve")
def test_a_named_back_end_never_falls_back_silently():
    layer = accelerate(pyg.APPNP(2, 0.1), "csr")
    layer(*inputs())
    layer.register_message_forward_hook(lambda *_: None)
    with pytest.raises(UserWarning, match="since the layer has a message-passing hook"):
        layer(*inputs())
    set_backend(layer, "auto")(*inputs())
    assert layer.road.name == "pyg"


@pytest.mark.parametrize("model", [nn.Linear(1, 1), pyg.AGNNConv(), pyg.GENConv(6, 7)])
def test_it_warns_if_it_served_no_layer(model):
    with pytest.warns(UserWarning, match="accelerate served no layer"):
        accelerate(model)


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match=r"torch\.nn\.Module"):
        accelerate(SimpleNamespace())
    with pytest.raises(ValueError, match="unknown back end"):
        accelerate(nn.Linear(1, 1), "quick")
    with pytest.raises(ValueError, match="not a Graph"):
        accelerate(pyg.LGConv())(torch.ones(3, 2), Graph.complete(3))


RANK = """
import datetime, sys, torch, torch.distributed as dist, torch_geometric.nn as pyg, gnn_impls
rank, folder = int(sys.argv[1]), sys.argv[2]
patience = datetime.timedelta(minutes=10)
dist.init_process_group("gloo", f"file://{folder}/meeting", patience, world_size=2, rank=rank)
model, batches = torch.load(f"{folder}/given.pt", weights_only=False)
shared = torch.nn.parallel.DistributedDataParallel(model)
for _ in range(2):
    shared.zero_grad()
    shared(*batches[rank]).square().sum().backward()
assert model.convs[0].road.name != "pyg"
torch.save([each.grad for each in model.parameters()], f"{folder}/{rank}.pt")
dist.destroy_process_group()
"""


def test_two_processes_average_their_gradients(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    model, batches = pyg.GraphSAGE(6, 7, 2), [inputs(), inputs()]
    torch.save((accelerate(copy.deepcopy(model)), batches), tmp_path / "given.pt")
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, str(n), tmp_path]) for n in range(2)]
    assert [rank.wait() for rank in ranks] == [0, 0]
    loss = sum(model(*batch).square().sum() for batch in batches) / 2
    expected = list(torch.autograd.grad(loss, list(model.parameters())))
    for rank in range(2):
        assert_close(torch.load(tmp_path / f"{rank}.pt"), expected, rtol=1e-4, atol=1e-4)


def test_verbose_says_where_pygs_code_will_run_and_what_ran(capsys):
    model = nn.ModuleList([pyg.GCNConv(6, 7), pyg.GATv2Conv(6, 7, edge_dim=2)])
    accelerate(model, verbose=True)
    before = capsys.readouterr().out.splitlines()
    x, edge_index = inputs()
    model[0](x, edge_index)
    model[1](x, edge_index, x.new_ones(edge_index.shape[1], 2))
    accelerate(model, verbose=True)
    why = f"PyG's code, since {model[1].road.reason}"
    assert [*before, *capsys.readouterr().out.splitlines()] == [
        "0 (GCNConv): accelerated",
        f"1 (GATv2Conv): accelerated, but its calls will run {why}",
        "0 (GCNConv): accelerated already. Its last call ran on fused_cpu",
        f"1 (GATv2Conv): accelerated already. Its last call ran {why}",
    ]
