"""A small `edge_index` is walked as it came, and must give what a layout and PyG give."""

import copy
import sys
from functools import partial
from unittest import mock

import pytest
import torch
import torch_geometric.nn as pyg
from torch.testing import assert_close

import gnn_impls
from gnn_impls import GCNConv, SAGEConv, accelerate
from gnn_impls.backends import dispatch
from gnn_impls.layers import normalised
from tests.layers.both_imports import EDGES, NODES, assert_same, inputs, with_gradients

pytestmark = pytest.mark.usefixtures("asserted_road")


@pytest.fixture
def no_layout(monkeypatch):
    for layer in (GCNConv(6, 7), SAGEConv(6, 7)):  # their first calls compare both roads
        layer(*inputs())
    prepare = dispatch.prepare

    def only_when_named(graph, request):
        assert request.backend != "auto"
        return prepare(graph, request)

    monkeypatch.setattr(dispatch, "prepare", only_when_named)


@pytest.mark.parametrize("normalize", [True, False, "row", "col"])
@pytest.mark.parametrize("loops", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_walk_equals_a_layout(no_layout, normalize, loops, weighted):
    layer = GCNConv(6, 7, weighted and loops, add_self_loops=loops, normalize=normalize)
    torch.nn.init.normal_(layer.bias)
    x, edges = inputs()
    edges.clamp_(max=NODES - 2)[:, :3] = 0
    weight = torch.rand(EDGES).mul(torch.rand(EDGES) < 0.8) if weighted else None
    results = [
        with_gradients(layer(x, edges, weight), layer, x) for layer.backend in ("auto", "edge_list")
    ]
    assert_close(*results, rtol=1e-4, atol=1e-4)


FORMS = {
    "int32": torch.Tensor.int,
    "pairs": lambda edges: edges.T.contiguous().T,
    "a step": lambda edges: edges[:, ::2],
    "no edges": lambda edges: edges[:, :0],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("width", [1, 19, 200])
def test_any_form_and_width(no_layout, form, width):
    def program(lib):
        layer = lib.SAGEConv(width, 3).double()
        x = [torch.randn(width, count).double().T.requires_grad_() for count in (17, 9)]
        edges = FORMS[form](torch.stack([torch.randint(17, (40,)), torch.randint(9, (40,))]))
        return with_gradients(layer(tuple(x), edges.long() if lib is pyg else edges), layer, *x)

    assert_same(program)


@pytest.mark.parametrize("end", [0, 1])
@pytest.mark.parametrize("index", [-1, 17, 2**40])
def test_a_walk_checks_its_indices(end, index):
    edges = torch.randint(9, (2, 40))
    edges[end, -1] = 9 if (end, index) == (1, 17) else index
    with pytest.raises(IndexError, match=f"out of range for {['17 sources', '9 targets'][end]}"):
        SAGEConv(6, 7)((torch.randn(17, 6), torch.randn(9, 6)), edges)


def test_the_bits_do_not_depend_on_the_threads(no_layout, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    layer, x = accelerate(pyg.SimpleConv("mean")), torch.randn(900, 64, requires_grad=True)
    edges, results = torch.randint(900, (2, 4000)), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(with_gradients(layer(x, edges), layer, x))
    assert_close(*results, rtol=0, atol=0)


@pytest.mark.on_pygs_road
@pytest.mark.parametrize("is_learned", [False, True])
def test_a_tiny_call_that_would_need_a_layout_runs_pygs_code(is_learned):
    theirs = pyg.GCNConv(6, 7) if is_learned else pyg.SAGEConv(6, 7, "max")
    ours = accelerate(copy.deepcopy(theirs))
    for edges, road in ((EDGES, "pyg"), (10 * EDGES, "fused_cpu")):
        call = *inputs(200, edges), *[torch.rand(edges, requires_grad=True)] * is_learned
        with torch.set_grad_enabled(is_learned):
            assert_close(ours(*call), theirs(*call))
        assert ours.road.name == road


def test_a_batch_of_one_is_walked():
    theirs, (x, edge_index) = pyg.ARMAConv(6, 7), inputs(100, 400)  # its stack is a leading axis
    ours = accelerate(copy.deepcopy(theirs))
    with mock.patch.object(dispatch, "prepare", side_effect=AssertionError):
        outs = [layer(x.requires_grad_(), edge_index) for layer in (ours, theirs)]
    assert_close(*[(out, *torch.autograd.grad(out.sin().sum(), x)) for out in outs])
    assert ours.road.name == "fused_cpu"


@pytest.mark.parametrize(("hops", "is_kept"), [(1, False), (10, True)])
def test_normalised_edges_are_kept_only_if_the_hops_repay_sorting_them(hops, is_kept):
    theirs, call = pyg.APPNP(hops, 0.1), inputs(500, 5000)
    ours = accelerate(copy.deepcopy(theirs))
    with mock.patch.object(normalised, "gcn_norm", wraps=normalised.gcn_norm) as keeping:
        assert_close(ours(*call), theirs(*call))
    assert keeping.called == is_kept
    assert ours.road.name == "fused_cpu"


@pytest.mark.parametrize("kind", ["GCNConv", "GATConv", "SAGEConv"])
@torch.no_grad()
def test_a_warm_call_makes_few_python_calls(kind):
    layer, arguments, events = getattr(gnn_impls, kind)(6, 7), inputs(), []
    layer(*arguments)
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        layer(*arguments)
    finally:
        sys.setprofile(None)
    assert events.count("call") <= 70
