"""Dense matrices, tuned: normalise once, and build scores by broadcasting.

    out = alpha @ h    GCN: alpha is fixed    GAT: alpha = softmax(scores), row by row

Shapes: B graphs of T targets and S sources each, and F features or H heads of C channels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations import Attention, DotAttention, PairAttention
from gnn_impls.aggregations.attention import leaky_relu_
from gnn_impls.backends import costs
from gnn_impls.backends.dense.flash import flash_attention, written_out
from gnn_impls.backends.dense.matrices import Mask, Matrix, in_bands, to_coefficients, to_mask
from gnn_impls.backends.protocol import Backend
from gnn_impls.graph import Edges, WeightedEdges


class Dense(Backend):
    name = "dense"
    group = "dense"
    takes_bipartite = True
    takes_edge_scores = True
    cost = staticmethod(costs.dense)

    def prepare_gcn(self, weighted: WeightedEdges) -> Matrix:
        return to_coefficients(weighted)

    def gcn(self, layout: Matrix, x: Tensor) -> Tensor:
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
