"""Dense matrices, tuned: normalise once, and build scores by broadcasting."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.matrices import Mask, by_block, to_mask, to_matrix
from gnn_impls.backends.protocol import Attention, Backend, Cost, Problem
from gnn_impls.graph import Edges, WeightedEdges

# Scores are made for a band of targets at a time: one that stays in a CPU's cache, or fills a GPU.
CPU_BAND_SCORES = 2**20
GPU_BAND_SCORES = 2**28


class Dense(Backend):
    name = "dense"
    group = "dense"
    broadcasts = True

    def prepare_gcn(self, weighted: WeightedEdges) -> Tensor:
        edges = weighted.edges
        if edges.complete:  # every row is the same, so one is enough
            shape, value = (1, 1, edges.num_nodes), weighted.complete_coefficient()
            return torch.full(shape, value, dtype=weighted.dtype, device=edges.device)
        return to_matrix(edges, weighted.coefficients())

    def gcn(self, layout: Tensor, x: Tensor) -> Tensor:
        blocks, rows, size = layout.shape
        if rows == size == len(x):
            return layout[0] @ x
        batch = by_block(x, blocks, size)
        return (layout @ batch).expand_as(batch).contiguous().view_as(x)

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Mask:
        return to_mask(edges, dtype)

    def gat(self, layout: Mask, h: Tensor, attention: Attention) -> Tensor:
        batch = by_block(h, *layout.has_edge.shape)  # [copies, B, n, H, C]
        as_source, as_target = (score.mT.contiguous() for score in attention.scores(batch))
        values = batch.transpose(2, 3).contiguous()  # [copies, B, H, n, C]
        band = max(
            8, (CPU_BAND_SCORES if h.is_cpu else GPU_BAND_SCORES) // (as_source.numel() or 1)
        )
        # One output for all bands: small ones kept between them would fragment the heap.
        slope, out = attention.negative_slope, torch.empty_like(values)
        for first in range(0, max(batch.shape[2], 1), band):
            rows = slice(first, first + band)
            scores = as_target[..., rows, None] + as_source[..., None, :]
            scores = F.leaky_relu(scores, slope, inplace=slope > 0)
            alpha = torch.softmax(scores + layout.log_count[:, None, rows], dim=-1)
            out[..., rows, :] = F.dropout(alpha, attention.dropout) @ values
        out = out.transpose(2, 3) * layout.has_edge[..., None, None]
        return out.reshape(h.shape)

    def cost(self, problem: Problem) -> Cost:
        matrix, passes = problem.matrix_bytes, 3 if problem.training else 1
        flops = 2 * problem.nodes**2 * problem.heads * problem.channels * passes
        if problem.model == "gcn":
            return Cost(matrix, 3 * problem.node_bytes, matrix * passes, flops)
        scores = problem.heads * matrix
        kept = 2 * scores if problem.training else 3 * min(scores, CPU_BAND_SCORES * 4)
        return Cost(matrix, kept + 6 * problem.node_bytes, 2 * scores * passes, flops)
