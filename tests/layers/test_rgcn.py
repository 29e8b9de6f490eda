"""`RGCNConv` after `accelerate`. The differential test runs it in many more programs."""

import copy

import pytest
import torch
import torch_geometric
import torch_geometric.nn as pyg
from torch.testing import assert_close

from gnn_impls import Graph, accelerate
from gnn_impls.graph import relations
from tests.backends.fused_cpu.test_cost import allocations
from tests.layers.both_imports import EDGES, NODES, inputs, with_gradients

FORMS = {"plain": {}, "bases": {"num_bases": 2}, "blocks": {"num_blocks": 2}}


@pytest.fixture(params=["walked", "prepared"])
def way(request, monkeypatch):
    """By default, only a large graph is prepared."""
    if request.param == "prepared":
        monkeypatch.setattr("gnn_impls.layers.rgcn.WALKED_VALUES", 0)


def types(count=3, edges=EDGES):
    return torch.randint(count, (edges,))


def agree(layer, x, *graph, ours=None, backend="auto"):
    """Compares the output and all gradients with PyG's, and gives the road."""
    ours = accelerate(copy.deepcopy(layer), backend) if ours is None else ours
    leaves = [each for each in (x if isinstance(x, tuple) else (x,)) if each is not None]
    results = [with_gradients(conv(x, *graph), conv, *leaves) for conv in (ours, layer)]
    assert_close(*results, rtol=1e-4, atol=1e-4)
    return ours.road


@pytest.mark.parametrize("form", FORMS)
def test_each_back_end(form, backend):
    x, edges = inputs()
    layer = pyg.RGCNConv(6, 4, 4, **FORMS[form])
    assert agree(layer, x, edges, types(), backend=backend).name == backend


@pytest.mark.parametrize("aggr", ["mean", "sum"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("count", [0, 9000])
def test_bipartite_input_with_no_edge_or_with_many(form, aggr, count, way):
    layer = pyg.RGCNConv((6, 3), 4, 3, aggr=aggr, **FORMS[form])
    x = torch.randn(900, 6, requires_grad=True), torch.randn(2000, 3, requires_grad=True)
    edges = torch.stack([torch.randint(900, (count,)), torch.randint(2000, (count,))])
    assert agree(layer, x, edges, types(edges=count)).name != "pyg"


@pytest.mark.parametrize("aggr", ["mean", "sum"])
@pytest.mark.parametrize(("count", "bases"), [(3, None), (3, 9), (50, 2)])
@pytest.mark.parametrize("ids", ["none", "some", "two sides"])
def test_featureless_input(ids, count, bases, aggr):
    layer, some = pyg.RGCNConv(NODES, 4, count, bases, aggr=aggr), types(NODES, NODES) - 3
    x = {"none": None, "some": some, "two sides": (None, torch.cat([some, some]))}[ids]
    assert agree(layer, x, inputs()[1], types(count)).name != "pyg"


@pytest.mark.parametrize("way", ["prepared"], indirect=True)
def test_the_rows_are_kept_until_an_edge_or_a_type_changes(way, monkeypatch):
    made, make = [], relations.Relations
    monkeypatch.setattr(relations, "Relations", lambda *each: made.append(1) or make(*each))
    (x, edges), kinds, layer = inputs(), types(), pyg.RGCNConv(6, 4, 4)
    for given in (kinds, kinds, kinds.clone()):
        agree(layer, x, edges, given)
    assert len(made) == 1
    kinds.numpy()[5] = 3
    agree(layer, x, edges, kinds)
    edges.numpy()[1, 5] = (edges[1, 5] + 1) % NODES
    agree(layer, x, edges, kinds)
    assert len(made) == 3


def test_a_graph_with_other_types():
    (x, edges), layer = inputs(), pyg.RGCNConv(6, 4, 3)
    ours, graph = accelerate(copy.deepcopy(layer)), Graph.from_edge_index(edges, NODES)
    for kinds in (types(), types()):
        assert_close(ours(x, graph, kinds.int()), layer(x, edges, kinds))


@pytest.mark.parametrize("has_features", [True, False])
def test_hundreds_of_relations_take_no_row_for_every_pair(has_features):
    nodes, count, (x, edges) = 2000, 400, inputs(2000, 6000)
    layer, kinds = (
        accelerate(pyg.RGCNConv(6 if has_features else nodes, 6, count, 2)),
        types(count, 6000),
    )
    peak, _ = allocations(lambda: layer(x if has_features else None, edges, kinds).sum().backward())
    assert peak < count * x.nbytes / 5


@pytest.mark.parametrize("has_gradients", [False, True])
@pytest.mark.parametrize("has_features", [False, True])
def test_it_takes_no_more_memory_than_pyg(has_features, has_gradients, way):
    layer, edges = pyg.RGCNConv(16 if has_features else 3000, 16, 12), inputs(3000, 20_000)[1]
    given = (
        torch.randn(3000, 16).requires_grad_() if has_features else None,
        edges,
        types(12, 20_000),
    )
    ours = accelerate(copy.deepcopy(layer))
    assert agree(layer, *given, ours=ours).name == "fused_cpu"

    def call(conv):
        with torch.set_grad_enabled(has_gradients):
            out = conv(*given)
        return has_gradients and torch.autograd.grad(out.sum(), conv.weight)

    assert allocations(lambda: call(ours))[0] < 1.25 * allocations(lambda: call(layer))[0]


@pytest.mark.parametrize("odd", [-1, 3, 0.5])
def test_pyg_decides_what_becomes_of_a_type_that_names_no_relation(odd):
    kinds = torch.cat([types(edges=EDGES - 1), torch.tensor([odd])])
    assert "edge_type" in agree(pyg.RGCNConv(6, 4, 3, num_blocks=2), *inputs(), kinds).reason


@pytest.mark.parametrize("x", [torch.ones(NODES, 5), torch.ones(NODES, 6).double()])
def test_features_that_do_not_fit_raise_as_in_pyg(x):
    with pytest.raises(RuntimeError):
        accelerate(pyg.RGCNConv(6, 4, 3))(x, inputs()[1], types())


@pytest.mark.parametrize(("aggr", "picked"), [("mean", True), ("mean", False), ("sum", True)])
def test_pyg_libs_mean_over_all_relations_is_kept(aggr, picked, monkeypatch):
    class Ops:
        def segment_matmul(x, offsets, weights):
            parts = zip(x.split(offsets.diff().tolist()), weights, strict=True)
            return torch.cat([rows @ weight for rows, weight in parts])

    monkeypatch.setattr(torch_geometric.typing, "WITH_SEGMM", True)
    monkeypatch.setattr(pyg.conv.rgcn_conv, "pyg_lib", type("Lib", (), {"ops": Ops}))
    monkeypatch.setattr(
        torch_geometric.backend, "use_segment_matmul_heuristic", lambda *a, **k: picked
    )
    road = agree(pyg.RGCNConv(6, 4, 3, aggr=aggr), *inputs(), types())
    assert (road.name == "pyg") == (picked and aggr == "mean")


@pytest.mark.parametrize("how", ["autocast", "bfloat16"])
def test_the_result_has_pygs_dtype(how, way):
    (x, edges), kinds, layer = inputs(), types(), pyg.RGCNConv(6, 4, 3, num_bases=2)
    if how == "bfloat16":
        layer, x = layer.bfloat16(), x.bfloat16()
    ours = accelerate(copy.deepcopy(layer))
    with torch.autocast("cpu", enabled=how == "autocast"):
        assert_close(ours(x, edges, kinds), layer(x, edges, kinds), rtol=0.03, atol=0.05)
    assert ours.road.name != "pyg"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["auto", "csr"])
def test_compiled(name):
    (x, edges), layer = inputs(), pyg.RGCNConv(6, 4, 3)
    torch.compiler.reset()
    ours = torch.compile(accelerate(copy.deepcopy(layer), name), backend="aot_eager")
    for _ in range(2):
        agree(layer, x, edges, types(), ours=ours)
