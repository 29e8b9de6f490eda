"""The layout of the CPU kernels: edges grouped by one end, and cut into equal shares of work."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnn_impls.backends.fused_cpu.jit.runtime import MAX_CHUNKS, Work, launch
from gnn_impls.backends.fused_cpu.kernels import LOOKAHEAD
from gnn_impls.backends.fused_cpu.kernels.schedule import NODE, ROW_COST, SPAN, group
from gnn_impls.graph.edges import Edges, LoopedEdges

# A node is split into several rows if it has more than one share's edges, within these bounds.
# The upper one limits the rounding error of a sum.
MIN_HUB_EDGES, MAX_HUB_EDGES = 2048, 16384


class Schedule(NamedTuple):
    """Row i < `nodes` is node i. Further rows are the rest of the hubs, merged in afterwards."""

    nodes: int
    rows: int
    edges: int  # no fewer than there are
    longest: int  # no row has more edges
    has_bare_nodes: bool  # whether any node has no edge
    degrees: Tensor  # [nodes]
    inverse_roots: Tensor  # [nodes] float32: degree^-1/2, or zero
    bounds: Tensor  # [MAX_CHUNKS + 1] each share's first row
    spans: Tensor  # [rows or more, SPAN]
    neighbours: Tensor  # [edges + LOOKAHEAD] int32, the other end of the edge at each position
    edge_ids: Tensor | None  # [edges] which listed edge stands at each position, if asked for

    def work(self, width: int, further_values: int = 0) -> Work:
        values = (self.edges + ROW_COST * self.rows) * width + further_values
        return Work(self.rows, values, bounds=self.bounds)

    @property
    def hubs(self) -> Tensor:
        """The node of each further row."""
        return self.spans[self.nodes : self.rows, NODE]

    def add_hub_rows(self, sums: Tensor) -> Tensor:
        """[rows, ...] -> [nodes, ...], in place."""
        if self.rows == self.nodes:
            return sums
        sums[: self.nodes].index_add_(0, self.hubs, sums[self.nodes :].clone())
        return self.node_rows(sums)

    def node_rows(self, tensor: Tensor) -> Tensor:
        # A slice would be a view, which autograd would not let the caller change in place.
        return tensor if self.rows == self.nodes else tensor.resize_(self.nodes, *tensor.shape[1:])


def schedule_of(edges: Edges, by_source: bool = False, with_ids: bool = False) -> Schedule:
    """Grouped by target for a forward pass, or by source for a backward. Built on first use."""
    key = "cpu schedule", by_source, with_ids
    return edges._cache.get(key) or edges.cached(key, lambda: build(edges, by_source, with_ids))


def build(edges: Edges, by_source: bool, with_ids: bool, hub_edges: int = 0) -> Schedule:
    nodes = edges.num_sources if by_source else edges.num_targets
    if edges.complete:
        return _all_pairs(nodes, by_source, with_ids)
    index, loops = (
        (edges.listed, edges.loops) if isinstance(edges, LoopedEdges) else (edges.index, 0)
    )
    count = index.shape[1]
    most = count + loops
    hub_edges = hub_edges or min(max(2 * most // MAX_CHUNKS, MIN_HUB_EDGES), MAX_HUB_EDGES)
    degrees, bounds = index.new_empty(nodes), index.new_empty(MAX_CHUNKS + 1)
    roots = index.new_empty(nodes, dtype=torch.float32)
    spans = index.new_empty(nodes + most // hub_edges, SPAN)
    neighbours = index.new_empty(most + LOOKAHEAD, dtype=torch.int32)
    ids = index.new_zeros(most) if with_ids else None
    sizes = count, loops, nodes, hub_edges, MAX_CHUNKS, int(with_ids)
    results = degrees, roots, bounds, spans, neighbours, bounds if ids is None else ids
    launch(Work(1), (group, index.contiguous().view(-1), int(by_source), *sizes, *results))
    rows = int(bounds[-1]) if most > hub_edges else nodes
    counts = nodes, rows, most, min(most, hub_edges), loops < nodes and not degrees.all()
    return Schedule(*counts, degrees, roots, bounds, spans, neighbours, ids)


def in_source_blocks(schedule: Schedule, size: int, blocks: int) -> tuple[list[Schedule], Any]:
    """One schedule for each run of `size` neighbours, and where their positions were before.

    They share one list of neighbours. `schedule` has no split hubs.
    """
    nodes = schedule.nodes
    owner = torch.repeat_interleave(schedule.degrees)
    other = schedule.neighbours[: len(owner)].long()
    index = torch.stack([other, other // size * nodes + owner])
    edges = Edges(index, size * blocks, index.device, num_targets=blocks * nodes)
    whole = build(edges, by_source=False, with_ids=True, hub_edges=MAX_HUB_EDGES)
    spans = whole.spans[: whole.rows]
    spans[:, NODE] %= nodes
    parts = [
        schedule._replace(spans=part, neighbours=whole.neighbours) for part in spans.split(nodes)
    ]
    return parts, whole.edge_ids


def _all_pairs(nodes: int, by_source: bool, with_ids: bool) -> Schedule:
    """Every row shares one list of all nodes, so nothing is stored per edge."""
    each = torch.arange(nodes, device="cpu")
    node_step, neighbour_step = (1, nodes) if by_source else (nodes, 1)
    degrees = torch.full_like(each, nodes)
    bounds = torch.arange(MAX_CHUNKS + 1, device="cpu") * nodes // MAX_CHUNKS
    spans = torch.stack([each, each * 0, degrees, each * node_step], dim=1)
    neighbours = torch.cat([each, each.new_zeros(LOOKAHEAD)]).int()
    ids, roots = each * neighbour_step if with_ids else None, degrees.float().rsqrt()
    counts = nodes, nodes, nodes**2, nodes, False
    return Schedule(*counts, degrees, roots, bounds, spans, neighbours, ids)
