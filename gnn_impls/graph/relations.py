"""The graphs that a relational layer sums over, derived from the edges and their types.

They have a row for each pair of a relation and a node that some edge has, so never more rows
than there are edges, however many relations there are. The rows are sorted by relation.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gnn_impls.graph.cache import HasCache
from gnn_impls.graph.edges import Edges
from gnn_impls.graph.graph import Graph
from gnn_impls.graph.recent import same_values


class TargetRows(NamedTuple):
    """A row for each relation that reaches each target."""

    into: Graph  # sources -> rows, with every edge
    out_of: Graph  # rows -> targets, with an edge for each row
    counts: list[int]  # of each relation's rows


class SourceRows(NamedTuple):
    """A row for each relation that leaves each source."""

    relation: Tensor  # [rows]
    source: Tensor  # [rows]
    out_of: Graph  # rows -> targets, with every edge


class Relations(HasCache):
    """Edges with a type each. Every type is from 0 to `count` - 1, if it `is_valid`."""

    def __init__(self, edges: Edges, edge_type: Tensor, count: int) -> None:
        super().__init__()
        # The tensor and not `edges`, which the graph that keeps this object holds anyway.
        self._index, self._size = edges.index, (edges.num_sources, edges.num_targets)
        self.edge_type, self.count = edge_type.clone(memory_format=torch.contiguous_format), count
        self.is_valid = not bool(((edge_type < 0) | (edge_type >= count)).any())

    def most_edges(self) -> int:
        """Of one relation."""
        return self.cached("most", lambda: int(self.edge_type.bincount(minlength=1).max()))

    def target_rows(self) -> TargetRows:
        def build() -> TargetRows:
            (sources, targets), (relation, target, row) = self._size, self._pairs(end=1)
            rows = len(target)
            return TargetRows(
                _graph(self._index[0], row, sources, rows),
                _graph(torch.arange(rows, device=row.device), target, rows, targets),
                relation.bincount(minlength=self.count).tolist(),
            )

        return self.cached("target rows", build)

    def source_rows(self, mean: bool, dtype: torch.dtype) -> SourceRows:
        """For a `mean`, the edges of each relation into a target have weights that sum to one."""

        def build() -> SourceRows:
            (relation, source, row), weight = self._pairs(end=0), None
            if mean:
                group = self._pairs(end=1)[2]
                weight = group.bincount().to(dtype).reciprocal()[group]
            out_of = _graph(row, self._index[1], len(source), self._size[1], weight)
            return SourceRows(relation, source, out_of)

        return self.cached(("source rows", mean, dtype), build)

    def _pairs(self, end: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's relation and node, and each edge's row, for one `end` of the edges."""
        nodes = max(self._size[end], 1)
        keys, row = (self.edge_type.long() * nodes + self._index[end]).unique(return_inverse=True)
        return keys // nodes, keys % nodes, row


def relations_of(graph: Graph, edge_type: Tensor, count: int) -> Relations:
    """Kept with `graph` for as long as the values of `edge_type`, [E], stay the same."""
    key = "relations", count
    kept = graph._cache.get(key)
    if kept is None or not same_values(edge_type, kept.edge_type):
        with torch.inference_mode(False):
            kept = graph._cache[key] = Relations(graph._edges, edge_type, count)
    return kept


def _graph(
    source: Tensor, target: Tensor, sources: int, targets: int, weight: Tensor | None = None
) -> Graph:
    edges = Edges(torch.stack([source, target]), sources, source.device, num_targets=targets)
    edges.is_from_a_call = True
    return Graph(edges, weight)
