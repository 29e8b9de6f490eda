"""What `TransformerConv` does otherwise than the other attention layers."""

import copy

import pytest
import torch
import torch_geometric.nn as pyg
from torch.testing import assert_close

from gnn_impls import TransformerConv, accelerate
from gnn_impls.backends import BackendUnavailable
from tests.layers.both_imports import EDGES, assert_same, inputs, on, with_gradients


@pytest.mark.parametrize("flag", [True, False, 1, None])
@pytest.mark.parametrize("name", ["auto", "csr"])
def test_any_bool_asks_for_the_attention_weights(flag, name):
    def program(lib):
        layer = on(name, lib.TransformerConv(6, 5, 3, beta=True, edge_dim=2))
        result = layer(*inputs(), torch.randn(EDGES, 2), flag)
        assert lib is pyg or layer.road.name != "pyg"
        return result

    assert_same(program)


def test_the_attention_weights_are_those_before_dropout():
    (x, edges), layer = inputs(), pyg.TransformerConv(6, 5, 3, dropout=0.5)
    ours = accelerate(copy.deepcopy(layer), "fused_cpu")
    assert_close(ours(x, edges, None, True)[1], layer(x, edges, None, True)[1])


def test_lazy_weights_are_drawn_in_pygs_order():
    assert_same(
        lambda lib: lib.TransformerConv(-1, 5, 3, edge_dim=-1)(*inputs(), torch.randn(EDGES, 2))
    )


def test_edge_attr_without_edge_dim_joins_only_the_values():
    assert_same(lambda lib: lib.TransformerConv(6, 5, 3)(*inputs(), torch.randn(EDGES, 3, 5)))


def test_edge_attr_with_too_few_rows_is_refused():
    with pytest.raises(RuntimeError):
        TransformerConv(6, 5, edge_dim=2)(*inputs(), torch.randn(EDGES - 1, 2))


def test_autocast_gives_pygs_dtype():
    (x, edges), layer = inputs(), pyg.TransformerConv(6, 5, 3, edge_dim=2)
    ours, features = accelerate(copy.deepcopy(layer)), torch.randn(EDGES, 2)
    with torch.autocast("cpu"):
        outs = [conv(x, edges, features) for conv in (ours, layer)]
    assert_close(*outs, rtol=0.03, atol=0.05)
    assert all(each.isfinite().all() for each in with_gradients(outs[0], ours, x)[1])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.slow
def test_it_compiles_as_one_graph(dynamic):
    def program(lib):
        layer, (x, edges) = lib.TransformerConv(6, 5, 3, beta=True, edge_dim=2), inputs()
        features = torch.randn(EDGES, 2, requires_grad=True)
        torch.compiler.reset()
        call = torch.compile(layer, fullgraph=True, backend="aot_eager", dynamic=dynamic)
        return with_gradients(
            (layer if lib is pyg else call)(x, edges, features), layer, x, features
        )

    assert_same(program)


def test_a_back_end_without_dot_attention_fails_only_our_own_class():
    with pytest.raises(BackendUnavailable, match="no dot-product attention"):
        TransformerConv(6, 5, backend="fused_gpu")(*inputs())
    (x, edges), layer = inputs(), pyg.TransformerConv(6, 5)
    assert_close(accelerate(copy.deepcopy(layer), "fused_gpu")(x, edges), layer(x, edges))
