"""`accelerate`, and the classes that it gives to PyG's layers.

Each class keeps the name of PyG's and stands in this module, so that a pickled model finds it.
"""

from typing import Any, TypeVar

import torch_geometric.nn as pyg
from torch import nn

from gnn_impls import layers
from gnn_impls.backends.shared.registry import check_backend_name
from gnn_impls.layers.dropout import set_dropout
from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.weighted_rows import WeightedRows

M = TypeVar("M", bound=nn.Module)

WEIGHTED_ROWS = (
    *("GraphConv", "APPNP", "SGConv", "SSGConv", "TAGConv", "GCN2Conv", "LGConv", "ARMAConv"),
    *("MixHopConv", "ChebConv", "ClusterGCNConv", "GatedGraphConv", "SimpleConv"),
)


class GCNConv(layers.GCNConv):
    """With `cached=True` it keeps the first graph, as PyG's does."""

    # propagate_type: (x: Tensor, edge_weight: OptTensor)

    _is_accelerated = True


GATConv = layers.GATConv  # where stored pickles look for it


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
    if original in (*CLASSES.values(), layers.GCNConv):
        layer.backend = backend
        return "accelerated already"
    if original not in CLASSES:
        parent = next((cls for cls in original.__mro__ if cls in CLASSES), None)
        if parent is None:
            return "left alone, since no back end computes its messages"
        return f"left alone, since it is a subclass of {parent.__name__}"
    if "forward" in vars(layer):
        return "left alone, since its forward was replaced"
    layer.__class__ = CLASSES[original]
    try:
        layer._check_layer()
    except Detour as detour:
        layer.__class__ = original
        return f"left alone, since {detour}"
    # PyG's explainers set `propagate` on the instance, which would override our class's.
    own = vars(layer).pop("propagate", None)
    layer._set_jittable_templates()  # as constructing one would
    if own and layer.decomposed_layers != 1 and not isinstance(layer, WeightedRows):
        layer.propagate = own
    layer.backend = backend
    return "accelerated"


def _weighted_rows(name: str) -> type:
    return type(name, (WeightedRows, getattr(pyg, name)), {"__module__": __name__})


globals().update({name: _weighted_rows(name) for name in WEIGHTED_ROWS})
CLASSES: dict[type, type] = {
    pyg.GCNConv: GCNConv,
    pyg.GATConv: layers.GATConv,
    pyg.GATv2Conv: layers.GATv2Conv,
    pyg.SAGEConv: layers.SAGEConv,
    pyg.GINConv: layers.GINConv,
    **{getattr(pyg, name): globals()[name] for name in WEIGHTED_ROWS},
}
