"""Pick the back end for a request, and fetch its layout from the graph."""

from typing import Any, NamedTuple

from gnn_impls.aggregations import Request
from gnn_impls.backends import auto
from gnn_impls.backends.protocol import Backend, BackendUnavailable
from gnn_impls.backends.registry import get_backend
from gnn_impls.backends.squared import Squared
from gnn_impls.compat.torch import is_transformed
from gnn_impls.graph import Graph


class Prepared(NamedTuple):
    backend: Backend
    layout: Any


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
