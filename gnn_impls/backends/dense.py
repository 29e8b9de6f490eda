"""Dense matrices, tuned: normalise once, and build scores by broadcasting."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.matrices import Mask, in_bands, multiply, to_mask, to_matrix
from gnn_impls.backends.protocol import Attention, Backend, Cost, Problem
from gnn_impls.graph import Edges, WeightedEdges


class Dense(Backend):
    name = "dense"
    group = "dense"

    def prepare_gcn(self, weighted: WeightedEdges) -> Tensor:
        edges = weighted.edges
        if edges.complete:  # every row is the same, so one is enough
            shape, value = (1, 1, edges.num_nodes), weighted.complete_coefficient()
            return torch.full(shape, value, dtype=weighted.dtype, device=edges.device)
        return to_matrix(edges, weighted.coefficients())

    def gcn(self, layout: Tensor, x: Tensor) -> Tensor:
        return multiply(layout, x)  # [N, N] @ [N, F]

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Mask:
        return to_mask(edges, dtype)

    def gat(self, layout: Mask, h: Tensor, attention: Attention) -> Tensor:
        as_source, as_target = map(layout.by_head, attention.scores(h))  # [B, H, N] each
        h, slope = layout.by_head(h), attention.negative_slope  # [B, H, N, C]

        def one_band(log_count: Tensor, as_target: Tensor) -> Tensor:
            scores = as_target[..., None] + as_source[..., None, :]  # [B, H, band, N]
            scores = F.leaky_relu(scores, slope, inplace=slope > 0)
            alpha = torch.softmax(scores + log_count, dim=-1)  # [B, H, band, N]
            return F.dropout(alpha, attention.dropout) @ h  # [B, H, band, C]

        return in_bands(one_band, layout, h, as_target)

    def cost(self, problem: Problem) -> Cost:
        matrix, passes = problem.matrix_bytes, 3 if problem.training else 1
        flops = 2 * problem.nodes**2 * problem.heads * problem.channels * passes
        if problem.model == "gcn":
            return Cost(matrix, 3 * problem.node_bytes, matrix * passes, flops)
        scores = problem.heads * matrix
        kept = 2 * scores if problem.training else 3 * min(scores, 2**22)
        return Cost(matrix, kept + 6 * problem.node_bytes, 2 * scores * passes, flops)
