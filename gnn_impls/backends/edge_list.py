"""Message passing: gather a row per edge, scale it, and add it to the edge's target.

    out[target[e]] += alpha[e] * h[source[e]]    for every edge e

Shapes: T targets, S sources, E edges, and F features or H heads of C channels.
"""

from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations import Attention, DotAttention, Message, PairAttention
from gnn_impls.aggregations.attention import SoftmaxSum
from gnn_impls.aggregations.cost import Cost, Live, Problem
from gnn_impls.aggregations.pairs import Listed, segment_softmax
from gnn_impls.backends.protocol import Backend
from gnn_impls.graph import Edges, WeightedEdges


class SortedEdges(tuple[Tensor, ...]):
    """`source, target`, and for GCN `alpha`: [E] each."""

    num_targets: int
    order: Tensor  # [E] which listed edge stands at each position


A = TypeVar("A", Attention, DotAttention)

_LIVE = {
    # On the CPU, `index_add` also sorts the targets, in 32 bytes per edge.
    "gcn": (Live(2, scores=8, messages=1), Live(1, scores=8, messages=2)),
    "gat": (Live(2, scores=3, messages=1), Live(2, scores=5, messages=4)),
    "pair": (Live(2, messages=3), Live(1, scores=4, messages=5)),
    "dot_attention": (Live(3, messages=3), Live(3, scores=3, messages=6)),
}


class EdgeList(Backend):
    name = "edge_list"
    group = "sparse"
    takes_bipartite = True
    takes_edge_scores = True

    def prepare_gcn(self, weighted: WeightedEdges) -> SortedEdges:
        return _sorted(weighted.edges, weighted.coefficients())

    def gcn(self, layout: SortedEdges, x: Tensor) -> Tensor:
        source, target, alpha = layout  # [E] each
        return propagate(source, target, alpha, x, layout.num_targets)  # [T, F]

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> SortedEdges:
        return _sorted(edges)

    def gat(self, layout: SortedEdges, h: Tensor, attention: Attention) -> Tensor:
        (source, target), targets = layout, layout.num_targets
        if attention.edge is not None:
            attention = reordered(attention, layout.order)
        scores = edge_scores(source, target, h, attention)  # [E, H]
        alpha = F.dropout(segment_softmax(scores, target, targets), attention.dropout)  # [E, H]
        return propagate(source, target, alpha, h, targets)  # [T, H, C]

    prepare_pair = prepare_gat

    def pair(self, layout: SortedEdges, h: Tensor, attention: PairAttention) -> Tensor:
        (source, target), targets = layout, len(attention.targets)
        scores = edge_scores(source, target, h, attention)  # [E, H]
        alpha = F.dropout(segment_softmax(scores, target, targets), attention.dropout)  # [E, H]
        return propagate(source, target, alpha, h, targets)  # [T, H, C]

    def prepare_message(self, edges: Edges, dtype: torch.dtype) -> Listed:
        return Listed(edges.source, edges.target, edges.num_targets)

    def message(self, layout: Listed, message: Message) -> Tensor:
        return message.formula(layout)

    prepare_dot_attention = prepare_gat

    def dot_attention(self, layout: SortedEdges, attention: DotAttention) -> Tensor:
        (source, target), targets, h = layout, len(attention.targets), attention.x
        attention = reordered(attention, layout.order)
        scores = edge_scores(source, target, h, attention)  # [E, H]
        alpha = F.dropout(segment_softmax(scores, target, targets), attention.dropout)  # [E, H]
        return attention.with_edge_rows(propagate(source, target, alpha, h, targets), target, alpha)

    def cost(self, problem: Problem) -> Cost:
        moved = 6 * problem.message_bytes * problem.passes
        return Cost(26 * problem.edges, problem.peak_bytes(_LIVE), moved)


def propagate(
    source: Tensor, target: Tensor, scale: Tensor, x: Tensor, num_targets: int | None = None
) -> Tensor:
    """`out[target[e]] += scale[e] * x[source[e]]`, for `x` [S, F] or [S, H, C]."""
    messages, scale = x.index_select(0, source), scale.unsqueeze(-1)
    # In place saves a row per edge, unless the gradient of `scale` needs the gathered rows.
    messages = messages * scale if scale.requires_grad else messages.mul_(scale)
    rows = x.shape[0] if num_targets is None else num_targets
    out = torch.zeros_like(x) if rows == x.shape[0] else x.new_zeros(rows, *x.shape[1:])
    return out.index_add_(0, target, messages)


def edge_scores(source: Tensor, target: Tensor, h: Tensor, attention: SoftmaxSum) -> Tensor:
    """[E, H] the score of each edge. Edge operands have the order of `source` and `target`."""
    return attention.pair_scores(Listed(source, target, num_targets=0), h)


def reordered(attention: A, order: Tensor) -> A:
    """`attention` for a layout that holds the listed edge `order[k]` at position k."""
    if attention.edge is None:
        return attention
    return attention.changed(edge=attention.edge.index_select(0, order))


def _sorted(edges: Edges, *values: Tensor) -> SortedEdges:
    """Sort the edges and their `values` by target: the sums then write memory in order."""
    _, source, order = edges.by_target()
    target = edges.cached("sorted targets", lambda: edges.target[order])
    layout = SortedEdges([source, target, *(each.index_select(0, order) for each in values)])
    layout.num_targets, layout.order = edges.num_targets, order
    return layout
