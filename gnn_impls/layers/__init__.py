"""Layers with PyG's arguments and `state_dict` keys. They hold parameters, never aggregate."""

from gnn_impls.layers.base import set_backend
from gnn_impls.layers.gat import GATConv
from gnn_impls.layers.gcn import GCNConv

__all__ = ["GATConv", "GCNConv", "set_backend"]
