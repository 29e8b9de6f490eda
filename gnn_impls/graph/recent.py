"""Turn what a layer is called with into a `Graph`, and keep that while its tensor lives.

A kept graph is used again only if the contents still match. Neither a tensor's identity nor its
version would do: an edit through NumPy changes neither, and inference tensors have no version.
"""

import ctypes
import sys
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gnn_impls.compat.torch import is_transformed
from gnn_impls.graph import adj_t
from gnn_impls.graph.cache import tensor_bytes
from gnn_impls.graph.graph import Graph
from gnn_impls.graph.weights import is_learned

MAX_TENSORS = 256
# Beside the newest graph, the kept ones may take as many bytes as the tensors do, and these.
SPARE_BYTES = 2**25
SMALL_GRAPH = 2**17  # nodes and edges of one whose layouts stay within those spare bytes

Equal = Callable[[Tensor, Tensor], bool]
Size = tuple[int, int]  # sources and targets


@dataclass
class _Kept:
    graph: Graph
    form: str  # how `parts` list the edges
    parts: Sequence[Tensor]  # private copies
    held_bytes: int = 0  # with the layouts, when they were last counted
    recounts: int = 0  # it may still get layouts, for its backward pass say


@dataclass(slots=True)
class _Seen:
    origin: weakref.ref[Any]  # drops this entry when the tensor dies
    own_bytes: int
    kept: _Kept | None = None


_by_tensor: dict[tuple[int, Size], _Seen] = {}  # least recently used first
_last: Callable[[], _Kept | None] = lambda: None  # noqa: E731
_memcmp = ctypes.CDLL("msvcrt" if sys.platform == "win32" else None).memcmp
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t


def same_values(given: Tensor, kept: Tensor) -> bool:
    """For tensors of one shape and device. C compares memory several times as fast as torch."""
    if (
        is_plain_memory(given)
        and type(kept) is Tensor
        and given.dtype is kept.dtype
        and given.is_contiguous()
        and kept.is_contiguous()
    ):
        return not _memcmp(given.data_ptr(), kept.data_ptr(), given.nbytes)
    return torch.equal(given, kept)


def is_plain_memory(tensor: Tensor) -> bool:
    return type(tensor) is Tensor and tensor.is_cpu and not (tensor.is_neg() or is_transformed())


def as_graph(value: Any, size: Size, equal: Equal = same_values, dense: bool = False) -> Graph:
    """The edges of an `edge_index` or of an `adj_t`, without weights.

    `dense` says that the layout will be a matrix, so that even a graph of few edges is large.
    """
    form, parts = adj_t.pattern(value) if adj_t.is_adj_t(value) else ("edge_index", (value,))
    key = id(value), size
    seen = _by_tensor.pop(key, None)
    kept = (seen and seen.kept) or _last()
    if kept is None or not _matches(kept, form, parts, size, equal):
        kept = _read(value, form, parts, size)
        if is_transformed():  # tensors made under a transform must not outlive it
            return kept.graph
    if seen is None or seen.kept is not kept:
        origin = weakref.ref(value, lambda _, forget=_by_tensor.pop: forget(key, None))  # type: ignore[misc]
        seen = _Seen(origin, sum(part.nbytes for part in parts), kept)
        _make_room(seen.own_bytes)
        _remember(kept, is_small=not dense and sum(size) + parts[-1].shape[-1] <= SMALL_GRAPH)
    kept.recounts = 2
    _by_tensor[key] = seen
    return kept.graph


def reweighted(graph: Graph, weight: Tensor) -> Graph:
    """`graph` with these weights. Fixed ones that equal the last keep their layouts."""
    if is_learned(weight):
        return graph._with_weight(weight)
    last = graph._cache.get("reweighted")
    if last is None or not _same(weight, last._weight, same_values):
        last = graph._cache["reweighted"] = graph._with_weight(weight)
    return last


def _read(value: Any, form: str, parts: Sequence[Tensor], size: Size) -> _Kept:
    if form == "edge_index":
        graph = Graph.from_edge_index(value, size)
        copies = [graph._edges.index]
    else:
        graph = Graph.from_edge_index(adj_t.edge_index(form, parts), size)
        copies = [part.clone() for part in parts]
    graph._edges.is_from_a_call = True
    return _Kept(graph, form, copies)


def _remember(kept: _Kept, is_small: bool) -> None:
    """The newest graph serves any equal tensor. Only a small one outlives its own."""
    global _last
    _last = (lambda: kept) if is_small else weakref.ref(kept)


def _make_room(new_bytes: int) -> None:
    others = _by_tensor.copy()  # a tensor may die, or another thread call, at any time
    for key in list(others)[: 1 - MAX_TENSORS]:
        _by_tensor.pop(key, None)
    room = SPARE_BYTES + new_bytes + sum(seen.own_bytes for seen in others.values())
    for seen in reversed(others.values()):
        if (kept := seen.kept) is not None:
            if kept.recounts:
                kept.held_bytes = tensor_bytes((kept.graph, kept.parts))
                kept.recounts -= 1
            room -= kept.held_bytes
            if room < 0:
                seen.kept = None


def _matches(kept: _Kept, form: str, parts: Sequence[Tensor], size: Size, equal: Equal) -> bool:
    edges = kept.graph._edges
    if kept.form != form or (edges.num_sources, edges.num_targets) != size:
        return False
    for given, copy in zip(parts, kept.parts, strict=True):  # noqa: SIM110 (a generator is slower)
        if not _same(given, copy, equal):
            return False
    return True


def _same(given: Tensor, kept: Tensor, equal: Equal) -> bool:
    if given.shape != kept.shape or given.device != kept.device:
        return False
    if given.dtype != kept.dtype and (given.dtype, kept.dtype) != (torch.int32, torch.int64):
        return False
    return equal(given, kept)
