"""The graph's side of a call: its edges as the user gave them, and what to make of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import torch
from torch import Tensor

from gnn_impls.graph import Edges, Graph

if TYPE_CHECKING:
    from gnn_impls.aggregations.base import Aggregation

# What a weight is divided by: the roots of both ends' weighted in-degrees, the target's weighted
# in-degree, the source's weighted out-degree, or the target's number of edges.
Divisor = Literal["symmetric", "row", "col", "mean"]


class Links(NamedTuple):
    """A call's graph as the user gave it, with sizes that fit the features."""

    value: Any  # a Graph, an edge_index or an adj_t
    sources: int
    targets: int
    weight: Tensor | None = None  # [E] passed beside it
    is_small: bool = False  # an edge_index that `auto` would sooner walk than sort
    is_eager: bool = False  # whether it is known already that nothing compiles or records the call


class Request(NamedTuple):
    """Everything about a call, beside its graph, that decides its layout. It is the cache's key."""

    kind: type[Aggregation]
    backend: str
    dtype: torch.dtype  # float32 or float64, the type that sums are kept in
    self_loops: bool = False
    normalize: Divisor | None = None
    loop_weight: float = 1.0
    weighted: bool = False  # whether the graph's own weights, or the values of an adj_t, count
    own_targets: bool = False  # whether the targets have other features than the sources

    def edges(self, graph: Graph) -> Edges:
        return graph._edges.with_self_loops() if self.self_loops else graph._edges


def accumulation_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`Tensor.to`, without its microsecond where there is nothing to do."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)
