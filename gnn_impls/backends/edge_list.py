"""Message passing: gather a row per edge, scale it, and add it to the edge's target."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.protocol import Attention, Backend, Cost, Problem
from gnn_impls.backends.softmax import edge_scores, segment_softmax
from gnn_impls.graph import Edges, WeightedEdges


class EdgeList(Backend):
    name = "edge_list"
    group = "sparse"

    def prepare_gcn(self, weighted: WeightedEdges) -> tuple[Tensor, Tensor, Tensor]:
        source, target, order = _sorted(weighted.edges)
        return source, target, weighted.coefficients().index_select(0, order)

    def gcn(self, layout: tuple[Tensor, Tensor, Tensor], x: Tensor) -> Tensor:
        source, target, alpha = layout  # [E] each
        return propagate(source, target, alpha, x)  # [N, F]

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        return _sorted(edges)[:2]

    def gat(self, layout: tuple[Tensor, Tensor], h: Tensor, attention: Attention) -> Tensor:
        source, target = layout
        scores = edge_scores(source, target, h, attention)  # [E, H]
        alpha = segment_softmax(scores, target, len(h))  # [E, H]
        return propagate(source, target, F.dropout(alpha, attention.dropout), h)  # [N, H, C]

    def cost(self, problem: Problem) -> Cost:
        messages, scores = problem.message_bytes, problem.score_bytes
        if problem.model == "gcn":
            peak = (2 if problem.training else 1) * messages + 32 * problem.edges
        else:
            peak = 4 * messages + 3 * scores if problem.training else messages + 3 * scores
        peak += 2 * problem.node_bytes
        return Cost(20 * problem.edges, peak, moved_bytes=6 * peak)


def propagate(source: Tensor, target: Tensor, scale: Tensor, x: Tensor) -> Tensor:
    """`out[target[e]] += scale[e] * x[source[e]]`, for `x` [N, F] or [N, H, C]."""
    messages, scale = x.index_select(0, source), scale.unsqueeze(-1)
    # In place saves a row per edge, unless the gradient of `scale` needs the gathered rows.
    messages = messages * scale if scale.requires_grad else messages.mul_(scale)
    return torch.zeros_like(x).index_add_(0, target, messages)


def _sorted(edges: Edges) -> tuple[Tensor, Tensor, Tensor]:
    """Sources, targets and listed positions, by target: the sums then write memory in order."""
    _, source, order = edges.by_target()
    return source, edges.cached("sorted targets", lambda: edges.target[order]), order
