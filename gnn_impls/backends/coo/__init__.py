"""Sparse COO matrices in plain torch: a softmax over the stored entries, then a sparse product.

    out = alpha @ h    where alpha stores a value only for the pairs that are edges

Shapes: T targets, S sources, nnz stored entries, and F features or H heads of C channels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations import Attention, DotAttention, PairAttention
from gnn_impls.aggregations.cost import Cost, Live, Problem
from gnn_impls.aggregations.pairs import segment_softmax
from gnn_impls.backends.coo.ops import Entries, Positions, product, to_entries, to_matrix
from gnn_impls.backends.edge_list import edge_scores
from gnn_impls.backends.protocol import Backend
from gnn_impls.graph import Edges, WeightedEdges

_LIVE = {
    "gcn": (Live(3), Live(3)),
    "gat": (Live(3.2, scores=3.3), Live(3.7, scores=4.5, head_messages=3)),
    "pair": (Live(2, messages=3), Live(2, scores=3, messages=2.6, head_messages=1.4)),
    "dot_attention": (Live(3, messages=3), Live(3, scores=3, messages=4)),
}


class Coo(Backend):
    name = "coo"
    group = "sparse"
    takes_bipartite = True
    takes_edge_scores = True
    takes_transforms = False

    def unavailable(self, device: torch.device) -> str | None:
        return "torch's sparse product is not dependable on mps" if device.type == "mps" else None

    def prepare_gcn(self, weighted: WeightedEdges) -> tuple[Positions, Tensor]:
        return to_matrix(weighted.edges, weighted.coefficients())

    def gcn(self, layout: tuple[Positions, Tensor], x: Tensor) -> Tensor:
        positions, alpha = layout
        return product(positions, alpha.unsqueeze(1), x.unsqueeze(1)).squeeze(1)  # [T, S] @ [S, F]

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Entries:
        return to_entries(edges, dtype)

    def gat(self, layout: Entries, h: Tensor, attention: Attention) -> Tensor:
        (target, source), targets = layout.positions.indices, layout.positions.shape[0]
        if attention.edge is None:
            scores = layout.counted(edge_scores(source, target, h, attention))  # [nnz, H]
        else:  # the repeats of an edge then score differently
            scores = layout.merged(edge_scores(*layout.listed(), h, attention))  # [nnz, H]
        alpha = F.dropout(segment_softmax(scores, target, targets), attention.dropout)  # [nnz, H]
        return product(layout.positions, alpha, h)  # [T, H, C]

    prepare_pair = prepare_gat

    def pair(self, layout: Entries, h: Tensor, attention: PairAttention) -> Tensor:
        (target, source), targets = layout.positions.indices, layout.positions.shape[0]
        scores = layout.counted(edge_scores(source, target, h, attention))  # [nnz, H]
        alpha = F.dropout(segment_softmax(scores, target, targets), attention.dropout)  # [nnz, H]
        return product(layout.positions, alpha, h)  # [T, H, C]

    prepare_dot_attention = prepare_gat

    def dot_attention(self, layout: Entries, attention: DotAttention) -> Tensor:
        (source, target), h = layout.listed(), attention.x  # an edge's repeats may differ
        scores = edge_scores(source, target, h, attention)  # [E, H]
        alpha = segment_softmax(scores, target, len(attention.targets))
        alpha = F.dropout(alpha, attention.dropout)  # [E, H]
        out = product(layout.positions, layout.summed(alpha), h)  # [T, H, C]
        return attention.with_edge_rows(out, target, alpha)

    def cost(self, problem: Problem) -> Cost:
        entries = problem.edges * problem.heads
        layout = 24 * problem.edges + 16 * entries * (1 + problem.training)
        moved = 500 * entries * problem.passes  # torch makes a call for each entry
        return Cost(layout, problem.peak_bytes(_LIVE), moved)
