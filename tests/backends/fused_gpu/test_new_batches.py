"""What a layer costs a card's host on a new mini-batch, counted on the CPU."""

from collections import Counter

import pytest
import torch
import torch_geometric.nn as pyg

import gnn_impls
from gnn_impls.backends import auto, get_backend
from gnn_impls.backends.fused_gpu import schedule

NODES, EDGES, WIDTH = 600, 1300, 64  # about 32 molecules
# On a card, each of these reads a value or a size back, and so waits for all earlier work.
WAITS = {"_local_scalar_dense", "nonzero", "equal", "bincount", "repeat_interleave", "_unique2"}
every_layer = pytest.mark.parametrize("name", ["GCNConv", "GATConv", "GATv2Conv", "SAGEConv"])


@pytest.fixture
def on_a_card(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(auto, "WALKED_VALUES", 0)


def counts(layer, training):
    """The torch calls and the waits of one call on a new graph."""

    def call():
        with torch.set_grad_enabled(training):
            out = layer(x, edge_indices.pop())
        if training:
            torch.autograd.grad(out, list(layer.parameters()), out)

    def waits(event):
        return event.name.removeprefix("aten::") in WAITS or any(map(waits, event.cpu_children))

    def is_nested(event):
        return bool(above := event.cpu_parent) and ("aten::" in above.name or is_nested(above))

    x, edge_indices = torch.randn(NODES, WIDTH), list(torch.randint(NODES, (2, 2, EDGES)))
    call()
    # The profiler, since a layer under a dispatch mode takes another road.
    with torch.profiler.profile() as profile:
        call()
    calls = [each for each in profile.events() if "aten::" in each.name and not is_nested(each)]
    return Counter(calls=len(calls), waits=sum(map(waits, calls)))


@every_layer
@pytest.mark.parametrize("training", [False, True])
def test_auto_makes_no_more_calls_and_waits_than_pyg(on_a_card, name, training):
    ours, theirs = (
        counts(getattr(each, name)(WIDTH, WIDTH), training) for each in (gnn_impls, pyg)
    )
    assert ours <= theirs
    assert theirs["waits"] == (name != "SAGEConv")  # for its self-loops


@every_layer
def test_the_kernels_would_make_more_which_is_why_auto_avoids_them(no_launches, name):
    fused = counts(getattr(gnn_impls, name)(WIDTH, WIDTH, backend="fused_gpu"), False)
    theirs = counts(getattr(pyg, name)(WIDTH, WIDTH), False)
    assert fused["calls"] > theirs["calls"] and fused["waits"] > theirs["waits"]


@every_layer
def test_a_large_batch_or_a_graph_gets_a_back_end(on_a_card, monkeypatch, name):
    layer, x = getattr(gnn_impls, name)(WIDTH, WIDTH), torch.randn(NODES, WIDTH)
    edge_index = torch.randint(NODES, (2, EDGES))
    monkeypatch.setattr(auto, "choose", lambda *_: get_backend("csr"))

    def road(graph):
        layer(x, graph)
        return layer.road.name

    assert road(edge_index) == "pyg"
    assert road(gnn_impls.Graph.from_edge_index(edge_index, NODES)) == "csr"
    monkeypatch.setattr(schedule, "FEWEST_MESSAGE_NUMBERS", EDGES * WIDTH)
    assert road(edge_index) == "csr"


@pytest.mark.parametrize(
    "make", [lambda: pyg.APPNP(2, 0.1), pyg.LGConv, lambda: pyg.TAGConv(WIDTH, WIDTH)]
)
def test_a_layer_that_normalises_waits_no_more_than_pygs(on_a_card, make):
    ours = gnn_impls.accelerate(make())
    assert counts(ours, False)["waits"] <= counts(make(), False)["waits"]
    assert ours.road.name == "pyg"


def test_a_cached_gcn_neither_waits_nor_goes_stale(on_a_card):
    layer, x = gnn_impls.GCNConv(WIDTH, WIDTH, cached=True), torch.randn(NODES, WIDTH)
    edge_index, fresh = torch.randint(NODES, (2, EDGES)), pyg.GCNConv(WIDTH, WIDTH)
    fresh.load_state_dict(layer.state_dict())
    layer(x, edge_index)
    with torch.profiler.profile() as profile:
        layer(x, edge_index)
    assert layer.road.name == "pyg"
    assert not WAITS & {event.name.removeprefix("aten::") for event in profile.events()}
    edge_index[1] = 0
    with pytest.warns(UserWarning, match="another graph"):
        torch.testing.assert_close(layer(x, edge_index), fresh(x, edge_index))
