"""The layout of the GPU kernels: edges grouped by one end, and cut into pieces of bounded size."""

from typing import NamedTuple

import torch
from torch import Tensor

from gnn_impls.graph import Edges

# On a large graph a piece holds at most one of SHARES equal shares of the edges: too little to
# hold up the card, and enough that the number of spare rows stops growing.
MIN_PIECE_EDGES, SHARES = 128, 2**15
# Building a schedule takes dozens of torch calls, whatever the graph's size. Below this many
# numbers in all messages together, plain torch is likely to be done first. Not yet measured.
FEWEST_MESSAGE_NUMBERS = 2**25


class Schedule(NamedTuple):
    """A node has one piece, whose result goes to its own row, unless it is a hub.

    A hub's pieces write to spare rows after the nodes, which are then merged in a fixed order.
    Pieces are sorted longest first, so a program's pieces end together and no long one starts last.
    """

    nodes: int  # on the side that the edges are grouped by
    # [P, 5] the node, its first position, its number of edges, the result's row, its first edge id
    pieces: Tensor
    hubs: Tensor  # [K, 3] the node, its first spare row, its number of pieces
    neighbours: Tensor  # [E] int32, the other end of the edge at each position
    edge_ids: Tensor  # [E] where the edge is listed, counted from its piece's first edge id

    @property
    def num_pieces(self) -> int:
        return self.pieces.shape[0]

    @property
    def rows(self) -> int:
        """The number of nodes and spare rows."""
        return self.num_pieces + self.hubs.shape[0]

    @property
    def arguments(self) -> tuple[Tensor, int, Tensor, Tensor]:
        """As every kernel that walks the edges takes them."""
        return self.pieces, self.num_pieces, self.neighbours, self.edge_ids

    def without_spare_rows(self, result: Tensor) -> Tensor:
        """Shrink `result` in place: a view could not be changed in place by the layer's caller."""
        return result.resize_(self.nodes, *result.shape[1:]) if len(self.hubs) else result


def by_target(edges: Edges) -> Schedule:
    return edges.cached("pieces by target", lambda: _build(edges, reverse=False))


def by_source(edges: Edges) -> Schedule:
    """Only a backward pass asks for it."""
    return edges.cached("pieces by source", lambda: _build(edges, reverse=True))


def scheduled(edges: Edges) -> Edges:
    """Attention's layout: the edges themselves, which keep their schedules."""
    by_target(edges)
    return edges


def repays_a_schedule(num_edges: int, width: int) -> bool:
    """Whether a graph that may be used only once is large enough for the kernels."""
    return num_edges * width >= FEWEST_MESSAGE_NUMBERS


def most_spare_rows(edges: int) -> int:
    """How many spare rows a graph of this size can have."""
    return 2 * edges // _longest_piece(edges)


def _longest_piece(edges: int) -> int:
    return max(edges // SHARES, MIN_PIECE_EDGES)


def _build(edges: Edges, reverse: bool) -> Schedule:
    nodes = edges.num_sources if reverse else edges.num_targets
    if edges.complete:  # all nodes share one list of neighbours, so nothing is stored per edge
        neighbours = torch.arange(nodes, device=edges.device)
        first = torch.zeros_like(neighbours)
        degree = first + nodes
        # The edge j -> i is listed at i * N + j.
        as_source, as_target = neighbours, neighbours * nodes
        first_id, edge_ids = (as_source, as_target) if reverse else (as_target, as_source)
    else:
        # Not `Edges.by_target`, which sorts twice the bits, keeps more and waits for the device.
        source, target = edges.index.int()
        owner, edge_ids = (source if reverse else target).sort(stable=True)
        neighbours = (target if reverse else source)[edge_ids]
        everyone = torch.arange(nodes + 1, dtype=owner.dtype, device=edges.device)
        offsets = torch.searchsorted(owner, everyone)
        first, degree = offsets[:-1], offsets.diff()
        first_id = torch.zeros_like(first)
    pieces, hubs = _cut(first, degree, first_id, _longest_piece(edges.count))
    return Schedule(nodes, pieces, hubs, neighbours.int(), edge_ids)


def _cut(first: Tensor, degree: Tensor, first_id: Tensor, longest: int) -> tuple[Tensor, Tensor]:
    """The pieces and hubs of nodes whose `degree` edges start at position `first`."""
    parts = ((degree + longest - 1) // longest).clamp(min=1)
    node = torch.repeat_interleave(parts)
    part = torch.arange(len(node), device=node.device) - (parts.cumsum(0) - parts)[node]
    is_hub = parts > 1
    spare_rows = parts * is_hub
    first_spare = len(degree) + spare_rows.cumsum(0) - spare_rows
    row = torch.where(is_hub[node], first_spare[node] + part, node)
    count = (degree[node] - part * longest).clamp(max=longest)
    pieces = torch.stack([node, first[node] + part * longest, count, row, first_id[node]], dim=1)
    hub = is_hub.nonzero().squeeze(1)
    return (
        pieces[count.argsort(descending=True, stable=True)],
        torch.stack([hub, first_spare[hub], parts[hub]], dim=1),
    )
