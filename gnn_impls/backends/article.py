"""Dense matrices as tutorials write them: their method and cost, without their mistakes."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.matrices import Mask, by_block, to_mask, to_matrix
from gnn_impls.backends.protocol import Attention, Backend, Cost, Problem
from gnn_impls.graph import Edges, Normalize, WeightedEdges
from gnn_impls.graph.weights import inverse_power


class Article(Backend):
    name = "article"
    group = "tutorial"
    broadcasts = True

    def prepare_gcn(self, weighted: WeightedEdges) -> tuple[Tensor, Normalize]:
        edges = weighted.edges
        if edges.complete:
            shape = (1, edges.num_nodes, edges.num_nodes)
            return torch.ones(shape, dtype=weighted.dtype, device=edges.device), weighted.normalize
        if weighted.normalize:
            weighted.degrees()  # refuses a negative one
        return to_matrix(edges, weighted.weights()), weighted.normalize

    def gcn(self, layout: tuple[Tensor, Normalize], x: Tensor) -> Tensor:
        adj, normalize = layout
        if normalize is True:
            root = torch.diag_embed(inverse_power(adj.sum(-1), -0.5))
            adj = root @ adj @ root
        elif normalize == "row":
            adj = torch.diag_embed(inverse_power(adj.sum(-1), -1)) @ adj
        elif normalize == "col":
            adj = adj @ torch.diag_embed(inverse_power(adj.sum(-2), -1))
        return (adj @ by_block(x, *adj.shape[:2])).view_as(x)

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Mask:
        return to_mask(edges, dtype)

    def gat(self, layout: Mask, h: Tensor, attention: Attention) -> Tensor:
        batch = by_block(h, *layout.has_edge.shape)
        vectors = torch.cat([attention.dst, attention.src], dim=-1)
        heads = [
            _attend(layout, features, vector, attention)
            for features, vector in zip(batch.unbind(-2), vectors, strict=True)
        ]
        return torch.stack(heads, dim=-2).view_as(h)

    def cost(self, problem: Problem) -> Cost:
        matrix = problem.matrix_bytes
        if problem.model == "gcn":
            return Cost(matrix, 3 * matrix + problem.node_bytes, 8 * matrix, 4 * problem.nodes**3)
        pairs = 2 * problem.channels * matrix
        peak = pairs + 3 * matrix
        if problem.training:
            peak = problem.heads * (pairs + 2 * matrix) + pairs
        return Cost(matrix, peak, problem.heads * pairs * (4 if problem.training else 2))


def _attend(mask: Mask, h: Tensor, vector: Tensor, attention: Attention) -> Tensor:
    """One head, on features [..., n, C]."""
    h_i, h_j = torch.broadcast_tensors(h[..., :, None, :], h[..., None, :, :])
    pairs = torch.cat([h_i, h_j], dim=-1)  # [..., n, n, 2C]
    scores = F.leaky_relu(pairs @ vector, attention.negative_slope)
    alpha = torch.softmax(scores + mask.log_count, dim=-1)
    return F.dropout(alpha, attention.dropout) @ h * mask.has_edge[..., None]
