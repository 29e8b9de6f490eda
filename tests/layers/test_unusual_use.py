"""Uses that bypass a layer's constructor or torch's usual autograd: right, or a clear error."""

import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch_geometric import EdgeIndex

import gnn_impls
from gnn_impls import GATConv, GCNConv, Graph
from gnn_impls.backends.fused_cpu.jit.runtime import Work, launch

pytestmark = pytest.mark.usefixtures("asserted_road")
NODES = 300  # enough for `auto` to prefer a fused kernel
both_layers = pytest.mark.parametrize("kind", ["GCNConv", "GATConv"])


def twins(kind, backend="auto"):
    ours, theirs = getattr(gnn_impls, kind)(6, 7, backend=backend), getattr(pyg, kind)(6, 7)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def inputs(edges=900):
    return torch.randn(NODES, 6), torch.randint(NODES, (2, edges))


@both_layers
def test_a_long_pyg_edge_index_can_be_passed_again(kind):
    (ours, theirs), (x, edges) = twins(kind), inputs(40_000)
    for _ in range(2):
        assert_close(ours(x, EdgeIndex(edges)), theirs(x, edges))


def test_a_kernel_refuses_a_tensor_without_memory():
    edges = inputs()[1]
    with pytest.raises(ValueError, match="EdgeIndex"):
        launch(Work(0), (None, EdgeIndex(edges)))


@both_layers
@pytest.mark.parametrize(
    ("bias", "cause"),
    [(torch.ones(1), "bias must have shape"), (torch.ones(7, device="meta"), "bias is on meta")],
)
def test_a_replaced_bias_is_checked(kind, bias, cause):
    layer = twins(kind, "fused_cpu")[0]
    layer.bias = nn.Parameter(bias)
    with pytest.raises(ValueError, match=cause):
        layer(*inputs())


@pytest.mark.parametrize("name", ["att_src", "att_dst"])
def test_a_replaced_attention_vector_is_checked(name):
    with pytest.raises(ValueError, match=name):
        torch.func.functional_call(
            GATConv(6, 7, 2, backend="fused_cpu"), {name: torch.ones(1, 1, 7)}, inputs()
        )


@both_layers
def test_lin_can_be_replaced_but_must_keep_the_rows(kind):
    (ours, theirs), arguments = twins(kind), inputs()
    ours.lin = theirs.lin = nn.Linear(6, 7)
    assert_close(ours(*arguments), theirs(*arguments))
    ours.lin.register_forward_hook(lambda module, x, out: out[:2])
    with pytest.raises(ValueError, match="keep the rows"):
        ours(*arguments)


@both_layers
@pytest.mark.on_pygs_road
def test_auto_works_under_torch_func_and_afterwards(kind):
    def results(layer):
        gradient = torch.func.grad(lambda x: layer(x, edges).square().sum())(x)
        return gradient, layer(x, edges), torch.func.jvp(lambda x: layer(x, edges), (x,), (x,))

    x, edges = inputs(40_000)
    x = x.double()
    assert_close(*(results(layer.double()) for layer in twins(kind)))


@pytest.mark.parametrize("backend", ["fused_cpu", "fused_gpu"], indirect=True)
def test_a_fused_back_end_never_drops_a_tangent(backend):
    x, edges = inputs()
    with torch.no_grad(), forward_ad.dual_level(), pytest.raises(ValueError, match="forward-mode"):
        GCNConv(6, 7, backend=backend)(forward_ad.make_dual(x, x), edges)


@pytest.mark.on_pygs_road
def test_equal_weights_with_a_tangent_are_not_served_from_the_cache():
    def tangent(layer):
        layer(x, edges, weight)
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(weight, weight.flip(0))
            return forward_ad.unpack_dual(layer(x, edges, dual)).tangent

    (x, edges), weight = inputs(), torch.rand(900) + 1
    assert_close(*map(tangent, twins("GCNConv")))


@pytest.mark.parametrize("normalize", [True, "row", "col"])
def test_tiny_weights_normalise_like_large_ones(normalize):
    layer, (x, edges) = GCNConv(6, 7, normalize=normalize, add_self_loops=False), inputs()
    assert_close(layer(x, edges, torch.full((900,), 1e-41)), layer(x, edges))


def test_the_default_device_is_not_used():
    layer, (x, edges) = GATConv(6, 260, backend="fused_cpu"), inputs()
    x, graph = x.to_sparse(), Graph.from_edge_index(edges, NODES)
    with torch.no_grad():
        expected = layer(x, edges)
        with torch.device("meta"):
            out = layer(x, graph)
    assert_close(out, expected)
