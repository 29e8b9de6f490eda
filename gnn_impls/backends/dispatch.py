"""Run one aggregation: find the graph, settle the precision, and call the back end."""

from collections.abc import Iterator

import torch
from torch import Tensor

from gnn_impls.aggregations import Aggregation
from gnn_impls.aggregations.request import Links, Request
from gnn_impls.backends import registry
from gnn_impls.backends.layouts import Prepared, prepare
from gnn_impls.graph import Graph, adj_t
from gnn_impls.graph.recent import as_graph, is_plain_memory, reweighted, same_values

FINGERPRINTED = 2**16  # so many indices are hashed on all threads faster than one compares them


def aggregate(links: Links, request: Request, aggregation: Aggregation) -> tuple[Tensor, str]:
    """The result, in the dtype of `request` or of the features, and the back end's name."""
    graph = graph_of(links, request)
    if aggregation.edge_operands:
        named = None if request.backend == "auto" else registry.get_backend(request.backend)
        graph, aggregation = aggregation.over(graph, named)
    prepared = prepare(graph, request)
    return run(prepared, request, aggregation), prepared.backend.name


def graph_of(links: Links, request: Request) -> Graph:
    graph, weight = links.value, links.weight
    if not isinstance(graph, Graph):
        name = request.backend
        equal = _equal_on_all_threads if name in ("auto", "fused_cpu") else same_values
        dense = name != "auto" and registry.get_backend(name).group in ("dense", "tutorial")
        if request.weighted and adj_t.is_adj_t(graph):
            weight = _weights_of(graph, request)
        graph = as_graph(graph, (links.sources, links.targets), equal, dense)
    elif request.weighted and graph._weight is not None:
        graph._check_still_frozen()
    return graph if weight is None else reweighted(graph, weight)


def run(prepared: Prepared, request: Request, aggregation: Aggregation) -> Tensor:
    x = aggregation.x
    device = "cpu" if x.is_cpu else x.device.type
    if torch.is_autocast_enabled(device):
        with torch.autocast(device, enabled=False):
            return run(prepared, request, aggregation)
    if aggregation.linear is None and x.dim() > 1 + aggregation.row_axes:
        return torch.cat(list(_batch_parts(prepared, request, aggregation)))
    backend, layout = prepared
    dtype = x.dtype if backend.takes_half else request.dtype
    for name in aggregation.node_operands:
        rows = getattr(aggregation, name)
        if rows is not None and rows.dtype != dtype:
            aggregation = aggregation.changed(**{name: rows.to(dtype)})
    return aggregation.run(backend, layout)


def _batch_parts(prepared: Prepared, request: Request, batch: Aggregation) -> Iterator[Tensor]:
    """A fused back end compiles for each width, so it gets a batch in powers of two."""
    first, size = 0, len(batch.x)
    while first < size:
        count = size - first
        if prepared.backend.group == "fused":
            count = 1 << count.bit_length() - 1
        out = run(prepared, request, batch.folded(first, count))
        yield out.unflatten(1, (count, -1)).transpose(0, 1).contiguous()
        first += count


def _weights_of(matrix: object, request: Request) -> Tensor | None:
    values = adj_t.values(matrix)
    if values is None and request.loop_weight != 1:  # only weights make a loop's weight count
        return torch.ones_like(adj_t.pattern(matrix)[1][-1], dtype=request.dtype)
    return values if values is None or values.is_floating_point() else values.to(request.dtype)


def _equal_on_all_threads(given: Tensor, kept: Tensor) -> bool:
    if (
        given.numel() > FINGERPRINTED
        and given.dtype in (torch.int64, torch.int32)
        and is_plain_memory(given)
        and registry.why_unavailable("fused_cpu", given.device) is None
    ):
        from gnn_impls.backends.fused_cpu.equal import equal

        return equal(given, kept)
    return same_values(given, kept)
