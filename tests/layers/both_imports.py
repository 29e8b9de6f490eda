"""Run one program with PyG's layers and with ours, and compare what it gives."""

import pytest
import torch
import torch_geometric
import torch_geometric.nn as pyg
from torch import nn
from torch.testing import assert_close

import gnn_impls

NODES, EDGES = 40, 160
LAYERS = {
    "GCNConv": lambda lib, **options: lib.GCNConv(6, 7, **options),
    "GATConv": lambda lib, **options: lib.GATConv(6, 5, 3, **options),
    "GATv2Conv": lambda lib, **options: lib.GATv2Conv(6, 5, 3, **options),
    "SAGEConv": lambda lib, **options: lib.SAGEConv(6, 7, **options),
    "GINConv": lambda lib, **options: lib.GINConv(nn.Linear(6, 7), 0.5, **options),
}
needs_to_hetero = pytest.mark.skipif(
    torch_geometric.__version__.startswith("2.6."),
    reason="PyG 2.6's own to_hetero fails on the torch that we need",
)


class Model(nn.Module):
    def __init__(self, conv):
        super().__init__()
        self.conv = conv

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)


def inputs(nodes=NODES, edges=EDGES):
    return torch.randn(nodes, 6, requires_grad=True), torch.randint(nodes, (2, edges))


def with_gradients(out, module, *tensors):
    leaves = [each for each in (*tensors, *module.parameters()) if each.requires_grad]
    upstream = torch.arange(out.numel()).view_as(out).cos().to(out.dtype)
    return out, torch.autograd.grad(out, leaves, upstream, allow_unused=True)


def assert_same(program, libraries=(gnn_impls, pyg)):
    results = []
    for lib in libraries:
        torch.manual_seed(0)
        results.append(program(lib))
    assert_close(*results, rtol=1e-4, atol=1e-4, equal_nan=True)


def on(backend, layer):
    """`layer` on this back end, if it is ours."""
    return gnn_impls.set_backend(layer, backend) if hasattr(layer, "road") else layer
