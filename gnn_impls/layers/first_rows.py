"""Compute only the rows of a model's output that a sampled batch uses."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch_geometric import EdgeIndex
from torch_geometric.nn.aggr.fused import FusedAggregation
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils._trim_to_layer import TrimToLayer

from gnn_impls import layers
from gnn_impls.compat.torch import global_hooks_only_watch
from gnn_impls.graph.checks import describe
from gnn_impls.layers.accelerated import accelerate
from gnn_impls.layers.dropout_calls import plain_class
from gnn_impls.layers.known_code import is_known

_MODELS = (pyg.GraphSAGE, pyg.GCN, pyg.GAT, pyg.GIN)
_ACTIVATIONS = {name.lower(): getattr(nn, name) for name in nn.modules.activation.__all__}
_ACROSS_AN_AXIS = ("softmax", "softmin", "softmax2d", "logsoftmax", "glu", "multiheadattention")
_AGGREGATIONS = "Sum Mean Max Min Mul Var Std Softmax PowerMean Median Quantile Multi"
# Modules whose result for a node depends only on that node, and on the edges into it.
_ROW_BY_ROW = {
    *(*_MODELS, pyg.SAGEConv, pyg.GCNConv, pyg.GATConv, pyg.GATv2Conv, pyg.GINConv, pyg.MLP),
    *(pyg.Linear, pyg.JumpingKnowledge, pyg.BatchNorm, TrimToLayer, FusedAggregation),
    *(nn.ModuleList, nn.Sequential, nn.Identity, nn.Dropout, nn.Linear, nn.LSTM),
    *(nn.LayerNorm, nn.RMSNorm),
    *(getattr(pyg.aggr, f"{name}Aggregation") for name in _AGGREGATIONS.split()),
    *(kind for name, kind in _ACTIVATIONS.items() if name not in _ACROSS_AN_AXIS),
}
_HOOKS = ("ward_hooks", "ward_pre_hooks")  # how torch's and PyG's tables of hooks end


def first_rows(
    model: nn.Module,
    x: Tensor,
    edge_index: Tensor,
    rows: int,
    *,
    edge_weight: Tensor | None = None,
    edge_attr: Tensor | None = None,
) -> Tensor:
    """`model(x, edge_index)[:rows]`, where each layer computes only the rows that the next reads.

    `model` is PyG's `GraphSAGE`, `GCN`, `GAT` or `GIN`, accelerated or not. The nodes may come in
    any order, but the gain needs a loader's: the seeds, and then each hop. It raises a `ValueError`
    for a model that mixes rows, as batch norm does in training, or has a part that it cannot judge.

    >>> model, edge_index = pyg.GraphSAGE(16, 32, 2, 4), torch.tensor([[1, 2], [0, 1]])
    >>> first_rows(model, torch.randn(3, 16), edge_index, 1).shape
    torch.Size([1, 4])
    """
    _check_model(model)
    edge_index = _checked_edges(x, edge_index)
    gnn: Any = model
    rows = needed = len(range(len(x))[:rows])
    given = (
        edge_weight if gnn.supports_edge_weight else edge_attr if gnn.supports_edge_attr else None
    )
    if given is not None and given.shape[:1] != edge_index.shape[1:]:
        raise ValueError(f"the edges' values need a row for each edge, got {describe(given)}")
    normalised = functools.cache(
        functools.partial(gcn_norm, edge_index, given, len(x), dtype=x.dtype)
    )
    blocks = []
    for conv in reversed(gnn.convs):
        edges, values = edge_index, given
        if isinstance(conv, pyg.GCNConv) and conv.normalize:  # by the whole graph's degrees
            edges, values = normalised(conv.improved, conv.add_self_loops)
        kept = (edges[1] < needed).nonzero()[:, 0]
        if _needs_every_edge(conv) or not len(kept):  # PyG's median, for one, needs an edge
            return model(x, edge_index, edge_weight, edge_attr)[:rows]
        edges = torch.stack([end.index_select(0, kept) for end in edges])
        blocks.append((needed, edges, None if values is None else values[kept]))
        needed = max(needed, int(edges[0].max()) + 1)

    x, outputs = x[:needed], []
    for depth, (conv, norm) in enumerate(zip(gnn.convs, gnn.norms, strict=True), 1):
        x = _convolved(conv, x, *blocks.pop())
        if depth < gnn.num_layers or gnn.jk_mode is not None:
            act = gnn.act or (lambda x: x)
            x = gnn.dropout(norm(act(x)) if gnn.act_first else act(norm(x)))
            outputs.append(x[:rows])
    x = gnn.jk(outputs) if hasattr(gnn, "jk") else x
    return gnn.lin(x) if hasattr(gnn, "lin") else x


def _convolved(conv: Any, x: Tensor, rows: int, edges: Tensor, values: Tensor | None) -> Tensor:
    """The first `rows` of a layer's output, from the edges into them."""
    if not isinstance(conv, pyg.GCNConv):
        return conv((x, x[:rows]), edges, *([] if values is None else [values]))
    # It takes no pair of features. Summing first also spares the linear map the other rows.
    out = conv.lin(
        _summing(conv.aggr, getattr(conv, "backend", None))((x, x[:rows]), edges, values)
    )
    return out if conv.bias is None else out + conv.bias


@functools.cache
def _summing(aggr: str, backend: str | None) -> nn.Module:
    return accelerate(pyg.SimpleConv(aggr), backend) if backend else pyg.SimpleConv(aggr)


def _needs_every_edge(conv: Any) -> bool:
    """Whether a rare option keeps a layer from working on a part of the graph."""
    if isinstance(conv, pyg.GCNConv):
        is_linear = type(conv.lin) in (pyg.Linear, nn.Linear) and conv.lin.bias is None
        if conv.cached or not is_linear or conv.aggr not in ("add", "sum", "mean"):
            return True
    return conv.flow != "source_to_target" or bool(conv.explain)


def _checked_edges(x: Tensor, edges: Tensor) -> Tensor:
    if not isinstance(x, Tensor) or x.layout != torch.strided or x.dim() != 2:
        raise ValueError(f"x must be a dense tensor of shape [N, F], got {describe(x)}")
    is_dense = isinstance(edges, Tensor) and edges.layout == torch.strided
    if not is_dense or edges.shape[:-1] != (2,) or edges.dtype not in (torch.int32, torch.int64):
        raise ValueError(f"edge_index must be integers of shape [2, E], got {describe(edges)}")
    edges = edges.as_tensor() if isinstance(edges, EdgeIndex) else edges
    if edges.numel() and not 0 <= edges.min() <= edges.max() < len(x):
        raise ValueError(f"edge_index names a node outside the {len(x)} rows of x")
    return edges.long()


def _check_model(model: nn.Module) -> None:
    if _pyg_class(model) not in _MODELS:
        raise ValueError(
            f"first_rows knows PyG's GraphSAGE, GCN, GAT and GIN, and not {type(model).__module__}."
            f"{type(model).__name__}. The manual shows how to do the same in a model of your own"
        )
    for name, module in model.named_modules():
        if reason := _obstacle(module):
            part = f"{name or 'it'} ({type(module).__name__})"
            raise ValueError(f"first_rows cannot serve this model, since {part} {reason}")


def _obstacle(module: Any) -> str | None:
    """Why a module may give a node another result when other nodes are left out."""
    kind, own = _pyg_class(module), vars(module)
    if kind in (nn.BatchNorm1d, nn.SyncBatchNorm, pyg.InstanceNorm):
        if module.training or not module.track_running_stats or module.running_mean is None:
            return "mixes rows: it normalises by the statistics of the batch"
    elif kind is pyg.LayerNorm:
        if module.mode != "node":
            return "mixes rows unless it has mode='node'"
    elif kind not in _ROW_BY_ROW:
        return "may mix rows"
    has_hook = any(value for name, value in own.items() if name.endswith(_HOOKS))
    is_lazy = isinstance(getattr(module, "weight", None), nn.UninitializedParameter)  # by a hook
    if (has_hook and not is_lazy) or not global_hooks_only_watch() or _is_patched(module, kind):
        return "has a hook or a patch, which may need every row"
    if (act := own.get("act")) is not None and act is not pyg.resolver.swish:
        name = getattr(act, "__name__", "")
        is_torchs = act in (getattr(F, name, None), getattr(torch, name, None))
        if not is_torchs or _ACTIVATIONS.get(name.replace("_", "")) not in _ROW_BY_ROW:
            return f"has the activation {name or act}, which may mix rows"
    return None


def _is_patched(module: nn.Module, kind: type) -> bool:
    """Whether someone has replaced a method that `first_rows` does not run, but imitates."""
    names = (
        ["forward"] if kind in _MODELS else ["forward", "message"] if kind is pyg.GCNConv else []
    )
    is_pygs = all(is_known(name, vars(module).get(name, getattr(kind, name))) for name in names)
    return "forward" in vars(module) or not is_pygs


def _pyg_class(module: nn.Module) -> type:
    """The class that a module had before `accelerate`. Our own `GCNConv` has other options."""
    kind = plain_class(type(module))
    is_ours = kind.__module__.startswith("gnn_impls.") and kind is not layers.GCNConv
    return getattr(kind, "_pyg_class", kind) if is_ours else kind
