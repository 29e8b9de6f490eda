"""The layout of the CPU kernels: edges grouped by one end, and cut into equal shares of work."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnn_impls.backends.fused_cpu.runtime import launch
from gnn_impls.graph import Edges

HUB_EDGES = 2048  # a node with more edges is split into rows of this many
ROW_COST = 4  # finishing a row costs about as much as this many edges
MIN_CHUNK_COST, MAX_CHUNKS = 2048, 256
LOOKAHEAD = 16  # kernels prefetch this many edges ahead

NODE, FIRST, LAST, ID_BASE, SPAN = range(5)


class Schedule(NamedTuple):
    """Row i < N is node i. The further rows are the rest of the hubs, merged in afterwards.

    It depends on the graph alone, not on the threads, so sums always run in the same order.
    """

    bounds: Tensor  # [chunks + 1] each chunk's first row
    spans: Tensor  # [rows, SPAN] a row's node, its positions, and what to add to its edge ids
    neighbours: Tensor  # [E + LOOKAHEAD] int32, the other end of the edge at each position
    edge_ids: Tensor  # [E] which listed edge stands at each position


def schedules(edges: Edges) -> tuple[Schedule, Schedule]:
    """Grouped by target for the forward pass, and by source for the backward."""
    return edges.cached("schedules", lambda: _build(edges))


def _build(edges: Edges) -> tuple[Schedule, Schedule]:
    size = edges.num_nodes
    if edges.complete:
        return _all_pairs(size, node_step=size, neighbour_step=1), _all_pairs(size, 1, size)
    source, target = edges.index.contiguous().unbind()
    return _grouped(target, source, size), _grouped(source, target, size)


def _chunk_count(nodes: int, edges: int) -> int:
    return min(max((edges + ROW_COST * nodes) // MIN_CHUNK_COST, 1), MAX_CHUNKS)


def _grouped(owner: Tensor, other: Tensor, nodes: int) -> Schedule:
    count = owner.shape[0]
    chunks = _chunk_count(nodes, count)
    bounds, ids = owner.new_empty(chunks + 1), owner.new_empty(count)
    spans = owner.new_zeros(nodes + count // HUB_EDGES, SPAN)
    neighbours = owner.new_zeros(count + LOOKAHEAD, dtype=torch.int32)
    launch(_group, 1, owner, other, nodes, count, chunks, bounds, spans, neighbours, ids)
    if count >= HUB_EDGES:
        spans = spans[: int(bounds[-1])]
    return Schedule(bounds, spans, neighbours, ids)


def _all_pairs(nodes: int, node_step: int, neighbour_step: int) -> Schedule:
    """Every row shares one list of all nodes, so nothing is stored per edge."""
    ids = torch.arange(nodes, device="cpu")
    chunks = _chunk_count(nodes, nodes**2)
    bounds = torch.arange(chunks + 1, device="cpu") * nodes // chunks
    spans = torch.stack([ids, ids * 0, ids * 0 + nodes, ids * node_step], dim=1)
    neighbours = torch.cat([ids, ids.new_zeros(LOOKAHEAD)]).int()
    return Schedule(bounds, spans, neighbours, ids * neighbour_step)


def _group(
    _: int,
    owner: Any,
    other: Any,
    nodes: int,
    count: int,
    chunks: int,
    bounds: Any,
    spans: Any,
    neighbours: Any,
    edge_ids: Any,
) -> None:
    """A stable counting sort, then hubs are split, then rows are dealt into chunks."""
    for edge in range(count):
        spans[owner[edge] * SPAN + LAST] += 1
    position = 0
    for node in range(nodes):
        span = node * SPAN
        degree = spans[span + LAST]
        spans[span + NODE], spans[span + FIRST], spans[span + LAST] = node, position, position
        position += degree
    for edge in range(count):
        position = spans[owner[edge] * SPAN + LAST]
        spans[owner[edge] * SPAN + LAST] = position + 1
        neighbours[position], edge_ids[position] = other[edge], edge

    rows = nodes
    for node in range(nodes):
        first, last = spans[node * SPAN + FIRST], spans[node * SPAN + LAST]
        spans[node * SPAN + LAST] = min(last, first + HUB_EDGES)
        for start in range(first + HUB_EDGES, last, HUB_EDGES):
            span = rows * SPAN
            spans[span + NODE], spans[span + FIRST] = node, start
            spans[span + LAST] = min(last, start + HUB_EDGES)
            rows += 1

    row = cost = 0
    for chunk in range(chunks + 1):
        while row < rows and cost * chunks < chunk * (count + ROW_COST * rows):
            cost += spans[row * SPAN + LAST] - spans[row * SPAN + FIRST] + ROW_COST
            row += 1
        bounds[chunk] = row
