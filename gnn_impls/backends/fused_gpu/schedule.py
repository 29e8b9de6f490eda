"""The layout of the GPU kernels: edges grouped by one end, and cut into pieces of bounded size."""

from typing import NamedTuple

import torch
from torch import Tensor

from gnn_impls.graph import Edges

# On a large graph a piece holds at most one of SHARES equal shares of the edges: too little to
# hold up the card, and enough that the number of spare rows stops growing.
MIN_PIECE_EDGES, SHARES = 128, 2**15


class Schedule(NamedTuple):
    """A node has one piece, whose result goes to its own row, unless it is a hub.

    A hub's pieces write to spare rows after the N nodes, which are then merged in a fixed order.
    Pieces are sorted longest first, so a program's pieces end together and no long one starts last.
    """

    pieces: Tensor  # [P, 4] the node, its first position, its number of edges, the result's row
    hubs: Tensor  # [K, 3] the node, its first spare row, its number of pieces
    neighbours: Tensor  # [E] int32, the other end of the edge at each position
    edge_ids: Tensor  # [E] tells apart the edges between one pair of nodes


def result_rows(pieces: Tensor, hubs: Tensor) -> int:
    """The number of nodes and spare rows."""
    return pieces.shape[0] + hubs.shape[0]


def most_spare_rows(edges: int) -> int:
    """How many spare rows a graph of this size can have."""
    return 2 * edges // _longest_piece(edges)


def both_ways(edges: Edges) -> tuple[Schedule, Schedule]:
    """Grouped by target for the forward pass, and by source for the backward."""
    return edges.cached("pieces", lambda: _build(edges))


def _longest_piece(edges: int) -> int:
    return max(edges // SHARES, MIN_PIECE_EDGES)


def _build(edges: Edges) -> tuple[Schedule, Schedule]:
    longest = _longest_piece(edges.count)
    if edges.complete:  # all nodes share one list of neighbours, so nothing is stored per edge
        everyone = torch.arange(edges.num_nodes, device=edges.device)
        zeros = torch.zeros_like(everyone)
        schedule = Schedule(*_cut(zeros, zeros + edges.num_nodes, longest), everyone.int(), zeros)
        return schedule, schedule
    forward, backward = (
        Schedule(*_cut(offsets[:-1], offsets.diff(), longest), neighbours.int(), order)
        for offsets, neighbours, order in (edges.by_target(), edges.by_source())
    )
    return forward, backward


def _cut(first: Tensor, degree: Tensor, longest: int) -> tuple[Tensor, Tensor]:
    """The pieces and hubs of nodes whose `degree` edges start at position `first`."""
    parts = ((degree + longest - 1) // longest).clamp(min=1)
    node = torch.repeat_interleave(parts)
    part = torch.arange(len(node), device=node.device) - (parts.cumsum(0) - parts)[node]
    is_hub = parts > 1
    spare_rows = parts * is_hub
    first_spare = len(degree) + spare_rows.cumsum(0) - spare_rows
    row = torch.where(is_hub[node], first_spare[node] + part, node)
    count = (degree[node] - part * longest).clamp(max=longest)
    pieces = torch.stack([node, first[node] + part * longest, count, row], dim=1)
    hub = is_hub.nonzero().squeeze(1)
    return (
        pieces[count.argsort(descending=True, stable=True)],
        torch.stack([hub, first_spare[hub], parts[hub]], dim=1),
    )
