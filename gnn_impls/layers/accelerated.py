"""`accelerate`, and the classes that it gives to PyG's layers.

A layer in `CLASSES` has a class written by hand. Any other has its message recorded.
"""

import warnings
from typing import Any, TypeVar

import torch_geometric.nn as pyg
from torch import nn

from gnn_impls import layers
from gnn_impls.backends.registry import check_backend_name
from gnn_impls.layers.dropout_calls import set_dropout
from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.recorded import Recorded, obstacle_to_a_subclass, recorded_class
from gnn_impls.layers.recording import calls
from gnn_impls.layers.rgcn import RGCNConv
from gnn_impls.layers.road import Road, TwoRoads
from gnn_impls.layers.summing import SELECTING

M = TypeVar("M", bound=nn.Module)


class GCNConv(layers.GCNConv):
    """With `cached=True` it keeps the first graph, as PyG's does."""

    # propagate_type: (x: Tensor, edge_weight: OptTensor)

    _is_accelerated = True


def __getattr__(name: str) -> type:
    """Stored pickles look here for the class that a layer of PyG's was given."""
    parent = getattr(pyg, name, None)
    if not (isinstance(parent, type) and issubclass(parent, pyg.MessagePassing)):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return CLASSES.get(parent) or recorded_class(parent)


class TransformerConv(layers.TransformerConv):
    """It runs PyG's code on a back end that has no dot-product attention."""

    # propagate_type: (query: Tensor, key: Tensor, value: Tensor, edge_attr: OptTensor)

    _raises_if_unserved = False


def accelerate(model: M, backend: str = "auto", verbose: bool = False, dropout: bool = True) -> M:
    """Put the message-passing layers in `model` on a faster back end, in place. Returns `model`.

    Its numbers stay PyG's, dropout masks aside, and its parameters stay the same objects. It
    warns if it can serve no layer.

    Args:
        model: Any module, or a single layer.
        backend: The back end that aggregates, as in `GCNConv`.
        verbose: Print which layers were changed, which were left, and why. For a layer that was
            accelerated before, print how its last call was computed.
        dropout: Whether the model's `nn.Dropout` modules and calls of `F.dropout` get
            `gnn_impls.dropout`, or keep torch's.

    >>> model = accelerate(pyg.GraphSAGE(16, 32, 2, 4), verbose=True)
    convs.0 (SAGEConv): accelerated
    convs.1 (SAGEConv): accelerated
    """
    if not isinstance(model, nn.Module):
        raise ValueError(f"model must be a torch.nn.Module, got a {type(model).__name__}")
    check_backend_name(backend)
    for module in model.modules():
        set_dropout(module, False)  # so that each layer is seen with its own class
    found = [item for item in model.named_modules() if isinstance(item[1], pyg.MessagePassing)]
    lines = [
        f"{name or 'model'} ({type(layer).__name__}): {_change(layer, backend)}{_its_road(layer)}"
        for name, layer in found
    ]
    lines = lines or [f"{type(model).__name__} holds no message-passing layer"]
    if not any(isinstance(layer, TwoRoads) for _, layer in found):
        warnings.warn(f"accelerate served no layer. {'. '.join(lines[:3])}", stacklevel=2)
    for name, module in model.named_modules():
        if dropout and set_dropout(module, True):
            lines.append(f"{name or 'model'} ({type(module).__name__}): faster dropout")
    if verbose:
        print("\n".join(lines))
    return model


def _its_road(layer: nn.Module) -> str:
    """How the last call of an accelerated layer was computed, or what is known of its first."""
    if not isinstance(layer, TwoRoads):
        return ""
    if layer.road is None:
        reason = layer.foreseen_detour()
        return f", but its calls will run PyG's code, since {reason}" if reason else ""
    name, reason = layer.road
    how = f"PyG's code, since {reason}" if name == "pyg" else f"on {name}"
    return f". Its last call ran {how}"


def _change(layer: Any, backend: str) -> str:
    """Accelerate one layer if that is safe, and say what became of it."""
    original: Any = type(layer)
    if original in (*CLASSES.values(), layers.GCNConv, layers.TransformerConv) or isinstance(
        layer, Recorded
    ):
        layer.backend = backend
        return "accelerated already"
    if isinstance(layer, TwoRoads):
        return "left alone, since it is a subclass of a gnn_impls layer"
    is_by_hand = original in CLASSES and "forward" not in vars(layer)
    if not is_by_hand or _try_class(layer, CLASSES[original]):
        reason = obstacle_to_a_subclass(layer) or _try_class(layer, recorded_class(original))
        if reason := reason or calls.obstacle(layer):
            layer.__class__ = original
            if isinstance(getattr(layer, "road", None), Road | None):
                layer.road = Road("pyg", reason)
            return f"left alone, since {reason}"
    # PyG's explainers set `propagate` on the instance, which would override our class's.
    own = vars(layer).pop("propagate", None)
    layer._set_jittable_templates()  # as constructing one would
    if own and layer.decomposed_layers != 1 and not isinstance(layer, Recorded):
        layer.propagate = own
    if layer.aggr in SELECTING:  # few back ends have it, and the model's other layers may gain
        layer._raises_if_unserved = False
    if isinstance(layer, Recorded):
        layer._is_costly = calls.is_costly(layer)
    vars(layer).pop("road", None)
    layer.backend = backend
    return "accelerated"


def _try_class(layer: Any, kind: type) -> str | None:
    """Give `layer` this class, or say why that could serve none of its calls."""
    original, layer.__class__ = type(layer), kind
    try:
        layer._check_layer()
    except Detour as detour:
        layer.__class__ = original
        return str(detour)
    return None


CLASSES: dict[type, type[TwoRoads]] = {
    pyg.GCNConv: GCNConv,
    pyg.GATConv: layers.GATConv,
    pyg.GATv2Conv: layers.GATv2Conv,
    pyg.TransformerConv: TransformerConv,
    pyg.RGCNConv: RGCNConv,
    pyg.SAGEConv: layers.SAGEConv,
    pyg.GINConv: layers.GINConv,
}
