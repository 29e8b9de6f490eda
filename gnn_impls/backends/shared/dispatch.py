"""Run one aggregation: find the graph, settle the precision, and call the back end."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from gnn_impls.backends.shared import registry
from gnn_impls.backends.shared.layouts import Prepared, prepare
from gnn_impls.backends.shared.protocol import BackendUnavailable
from gnn_impls.backends.shared.request import Links, Operands, Request, cast
from gnn_impls.compat.torch import is_transformed
from gnn_impls.graph import Graph, adj_t
from gnn_impls.graph.recent import as_graph, reweighted

THREADED_COMPARISON = 2**16  # indices from which comparing them on one thread would show


def aggregate(links: Links, request: Request, operands: Operands) -> tuple[Tensor, str]:
    """The result, in the dtype of `request` or of the features, and the back end's name."""
    graph = _graph_of(links, request)
    if operands.edge_score is not None:
        graph, operands = _with_edge_scores(graph, request, operands)
    prepared = prepare(graph, request)
    out = run(prepared, request, operands)
    if request.backend == "auto" and _may_have_spread_a_nan(prepared, graph, out):
        return aggregate(links, request._replace(backend="edge_list"), operands)
    return out, prepared.backend.name


def _graph_of(links: Links, request: Request) -> Graph:
    graph, weight = links.value, links.weight
    if not isinstance(graph, Graph):
        name = request.backend
        equal = _equal_on_all_threads if name in ("auto", "fused_cpu") else torch.equal
        dense = name != "auto" and registry.get_backend(name).group in ("dense", "tutorial")
        if request.weighted and adj_t.is_adj_t(graph):
            weight = _weights_of(graph, request)
        graph = as_graph(graph, (links.sources, links.targets), equal, dense)
    return graph if weight is None else reweighted(graph, weight)


def run(prepared: Prepared, request: Request, operands: Operands) -> Tensor:
    x = operands.x
    device = "cpu" if x.is_cpu else x.device.type
    if torch.is_autocast_enabled(device):
        with torch.autocast(device, enabled=False):
            return run(prepared, request, operands)
    (backend, layout), linear, bias = prepared, operands.linear, operands.bias
    if linear is None:
        if x.dim() > (2 if request.aggregation == "gcn" else 3):
            return torch.cat(list(_batch_parts(prepared, request, operands)))
        x = x if backend.takes_half else cast(x, request.dtype)
    if request.aggregation == "gcn":
        if linear is None:
            return backend.gcn_with_bias(layout, x, bias)
        return backend.gcn_with_linear(layout, x, linear, bias)
    if operands.targets is not None:
        operands = operands._replace(targets=cast(operands.targets, x.dtype))
    if request.aggregation == "pair":
        return backend.pair_with_bias(layout, x, operands.pair_attention(), bias)
    if linear is None:
        return backend.gat_with_bias(layout, x, operands.attention(), bias)
    return backend.gat_with_linear(layout, x, linear, operands.attention(), bias)


def _batch_parts(prepared: Prepared, request: Request, operands: Operands) -> Iterator[Tensor]:
    """A batch on one graph goes through as more columns, or as more heads, of one call.

    A fused back end compiles for each width, so it gets the batch in powers of two.
    """
    first, size = 0, len(operands.x)
    while first < size:
        count = size - first
        if prepared.backend.group == "fused":
            count = 1 << count.bit_length() - 1
        folded = {}
        for name, tensor in operands._asdict().items():
            if name in ("x", "targets") and tensor is not None:
                folded[name] = tensor[first : first + count].transpose(0, 1).flatten(1, 2)
            elif isinstance(tensor, Tensor):
                folded[name] = torch.cat([tensor] * count, dim=int(name == "edge_score"))
        out = run(prepared, request, operands._replace(**folded))  # type: ignore[arg-type]
        yield out.unflatten(1, (count, -1)).transpose(0, 1).contiguous()
        first += count


def _with_edge_scores(graph: Graph, request: Request, operands: Operands) -> tuple[Graph, Operands]:
    """A score for each edge that the layout will hold."""
    name, scores = request.backend, operands.edge_score
    assert scores is not None
    if name != "auto" and not registry.get_backend(name).takes_edge_scores:
        raise BackendUnavailable(f"back end {name!r} cannot run: it takes no edge features")
    graph = graph._listed()
    if operands.loop_score is not None:
        edges = graph._edges
        proper = edges.cached("proper", lambda: (edges.source != edges.target).nonzero()[:, 0])
        scores = scores if len(proper) == len(scores) else scores.index_select(0, proper)
        scores = torch.cat([scores, operands.loop_score])
    return graph, operands._replace(edge_score=scores, loop_score=None)


def _weights_of(matrix: object, request: Request) -> Tensor | None:
    values = adj_t.values(matrix)
    if values is None and request.loop_weight != 1:  # only weights make a loop's weight count
        columns = adj_t.pattern(matrix)[1][-1]
        return torch.ones_like(columns, dtype=request.dtype)
    if values is None or values.is_floating_point():
        return values
    return None if values.dtype == torch.bool else values.to(request.dtype)


def _may_have_spread_a_nan(prepared: Prepared, graph: Graph, out: Tensor) -> bool:
    """A matrix multiplies every row by its zeros too, so one NaN would reach every node."""
    if prepared.backend.group != "dense" or graph._edges.complete or is_transformed():
        return False
    return not math.isfinite((out.detach() if out.requires_grad else out).sum())


def _equal_on_all_threads(given: Tensor, kept: Tensor) -> bool:
    if (
        given.numel() > THREADED_COMPARISON
        and given.is_cpu
        and given.dtype == kept.dtype == torch.int64
        and type(given) is Tensor
        and not is_transformed()
        and registry.why_unavailable("fused_cpu", given.device) is None
    ):
        from gnn_impls.backends.fused_cpu.equal import equal

        return equal(given, kept)
    return torch.equal(given, kept)
