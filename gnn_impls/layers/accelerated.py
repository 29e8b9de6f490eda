"""`accelerate`, and the classes that it gives to PyG's layers.

Each class keeps the name of PyG's and stands in this module, so that a pickled model finds it.
"""

from typing import Any, TypeVar

import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn

from gnn_impls import layers
from gnn_impls.backends.shared.registry import check_backend_name
from gnn_impls.graph import adj_t
from gnn_impls.layers.dropout import set_dropout
from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.road import SUMS
from gnn_impls.layers.weighted_rows import WeightedRows

M = TypeVar("M", bound=nn.Module)

WEIGHTED_ROWS = (
    *("GraphConv", "APPNP", "SGConv", "SSGConv", "TAGConv", "GCN2Conv", "LGConv", "ARMAConv"),
    *("MixHopConv", "ChebConv", "ClusterGCNConv", "GatedGraphConv", "SimpleConv"),
)


class GCNConv(WeightedRows, layers.GCNConv):
    """Where our layer has rules of its own, PyG's `forward` runs, and only its sum is ours."""

    _as_pyg = True
    _aggregations = SUMS

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
        if not isinstance(x, Tensor):
            return self._on_pyg(x, edge_index, edge_weight)
        has_cache = self.cached or self._cached_edge_index is not None
        is_unusual = edge_weight is not None and (
            edge_weight.requires_grad or edge_weight.dtype != x.dtype
        )
        # With no bias to widen it, PyG's result can stay in autocast's half type.
        is_unusual |= self.bias is None and torch.is_autocast_enabled(x.device.type)
        if adj_t.is_adj_t(edge_index) or (has_cache and self.normalize) or is_unusual:
            return self._on_pyg(x, edge_index, edge_weight)
        return super().forward(x, edge_index, edge_weight)


class GATConv(layers.GATConv):
    # propagate_type: (x: OptPairTensor, alpha: Tensor)
    # edge_updater_type: (alpha: OptPairTensor, edge_attr: OptTensor)

    _as_pyg = True


def accelerate(model: M, backend: str = "auto", verbose: bool = False, dropout: bool = True) -> M:
    """Put the PyG layers inside `model` on a faster back end, in place, and return `model`.

    Its numbers stay PyG's, dropout masks aside, and its parameters stay the same objects.

    Args:
        model: Any module, or a single layer.
        backend: The back end that aggregates, as in `GCNConv`.
        verbose: Print which layers were changed, which were left, and why.
        dropout: Whether `nn.Dropout` and PyG's `MLP` get `gnn_impls.dropout`, or keep torch's.

    >>> model = accelerate(pyg.GraphSAGE(16, 32, 2, 4), verbose=True)
    convs.0 (SAGEConv): accelerated
    convs.1 (SAGEConv): accelerated
    """
    if not isinstance(model, nn.Module):
        raise ValueError(f"model must be a torch.nn.Module, got a {type(model).__name__}")
    check_backend_name(backend)
    found = [item for item in model.named_modules() if isinstance(item[1], pyg.MessagePassing)]
    lines = [
        f"{name or 'model'} ({type(layer).__name__}): {_change(layer, backend)}"
        for name, layer in found
    ]
    lines = lines or [f"{type(model).__name__} holds no message-passing layer"]
    for name, module in model.named_modules():
        if set_dropout(module, dropout):
            lines.append(f"{name or 'model'} ({type(module).__name__}): faster dropout")
    if verbose:
        print("\n".join(lines))
    return model


def _change(layer: Any, backend: str) -> str:
    """Accelerate one layer if that is safe, and say what became of it."""
    original = type(layer)
    if original in (*_CLASSES.values(), layers.GCNConv, layers.GATConv):
        layer.backend = backend
        return "accelerated already"
    if original not in _CLASSES:
        parent = next((cls for cls in original.__mro__ if cls in _CLASSES), None)
        if parent is None:
            return "left alone, since no back end computes its messages"
        return f"left alone, since it is a subclass of {parent.__name__}"
    if "forward" in vars(layer):
        return "left alone, since its forward was replaced"
    layer.__class__ = _CLASSES[original]
    try:
        layer._check_layer()
    except Detour as detour:
        layer.__class__ = original
        return f"left alone, since {detour}"
    layer._set_jittable_templates()  # as constructing one would
    if isinstance(layer, WeightedRows):  # an explainer leaves PyG's own there, to hide ours
        layer.__dict__.pop("propagate", None)
    layer.backend = backend
    return "accelerated"


def _weighted_rows(name: str) -> type:
    return type(name, (WeightedRows, getattr(pyg, name)), {"__module__": __name__})


globals().update({name: _weighted_rows(name) for name in WEIGHTED_ROWS})
_CLASSES: dict[type, type] = {
    pyg.GCNConv: GCNConv,
    pyg.GATConv: GATConv,
    pyg.GATv2Conv: layers.GATv2Conv,
    pyg.SAGEConv: layers.SAGEConv,
    pyg.GINConv: layers.GINConv,
    **{getattr(pyg, name): globals()[name] for name in WEIGHTED_ROWS},
}
