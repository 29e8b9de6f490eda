"""Dense matrices as tutorials write them: their method and cost, without their mistakes."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.matrices import Mask, multiply, to_mask, to_matrix
from gnn_impls.backends.protocol import Attention, Backend, Cost, Problem
from gnn_impls.graph import Edges, Normalize, WeightedEdges
from gnn_impls.graph.weights import inverse_power


class Article(Backend):
    name = "article"
    group = "tutorial"

    def prepare_gcn(self, weighted: WeightedEdges) -> tuple[Tensor, Normalize]:
        edges = weighted.edges
        if edges.complete:
            shape = (1, edges.num_nodes, edges.num_nodes)
            return torch.ones(shape, dtype=weighted.dtype, device=edges.device), weighted.normalize
        if weighted.normalize:
            weighted.degrees()  # refuses a negative one
        return to_matrix(edges, weighted.weights()), weighted.normalize

    def gcn(self, layout: tuple[Tensor, Normalize], x: Tensor) -> Tensor:
        alpha, normalize = layout  # [B, N, N]
        if normalize is True:
            root = torch.diag_embed(inverse_power(alpha.sum(-1), -0.5))
            alpha = root @ alpha @ root
        elif normalize == "row":
            alpha = torch.diag_embed(inverse_power(alpha.sum(-1), -1)) @ alpha
        elif normalize == "col":
            alpha = alpha @ torch.diag_embed(inverse_power(alpha.sum(-2), -1))
        return multiply(alpha, x)  # [B * N, F]

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Mask:
        return to_mask(edges, dtype)

    def gat(self, layout: Mask, h: Tensor, attention: Attention) -> Tensor:
        def one_head(h: Tensor, vector: Tensor) -> Tensor:
            pairs = torch.cat(torch.broadcast_tensors(h[:, :, None], h[:, None]), -1)  # [h_i, h_j]
            scores = F.leaky_relu(pairs @ vector, attention.negative_slope)  # [B, N, N]
            alpha = torch.softmax(scores + layout.log_count, dim=-1)  # [B, N, N]
            return F.dropout(alpha, attention.dropout) @ h  # [B, N, C]

        vectors = torch.cat([attention.dst, attention.src], dim=-1)  # [H, 2C]
        heads = map(one_head, layout.by_head(h).unbind(1), vectors)
        return layout.by_node(torch.stack(list(heads), dim=1))

    def cost(self, problem: Problem) -> Cost:
        matrix = problem.matrix_bytes
        if problem.model == "gcn":
            return Cost(matrix, 3 * matrix + problem.node_bytes, 8 * matrix, 4 * problem.nodes**3)
        pairs = 2 * problem.channels * matrix
        peak = pairs + 3 * matrix
        if problem.training:
            peak = problem.heads * (pairs + 2 * matrix) + pairs
        return Cost(matrix, peak, problem.heads * pairs * (4 if problem.training else 2))
