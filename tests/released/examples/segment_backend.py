"""A plug-in back end that sums each target's edges as one contiguous segment.

gnn-bench check --plugin examples/segment_backend.py --backend segment
gnn-bench compare cora --plugin examples/segment_backend.py
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends import Attention, Backend
from gnn_impls.graph import Edges, WeightedEdges


class Segment(Backend):
    name = "segment"

    def prepare_gcn(self, weighted: WeightedEdges) -> tuple[Tensor, Tensor, Tensor]:
        offsets, source, order = weighted.edges.by_target()
        return offsets, source, weighted.coefficients()[order]

    def gcn(self, layout: tuple[Tensor, Tensor, Tensor], x: Tensor) -> Tensor:
        offsets, source, coefficients = layout
        return reduce(coefficients[:, None] * x[source], "sum", offsets)

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
        offsets, source, order = edges.by_target()
        return offsets, source, edges.target[order]

    def gat(self, layout: tuple[Tensor, Tensor, Tensor], h: Tensor, attention: Attention) -> Tensor:
        offsets, source, target = layout
        as_source, as_target = attention.scores(h)
        scores = F.leaky_relu(as_source[source] + as_target[target], attention.negative_slope)
        weights = (scores - reduce(scores.detach(), "max", offsets)[target]).exp()
        alpha = F.dropout(weights / reduce(weights, "sum", offsets)[target], attention.dropout)
        return reduce(alpha[..., None] * h[source], "sum", offsets)


def reduce(values: Tensor, how: str, offsets: Tensor) -> Tensor:
    return torch.segment_reduce(values, how, offsets=offsets, unsafe=True)
