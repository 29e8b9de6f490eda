"""Turn what a layer is called with into a `Graph`, and keep that while its tensor lives.

A kept graph is used again only if the contents still match. Neither a tensor's identity nor its
version would do: an edit through NumPy changes neither, and inference tensors have no version.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnn_impls.compat.torch import is_transformed
from gnn_impls.graph import adj_t
from gnn_impls.graph.graph import Graph
from gnn_impls.graph.weights import is_learned

MAX_GRAPHS = 128
MAX_LOAD = 2**24  # nodes and edges in all, beside the graph that was used last
PAIRS_PER_EDGE = 12  # so many entries of a dense matrix take the memory of one edge's layouts

Equal = Callable[[Tensor, Tensor], bool]
Size = tuple[int, int]  # sources and targets


class _Kept(NamedTuple):
    graph: Graph
    form: str  # how `parts` list the edges
    parts: Sequence[Tensor]  # private copies
    load: int
    origin: weakref.ref[Any]  # drops this entry when the tensor dies


_by_tensor: dict[tuple[int, Size], _Kept] = {}  # least recently used first
_last: _Kept | None = None  # outlives its tensor, for callers who make an equal one each time


def as_graph(value: Any, size: Size, equal: Equal = torch.equal, dense: bool = False) -> Graph:
    """The edges of an `edge_index` or of an `adj_t`, without weights.

    `dense` says that the layout will be a matrix, so that fewer such graphs are kept.
    """
    global _last
    form, parts = adj_t.pattern(value) if adj_t.is_adj_t(value) else ("edge_index", (value,))
    key = id(value), size
    known = _by_tensor.pop(key, None)
    kept = known or _last
    if kept is None or not _matches(kept, form, parts, size, equal):
        kept = _read(value, form, parts, size, key)
        if is_transformed():  # tensors made under a transform must not outlive it
            return kept.graph
    elif known is None:
        kept = kept._replace(origin=_watch(value, key))
    if dense:
        kept = kept._replace(load=max(kept.load, size[0] * size[1] // PAIRS_PER_EDGE))
    if kept is not known:
        _make_room()
    _by_tensor[key] = _last = kept
    return kept.graph


def reweighted(graph: Graph, weight: Tensor) -> Graph:
    """`graph` with these weights. Fixed ones that equal the last keep their layouts."""
    if is_learned(weight):
        return graph._with_weight(weight)
    last = graph._cache.get("reweighted")
    if last is None or not _same(weight, last._weight, torch.equal):
        last = graph._cache["reweighted"] = graph._with_weight(weight)
    return last


def _read(value: Any, form: str, parts: Sequence[Tensor], size: Size, key: Any) -> _Kept:
    if form == "edge_index":
        graph = Graph.from_edge_index(value, size)
        copies = [graph._edges.index]
    else:
        graph = Graph.from_edge_index(adj_t.edge_index(form, parts), size)
        copies = [part.clone() for part in parts]
    graph._edges.is_from_a_call = True
    return _Kept(graph, form, copies, sum(size) + copies[-1].shape[-1], _watch(value, key))


def _watch(value: Any, key: Any) -> weakref.ref[Any]:
    return weakref.ref(value, lambda _, forget=_by_tensor.pop: forget(key, None))  # type: ignore[misc]


def _make_room() -> None:
    others = _by_tensor.copy()  # a tensor may die, or another thread call, at any time
    count, load = len(others), sum(kept.load for kept in others.values())
    for key, kept in others.items():
        if count < MAX_GRAPHS and load <= MAX_LOAD:
            return
        _by_tensor.pop(key, None)
        count, load = count - 1, load - kept.load


def _matches(kept: _Kept, form: str, parts: Sequence[Tensor], size: Size, equal: Equal) -> bool:
    edges = kept.graph._edges
    if kept.form != form or (edges.num_sources, edges.num_targets) != size:
        return False
    return all(_same(given, copy, equal) for given, copy in zip(parts, kept.parts, strict=True))


def _same(given: Tensor, kept: Tensor, equal: Equal) -> bool:
    if given.shape != kept.shape or given.device != kept.device:
        return False
    if given.dtype != kept.dtype and (given.dtype, kept.dtype) != (torch.int32, torch.int64):
        return False
    return equal(given, kept)
