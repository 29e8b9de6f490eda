import copy
import inspect
import pickle

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch.testing import assert_close

import gnn_impls
from gnn_impls import GATConv, GCNConv, Graph, set_backend

pytestmark = pytest.mark.usefixtures("asserted_road")
EDGES = torch.tensor([[0, 0, 1, 3, 4, 2, 2], [1, 2, 2, 0, 2, 2, 4]])
LOOPLESS = EDGES[:, EDGES[0] != EDGES[1]]
SHAPES = {"GCNConv": (7,), "GATConv": (5, 3), "GATv2Conv": (5, 3), "SAGEConv": (7,)}


@pytest.fixture(params=list(SHAPES))
def kind(request):
    return request.param


def build(package, kind, in_channels=6, **options):
    torch.manual_seed(1)
    return getattr(package, kind)(in_channels, *SHAPES[kind], **options)


def test_arguments_and_defaults_are_pygs(kind):
    def positional(cls):
        parameters = inspect.signature(cls).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]

    assert positional(getattr(gnn_impls, kind)) == positional(getattr(pyg, kind))


@pytest.mark.parametrize("in_channels", [6, -1])
def test_a_pyg_training_script_gives_the_same_weights(kind, in_channels):
    x, states = torch.randn(5, 6), []
    for package in (pyg, gnn_impls):
        layer = build(package, kind, in_channels)
        optimiser = torch.optim.SGD(layer.parameters(), lr=0.1)
        for _ in range(3):
            optimiser.zero_grad()
            F.relu_(layer(x, EDGES)).sum().backward()
            optimiser.step()
        states.append(layer.state_dict())
    assert_close(*states)


def test_a_lazy_layer_loads_a_pyg_checkpoint():
    theirs, ours = build(pyg, "GATConv", residual=True), GATConv(-1, 5, 3, residual=True)
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(5, 6)
    assert_close(ours(x, EDGES), theirs(x, EDGES))


def test_reset_parameters_draws_what_pyg_draws(kind):
    layers = [build(package, kind) for package in (pyg, gnn_impls)]
    for layer in layers:
        torch.manual_seed(5)
        next(layer.parameters()).data += 1
        layer.reset_parameters()
    assert_close(*(layer.state_dict() for layer in layers))


def test_improved_without_weights_warns_and_follows_pyg():
    x = torch.randn(5, 6)
    with pytest.warns(UserWarning, match="no effect"):
        out = build(gnn_impls, "GCNConv", improved=True)(x, EDGES)
    assert_close(out, build(pyg, "GCNConv", improved=True)(x, EDGES))


def test_attention_weights_are_pygs(backend):
    x = torch.randn(5, 6)
    ours = build(gnn_impls, "GATConv", backend=backend)(x, EDGES, return_attention_weights=True)
    assert_close(ours, build(pyg, "GATConv")(x, EDGES, return_attention_weights=True))


@pytest.mark.parametrize("form", ["coo", "csr", "SparseTensor"])
def test_adj_t_is_read_as_its_edge_list(kind, form):
    adj_t = torch.zeros(5, 5).index_put((LOOPLESS[1], LOOPLESS[0]), torch.rand(6) + 1)
    if form == "SparseTensor":
        adj_t = pytest.importorskip("torch_sparse").SparseTensor.from_dense(adj_t)
    else:
        adj_t = adj_t.to_sparse() if form == "coo" else adj_t.to_sparse_csr()
    x = torch.randn(5, 6)
    assert_close(build(gnn_impls, kind)(x, adj_t), build(pyg, kind)(x, adj_t))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: GCNConv((3, 4), 3), "bipartite"),
        (lambda: GATConv(3, 3, dropout=1.5), "dropout"),
        (lambda: GATConv(3, 3, heads=0), "heads"),
        (lambda: GCNConv(3, 3, normalize="sym"), "normalize"),
        (lambda: GCNConv(3, 3, backend="cuda"), "unknown back end"),
        pytest.param(
            lambda: GATConv(3, 3)(torch.ones(5, 3), EDGES, size=(5, 4)),
            "size",
            marks=pytest.mark.on_pygs_road,
        ),
        (lambda: GATConv(3, 3)((torch.ones(5, 3), torch.ones(2, 3)), EDGES), "2 targets"),
        (lambda: torch.jit.script(GCNConv(3, 3)), "torch.jit.script cannot"),
        (lambda: GCNConv(3, 3)(torch.ones(5, 4), EDGES), "4 features"),
        (lambda: GCNConv(3, 3)(torch.ones(3), EDGES), "shape"),
        (lambda: GCNConv(3, 3)(torch.ones(4, 3), EDGES), "out of range"),
        (lambda: GCNConv(3, 3)(torch.ones(6, 3), Graph.from_edge_index(EDGES)), "5 nodes"),
        (lambda: GCNConv(3, 3)(torch.ones(5, 3).double(), EDGES), "dtype"),
        (lambda: GCNConv(3, 3)(torch.ones(5, 3, device="meta"), EDGES), "device"),
        (lambda: GCNConv(3, 3)(torch.ones(5, 3), torch.eye(5)), "from_dense"),
        (lambda: set_backend(torch.nn.Linear(1, 1), "coo"), "no gnn_impls layer"),
    ],
)
def test_what_is_not_supported_says_so(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_an_unknown_argument_is_refused():
    with pytest.raises(TypeError, match="head"):
        GCNConv(3, 3, head=2)


def test_copies_and_pickles_work_after_a_call(kind, backend):
    layer, x = build(gnn_impls, kind, backend=backend), torch.randn(5, 6)
    graph = Graph.from_edge_index(EDGES)
    out = layer(x, graph)
    for twin, twin_graph in (
        copy.deepcopy((layer, graph)),
        pickle.loads(pickle.dumps((layer, graph))),
    ):
        assert_close(twin(x, twin_graph), out)


def test_a_graph_first_used_in_inference_mode_still_trains(kind, backend):
    layer, x = build(gnn_impls, kind, backend=backend), torch.randn(5, 6)
    with torch.inference_mode():
        graph = Graph.from_dense(torch.rand(5, 5))
        expected = layer(x, graph)
    out = layer(x, graph)
    assert_close(out, expected.clone())
    out.relu_().sum().backward()
    assert all(each.grad.abs().sum() > 0 for each in layer.parameters() if each.dim() == 2)


def test_autocast_accumulates_in_float32(kind, backend):
    layer, x = build(gnn_impls, kind, backend=backend), torch.randn(5, 6)
    with torch.autocast("cpu", torch.bfloat16):
        out = layer(x, EDGES)
    assert_close(out.float(), layer(x, EDGES), atol=0.03, rtol=0)
    out.sum().backward()
    assert {each.grad.dtype for each in layer.parameters()} == {torch.float32}


def test_a_second_derivative_is_pygs(kind, backend):
    def second(layer):
        x = torch.linspace(-1, 1, 30, dtype=torch.float64).view(5, 6).requires_grad_()
        weights = (torch.linspace(1, 2, 7).double().requires_grad_(),) * (kind == "GCNConv")
        inputs = [x, *weights, next(p for p in layer.double().parameters() if p.dim() == 2)]
        first = torch.autograd.grad(layer(x, EDGES, *weights).sum(), inputs, create_graph=True)
        return torch.autograd.grad(sum(grad.square().sum() for grad in first), inputs)

    expected = second(build(pyg, kind))
    try:
        actual = second(build(gnn_impls, kind, backend=backend))
    except RuntimeError as error:
        assert "second derivative" in str(error)
        assert backend == "torch_sparse"
    else:
        assert_close(actual, expected)
