"""Sparse matrices in compressed rows (CSR): each target's edges are one unbroken segment.

    out[i] = sum of alpha[e] * h[source[e]], for e from offsets[i] up to offsets[i + 1]

Shapes: T targets, S sources, E edges, and F features or H heads of C channels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations import Attention, DotAttention, PairAttention
from gnn_impls.aggregations.attention import leaky_relu_
from gnn_impls.aggregations.cost import Cost, Live, Problem
from gnn_impls.backends.csr.kernels import CsrRows, to_rows
from gnn_impls.backends.csr.ops import CsrMatrix, at_sources, at_targets, row_dots, row_softmax
from gnn_impls.backends.edge_list import reordered
from gnn_impls.backends.protocol import Backend
from gnn_impls.graph import Edges, WeightedEdges

_LIVE = {
    "gcn": (Live(2), Live(3, scores=0.5)),
    "gat": (Live(3.3, scores=3.3), Live(4.7, scores=6.2)),
    "pair": (Live(2.3, scores=1.5, messages=2), Live(2, scores=1, messages=3)),
    "dot_attention": (Live(6, scores=3), Live(9, scores=6)),
}


class Csr(Backend):
    name = "csr"
    group = "csr"
    takes_bipartite = True
    takes_edge_scores = True
    takes_transforms = False

    def unavailable(self, device: torch.device) -> str | None:
        return "torch has no CSR product on mps" if device.type == "mps" else None

    def prepare_gcn(self, weighted: WeightedEdges) -> CsrMatrix:
        rows = to_rows(weighted.edges)
        return CsrMatrix(rows, rows.in_order(weighted.coefficients()))

    def gcn(self, layout: CsrMatrix, x: Tensor) -> Tensor:
        return layout @ x  # [T, S] @ [S, F]

    def gcn_with_bias(self, layout: CsrMatrix, x: Tensor, bias: Tensor | None) -> Tensor:
        out = self.gcn(layout, x)
        return out if bias is None else out.add_(bias)

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> CsrRows:
        return to_rows(edges)

    def gat(self, layout: CsrRows, h: Tensor, attention: Attention) -> Tensor:
        as_source, as_target = attention.scores(h)  # [S, H] and [T, H]
        scores = at_sources(layout, as_source).add_(at_targets(layout, as_target))  # [E, H]
        if attention.edge is not None:
            scores += layout.in_order(attention.edge)
        alpha = row_softmax(layout, leaky_relu_(scores, attention.negative_slope))  # [E, H]
        return CsrMatrix(layout, F.dropout(alpha, attention.dropout)) @ h  # [T, H, C]

    prepare_pair = prepare_gat

    def pair(self, layout: CsrRows, h: Tensor, attention: PairAttention) -> Tensor:
        pairs = at_sources(layout, h).add_(at_targets(layout, attention.targets))  # [E, H, C]
        scores = (leaky_relu_(pairs, attention.negative_slope) * attention.vector).sum(-1)  # [E, H]
        alpha = row_softmax(layout, scores)  # [E, H]
        return CsrMatrix(layout, F.dropout(alpha, attention.dropout)) @ h  # [T, H, C]

    prepare_dot_attention = prepare_gat

    def dot_attention(self, layout: CsrRows, attention: DotAttention) -> Tensor:
        attention, queries = reordered(attention, layout.order), attention.targets * attention.scale
        scores = row_dots(layout, queries, attention.keys)  # [E, H]
        if attention.edge is not None:
            scores = scores + (at_targets(layout, queries) * attention.edge).sum(-1)
        alpha = F.dropout(row_softmax(layout, scores), attention.dropout)  # [E, H]
        out = CsrMatrix(layout, alpha) @ attention.x  # [T, H, C]
        return attention.with_edge_rows(out, layout.row, alpha)

    def cost(self, problem: Problem) -> Cost:
        layout, peak = 16 * problem.edges * (1 + problem.training), problem.peak_bytes(_LIVE)
        return Cost(layout, peak, 2 * peak + problem.message_bytes / 5 * problem.passes)
