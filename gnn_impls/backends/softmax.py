"""Attention over listed edges, in plain torch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.protocol import Attention


def edge_scores(source: Tensor, target: Tensor, h: Tensor, attention: Attention) -> Tensor:
    """[E, H] the score of each edge, before the softmax."""
    as_source, as_target = attention.scores(h)
    scores = as_source.index_select(0, source) + as_target.index_select(0, target)
    return F.leaky_relu(scores, attention.negative_slope)


def segment_softmax(scores: Tensor, target: Tensor, num_nodes: int) -> Tensor:
    """Softmax of [E, H] scores over each target's edges, shifted by that target's maximum."""
    segment = target[:, None].expand_as(scores)
    highest = scores.new_full((num_nodes, scores.shape[1]), -torch.inf)
    highest = highest.scatter_reduce(0, segment, scores.detach(), "amax")
    weights = (scores - highest.index_select(0, target)).exp()
    totals = torch.zeros_like(highest).scatter_add(0, segment, weights)
    return weights / totals.index_select(0, target)
