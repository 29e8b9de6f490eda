"""Run one aggregation: pick the back end, fetch its layout from the graph, settle the precision."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnn_impls.backends import auto
from gnn_impls.backends.protocol import Attention, Backend, BackendUnavailable
from gnn_impls.backends.registry import get_backend
from gnn_impls.graph import Edges, Graph, Normalize, WeightedEdges
from gnn_impls.graph.transforms import is_transformed


class Request(NamedTuple):
    """Everything about a call that decides its layout."""

    model: str
    backend: str
    dtype: torch.dtype  # float32 or float64, the type that sums are kept in
    self_loops: bool
    copies: int = 1  # how many feature matrices share the graph
    normalize: Normalize = False
    loop_weight: float = 1.0


def accumulation_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


class Prepared(NamedTuple):
    """A back end with its layout for one graph."""

    backend: Backend
    layout: Any
    dtype: torch.dtype

    def gcn(self, x: Tensor, bias: Tensor | None) -> Tensor:
        """[N, F] -> [N, F], in the dtype of `x` or in a wider one."""
        x, bias = self._widened(x, bias)
        with _without_autocast(x):
            return self.backend.gcn_with_bias(self.layout, x, bias)

    def gat(self, h: Tensor, attention: Attention, bias: Tensor | None) -> Tensor:
        """[N, H, C] -> [N, H, C], in the dtype of `h` or in a wider one."""
        h, bias = self._widened(h, bias)
        with _without_autocast(h):
            return self.backend.gat_with_bias(self.layout, h, attention, bias)

    def _widened(self, features: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor | None]:
        features = features if self.backend.takes_half else cast(features, self.dtype)
        return features, None if bias is None else cast(bias, self.dtype)


def prepare(graph: Graph, request: Request) -> Prepared:
    """The back end that serves `request`, and its layout for `graph`."""
    if request.model == "gat" or graph._weight is None:
        owner: Graph | Edges = graph._edges  # shared by every weighting of these edges
    else:
        owner = graph
    fixed = owner is not graph or not graph._learned
    if torch.compiler.is_dynamo_compiling():
        from gnn_impls.backends import tracing

        tracing.build_layouts(graph._edges, *request)
        fixed = owner is not graph or (fixed and tracing.build_weighted(graph, *request))
    backend = resolve(graph._edges, request)
    if not fixed:
        return Prepared(backend, _build(backend, graph, request), request.dtype)
    layout = owner.cached((backend, *request), lambda: _build(backend, graph, request))
    return Prepared(backend, layout, request.dtype)


def resolve(edges: Edges, request: Request) -> Backend:
    if request.backend == "auto":
        backend = edges.cached(("auto", request.model), lambda: auto.choose(request.model, edges))
        return auto.in_plain_torch(edges) if _is_blind(backend) else backend
    backend = get_backend(request.backend)
    reason = edges.cached(
        (backend, request.model), lambda: backend.refusal(request.model, edges.device)
    )
    if reason is None and _is_blind(backend):
        reason = "it supports neither torch.func nor forward-mode derivatives: use 'edge_list'"
    if reason is not None:
        raise BackendUnavailable(f"back end {request.backend!r} cannot run: {reason}")
    return backend


def _is_blind(backend: Backend) -> bool:
    """Whether a transform is active that `backend` would fail under, or silently drop."""
    return not backend.takes_transforms and is_transformed()


def layer_edges(graph: Graph, self_loops: bool, copies: int) -> Edges:
    return (graph._edges.with_self_loops() if self_loops else graph._edges).repeated(copies)


def _build(backend: Backend, graph: Graph, request: Request) -> Any:
    copies = 1 if backend.broadcasts else request.copies
    edges = layer_edges(graph, request.self_loops, copies)
    if request.model == "gat":
        return backend.prepare_gat(edges, request.dtype)
    weight = graph._current_weight()
    if weight is not None:
        weight = weight.to(request.dtype)
        if request.self_loops:
            weight = graph._edges.weights_with_self_loops(weight, request.loop_weight)
        weight = weight.repeat(copies)
    return backend.prepare_gcn(WeightedEdges(edges, weight, request.normalize, request.dtype))


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`Tensor.to`, without its microsecond where there is nothing to do."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def _without_autocast(features: Tensor) -> AbstractContextManager[Any]:
    device = "cpu" if features.is_cpu else features.device.type
    return torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else _PLAIN


_PLAIN = nullcontext()
