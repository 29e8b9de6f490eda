"""Additive attention, which serves GAT."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations.attention import SoftmaxSum
from gnn_impls.aggregations.base import BackendUnavailable
from gnn_impls.aggregations.pairs import Pairs
from gnn_impls.graph import Graph

if TYPE_CHECKING:
    from gnn_impls.backends import Backend


@dataclass(frozen=True)
class Attention(SoftmaxSum):
    """An edge e = j -> i scores `LeakyReLU(src · h[j] + dst · h[i] + edge[e])` in each head."""

    method = "gat"
    title = "GAT aggregation"
    kernels = "additive_attention"
    operands = ("x", "linear", "bias", "src", "dst", "targets", "edge", "loop")
    edge_operands = ("edge", "loop")
    numbers = ("negative_slope", "dropout")
    scores_read = (1, 5)

    src: Tensor  # [H, C]
    dst: Tensor  # [H, C]
    negative_slope: float
    dropout: float = 0.0  # the share of attention weights to drop; zero in evaluation
    targets: Tensor | None = None  # [T, H, C] in place of h[i]; always set on a bipartite graph
    edge: Tensor | None = None  # [E, H], in the order of the edges that the layout was made from
    # [min(S, T), H] for the added self-loops, while `edge` is still that of the edges as listed.
    loop: Tensor | None = field(default=None, kw_only=True)

    def scores(self, h: Tensor) -> tuple[Tensor, Tensor]:
        """Each node's score as a source and as a target: [..., H, C] -> two of [..., H]."""
        targets = h if self.targets is None else self.targets
        return (h * self.src).sum(-1), (targets * self.dst).sum(-1)

    def pair_scores(self, pairs: Pairs, h: Tensor) -> Tensor:
        as_source, as_target = self.scores(h)
        scores = pairs.at_sources(as_source) + pairs.at_targets(as_target)
        return F.leaky_relu(
            scores if self.edge is None else scores + self.edge, self.negative_slope
        )

    def run(self, backend: Backend, layout: Any) -> Tensor:
        if self.linear is None:
            return backend.gat_with_bias(layout, self.x, self, self.bias)
        return backend.gat_with_linear(layout, self.x, self.linear, self, self.bias)

    def row_shape(self) -> torch.Size:
        return self.src.shape

    def over(self, graph: Graph, backend: Backend | None) -> tuple[Graph, Self]:
        if self.edge is None:
            return graph, self
        if backend is not None and not backend.takes_edge_scores:
            raise BackendUnavailable(
                f"back end {backend.name!r} cannot run: it takes no edge features"
            )
        graph = graph._listed()
        if self.loop is None:
            return graph, self
        edges = graph._edges
        proper = edges.cached("proper", lambda: (edges.source != edges.target).nonzero()[:, 0])
        scores = self.edge if len(proper) == len(self.edge) else self.edge.index_select(0, proper)
        return graph, self.changed(edge=torch.cat([scores, self.loop]), loop=None)

    @property
    def dst_of_h(self) -> Tensor | None:
        """`dst`, unless the targets have rows of their own."""
        return self.dst if self.targets is None else None

    def own_target_scores(self) -> Tensor | None:
        """[T, H] if the targets have rows of their own. Kernels read only these scores of them."""
        return None if self.targets is None else (self.targets * self.dst).sum(-1)

    def through_target_scores(self, grad: Tensor) -> dict[str, Tensor]:
        """The gradients that follow from that of `own_target_scores`."""
        if self.targets is None:
            return {}
        grad = grad.unsqueeze(-1)
        return {"targets": grad * self.dst, "dst": (grad * self.targets).sum(0)}
