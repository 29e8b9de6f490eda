"""Pick the back end for a request, and fetch its layout from the graph."""

from typing import Any, NamedTuple

import torch

from gnn_impls.backends import auto
from gnn_impls.backends.shared.protocol import Backend, BackendUnavailable
from gnn_impls.backends.shared.registry import get_backend
from gnn_impls.backends.shared.request import Request
from gnn_impls.backends.shared.squared import Squared
from gnn_impls.compat.torch import is_transformed
from gnn_impls.graph import Edges, Graph, WeightedEdges


class Prepared(NamedTuple):
    backend: Backend
    layout: Any


def prepare(graph: Graph, request: Request) -> Prepared:
    """The back end that serves `request`, and its layout for `graph`."""
    if is_transformed():
        return _build(_under_transforms(graph._edges, request), graph, request)
    if request.weighted and graph._learned:
        return _build(resolve(graph._edges, request), graph, request)
    # A name can be registered again, so the key holds the back end itself.
    key = request if request.backend == "auto" else (get_backend(request.backend), request)
    return graph._cache.get(key) or graph.cached(
        key, lambda: _build(resolve(graph._edges, request), graph, request)
    )


def resolve(edges: Edges, request: Request) -> Backend:
    if request.backend == "auto":
        return auto.choose(request.aggregation, edges)
    backend = get_backend(request.backend)
    if reason := backend.refusal(request.aggregation, edges.device):
        raise BackendUnavailable(f"back end {request.backend!r} cannot run: {reason}")
    return backend


def layer_edges(graph: Graph, self_loops: bool) -> Edges:
    return graph._edges.with_self_loops() if self_loops else graph._edges


def weighted_edges(graph: Graph, request: Request) -> WeightedEdges:
    """What the weighted sum of `request` runs over."""
    edges, normalize = layer_edges(graph, request.self_loops), request.normalize
    weight = graph._current_weight() if request.weighted else None
    if weight is None:
        return WeightedEdges(
            edges, None, "row" if normalize == "mean" else normalize, request.dtype
        )
    weight = weight.to(request.dtype)
    if request.self_loops:
        weight = graph._edges.weights_with_self_loops(weight, request.loop_weight)
    if normalize == "mean":
        weight, normalize = weight / torch.bincount(edges.target)[edges.target], False
    return WeightedEdges(edges, weight, normalize, request.dtype)


def _under_transforms(edges: Edges, request: Request) -> Backend:
    backend = resolve(edges, request)
    if backend.takes_transforms:
        return backend
    if request.backend == "auto":
        return auto.under_transforms(edges)
    raise BackendUnavailable(
        f"back end {request.backend!r} cannot run: it supports neither torch.func nor "
        "forward-mode derivatives: use 'edge_list'"
    )


def _build(backend: Backend, graph: Graph, request: Request) -> Prepared:
    if request.aggregation == "pair":
        edges = layer_edges(graph, request.self_loops)
        return Prepared(backend, backend.prepare_pair(edges, request.dtype))
    is_bipartite = request.own_targets or graph.num_sources != graph.num_targets
    if is_bipartite and not backend.takes_bipartite:
        backend = Squared(backend)
    if request.aggregation == "gat":
        edges = layer_edges(graph, request.self_loops)
        return Prepared(backend, backend.prepare_gat(edges, request.dtype))
    return Prepared(backend, backend.prepare_gcn(weighted_edges(graph, request)))
