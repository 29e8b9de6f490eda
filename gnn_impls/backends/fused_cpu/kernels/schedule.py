"""Sort edges by one end, in a single pass that also adds the self-loops and counts degrees."""

from typing import Any

from gnn_impls.backends.fused_cpu.jit.functions import sqrt
from gnn_impls.backends.fused_cpu.jit.values import where
from gnn_impls.backends.fused_cpu.kernels import LOOKAHEAD

ROW_COST = 4  # finishing a row costs about as much as this many edges

# The slots of a row's span: its node, its positions, and what to add to its edge ids.
NODE, FIRST, LAST, ID_BASE, SPAN = range(5)

# fmt: off


def span_of(spans: Any, row: int) -> list[Any]:
    return [spans[row, slot] for slot in range(SPAN)]


def group(
    chunk: int, begin: int, end: int, index: Any, by_source: int, count: int, loops: int,
    nodes: int, hub_edges: int, shares: int, with_ids: int,
    degrees: Any, inverse_roots: Any, bounds: Any, spans: Any, neighbours: Any, edge_ids: Any,
) -> None:
    """A stable counting sort. If there are `loops` to add, they replace the listed ones."""
    owner, other = (1 - by_source) * count, by_source * count  # where each end's row starts
    for node in range(nodes):
        degrees[node] = node < loops
    for edge in range(count):
        node = index[owner + edge]
        degrees[node] += (loops == 0) | (node != index[other + edge])
    edges = 0
    for node in range(nodes):
        spans[node, NODE], spans[node, FIRST], spans[node, LAST] = node, edges, edges
        spans[node, ID_BASE] = 0
        edges += degrees[node]
        inverse_roots[node] = where(degrees[node] > 0, 1 / sqrt(degrees[node]), 0)

    edge_id = 0
    for edge in range(count + loops):
        node = neighbour = edge - count
        if edge < count:
            node, neighbour = index[owner + edge], index[other + edge]
            if (loops != 0) & (node == neighbour):
                continue
        position = spans[node, LAST]
        spans[node, LAST], neighbours[position] = position + 1, neighbour
        if with_ids:
            edge_ids[position] = edge_id
        edge_id += 1
    for position in range(edges, count + loops + LOOKAHEAD):
        neighbours[position] = 0

    # A hub keeps its first edges, and the rest become further rows.
    rows = nodes
    for node in range(nodes):
        while spans[node, LAST] - spans[node, FIRST] > hub_edges:
            last = spans[node, LAST]
            spans[rows, NODE], spans[rows, ID_BASE] = node, 0
            spans[rows, FIRST], spans[rows, LAST] = last - hub_edges, last
            spans[node, LAST] = last - hub_edges
            rows += 1

    row = cost = 0
    for share in range(shares + 1):
        while (row < rows) & (cost * shares < share * (edges + ROW_COST * rows)):
            cost += spans[row, LAST] - spans[row, FIRST] + ROW_COST
            row += 1
        bounds[share] = row
