"""What a hand-written layer keeps of its arguments, and what may change behind its back."""

import contextlib
import copy
import gc
import weakref

import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import gnn_impls
from gnn_impls import GATConv, Graph, accelerate

pytestmark = pytest.mark.usefixtures("asserted_road")
LAYERS = {  # with the shape of an edge's values
    "GCN": (lambda: pyg.GCNConv(8, 8), ()),
    "plain GCN": (lambda: pyg.GCNConv(8, 8, normalize=False), ()),
    "GAT": (lambda: pyg.GATConv(8, 4, 2, edge_dim=2), (2,)),
    "GAT without loops": (lambda: pyg.GATConv(8, 4, 2, edge_dim=2, add_self_loops=False), (2,)),
    "GATv2": (lambda: pyg.GATv2Conv(8, 4, 2), None),
    "Transformer": (lambda: pyg.TransformerConv(8, 4, 2, edge_dim=2), (2,)),
    "SAGE": (lambda: pyg.SAGEConv(8, 8), None),
    "GIN": (lambda: pyg.GINConv(nn.Linear(8, 8)), None),
}
every_layer = pytest.mark.parametrize("kind", LAYERS)
every_road = pytest.mark.parametrize("backend", ["auto", "fused_cpu", "csr"])


def call_of(kind, is_learned):
    torch.manual_seed(0)
    shape = LAYERS[kind][1]
    call = [torch.randn(200, 8, requires_grad=True), torch.randint(200, (2, 800))]
    return (
        call if shape is None else [*call, (torch.rand(800, *shape) + 1).requires_grad_(is_learned)]
    )


@every_layer
@every_road
@pytest.mark.parametrize("is_learned", [False, True])
def test_no_call_keeps_an_argument(kind, backend, is_learned, request):
    layer = accelerate(LAYERS[kind][0](), backend)
    layer(*call_of(kind, is_learned)).sum().backward()  # compiling makes cycles of its own
    request.addfinalizer(gc.enable)
    gc.disable()
    call = call_of(kind, is_learned)
    layer(*call).sum().backward()
    with torch.no_grad():
        layer(*call)
    alive = [weakref.ref(each.untyped_storage()) for each in call]
    del call
    assert [each() for each in alive] == [None] * len(alive)


@every_layer
@every_road
@pytest.mark.parametrize("is_learned", [False, True])
def test_arguments_may_be_refilled_where_pyg_has_its_own_copies(kind, backend, is_learned):
    def gradients(layer):
        call = call_of(kind, is_learned)
        with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
            out = layer(*call)
        for each in call:
            each.detach().fill_(1)
        leaves = [each for each in (*call, *layer.parameters()) if each.requires_grad]
        return torch.autograd.grad(out.sin().sum(), leaves)

    theirs = LAYERS[kind][0]()
    ours = accelerate(copy.deepcopy(theirs), backend)
    assert_close(gradients(ours), gradients(theirs), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", ["GCN", "GAT"])
@pytest.mark.parametrize("is_learned", [False, True])
def test_a_layer_that_adds_loops_lets_its_edges_change_before_the_backward(kind, is_learned):
    def gradient(layer):
        x, *graph = call_of(kind, is_learned)
        out = layer(x, *graph)
        for each in graph:
            each.detach().numpy().fill(1)
        return torch.autograd.grad(out.sin().sum(), x)

    theirs = LAYERS[kind][0]()
    assert_close(
        gradient(accelerate(copy.deepcopy(theirs))), gradient(theirs), rtol=1e-4, atol=1e-4
    )


def test_what_pyg_does_not_keep_may_change_in_place():
    def gradient(layer):
        x, edges, features = call_of("GAT", False)
        layer.lin_edge.requires_grad_(False)
        out = layer(x.detach(), edges, features)
        features.zero_()
        layer.lin.weight.detach().zero_()
        return torch.autograd.grad(out.sin().sum(), [layer.att_edge, layer.lin.weight])

    theirs = LAYERS["GAT without loops"][0]()
    assert_close(
        gradient(accelerate(copy.deepcopy(theirs))), gradient(theirs), rtol=1e-4, atol=1e-4
    )


@every_layer
@pytest.mark.parametrize("backend", ["auto", "fused_cpu"])
def test_lazily_negated_features(kind, backend):
    theirs, (_, *graph) = LAYERS[kind][0](), call_of(kind, False)
    x = torch.randn(200, 8, dtype=torch.complex64).conj().imag.as_strided((200, 8), (8, 1))
    assert x.is_neg() and x.is_contiguous()
    ours = accelerate(copy.deepcopy(theirs), backend)
    assert_close(ours(x, *graph), theirs(x, *graph), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("counted", ["forward", "backward"])
def test_a_checkpoint_has_one_mask_with_a_flop_counter_around_either_pass(counted):
    def gradient(counted):
        (x, edges), layer = call_of("SAGE", False), GATConv(8, 4, 2, dropout=0.5)
        modes = dict.fromkeys(["forward", "backward"], contextlib.nullcontext())
        modes[counted] = FlopCounterMode(display=False)
        with modes["forward"]:
            out = checkpoint(layer, x, edges, use_reentrant=True)
        with modes["backward"]:
            out.sin().sum().backward()
        return x.grad

    assert_close(gradient(counted), gradient(None))


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_a_graph_follows_the_values_of_a_learned_matrix(form):
    layer, x = gnn_impls.GCNConv(8, 8), torch.randn(30, 8)
    index = torch.randint(30, (2, 90)).unique(dim=1)
    values = nn.Parameter(torch.rand(index.shape[1]) + 1)
    matrix = torch.sparse_coo_tensor(index, values, (30, 30), check_invariants=True)
    learned = values if form == "sparse" else nn.Parameter(matrix.detach().to_dense())
    graph = Graph.from_sparse(matrix) if form == "sparse" else Graph.from_dense(learned)
    layer(x, graph).square().sum().backward()
    torch.optim.Adam([learned], lr=0.5).step()
    now = values if form == "sparse" else learned[tuple(index)]
    assert_close(layer(x, graph), layer(x, index, now.detach()))


@pytest.mark.parametrize("form", ["dense", "sparse", "compiled"])
@pytest.mark.parametrize("kind", ["GCNConv", "GATConv"])
def test_a_new_entry_in_a_learned_matrix_is_refused(kind, form):
    layer, x = getattr(gnn_impls, kind)(8, 8), torch.randn(5, 8)
    matrix = nn.Parameter(torch.eye(5).to_sparse() if form == "sparse" else torch.eye(5))
    graph = Graph.from_sparse(matrix) if form == "sparse" else Graph.from_dense(matrix)
    if form == "compiled":
        torch.compiler.reset()
        layer = torch.compile(layer, backend="eager", fullgraph=True)
    layer(x, graph)
    with torch.no_grad():
        matrix += torch.ones(5, 5).to_sparse() if form == "sparse" else 1
    with pytest.raises((ValueError, RuntimeError), match="make the Graph again"):
        layer(x, graph)
