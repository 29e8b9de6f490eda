"""One of PyG's layers as a whole model: accelerated, or as it came."""

import inspect
from pathlib import Path

import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn

from gnn_impls.backends import BackendUnavailable
from gnn_impls.graph import Graph
from gnn_impls.suite.catalog import SERVED
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.jobs.model import NEW, Call, ModelJob

HEADS, HOPS, RELATIONS, EDGE_FEATURES = 4, 3, 8, 8


class ServedJob(ModelJob):
    """`cell.model` names the layer's class, which takes and gives `cell.in_channels`."""

    profiles = False

    def __init__(self, cell: Cell, graph: Graph, shared: Path | None = None) -> None:
        torch.manual_seed(0)
        layer = getattr(pyg, cell.model)(*_settings(cell.model, cell.in_channels))
        layer.to(cell.device, getattr(torch, cell.dtype))
        indices = [
            graph.edge_index.roll(shift, 1) for shift in range(2 if cell.variant == NEW else 1)
        ]
        super().__init__(cell, [_call(cell, layer, graph.num_nodes, each) for each in indices])

    @classmethod
    def serves(cls, model: str) -> bool:
        return model in SERVED

    def prepare(self) -> None:
        try:
            super().prepare()
        except ImportError as error:  # PANConv needs torch-sparse
            raise BackendUnavailable(str(error)) from error


def _call(cell: Cell, layer: nn.Module, nodes: int, index: Tensor) -> Call:
    name, width, dtype = cell.model, cell.in_channels, getattr(torch, cell.dtype)
    x, edges = torch.randn(nodes, width, dtype=dtype), index.shape[1]
    given = {
        **dict.fromkeys(["x", "x_0"], x),
        **dict.fromkeys(["edge_index", "hyperedge_index", "pos_edge_index"], index),
        "neg_edge_index": index.flip(0),
        "pos": torch.randn(nodes, 3, dtype=dtype),
        "edge_type": torch.randint(RELATIONS, (edges,)),
    }
    if columns := {"GINEConv": width, "CGConv": EDGE_FEATURES, "PDNConv": EDGE_FEATURES}.get(name):
        given["edge_attr"] = torch.rand(edges, columns, dtype=dtype)
    taken = [each for each in inspect.signature(layer.forward).parameters if each in given]
    inputs = tuple(given[each].to(cell.device, copy=True) for each in taken)
    inputs[0].requires_grad_(cell.mode == "training")
    return Call(layer, inputs, {})


def _settings(name: str, width: int) -> tuple[object, ...]:
    """The arguments of the layer's constructor."""
    mlp = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
    unusual: dict[str, tuple[object, ...]] = {
        **dict.fromkeys(
            ["GATConv", "GATv2Conv", "TransformerConv"], (width, width // HEADS, HEADS)
        ),
        **dict.fromkeys(["GINConv", "GINEConv"], (mlp,)),
        **dict.fromkeys(["LGConv", "SimpleConv", "WLConvContinuous"], ()),
        **dict.fromkeys(["ChebConv", "SGConv"], (width, width, HOPS)),
        "RGCNConv": (width, width, RELATIONS),
        "APPNP": (HOPS, 0.1),
        "GatedGraphConv": (width, HOPS),
        "GCN2Conv": (width, 0.1),
        "PANConv": (width, width, 2),
        "PDNConv": (width, width, EDGE_FEATURES, 16),
        "SignedConv": (width, width // 2, True),
        "SSGConv": (width, width, 0.1, HOPS),
        "CGConv": (width, EDGE_FEATURES),
        "EdgeConv": (nn.Linear(2 * width, width),),
        "PointGNNConv": (nn.Linear(width, 3), nn.Linear(width + 3, width), mlp),
        "PointNetConv": (nn.Linear(width + 3, width),),
    }
    return unusual.get(name, (width, width))
