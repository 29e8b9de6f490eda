"""The public `Graph`."""

from __future__ import annotations

import weakref
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from gnn_impls.compat.torch import assert_when_run, is_intercepted, is_transformed, stored_entries
from gnn_impls.graph import checks
from gnn_impls.graph.cache import HasCache
from gnn_impls.graph.edges import Edges
from gnn_impls.graph.weights import is_learned

RowEnd = Literal["source", "target"]  # the end of an edge that a matrix's rows stand for
_OTHER_ENTRIES = (
    "the learned matrix of this Graph has other entries than when the Graph was made: make the "
    "Graph again after each update, or multiply the matrix by a fixed mask"
)

# Compiled code passes on a graph's index alone. Its address says which graph to ask first.
_by_address: weakref.WeakValueDictionary[int, Graph] = weakref.WeakValueDictionary()


class Graph(HasCache):
    """A directed graph, validated once and immutable. It owns every layout derived from it.

    Build one with a `from_*` method or `complete`. The input is copied, except for weights that
    require a gradient: those are read again on every call, so an optimiser can update them.

    >>> graph = Graph.from_edge_index(torch.tensor([[0, 1], [1, 2]]), num_nodes=3)
    >>> graph.num_edges
    2
    """

    # The user's weights, if they needed no gradient when they were copied. Only a parameter is
    # held, so that a copy of a model and its graph still belong together.
    _frozen: Tensor | None = None
    _frozen_weakly: weakref.ref[Tensor] | None = None

    def __init__(
        self, edges: Edges, weight: Tensor | None = None, entries: Tensor | None = None
    ) -> None:
        super().__init__()
        self._edges = edges
        self._learned = weight is not None and is_learned(weight)
        self._weight = weight
        self._entries = entries  # where each edge's weight stands in a learned matrix
        is_passed_on = not (edges.complete or edges.is_from_a_call or is_transformed())
        address = edges.index.data_ptr() if is_passed_on else 0
        if address and not Graph._owning(edges.index):
            _by_address[address] = self

    @classmethod
    def from_edge_index(
        cls,
        edge_index: Tensor,
        num_nodes: int | tuple[int, int] | None = None,
        edge_weight: Tensor | None = None,
    ) -> Graph:
        """`edge_index[0]` sends to `edge_index[1]`. Shapes: [2, E], and [E] for the weights.

        With `num_nodes=(sources, targets)`, the graph is bipartite.
        """
        sources, targets = checks.check_edge_index(edge_index, num_nodes)
        index = _private_copy(edge_index, torch.int64)
        graph = cls(Edges(index, sources, index.device, num_targets=targets))
        return graph if edge_weight is None else graph._with_weight(edge_weight)._of(edge_weight)

    @classmethod
    def from_dense(cls, adj: Tensor, rows: RowEnd = "source") -> Graph:
        """Each nonzero `adj[i, j]` is an edge i -> j, or j -> i with `rows="target"`.

        `adj` is [N, N], or [B, N, N] for a batch. A boolean matrix gives no weights.
        """
        if not isinstance(adj, Tensor) or adj.layout != torch.strided:
            raise ValueError(f"adj must be a dense tensor, got {checks.describe(adj)}")
        checks.check_matrix(adj.shape, (2, 3), adj.is_complex())
        size, blocks = adj.shape[-1], adj.shape[:-2].numel()
        with torch.inference_mode(False):
            entries = adj.flatten().nonzero().squeeze(1)
            row = entries // size
            index = _oriented(row, row // size * size + entries % size, rows)
        graph = cls(Edges(index, blocks * size, adj.device, max(blocks, 1)))
        if adj.requires_grad:
            checks.check_finite(adj.take(entries))
            return cls(graph._edges, adj, entries)
        return graph._with_values(adj.take(entries))._of(adj)

    @classmethod
    def from_sparse(cls, adj: Tensor, rows: RowEnd = "source") -> Graph:
        """Each stored entry of a torch sparse [N, N] tensor is an edge, as in `from_dense`."""
        if not isinstance(adj, Tensor) or adj.layout == torch.strided or adj.dense_dim():
            raise ValueError(f"adj must be a sparse [N, N] tensor, got {checks.describe(adj)}")
        checks.check_matrix(adj.shape, (2,), adj.is_complex())
        entries, values = stored_entries(adj.to_sparse_coo())
        graph = cls.from_edge_index(_oriented(entries[0], entries[1], rows), len(adj))
        if adj.requires_grad:
            checks.check_finite(values)
            return cls(graph._edges, adj, _private_copy(entries, torch.int64))
        return graph._with_values(values)._of(adj)

    @classmethod
    def from_scipy(cls, adj: Any, rows: RowEnd = "source") -> Graph:
        """Each stored entry of a SciPy sparse matrix or array is an edge, as in `from_dense`."""
        if not hasattr(adj, "tocoo"):
            raise ValueError(f"adj must be a SciPy sparse matrix, got {checks.describe(adj)}")
        checks.check_matrix(adj.shape, (2,), adj.dtype.kind == "c")
        coo = adj.tocoo()
        row, column = (torch.from_numpy(part.astype(np.int64)) for part in (coo.row, coo.col))
        graph = cls.from_edge_index(_oriented(row, column, rows), adj.shape[0])
        return graph._with_values(torch.from_numpy(coo.data.copy()))

    @classmethod
    def complete(cls, num_nodes: int) -> Graph:
        """All N x N pairs, each node with itself too: GAT on it is global attention."""
        return cls(Edges(None, checks.check_num_nodes(num_nodes), torch.device("cpu")))

    @property
    def num_nodes(self) -> int:
        """Of a bipartite graph, the sources."""
        return self._edges.num_nodes

    @property
    def num_sources(self) -> int:
        return self._edges.num_sources

    @property
    def num_targets(self) -> int:
        return self._edges.num_targets

    @property
    def num_edges(self) -> int:
        """The edges as listed, before a layer adds self-loops."""
        return self._edges.count

    @property
    def density(self) -> float:
        """Directed edges / (N x (N - 1)), or / (sources x targets) in a bipartite graph."""
        sources, targets = self.num_sources, self.num_targets
        pairs = sources * (targets - (sources == targets))
        return 1.0 if self._edges.complete else self.num_edges / pairs if pairs else 0.0

    @property
    def device(self) -> torch.device:
        return self._edges.device

    @property
    def edge_index(self) -> Tensor:
        """[2, E], a copy."""
        return self._edges.index.clone()

    @property
    def edge_weight(self) -> Tensor | None:
        """[E], a copy, or None."""
        weight = self._current_weight()
        return None if weight is None else weight.clone()

    def to(self, device: torch.device | str) -> Graph:
        """This graph on `device`, where its layouts will be built."""
        device = torch.empty(0, device=device).device  # "cuda" becomes "cuda:0"
        if device == self.device:
            return self
        edges, weight = self._edges, self._weight
        with torch.inference_mode(False):
            index = None if edges.complete else edges.index.to(device)
            if weight is not None and not self._learned:
                weight = weight.to(device, torch.float32 if device.type == "mps" else None)
        moved = Edges(index, edges.num_sources, device, edges.blocks, edges.num_targets)
        graph = Graph(moved, weight, self._entries)
        graph._frozen, graph._frozen_weakly = self._frozen, self._frozen_weakly
        return graph

    def __repr__(self) -> str:
        sources, targets = self.num_sources, self.num_targets
        size = sources if sources == targets else (sources, targets)
        return (
            f"Graph(num_nodes={size}, num_edges={self.num_edges}, "
            f"weighted={self._weight is not None}, device='{self.device}')"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_frozen_weakly": None}

    @classmethod
    def _of_a_call(cls, edge_index: Tensor, size: tuple[int, int]) -> Graph:
        """As `from_edge_index`, for an index whose form and `size` a layer has checked."""
        index = _private_copy(edge_index, torch.int64)
        checks.check_ends(index, *size)
        edges = Edges(index, size[0], index.device, num_targets=size[1])
        edges.is_from_a_call = True
        return cls(edges)

    @staticmethod
    def _owning(index: Tensor) -> Graph | None:
        """A live graph whose own index is this very memory."""
        graph = _by_address.get(index.data_ptr())
        # Sharing a tensor with another process moves it, and leaves its address to later ones.
        return graph if graph is not None and graph._edges.index.is_set_to(index) else None

    def _of(self, weights: Tensor) -> Graph:
        """This graph, which now knows the user's tensor that it has copied its weights from."""
        if self._weight is not None and not self._learned:
            self._frozen = weights if isinstance(weights, nn.Parameter) else None
            self._frozen_weakly = weakref.ref(weights) if self._frozen is None else None
        return self

    def _check_still_frozen(self) -> None:
        weights = self._frozen if self._frozen_weakly is None else self._frozen_weakly()
        if weights is not None and weights.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                "the edge weights require a gradient now, but did not when this Graph copied them, "
                "so none could reach them: make the Graph again"
            )

    def _check_entries(self) -> None:
        """Raise if a learned matrix now has an edge that this graph lacks."""
        matrix: Any = self._weight
        if matrix.layout != torch.strided:
            self._unchecked_weight()
            return
        matrix = matrix.detach()
        is_whole = matrix.count_nonzero() == matrix.take(self._entries).count_nonzero()
        if torch.compiler.is_compiling():
            assert_when_run(is_whole, _OTHER_ENTRIES)
        elif not is_intercepted() and not is_whole:
            checks.check_finite(matrix.take(self._entries))
            raise ValueError(_OTHER_ENTRIES)

    def _current_weight(self) -> Tensor | None:
        weight = self._unchecked_weight()
        if weight is not None and self._learned:
            checks.check_finite(weight)
        return weight

    def _unchecked_weight(self) -> Tensor | None:
        weight = self._weight
        if weight is None or not self._learned:
            self._check_still_frozen()
            return weight
        if self._entries is not None and weight.layout != torch.strided:
            matrix = weight.to_sparse_coo().coalesce()
            if not torch.equal(matrix.indices(), self._entries):
                raise ValueError(_OTHER_ENTRIES)
            weight = matrix.values()
        elif self._entries is not None:
            weight = weight.flatten().index_select(0, self._entries)
        return weight.to(self.device)

    def _listed(self) -> Graph:
        """This graph with its edges listed: back ends take `complete` to mean all are alike."""
        edges = self._edges
        if not edges.complete:
            return self
        return self.cached(
            "listed", lambda: Graph(Edges(edges.index, edges.num_nodes, self.device))
        )

    def _with_weight(self, weight: Tensor) -> Graph:
        """The same structure, whose orderings stay shared, with other weights."""
        checks.check_edge_weight(weight, self.num_edges, self.device)
        kept = weight if is_learned(weight) else _private_copy(weight, weight.dtype)
        return Graph(self._listed()._edges, kept)

    def _with_values(self, values: Tensor) -> Graph:
        if values.dtype == torch.bool:
            return self
        if not values.is_floating_point():
            values = values.float() if values.is_mps else values.double()
        return self._with_weight(values)


def _private_copy(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    if type(tensor) is Tensor and tensor.dtype is dtype and not torch.is_inference_mode_enabled():
        return tensor.clone(memory_format=torch.contiguous_format)
    with torch.inference_mode(False):
        return torch.empty(tensor.shape, dtype=dtype, device=tensor.device).copy_(tensor)


def _oriented(row: Tensor, column: Tensor, rows: RowEnd) -> Tensor:
    if rows not in ("source", "target"):
        raise ValueError(f"rows must be 'source' or 'target', got {rows!r}")
    return torch.stack([row, column] if rows == "source" else [column, row])
