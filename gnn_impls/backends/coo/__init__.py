"""Sparse COO matrices in plain torch: a softmax over the stored entries, then a sparse product.

    out = alpha @ h    where alpha stores a value only for the pairs that are edges

Shapes: T targets, S sources, nnz stored entries, and F features or H heads of C channels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations import Attention, DotAttention, PairAttention
from gnn_impls.aggregations.pairs import segment_softmax
from gnn_impls.backends import costs
from gnn_impls.backends.coo.ops import Entries, Pattern, product, to_entries, to_matrix
from gnn_impls.backends.heads import each_head, edge_scores
from gnn_impls.backends.protocol import Backend
from gnn_impls.graph import Edges, WeightedEdges


class Coo(Backend):
    name = "coo"
    group = "sparse"
    takes_bipartite = True
    takes_edge_scores = True
    takes_transforms = False
    cost = staticmethod(costs.coo)

    def unavailable(self, device: torch.device) -> str | None:
        return "torch's sparse product is not dependable on mps" if device.type == "mps" else None

    def prepare_gcn(self, weighted: WeightedEdges) -> tuple[Pattern, Tensor]:
        return to_matrix(weighted.edges, weighted.coefficients())

    def gcn(self, layout: tuple[Pattern, Tensor], x: Tensor) -> Tensor:
        pattern, alpha = layout
        return product(pattern, alpha, x)  # [T, S] @ [S, F]

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Entries:
        return to_entries(edges, dtype)

    def gat(self, layout: Entries, h: Tensor, attention: Attention) -> Tensor:
        (target, source), targets = layout.pattern.indices, layout.pattern.shape[0]
        if attention.edge is None:
            scores = layout.counted(edge_scores(source, target, h, attention))  # [nnz, H]
        else:  # the repeats of an edge then score differently
            scores = layout.merged(edge_scores(*layout.listed(), h, attention))  # [nnz, H]
        alpha = F.dropout(segment_softmax(scores, target, targets), attention.dropout)  # [nnz, H]
        return each_head(product, layout.pattern, alpha, h)  # [T, H, C]

    prepare_pair = prepare_gat

    def pair(self, layout: Entries, h: Tensor, attention: PairAttention) -> Tensor:
        (target, source), targets = layout.pattern.indices, layout.pattern.shape[0]
        scores = layout.counted(edge_scores(source, target, h, attention))  # [nnz, H]
        alpha = F.dropout(segment_softmax(scores, target, targets), attention.dropout)  # [nnz, H]
        return each_head(product, layout.pattern, alpha, h)  # [T, H, C]

    prepare_dot_attention = prepare_gat

    def dot_attention(self, layout: Entries, attention: DotAttention) -> Tensor:
        (source, target), h = layout.listed(), attention.x  # an edge's repeats may differ
        scores = edge_scores(source, target, h, attention)  # [E, H]
        alpha = segment_softmax(scores, target, len(attention.targets))
        alpha = F.dropout(alpha, attention.dropout)  # [E, H]
        out = each_head(product, layout.pattern, layout.summed(alpha), h)  # [T, H, C]
        return attention.with_edge_rows(out, target, alpha)
