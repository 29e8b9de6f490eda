"""Run one aggregation: find the graph, pick the back end, fetch its layout, and call it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnn_impls.aggregations import Aggregation, WeightedSum
from gnn_impls.aggregations.request import Links, Request
from gnn_impls.backends import auto
from gnn_impls.backends.protocol import Backend, BackendUnavailable, Squared
from gnn_impls.backends.registry import get_backend, why_unavailable
from gnn_impls.compat.torch import is_transformed
from gnn_impls.graph import Graph, adj_t
from gnn_impls.graph.recent import as_graph, reweighted, same_values

FINGERPRINTED = 2**16  # so many indices are hashed on all threads faster than one compares them


class Prepared(NamedTuple):
    backend: Backend
    layout: Any


def aggregate(links: Links, request: Request, aggregation: Aggregation) -> tuple[Tensor, str]:
    """The result, in the dtype of `request` or of the features, and the back end's name."""
    if links.is_small and type(aggregation) is WeightedSum:
        backend = auto.on_the_cpu()
        if (out := backend.walk(links, request, aggregation)) is not None:
            return out, backend.name
    graph = graph_of(links, request)
    if getattr(aggregation, "edge", None) is not None:
        named = None if request.backend == "auto" else get_backend(request.backend)
        graph, aggregation = aggregation.over(graph, named)
    prepared = prepare(graph, request)
    return run(prepared, request, aggregation), prepared.backend.name


def graph_of(links: Links, request: Request) -> Graph:
    """The call's graph with its weights. That of a bare tensor is kept while the tensor lives."""
    graph, weight = links.value, links.weight
    if not isinstance(graph, Graph):
        name = request.backend
        is_index = isinstance(graph, Tensor) and graph.layout == torch.strided
        may_hash = name in ("auto", "fused_cpu") and (not is_index or graph.numel() > FINGERPRINTED)
        equal = _equal_on_all_threads if may_hash else same_values
        dense = name != "auto" and get_backend(name).group in ("dense", "tutorial")
        if request.weighted and not is_index:
            weight = _weights_of(graph, request)
        graph = as_graph(graph, (links.sources, links.targets), equal, dense)
    elif request.weighted and graph._weight is not None:
        graph._check_still_frozen()
    return graph if weight is None else reweighted(graph, weight)


def prepare(graph: Graph, request: Request) -> Prepared:
    """The back end that serves `request`, and its layout for `graph`."""
    if is_transformed():
        return _build(_under_transforms(graph, request), graph, request)
    if request.weighted and graph._learned:
        return _build(_resolve(graph, request), graph, request)
    # A name can be registered again, so the key holds the back end itself.
    key = request if request.backend == "auto" else (get_backend(request.backend), request)
    return graph._cache.get(key) or graph.cached(
        key, lambda: _build(_resolve(graph, request), graph, request)
    )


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


def _resolve(graph: Graph, request: Request) -> Backend:
    if request.backend == "auto":
        return auto.choose(request.kind, graph._edges, request.weighted and graph._learned)
    backend = get_backend(request.backend)
    if reason := backend.refusal(request.kind.method, graph.device):
        raise BackendUnavailable(f"back end {request.backend!r} cannot run: {reason}")
    return backend


def _under_transforms(graph: Graph, request: Request) -> Backend:
    if request.backend == "auto":
        return auto.under_transforms(graph._edges)
    backend = _resolve(graph, request)
    if not backend.takes_transforms:
        raise BackendUnavailable(
            f"back end {request.backend!r} cannot run: it supports neither torch.func nor "
            "forward-mode derivatives: use 'edge_list'"
        )
    return backend


def _build(backend: Backend, graph: Graph, request: Request) -> Prepared:
    is_bipartite = request.own_targets or graph.num_sources != graph.num_targets
    if is_bipartite and not backend.takes_bipartite and Squared.has(request.kind.method):
        backend = Squared(backend)
    return Prepared(backend, request.kind.prepare(backend, graph, request))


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
        and type(given) is Tensor
        and (given.shape, given.device) == (kept.shape, kept.device)
        and not is_transformed()
        and why_unavailable("fused_cpu", given.device) is None
    ):
        from gnn_impls.backends.fused_cpu.equal import equal

        return equal(given, kept)
    return same_values(given, kept)
