"""Turn what a layer is called with into a `Graph`, and keep that while its tensor lives.

A kept graph is used again only if the contents still match. Neither a tensor's identity nor its
version would do: an edit through NumPy changes neither, and inference tensors have no version.
"""

import ctypes
import sys
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnn_impls.compat.torch import is_transformed
from gnn_impls.graph import adj_t, checks
from gnn_impls.graph.cache import tensor_bytes
from gnn_impls.graph.graph import Graph
from gnn_impls.graph.weights import is_learned

MAX_TENSORS = 256
# Beside the newest graph, the kept ones may take as many bytes as the tensors do, and these.
SPARE_BYTES = 2**25
SMALL_GRAPH = 2**17  # nodes and edges of one whose layouts stay within those spare bytes
# Counting a tiny graph's bytes takes longer than sorting it, so it pays for each node and edge.
TINY_GRAPH, TINY_GRAPH_BYTES = 2**12, 128

Equal = Callable[[Tensor, Tensor], bool]
Size = tuple[int, int]  # sources and targets
Key = tuple[int, Size]  # a tensor's id

_memcmp = ctypes.CDLL("msvcrt" if sys.platform == "win32" else None).memcmp
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t


@dataclass
class _Kept:
    graph: Graph
    form: tuple[str, Size]  # how `parts` list the edges, and between how many nodes
    parts: Sequence[Tensor]  # private copies
    items: int  # nodes and edges, or for a matrix, more than `SMALL_GRAPH`


class _Seen(NamedTuple):
    origin: weakref.ref[Any]  # forgets the tensor when it dies
    own_bytes: int


class _Shelf:
    """The kept graphs by their tensor. Running totals let each step take constant time."""

    def __init__(self) -> None:
        self.tensors: OrderedDict[Key, _Seen] = OrderedDict()  # least recently used first
        self.graphs: OrderedDict[Key, _Kept] = OrderedDict()  # likewise
        self.held_bytes: dict[Key, int] = {}
        self.excess = 0  # of the graphs' bytes over the tensors'
        # A graph in use may still get layouts, so its bytes are counted so many more times.
        self.recounts: dict[Key, int] = {}
        self.last: Callable[[], _Kept | None] = lambda: None

    def add(self, key: Key, value: object, own_bytes: int, kept: _Kept) -> None:
        if key in self.tensors:
            self.forget(key)
        self.excess -= own_bytes
        self._make_room()
        self.tensors[key] = _Seen(weakref.ref(value, lambda _: self.forget(key)), own_bytes)
        self.graphs[key] = kept
        # The newest graph serves any equal tensor. Only a small one outlives its own.
        self.last = (lambda: kept) if kept.items <= SMALL_GRAPH else weakref.ref(kept)

    def forget(self, key: Key) -> None:
        self._drop_graph(key)
        if seen := self.tensors.pop(key, None):
            self.excess += seen.own_bytes

    def _drop_graph(self, key: Key) -> None:
        self.graphs.pop(key, None)
        self.recounts.pop(key, None)
        freed = self.held_bytes.pop(key, 0)
        self.excess -= freed

    def _make_room(self) -> None:
        used, self.recounts = self.recounts, {}
        try:
            for key, recounts in used.copy().items():
                if key in self.graphs:
                    self._recount(key, recounts)
            while len(self.tensors) >= MAX_TENSORS:
                self.forget(next(iter(self.tensors)))
            while self.excess > SPARE_BYTES and self.graphs:
                self._drop_graph(next(iter(self.graphs)))
        except (KeyError, RuntimeError, StopIteration):
            pass  # a tensor died or another thread called meanwhile, and the next graph makes room

    def _recount(self, key: Key, recounts: int) -> None:
        kept = self.graphs[key]
        is_tiny = kept.items <= TINY_GRAPH
        held = kept.items * TINY_GRAPH_BYTES if is_tiny else tensor_bytes((kept.graph, kept.parts))
        self.tensors.move_to_end(key)
        self.graphs.move_to_end(key)
        growth, self.held_bytes[key] = held - self.held_bytes.get(key, 0), held
        self.excess += growth
        if recounts > 1 and not is_tiny:
            self.recounts[key] = recounts - 1


_shelf = _Shelf()


def same_values(given: Tensor, kept: Tensor) -> bool:
    """Whether a tensor equals its kept copy. C compares memory several times as fast as torch."""
    if given.shape != kept.shape or given.device != kept.device:
        return False
    if given.dtype is not kept.dtype:
        return (given.dtype, kept.dtype) == (torch.int32, torch.int64) and torch.equal(given, kept)
    is_plain = type(given) is type(kept) is Tensor and given.is_cpu and not given.is_neg()
    if is_plain and given.is_contiguous() and kept.is_contiguous() and not is_transformed():
        return not _memcmp(given.data_ptr(), kept.data_ptr(), given.nbytes)
    return torch.equal(given, kept)


def as_graph(value: Any, size: Size, equal: Equal = same_values, dense: bool = False) -> Graph:
    """The edges of an `edge_index` or of an `adj_t`, without weights.

    `dense` says that the layout will be a matrix, so that even a graph of few edges is large.
    """
    is_index = isinstance(value, Tensor) and value.layout == torch.strided
    form, parts = ("edge_index", (value,)) if is_index else adj_t.pattern(value)
    key = id(value), size
    own = _shelf.graphs.get(key)
    kept = own or _shelf.last()
    if kept is None or kept.form != (form, size) or not all(map(equal, parts, kept.parts)):
        kept = _read(form, parts, size)
        if is_transformed():  # tensors made under a transform must not outlive it
            return kept.graph
    if dense:
        kept.items = SMALL_GRAPH + 1
    if kept is not own:
        _shelf.add(key, value, sum([part.nbytes for part in parts]), kept)
    _shelf.recounts.pop(key, None)  # so that they stand in the order of their use
    _shelf.recounts[key] = 2
    return kept.graph


def reweighted(graph: Graph, weight: Tensor) -> Graph:
    """`graph` with these weights. Fixed ones that equal the last keep their layouts."""
    if is_learned(weight):
        return graph._with_weight(weight)
    last = graph._cache.get("reweighted")
    if last is None or not same_values(weight, last._weight):
        last = graph._cache["reweighted"] = graph._with_weight(weight)
    return last


def _read(form: str, parts: Sequence[Tensor], size: Size) -> _Kept:
    index = parts[0] if form == "edge_index" else adj_t.edge_index(form, parts)
    checks.check_index_form(index)
    graph = Graph._of_a_call(index, size)
    copies = [graph._edges.index] if form == "edge_index" else [part.clone() for part in parts]
    return _Kept(graph, (form, size), copies, sum(size) + index.shape[1])
