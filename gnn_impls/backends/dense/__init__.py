"""Dense matrices, tuned: normalise once, and build scores by broadcasting.

    out = alpha @ h    GCN: alpha is fixed    GAT: alpha = softmax(scores), row by row

Shapes: B graphs of T targets and S sources each, and F features or H heads of C channels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations import Attention, DotAttention, PairAttention
from gnn_impls.aggregations.attention import leaky_relu_
from gnn_impls.aggregations.cost import Cost, Problem
from gnn_impls.backends.dense import matrices
from gnn_impls.backends.dense.flash import flash_attention, written_out
from gnn_impls.backends.dense.matrices import Coefficients, Mask, in_bands, to_mask
from gnn_impls.backends.protocol import Backend
from gnn_impls.graph import Edges, WeightedEdges


class Dense(Backend):
    name = "dense"
    group = "dense"
    takes_bipartite = True
    takes_edge_scores = True

    def prepare_gcn(self, weighted: WeightedEdges) -> Coefficients:
        return matrices.to_coefficients(weighted)

    def gcn(self, layout: Coefficients, x: Tensor) -> Tensor:
        return layout @ x  # [T, S] @ [S, F]

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Mask:
        return to_mask(edges, dtype)

    def gat(self, layout: Mask, h: Tensor, attention: Attention) -> Tensor:
        as_source, as_target = map(layout.by_head, attention.scores(h))  # [B, H, S] and [B, H, T]
        edge = [] if attention.edge is None else [layout.by_pair(attention.edge)]  # [B, H, T, S]
        h, slope = layout.by_head(h), attention.negative_slope  # [B, H, S, C]

        def one_band(log_count: Tensor, as_target: Tensor, edge: Tensor | None = None) -> Tensor:
            scores = as_target[..., :, None] + as_source[..., None, :]  # [B, H, band, S]
            scores = leaky_relu_(scores if edge is None else scores + edge, slope)
            alpha = torch.softmax(scores + log_count, dim=-1)  # [B, H, band, S]
            return F.dropout(alpha, attention.dropout) @ h  # [B, H, band, C]

        return in_bands(one_band, layout, h, as_target, *edge)

    prepare_pair = prepare_gat

    def pair(self, layout: Mask, h: Tensor, attention: PairAttention) -> Tensor:
        h, targets = layout.by_head(h), layout.by_head(attention.targets)  # [B, H, S or T, C]

        def one_band(log_count: Tensor, targets: Tensor) -> Tensor:
            pairs = targets[..., :, None, :] + h[..., None, :, :]  # [B, H, band, S, C]
            pairs = leaky_relu_(pairs, attention.negative_slope)
            scores = torch.einsum("bhtsc,hc->bhts", pairs, attention.vector)  # [B, H, band, S]
            alpha = torch.softmax(scores + log_count, dim=-1)  # [B, H, band, S]
            return F.dropout(alpha, attention.dropout) @ h  # [B, H, band, C]

        return in_bands(one_band, layout, h, targets)

    prepare_dot_attention = prepare_gat

    def dot_attention(self, layout: Mask, attention: DotAttention) -> Tensor:
        rows = layout.queries_keys_values(attention)  # [B, H, T or S, C]
        mask = None if layout.is_complete else layout.log_count[:, None]  # [B, 1, T, S]
        settings = mask, attention.scale, attention.dropout
        if attention.edge is None:
            return layout.by_node(flash_attention(*settings, *rows))
        return layout.by_node(written_out(*settings, *rows, layout.by_pair(attention.edge)))

    def cost(self, problem: Problem) -> Cost:
        matrix, passes = problem.matrix_bytes, problem.passes
        flops = 2 * problem.nodes**2 * problem.heads * problem.channels * passes
        if problem.kind.is_product:
            return Cost(matrix, 3 * problem.node_bytes, matrix * passes, flops)
        scores = problem.heads * matrix
        if problem.kind.scores_by_product:  # flash attention holds only a tile of them
            rows = (11 if problem.training else 8) * problem.node_bytes
            return Cost(matrix, rows, scores * passes, 2 * flops)
        row = problem.channels if problem.kind.scores_rows else 1
        narrowest = matrices.NARROWEST_BAND * row * scores / max(problem.nodes, 1)
        band = min(row * scores, max(matrices.CPU_BAND_NUMBERS * problem.itemsize, narrowest))
        peak = (row + 1) * scores + 2 * band if problem.training else band + 2 * band / row
        return Cost(matrix, peak + 5 * problem.node_bytes, (row + 1) * scores * passes, flops)
