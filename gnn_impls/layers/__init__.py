"""Subclasses of PyG's layers. They hold the parameters, and leave aggregating to a back end."""

from gnn_impls.layers.gat import GATConv
from gnn_impls.layers.gatv2 import GATv2Conv
from gnn_impls.layers.gcn import GCNConv
from gnn_impls.layers.gin import GINConv
from gnn_impls.layers.road import set_backend
from gnn_impls.layers.sage import SAGEConv
from gnn_impls.layers.transformer import TransformerConv

__all__ = [
    "GATConv",
    "GATv2Conv",
    "GCNConv",
    "GINConv",
    "SAGEConv",
    "TransformerConv",
    "set_backend",
]
