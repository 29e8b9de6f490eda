"""The kinds of attention: each scores the edges, takes a softmax over each target's, and sums.

`Attention` serves GAT, `PairAttention` GATv2, and `DotAttention` TransformerConv.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations.base import Aggregation, BackendUnavailable
from gnn_impls.aggregations.pairs import Listed, Pairs, sum_channels
from gnn_impls.graph import Graph

if TYPE_CHECKING:
    from gnn_impls.backends import Backend


@dataclass(frozen=True, kw_only=True)
class SoftmaxSum(Aggregation):
    """`out[i] = bias + sum over e = j -> i of softmax(scores)[e] * h[j]`, in each head."""

    node_operands: ClassVar[tuple[str, ...]] = ("x", "targets")
    row_axes = 2

    def pair_scores(self, pairs: Pairs, h: Tensor) -> Tensor:
        """The score of each pair and head, from the sources' rows `h`."""
        raise NotImplementedError

    def formula(self, pairs: Pairs, keep: Tensor | None = None) -> Tensor:
        h = self.rows()
        alpha = pairs.softmax(self.pair_scores(pairs, h))
        return self.attended(pairs, alpha if keep is None else alpha * keep, h)

    def attended(self, pairs: Pairs, alpha: Tensor, h: Tensor) -> Tensor:
        """The result, given the attention of each pair and head."""
        return self.with_bias(pairs.sum(alpha, h))


def leaky_relu_(scores: Tensor, negative_slope: float) -> Tensor:
    """In place wherever the result still tells the backward pass which side a score was on."""
    return F.leaky_relu(scores, negative_slope, inplace=negative_slope > 0)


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
        if backend is not None and not backend.takes_edge_scores:
            raise BackendUnavailable(
                f"back end {backend.name!r} cannot run: it takes no edge features"
            )
        graph = graph._listed()
        if self.edge is None or self.loop is None:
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


@dataclass(frozen=True)
class PairAttention(SoftmaxSum):
    """An edge j -> i scores `vector · LeakyReLU(h[j] + targets[i])` in each head."""

    method = "pair"
    title = "pair attention"
    kernels = "pair_attention"
    is_optional = True
    operands = ("x", "bias", "targets", "vector")
    numbers = ("negative_slope", "dropout")
    scores_rows = True
    rows_read = (1, 4)
    scores_read = (0, 3)

    targets: Tensor  # [T, H, C]
    vector: Tensor  # [H, C]
    negative_slope: float
    dropout: float = 0.0  # the share of attention weights to drop; zero in evaluation

    def score(self, source_rows: Tensor, target_rows: Tensor) -> Tensor:
        """Two of [..., H, C], which broadcast, -> [..., H]."""
        return self._score_of_sum(source_rows + target_rows)

    def pair_scores(self, pairs: Pairs, h: Tensor) -> Tensor:
        # Not through `score`, whose arguments would keep two more rows per edge alive.
        return self._score_of_sum(pairs.at_sources(h) + pairs.at_targets(self.targets))

    def run(self, backend: Backend, layout: Any) -> Tensor:
        return backend.pair_with_bias(layout, self.x, self, self.bias)

    def row_shape(self) -> torch.Size:
        return self.vector.shape

    def _score_of_sum(self, rows: Tensor) -> Tensor:
        return sum_channels(leaky_relu_(rows, self.negative_slope) * self.vector)


@dataclass(frozen=True, kw_only=True)
class DotAttention(SoftmaxSum):
    """An edge e = j -> i scores `scale * targets[i] · (keys[j] + edge[e])` in each head.

    It sends `x[j] + edge[e]`. So `targets` are the queries and `x` the values. There is no bias.
    """

    method = "dot_attention"
    title = "dot-product attention"
    kernels = "dot_attention"
    is_optional = True
    operands = ("x", "keys", "targets", "edge")
    node_operands = ("x", "keys", "targets")
    edge_operands = ("edge",)
    numbers = ("scale", "dropout")
    scores_by_product = True
    rows_read = (2, 6)
    scores_read = (0, 3)

    keys: Tensor  # [S, H, C]
    targets: Tensor  # [T, H, C]
    scale: float
    edge: Tensor | None = None  # [E, H, C], in the order of the edges that the layout was made from
    dropout: float = 0.0  # the share of attention weights to drop; zero in evaluation

    def pair_scores(self, pairs: Pairs, h: Tensor) -> Tensor:
        keys = pairs.at_sources(self.keys)
        keys = keys if self.edge is None else keys + self.edge
        return sum_channels(pairs.at_targets(self.targets) * keys) * self.scale

    def attended(self, pairs: Pairs, alpha: Tensor, h: Tensor) -> Tensor:
        out = pairs.sum(alpha, h)
        if self.edge is None:
            return out
        assert isinstance(pairs, Listed), "a matrix has no row per edge"
        return out + pairs.add_up(alpha[..., None] * self.edge)

    def with_edge_rows(self, out: Tensor, target: Tensor, alpha: Tensor) -> Tensor:
        """`out` [T, H, C], plus each edge's own row times its attention `alpha` [E, H]."""
        return out if self.edge is None else out.index_add(0, target, alpha[..., None] * self.edge)

    def row_shape(self) -> torch.Size:
        return self.targets.shape[-2:]

    def over(self, graph: Graph, backend: Backend | None) -> tuple[Graph, Self]:
        return graph._listed(), self
