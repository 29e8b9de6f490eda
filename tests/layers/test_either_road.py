"""Whatever PyG's layer accepts, ours accepts, with PyG's numbers."""

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.explain import AttentionExplainer, Explainer, GNNExplainer

import gnn_impls
from gnn_impls import GATConv, GCNConv, Graph
from gnn_impls.backends import BackendUnavailable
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

pytestmark = [
    pytest.mark.usefixtures("asserted_road"),
    pytest.mark.filterwarnings(
        "ignore::torch.jit.TracerWarning", "ignore:.*(beta state|deprecated)"
    ),
]
every_layer = pytest.mark.parametrize("kind", LAYERS)


def explainer(model, algorithm):
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    return Explainer(model, algorithm, "model", config, edge_mask_type="object")


@every_layer
@pytest.mark.on_pygs_road
def test_an_explainer_masks_the_edges(kind):
    def program(lib):
        model, (x, edges) = Model(LAYERS[kind](lib)), inputs()
        explain = explainer(model, GNNExplainer(epochs=2))
        masked = explain.get_masked_prediction(x, edges, None, torch.zeros(EDGES))
        mask = explain(x.detach(), edges, index=3).edge_mask
        after = model(x, edges)
        assert lib is pyg or model.conv.road.name != "pyg"
        return masked, mask, after

    assert_same(program)


@pytest.mark.on_pygs_road
def test_an_explainer_reaches_a_subclass_of_a_layer_in_use():
    parent, x, edges = GCNConv(6, 7, bias=False), *inputs()
    child = type("Child", (type(parent),), {})(6, 7, add_self_loops=False, bias=False)
    explain = explainer(Model(child), GNNExplainer())
    assert not explain.get_masked_prediction(x, edges, None, torch.zeros(EDGES)).any()


@pytest.mark.on_pygs_road
def test_the_attention_explainer():
    assert_same(
        lambda lib: (
            explainer(Model(lib.GATConv(6, 5)), AttentionExplainer())(*inputs(), index=2).edge_mask
        )
    )


@every_layer
@pytest.mark.parametrize("step", ["propagate", "message", "aggregate"])
@pytest.mark.on_pygs_road
def test_a_hook_is_called_and_the_layer_says_so(kind, step):
    def program(lib):
        layer, arguments = LAYERS[kind](lib), inputs()
        handle = getattr(layer, f"register_{step}_forward_hook")(lambda *given: 2 * given[-1])
        hooked = layer(*arguments)
        assert lib is pyg or layer.road == ("pyg", "the layer has a message-passing hook")
        handle.remove()
        return hooked, layer(*arguments)

    assert_same(program)


@pytest.mark.parametrize("method", ["message", "edge_update", "update", "propagate"])
@pytest.mark.on_pygs_road
def test_a_subclass_is_followed(method):
    def program(lib):
        class Changed(lib.GATConv):
            if method == "message":

                def message(self, x_j, alpha):
                    return 2 * super().message(x_j, alpha)

            elif method == "edge_update":

                def edge_update(self, alpha_j):
                    return alpha_j

            elif method == "update":

                def update(self, inputs):
                    return inputs.tanh()

            else:

                def propagate(self, *args, **kwargs):
                    return -super().propagate(*args, **kwargs)

        Changed.__name__ = f"{lib.__name__[:3]}_{method}"  # PyG keeps generated code by name
        return Changed(6, 5, 3)(*inputs())

    assert_same(program)


def test_a_subclass_that_changes_no_step_stays_fast():
    class Activated(GCNConv):
        def forward(self, x, edge_index):
            return super().forward(x, edge_index).relu()

    layer = Activated(6, 7)
    layer(*inputs(300))
    assert layer.road == ("fused_cpu", "")


def flipped(lib):
    layer = lib.GCNConv(6, 7)
    layer.flow = "target_to_source"
    return layer


def patched(lib):
    layer = lib.GCNConv(6, 7)
    layer.message = lambda x_j, edge_weight: x_j
    return layer


def unnormalised_later(lib):
    layer = lib.GCNConv(6, 7)
    layer.normalize = False
    return layer


def parametrized(lib):
    layer = lib.GCNConv(6, 7)
    nn.utils.parametrizations.spectral_norm(layer.lin)
    nn.init.normal_(layer.lin.parametrizations.weight.original)  # each read now moves the weight
    return layer


def one_bias(lib):
    layer = lib.GCNConv(6, 7)
    layer.bias = nn.Parameter(torch.ones(1))
    return layer


def hooked_lin(lib):
    layer = lib.GATConv(6, 5, 3, edge_dim=2)
    for lin in (layer.lin, layer.lin_edge):
        lin.register_forward_hook(lambda module, x, out: out.tanh())
    return layer


def weights(*shape):
    return torch.rand(EDGES, *shape) + 0.5


CALLS = {
    "flow set later": lambda lib, x, e: flipped(lib)(x, e),
    "normalize set later": lambda lib, x, e: unnormalised_later(lib)(x, e),
    "a parametrized weight": lambda lib, x, e: parametrized(lib)(x, e),
    "a patched method": lambda lib, x, e: patched(lib)(x, e),
    "a bias that broadcasts": lambda lib, x, e: one_bias(lib)(x, e),
    "hooked linear maps": lambda lib, x, e: hooked_lin(lib)(x, e, weights(2)),
    "mean": lambda lib, x, e: lib.GCNConv(6, 7, aggr="mean")(x, e),
    "max": lambda lib, x, e: lib.GATConv(6, 5, aggr="max")(x, e),
    "several aggregations": lambda lib, x, e: lib.SAGEConv(6, 7, ["max", "mean"])(x, e),
    "GIN's mean": lambda lib, x, e: lib.GINConv(nn.Identity(), aggr="mean")(x, e),
    "SAGE's options": lambda lib, x, e: lib.SAGEConv(6, 5, "sum", True, False, True)(x, e),
    "weights [E, 1]": lambda lib, x, e: lib.GCNConv(6, 7, normalize=False)(x, e, weights(1)),
    "integer weights": lambda lib, x, e: lib.GCNConv(6, 7, normalize=False)(
        x, e, (3 * weights()).long()
    ),
    "a negative degree": lambda lib, x, e: lib.GCNConv(6, 7)(x, e, weights() - 1.2),
    "a NaN weight": lambda lib, x, e: lib.GCNConv(6, 7)(x, e, (weights() - 0.55).log().abs()),
    "x [B, T, N, F]": lambda lib, x, e: lib.GCNConv(6, 7)(torch.randn(2, 2, *x.shape), e),
    "node_dim=1": lambda lib, x, e: lib.GCNConv(6, 7, node_dim=1)(torch.randn(2, *x.shape), e),
    "node_dim=0": lambda lib, x, e: lib.GINConv(nn.Identity(), node_dim=0)(x.view(-1, 2, 3), e),
    "integer features": lambda lib, x, e: lib.GINConv(nn.Identity())((9 * x).long(), e),
    "int16 edges": lambda lib, x, e: lib.GCNConv(6, 7)(x, e.short()),
    "an EdgeIndex with a size": lambda lib, x, e: lib.SAGEConv(6, 7)(
        (x, None), EdgeIndex(e % 9, sparse_size=(NODES, 9))
    ),
    "lazy with a residual": lambda lib, x, e: lib.GATConv(-1, 5, 3, residual=True)(x, e),
    "a lazy pair": lambda lib, x, e: lib.GATConv((-1, -1), 5, edge_dim=-1, residual=True)(
        x, e, weights(2)
    ),
    "lazy GATv2": lambda lib, x, e: lib.GATv2Conv(-1, 5, 3, False, residual=True)(x, e),
    "shared weights": lambda lib, x, e: lib.GATv2Conv(6, 5, 3, share_weights=True)(x, e),
    "unused edge features": lambda lib, x, e: lib.GATConv(6, 5, 3)(x, e, weights()),
    "GATv2's edge features": lambda lib, x, e: lib.GATv2Conv(6, 5, edge_dim=2)(x, e, weights(2)),
    "attention after dropout": lambda lib, x, e: lib.GATConv(6, 5, dropout=0.5)(
        x, e, return_attention_weights=True
    ),
    "lin.in_channels": lambda lib, x, e: lib.GCNConv(6, 7).lin.in_channels,
}


# fmt: off
ON_PYGS_ROAD = {
    "flow set later", "a patched method", "a bias that broadcasts", "hooked linear maps", "mean",
    "max", "several aggregations", "a negative degree", "a NaN weight", "node_dim=0",
    "integer features", "int16 edges", "an EdgeIndex with a size", "GATv2's edge features",
    "attention after dropout",
}
# fmt: on


@pytest.mark.parametrize("name", CALLS)
def test_an_unusual_call(name, request):
    if name in ON_PYGS_ROAD:
        request.applymarker(pytest.mark.on_pygs_road)
    assert_same(lambda lib: CALLS[name](lib, *inputs()))


@pytest.mark.parametrize("kind", ["GATConv", "GATv2Conv"])
@torch.no_grad()
def test_attention_weights_in_inference(kind):
    assert_same(lambda lib: LAYERS[kind](lib)(*inputs(), return_attention_weights=True))


@pytest.mark.parametrize("kind", ["GATConv", "GATv2Conv"])
def test_gradients_flow_through_the_returned_attention(kind):
    def program(lib):
        layer, (x, edges) = LAYERS[kind](lib), inputs()
        out, (_, alpha) = layer(x, edges, return_attention_weights=True)
        assert torch.equal(out, layer(x, edges))
        return with_gradients(out, layer, x, alpha)

    assert_same(program)


def test_attention_weights_with_edge_features():
    assert_same(
        lambda lib: lib.GATConv(6, 5, 3, edge_dim=2)(
            *inputs(), weights(2), return_attention_weights=True
        )
    )


def test_a_named_back_end_raises_and_says_why():
    with pytest.raises(BackendUnavailable, match=r"'csr' cannot serve.*aggr is 'max'"):
        GCNConv(6, 7, aggr="max", backend="csr")(*inputs())


def weighted_adj_t(edges):
    return torch.sparse_coo_tensor(edges.flip(0), weights(), (NODES, NODES), check_invariants=True)


@pytest.mark.parametrize(
    ("layer", "graph"),
    [
        (lambda: GCNConv(6, 7, cached=True), lambda e: e),
        (lambda: GCNConv(6, 7), lambda e: Graph.from_edge_index(e, NODES, weights())),
        (lambda: GCNConv(6, 7, normalize="row"), weighted_adj_t),
        (
            lambda: GCNConv(6, 7, normalize="row"),
            lambda e: Graph.from_edge_index(e, NODES, weights()),
        ),
        (lambda: GCNConv(6, 7, normalize=False, add_self_loops=True), lambda e: e),
        (lambda: GATConv(6, 5, 3), lambda e: Graph.from_edge_index(e, NODES)),
        (lambda: GATConv(6, 5, 3), weighted_adj_t),
        (lambda: GATConv(6, 5, 3), lambda e: Graph.from_dense(torch.rand(2, NODES, NODES) < 0.2)),
    ],
)
@pytest.mark.on_pygs_road
def test_our_own_rules_hold_on_pygs_road_too(layer, graph):
    layer, x = layer(), torch.randn(2, NODES, 6)
    for _ in range(2):
        given = graph(inputs()[1])
        expected = layer(x, given)
        with layer.register_propagate_forward_pre_hook(lambda *_: None):
            assert_close(layer(x, given), expected)
            assert layer.road.name == "pyg"


@needs_to_hetero
@pytest.mark.parametrize("kind", ["GCNConv", "GATConv", "SAGEConv"])
def test_to_hetero(kind):
    def program(lib):
        other = "user" if kind == "GCNConv" else "item"
        types = [("user", "follows", "user"), ("user", "likes", other)]
        x = {name: torch.randn(9, 6) for name in ("user", other)}
        edges = {each: torch.randint(9, (2, 20)) for each in types}
        options = {"add_self_loops": False} if kind == "GATConv" else {}
        return pyg.to_hetero(Model(LAYERS[kind](lib, **options)), (list(x), types))(x, edges)

    assert_same(program)


RECORDERS = {
    "jit.trace": lambda model, arguments: torch.jit.trace(model, arguments),
    "export": lambda model, arguments: torch.export.export(model, arguments).module(),
    "make_fx": lambda model, arguments: make_fx(model)(*arguments),
}


@pytest.mark.parametrize("kind", ["GCNConv", "GATConv"])
@pytest.mark.parametrize("record", RECORDERS)
def test_a_recording_follows_new_edges(kind, record, request):
    if record != "export":  # under which no road is noted
        request.applymarker(pytest.mark.on_pygs_road)

    def program(lib):
        model, (x, edges) = (
            Model(LAYERS[kind](lib, add_self_loops=record != "make_fx")).eval(),
            inputs(),
        )
        model(x, edges)
        return RECORDERS[record](model, (x, edges))(*inputs())

    assert_same(program)


@pytest.mark.parametrize("record", ["export", "make_fx"])
def test_a_named_back_end_is_recorded_as_one_op(record):
    model, new = Model(GCNConv(6, 7, backend="fused_cpu")), inputs()
    assert_close(RECORDERS[record](model, inputs())(*new), model(*new))


def test_a_named_back_end_refuses_to_freeze_a_graph():
    with pytest.raises(BackendUnavailable, match=r"jit\.trace"):
        torch.jit.trace(Model(GCNConv(6, 7, backend="edge_list")), inputs())


@every_layer
def test_unusual_gradients(kind):
    def program(lib):
        layer, (x, edges) = LAYERS[kind](lib), inputs()
        out = layer(x, edges)
        (grad,) = torch.autograd.grad(F.l1_loss(out, torch.zeros_like(out)), x, create_graph=True)
        second = with_gradients(grad.square() + 0 * x, layer, x)
        second = [torch.zeros(()) if each is None else each.sum() for each in second[1]]
        of_sign = torch.autograd.grad(layer(x, edges).sgn().sum(), x)
        rows = torch.autograd.functional.jacobian(lambda x: layer(x, edges)[0], x, vectorize=True)
        return second, of_sign, rows

    assert_same(program)


@pytest.mark.parametrize("kind", ["GATConv", "GATv2Conv"])
@pytest.mark.parametrize("backend", ["fused_cpu", "fused_gpu"], indirect=True)
def test_a_second_derivative_keeps_the_dropout_mask(kind, backend):
    layer, (x, edges) = LAYERS[kind](gnn_impls, dropout=0.5, backend=backend), inputs(9, 30)
    loss = layer(x, edges).square().sum()
    assert_close(torch.autograd.grad(loss, x, create_graph=True), torch.autograd.grad(loss, x))


@pytest.mark.on_pygs_road
def test_vmap_over_edge_weights():
    def program(lib):
        layer, (x, edges) = lib.GCNConv(6, 7, normalize=False), inputs()
        return torch.vmap(lambda weight: layer(x, edges, weight))(weights(3).T)

    assert_same(program)


@pytest.mark.on_pygs_road
def test_a_decomposed_transformer():
    assert_same(lambda lib: lib.TransformerConv(6, 2, decomposed_layers=2)(*inputs()))


@pytest.mark.parametrize("kind", ["GCNConv", "GATConv"])
def test_a_forward_mode_derivative_of_the_backward_pass_alone(kind):
    def program(lib):
        x, edges = inputs(1100, 2000)  # enough rows for our own linear map
        out = getattr(lib, kind)(6, 7)(x, edges)
        with forward_ad.dual_level():
            upstream = forward_ad.make_dual(torch.randn_like(out), torch.randn_like(out))
            return tuple(forward_ad.unpack_dual(*torch.autograd.grad(out, x, upstream)))

    assert_same(program)
