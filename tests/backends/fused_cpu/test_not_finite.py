"""A value that is not finite travels only along edges, as in PyG."""

import copy

import pytest
import torch
import torch_geometric.nn as pyg
from torch.testing import assert_close

from gnn_impls import accelerate
from gnn_impls.backends.fused_cpu.schedule import MIN_HUB_EDGES

NODES = 1100


def both(layer, x, *graph, upstream=None):
    """The output and all gradients, from PyG and from the kernels."""
    for conv in (copy.deepcopy(layer), accelerate(copy.deepcopy(layer), backend="fused_cpu")):
        own = x.detach().requires_grad_(x.requires_grad)
        out = conv(own, *graph)
        out.backward(torch.ones_like(out).cumsum(1) if upstream is None else upstream)
        yield {"out": out, "x": own.grad} | {k: v.grad for k, v in conv.named_parameters()}
    assert conv.road.name == "fused_cpu"


def star(leaves):
    return torch.stack([torch.arange(1, leaves + 1), torch.zeros(leaves).long()])


@pytest.mark.parametrize("kept", [0, 1, MIN_HUB_EDGES + 9])
@pytest.mark.parametrize("mask", [-torch.inf, -1e30])
def test_a_split_hub_with_masked_edges(kept, mask):
    count = 2 * MIN_HUB_EDGES + 50
    layer = pyg.GATConv(4, 3, 2, edge_dim=1, add_self_loops=False).double()
    layer.lin_edge.weight.data[:], layer.att_edge.data[:] = 1, 1
    scores, x = torch.randn(count, 1).double(), torch.randn(count + 1, 4).double()
    scores[kept:] = mask
    right, ours = both(layer, x.requires_grad_(), star(count), scores)
    assert right["out"].isfinite().all() == (kept > 0 or mask > -torch.inf)
    for name in ("out", "x", "lin.weight", "att_src", "att_dst"):
        assert_close(ours[name], right[name], equal_nan=True)


def test_a_split_hub_whose_sources_score_minus_infinity_in_pair_attention():
    count = 2 * MIN_HUB_EDGES + 50
    layer, x = pyg.GATv2Conv(1, 1, add_self_loops=False), torch.randn(count + 1, 1)
    layer.lin_l.weight.data[:], layer.att.data[:] = 1, 1e3
    x[9:] = -1e37
    right, ours = both(layer, x, star(count))
    assert_close(ours["out"], right["out"])


def graph_where_node_0_is_alone():
    ring = torch.arange(1, NODES)
    return torch.cat([torch.randint(1, NODES, (2, 3000)), torch.stack([ring, ring.roll(1)])], 1)


@pytest.mark.parametrize("learns_x", [False, True])
@pytest.mark.parametrize(("inner", "width"), [(8, 8), (8, 24), (24, 8)])
@pytest.mark.parametrize("kind", [pyg.GCNConv, pyg.GATConv, pyg.GATv2Conv])
def test_a_nan_in_the_gradient_of_a_node_with_no_edge(kind, inner, width, learns_x):
    layer = kind(inner, width, add_self_loops=False, bias=False)
    x, upstream = torch.randn(NODES, inner, requires_grad=learns_x), torch.randn(NODES, width)
    upstream[0] = torch.nan
    right, ours = both(layer, x, graph_where_node_0_is_alone(), upstream=upstream)
    assert_close(ours, right, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("inner", "width"), [(8, 24), (24, 8)])
@pytest.mark.parametrize("spoilt", ["x", "weight"])
@pytest.mark.parametrize("kind", [pyg.GCNConv, pyg.SAGEConv, pyg.GATConv, pyg.GATv2Conv])
def test_what_is_finite_in_pyg_is_the_same_here(kind, spoilt, inner, width):
    options = {"root_weight": False} if kind is pyg.SAGEConv else {"add_self_loops": False}
    layer, x = kind(inner, width, **options), torch.randn(NODES, inner)
    weight = next(value for name, value in layer.named_parameters() if name.endswith("weight"))
    (x if spoilt == "x" else weight.data)[0, 0] = torch.nan
    right, ours = both(layer, x.requires_grad_(), graph_where_node_0_is_alone())
    for name, value in right.items():
        is_finite = value.isfinite()
        assert_close(ours[name][is_finite], value[is_finite], rtol=1e-3, atol=1e-2, msg=name)


@pytest.mark.parametrize("kept", [0, 9])
def test_a_split_hub_with_masked_edges_in_dot_attention(kept):
    count = 2 * MIN_HUB_EDGES + 50
    layer, x = pyg.TransformerConv(1, 1, bias=False), torch.randn(count + 1, 1)
    layer.lin_key.weight.data[:], layer.lin_query.weight.data[:] = 1, 1e3
    x[0], x[1 + kept :] = 1, -1e37
    right, ours = both(layer, x, star(count))
    assert right["out"].isfinite().all() == (kept > 0)
    assert_close(ours["out"], right["out"], equal_nan=True)
