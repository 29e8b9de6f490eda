"""The graph as an ONNX model receives it, with the aggregations in operators that ONNX has.

A `Graph` prepares self-loops and normalisation ahead of the call. Here they must be part of the
call, and no shape may depend on the data.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends import Attention, PairAttention
from gnn_impls.backends.shared.request import Request
from gnn_impls.backends.shared.softmax import edge_scores, pair_scores, segment_softmax
from gnn_impls.graph import Graph
from gnn_impls.graph.weights import inverse_power


@dataclass(frozen=True)
class EdgeListForm:
    index: Tensor  # [2, E]
    weight: Tensor | None = None  # [E]

    def to_graph(self, num_nodes: int) -> Graph:
        return Graph.from_edge_index(self.index, num_nodes, self.weight)

    def weighted_sum(self, x: Tensor, request: Request) -> Tensor:
        if self.weight is not None and not request.weighted:
            return EdgeListForm(self.index).weighted_sum(x, request)
        nodes, normalize = x.shape[0], request.normalize
        source, target = self._ends(nodes, request.self_loops)
        weight = x.new_ones(self.index.shape[1]) if self.weight is None else self.weight
        if request.self_loops:
            loops = self._loop_weights(nodes, request.loop_weight)
            weight = torch.cat([weight.masked_fill(self._is_loop(), 0), loops])
        if normalize:
            end = source if normalize == "col" else target
            counted = torch.ones_like(weight) if normalize == "mean" else weight
            degree = x.new_zeros(nodes).scatter_add(0, end, counted)
            scale = inverse_power(degree, -0.5 if normalize is True else -1)
            if normalize in (True, "col"):
                weight = weight * scale.index_select(0, source)
            if normalize != "col":
                weight = weight * scale.index_select(0, target)
        return _propagate(source, target, weight, x)

    def attend(self, h: Tensor, self_loops: bool, attention: Attention | PairAttention) -> Tensor:
        nodes = h.shape[0]
        source, target = self._ends(nodes, self_loops)
        if isinstance(attention, PairAttention):
            scores = pair_scores(source, target, h, attention)
        else:
            scores = edge_scores(source, target, h, attention)
        if self_loops:
            replaced = torch.cat([self._is_loop(), torch.zeros(nodes, dtype=torch.bool)])
            scores = scores.masked_fill(replaced[:, None], -torch.inf)
        return _propagate(source, target, segment_softmax(scores, target, nodes), h)

    def _ends(self, nodes: int, self_loops: bool) -> tuple[Tensor, Tensor]:
        """Sources and targets, then a loop on each node. Listed loops stay, to be masked."""
        source, target = self.index[0], self.index[1]
        if not self_loops:
            return source, target
        loops = torch.arange(nodes)
        return torch.cat([source, loops]), torch.cat([target, loops])

    def _is_loop(self) -> Tensor:
        return self.index[0] == self.index[1]

    def _loop_weights(self, nodes: int, fill: float) -> Tensor:
        """[N] the weight of each node's last listed loop, or else `fill`. One without weights."""
        if self.weight is None:
            return torch.ones(nodes)
        place = torch.where(self._is_loop(), torch.arange(self.index.shape[1]) + 1, 0)
        last = place.new_zeros(nodes).scatter_reduce(0, self.index[0], place, "amax")
        return torch.cat([self.weight.new_full((1,), fill), self.weight]).index_select(0, last)


@dataclass(frozen=True)
class DenseForm:
    adj: Tensor  # [N, N], where adj[i, j] is the weight of i -> j

    def to_graph(self, num_nodes: int) -> Graph:
        return Graph.from_dense(self.adj)

    def weighted_sum(self, x: Tensor, request: Request) -> Tensor:
        matrix = self._by_target(request.loop_weight if request.self_loops else None)
        matrix, normalize = matrix if request.weighted else (matrix != 0).to(x), request.normalize
        if not normalize:
            return matrix @ x
        degree = matrix.sum(0 if normalize == "col" else 1)
        scale = inverse_power(degree, -0.5 if normalize is True else -1)[:, None]
        out = matrix @ (scale * x if normalize in (True, "col") else x)
        return out if normalize == "col" else scale * out

    def attend(self, h: Tensor, self_loops: bool, attention: Attention | PairAttention) -> Tensor:
        is_edge = self._by_target(1.0 if self_loops else None) != 0
        if isinstance(attention, PairAttention):
            scores = attention.score(h[None], attention.targets[:, None]).permute(2, 0, 1)
        else:
            as_source, as_target = (score.T for score in attention.scores(h))  # [H, N]
            scores = F.leaky_relu(
                as_target[:, :, None] + as_source[:, None], attention.negative_slope
            )
        alpha = torch.softmax(scores.masked_fill(~is_edge, -torch.inf), dim=-1)
        alpha = alpha.masked_fill(~is_edge, 0)  # a row without an edge has turned into NaN
        return (alpha @ h.transpose(0, 1)).transpose(0, 1)

    def _by_target(self, loop_weight: float | None) -> Tensor:
        """A row per target, with the empty diagonal entries filled if `loop_weight` is given."""
        matrix = self.adj.T
        if loop_weight is None:
            return matrix
        nodes = torch.arange(matrix.shape[0])
        return matrix.masked_fill((nodes[:, None] == nodes) & (matrix == 0), loop_weight)


Form = EdgeListForm | DenseForm


def _propagate(source: Tensor, target: Tensor, scale: Tensor, x: Tensor) -> Tensor:
    # Not index_add: that becomes ScatterND, whose threads in ONNX Runtime race on repeated targets.
    messages = x.index_select(0, source) * scale.unsqueeze(-1)
    for _ in range(x.dim() - 1):
        target = target.unsqueeze(-1)
    return torch.zeros_like(x).scatter_add(0, target.expand_as(messages), messages)
