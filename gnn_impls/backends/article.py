"""Dense matrices as tutorials write them: their method and cost, without their mistakes.

    out = alpha @ h    GCN: alpha = D^-1/2 A D^-1/2    GAT: alpha = softmax(scores), row by row

Shapes: B graphs of T targets and S sources each, and F features or H heads of C channels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations import Attention, DotAttention, PairAttention
from gnn_impls.aggregations.cost import Cost, Problem
from gnn_impls.backends.dense.flash import written_out
from gnn_impls.backends.dense.matrices import Blocks, Mask, head_by_head, to_mask, to_matrix
from gnn_impls.backends.protocol import Backend
from gnn_impls.graph import Edges, Normalize, WeightedEdges
from gnn_impls.graph.weights import inverse_power


class Article(Backend):
    name = "article"
    group = "tutorial"
    takes_bipartite = True
    takes_edge_scores = True

    def prepare_gcn(self, weighted: WeightedEdges) -> tuple[Tensor, Normalize]:
        edges = weighted.edges
        if edges.complete:
            shape = (1, edges.num_nodes, edges.num_nodes)
            return torch.ones(shape, dtype=weighted.dtype, device=edges.device), weighted.normalize
        if weighted.normalize:
            weighted.degrees()  # refuses a negative one
        return to_matrix(edges, weighted.weights()), weighted.normalize

    def gcn(self, layout: tuple[Tensor, Normalize], x: Tensor) -> Tensor:
        alpha = _normalized(*layout)  # [B, T, S]
        return Blocks(alpha) @ x  # [B * T, F]

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Mask:
        return to_mask(edges, dtype)

    def gat(self, layout: Mask, h: Tensor, attention: Attention) -> Tensor:
        def one_head(h: Tensor, targets: Tensor, a: Tensor, edge: Tensor | None = None) -> Tensor:
            h_i, h_j = torch.broadcast_tensors(targets[:, :, None], h[:, None])  # [B, T, S, C] each
            scores = torch.cat([h_i, h_j], dim=-1) @ a  # [B, T, S]
            if edge is not None:
                scores = scores + edge
            scores = F.leaky_relu(scores, attention.negative_slope)
            alpha = torch.softmax(scores + layout.log_count, dim=-1)  # [B, T, S]
            return F.dropout(alpha, attention.dropout) @ h  # [B, T, C]

        vectors = torch.cat([attention.dst, attention.src], dim=-1)  # [H, 2C]
        return head_by_head(one_head, layout, h, attention.targets, vectors, attention.edge)

    prepare_pair = prepare_gat

    def pair(self, layout: Mask, h: Tensor, attention: PairAttention) -> Tensor:
        def one_head(h: Tensor, targets: Tensor, a: Tensor) -> Tensor:
            pairs = targets[:, :, None] + h[:, None]  # [B, T, S, C]
            scores = F.leaky_relu(pairs, attention.negative_slope) @ a  # [B, T, S]
            alpha = torch.softmax(scores + layout.log_count, dim=-1)  # [B, T, S]
            return F.dropout(alpha, attention.dropout) @ h  # [B, T, C]

        return head_by_head(one_head, layout, h, attention.targets, attention.vector)

    prepare_dot_attention = prepare_gat

    def dot_attention(self, layout: Mask, attention: DotAttention) -> Tensor:
        queries, keys, values = layout.queries_keys_values(attention)  # [B, H, T or S, C]
        edge = None if attention.edge is None else layout.by_pair(attention.edge)  # [B, H, T, S, C]
        mask = layout.log_count[:, None]  # [B, 1, T, S]
        out = written_out(mask, attention.scale, attention.dropout, queries, keys, values, edge)
        return layout.by_node(out)

    def cost(self, problem: Problem) -> Cost:
        matrix = problem.matrix_bytes
        if problem.kind.is_product:
            return Cost(matrix, 3 * matrix + problem.node_bytes, 8 * matrix, 4 * problem.nodes**3)
        if problem.kind.scores_by_product:
            scores = problem.heads * matrix
            return Cost(matrix, 3 * scores + 8 * problem.node_bytes, 5 * scores * problem.passes)
        pairs = 2 * problem.channels * matrix  # of one head
        peak = pairs + matrix
        if problem.training:  # every head's pairs wait for the backward pass
            peak = problem.heads * (pairs + 2 * matrix) + pairs // (1 + problem.kind.scores_rows)
        return Cost(matrix, peak, problem.heads * pairs * (4 if problem.training else 2))


def _normalized(adj: Tensor, normalize: Normalize) -> Tensor:
    """Multiply by whole diagonal matrices, which is N³ arithmetic."""
    if normalize == "row":
        return torch.diag_embed(inverse_power(adj.sum(-1), -1)) @ adj
    if normalize == "col":
        return adj @ torch.diag_embed(inverse_power(adj.sum(-2), -1))
    if normalize:
        root = torch.diag_embed(inverse_power(adj.sum(-1), -0.5))
        return root @ adj @ root
    return adj
