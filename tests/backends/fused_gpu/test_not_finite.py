"""A value that is not finite travels along edges and nowhere else, as in PyG."""

import pytest
import torch
import torch_geometric.nn as pyg
from torch.testing import assert_close

import gnn_impls
from gnn_impls.backends.fused_gpu import schedule

# The interpreter computes in NumPy.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_as_in_pyg(name, options, x, upstream, *graph, prepare=lambda layer: None):
    theirs = getattr(pyg, name)(3, 64, **options).to(x)
    prepare(theirs)
    ours = getattr(gnn_impls, name)(3, 64, **options, backend="fused_gpu").to(x)
    ours.load_state_dict(theirs.state_dict())
    results = []
    for layer in ours, theirs:
        out = layer(x.requires_grad_(), *graph)
        # A mask of -inf times a gradient of zero leaves NaN in the edges' own weights.
        learned = [each for key, each in layer.named_parameters() if "edge" not in key]
        results.append([out, *torch.autograd.grad(out, [x, *learned], upstream)])
    assert_close(*results, equal_nan=True)
    return results[0]


def rows(count, width, device):
    return torch.randn(count, width, dtype=torch.float64, device=device)


@pytest.mark.parametrize("open_edges", [[], [0], [39]])
def test_a_hub_with_masked_edges(device, card_tiles, monkeypatch, open_edges):
    """Its merge takes several steps, and the first or the last sees only masked pieces."""
    monkeypatch.setattr(schedule, "MIN_PIECE_EDGES", 1)
    star = torch.stack([1 + torch.arange(40) % 2, torch.zeros(40).long()]).to(device)
    x, upstream, mask = rows(3, 3, device), rows(3, 128, device), rows(40, 1, device) - torch.inf
    mask[open_edges] = 0

    def pass_the_mask_on(layer):
        torch.nn.init.ones_(layer.lin_edge.weight)
        torch.nn.init.ones_(layer.att_edge)

    options = {"heads": 2, "edge_dim": 1, "fill_value": 0.0}
    found = assert_as_in_pyg("GATConv", options, x, upstream, star, mask, prepare=pass_the_mask_on)
    assert all(each.isfinite().all() for each in found)


@pytest.mark.parametrize("name", ["GCNConv", "GATConv", "GATv2Conv"])
@pytest.mark.parametrize("spoilt", ["features", "gradient"])
def test_a_node_without_edges_keeps_its_nan(edges, name, spoilt):
    x, upstream = rows(12, 3, edges.device), rows(12, 64, edges.device)
    (x if spoilt == "features" else upstream)[11] = torch.nan
    options = {"add_self_loops": False, "bias": False}
    out, grad_x, *_ = assert_as_in_pyg(name, options, x, upstream, edges.index)
    assert out.isfinite().all() and grad_x.isfinite().all()
