"""What a layer asks of the back ends: one aggregation, over some links, of some tensors."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnn_impls.backends.shared.protocol import Attention, PairAttention


class Links(NamedTuple):
    """A call's graph as the user gave it, with sizes that fit the features."""

    value: Any  # a Graph, an edge_index or an adj_t
    sources: int
    targets: int
    weight: Tensor | None = None  # [E] passed beside it


class Request(NamedTuple):
    """Everything about a call, beside its graph, that decides its layout."""

    aggregation: str  # "gcn", "gat" or "pair"
    backend: str
    dtype: torch.dtype  # float32 or float64, the type that sums are kept in
    self_loops: bool = False
    normalize: Any = False  # as in WeightedEdges, or "mean": by the number of incoming edges
    loop_weight: float = 1.0
    weighted: bool = False  # whether the graph's own weights, or the values of an adj_t, count
    own_targets: bool = False  # whether attention gets other features for the targets


class Operands(NamedTuple):
    """A call's tensors, and then its two numbers. Features may have one leading batch axis."""

    x: Tensor  # [S, F], or [S, H, C] for attention without `linear`
    linear: Tensor | None = None  # [F', F] still to be applied to x; never with a batch
    bias: Tensor | None = None  # [F'], or [H, C] for attention
    att_src: Any = None  # [H, C], or the vector of pair attention
    att_dst: Any = None  # [H, C]
    targets: Any = None  # [T, H, C]
    edge_score: Tensor | None = None  # [E, H] of the edges as listed
    loop_score: Tensor | None = None  # [min(S, T), H] of the self-loops that are added
    negative_slope: float = 0.0
    dropout: float = 0.0

    def attention(self) -> Attention:
        settings = self.negative_slope, self.dropout
        return Attention(self.att_src, self.att_dst, *settings, self.targets, self.edge_score)

    def pair_attention(self) -> PairAttention:
        return PairAttention(self.targets, self.att_src, self.negative_slope, self.dropout)


TENSOR_OPERANDS = Operands._fields.index("negative_slope")


def accumulation_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`Tensor.to`, without its microsecond where there is nothing to do."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)
