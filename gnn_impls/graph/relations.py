"""The graphs that a relational layer sums over, derived from the edges and their types.

They have a row for each pair of a relation and a node that some edge has, sorted by relation. The
rows come in pieces of whole relations, so that a layer needs to hold only a few at a time.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from gnn_impls.graph.cache import HasCache
from gnn_impls.graph.edges import Edges
from gnn_impls.graph.graph import Graph
from gnn_impls.graph.recent import same_values

FEW_ROWS = 2048  # a piece may have this many rows, or else two for each node, as PyG holds
SPARSE_PAIRS = 8  # with more pairs than this for each edge, a count for each takes too much room


class Piece(NamedTuple):
    """The rows of some consecutive relations."""

    counts: list[int]  # of each relation's rows
    nodes: Tensor  # of each row
    graph: Graph  # the edges of these relations, with the rows in place of one end


class Relations(HasCache):
    """Edges with a type each, from 0 to `count` - 1."""

    def __init__(self, edges: Edges, edge_type: Tensor, count: int) -> None:
        super().__init__()
        # The tensor and not `edges`, which the graph that keeps this object holds anyway.
        self._index, self._size = edges.index, (edges.num_sources, edges.num_targets)
        self.edge_type, self.count = edge_type.clone(memory_format=torch.contiguous_format), count

    def target_rows(self) -> list[Piece]:
        """A row for each relation that reaches each target. The graphs lead to the rows."""
        return self.cached("targets", lambda: list(self._pieces(end=1)))

    def source_rows(self, mean: bool, dtype: torch.dtype) -> list[Piece]:
        """A row for each relation that leaves each source. The graphs lead from the rows.

        For a `mean`, the edges of each relation into a target have weights that sum to one.
        """

        def weights() -> Tensor:
            row = self._rows(end=1)[1]
            return row.bincount().to(dtype).reciprocal().index_select(0, row)

        return self.cached((mean, dtype), lambda: [*self._pieces(0, weights() if mean else None)])

    def _rows(self, end: int) -> tuple[Tensor, Tensor]:
        """Each row's `relation * nodes + node`, and each edge's row, for one `end` of the edges."""
        keys = self._index[end].add(self.edge_type, alpha=self._size[end])
        if self.count * self._size[end] > SPARSE_PAIRS * len(keys):
            return keys.unique(return_inverse=True)
        is_taken = keys.bincount().bool()  # counting is several times as fast as sorting
        return is_taken.nonzero()[:, 0], is_taken.cumsum(0).sub_(1).index_select(0, keys)

    def _pieces(self, end: int, weight: Tensor | None = None) -> Iterator[Piece]:
        nodes, (keys, row), size = self._size[end], self._rows(end), list(self._size)
        counts, first = (keys // nodes).bincount(minlength=self.count).tolist(), 0
        ends = (row, self._index[1]) if end == 0 else (self._index[0], row)
        for own in _grouped(counts, max(2 * nodes, FEW_ROWS)):
            size[end] = rows = sum(own)
            edges = ((row >= first) & (row < first + rows)).nonzero()[:, 0]
            index = torch.stack([each.index_select(0, edges) for each in ends])
            index[end].sub_(first)
            listed = Edges(index, size[0], index.device, num_targets=size[1])
            listed.is_from_a_call = True
            graph = Graph(listed, None if weight is None else weight.index_select(0, edges))
            yield Piece(own, keys[first : first + rows] % nodes, graph)
            first += rows


def relations_of(graph: Graph, edge_type: Tensor, count: int) -> Relations:
    """Kept with `graph` for as long as the values of `edge_type`, [E], stay the same."""
    key = "relations", count
    kept = graph._cache.get(key)
    if kept is None or not same_values(edge_type, kept.edge_type):
        with torch.inference_mode(False):
            kept = graph._cache[key] = Relations(graph._edges, edge_type, count)
    return kept


def _grouped(counts: list[int], most: int) -> Iterator[list[int]]:
    """Runs of `counts` that add up to at most `most`, which no single count exceeds."""
    start = total = 0
    for place, count in enumerate(counts):
        if total + count > most:
            yield counts[start:place]
            start, total = place, 0
        total += count
    yield counts[start:]
