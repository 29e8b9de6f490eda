"""The graph as an ONNX model receives it, and its pairs of nodes in operators that ONNX has.

A `Graph` prepares self-loops and normalisation ahead of the call. Here they must be part of the
call, and no shape may depend on the data.
"""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gnn_impls.aggregations import Aggregation
from gnn_impls.aggregations.pairs import Listed, Pairs
from gnn_impls.aggregations.request import Links, Request
from gnn_impls.graph import Graph
from gnn_impls.graph.weights import inverse_power
from gnn_impls.layers.road import TwoRoads


@dataclass(frozen=True)
class EdgeListForm:
    index: Tensor  # [2, E]
    weight: Tensor | None = None  # [E]

    def to_graph(self, num_nodes: int) -> Graph:
        return Graph.from_edge_index(self.index, num_nodes, self.weight)

    def pairs(self, nodes: int, request: Request) -> Pairs:
        return _EdgeList(self.index, self.weight if request.weighted else None, nodes, request)


@dataclass(frozen=True)
class DenseForm:
    adj: Tensor  # [N, N], where adj[i, j] is the weight of i -> j

    def to_graph(self, num_nodes: int) -> Graph:
        return Graph.from_dense(self.adj)

    def pairs(self, nodes: int, request: Request) -> Pairs:
        return _Matrix(self.adj.T, request)


Form = EdgeListForm | DenseForm


class _EdgeList(Listed):
    """The listed edges, then a loop on each node. Listed loops stay, and are masked."""

    def __init__(self, index: Tensor, weight: Tensor | None, nodes: int, request: Request) -> None:
        source, target = index[0], index[1]
        self.index, self.weight, self.request = index, weight, request
        self.is_loop = source == target
        if request.self_loops:
            loops = torch.arange(nodes)
            source, target = torch.cat([source, loops]), torch.cat([target, loops])
        super().__init__(source, target, nodes)

    def coefficients(self) -> Tensor:
        weight = torch.ones(self.index.shape[1]) if self.weight is None else self.weight
        if self.request.self_loops:
            weight = torch.cat([weight.masked_fill(self.is_loop, 0), self._loop_weights()])
        how = self.request.normalize
        if how is None:
            return weight
        counted = torch.ones_like(weight) if how == "mean" else weight
        end = self.source if how == "col" else self.target
        degree = weight.new_zeros(self.num_targets).scatter_add(0, end, counted)
        return _normalised(self, weight, degree, how)

    def softmax(self, scores: Tensor) -> Tensor:
        if self.request.self_loops:
            replaced = torch.cat([self.is_loop, torch.zeros(self.num_targets, dtype=torch.bool)])
            scores = scores.masked_fill(replaced[:, None], -torch.inf)
        return super().softmax(scores)

    def add_up(self, messages: Tensor) -> Tensor:
        # index_add becomes ScatterND, whose threads in ONNX Runtime race on repeated targets.
        target = self.target.view(-1, *[1] * (messages.dim() - 1)).expand_as(messages)
        out = messages.new_zeros(self.num_targets, *messages.shape[1:])
        return out.scatter_add(0, target, messages)

    def _loop_weights(self) -> Tensor:
        """[N] the weight of each node's last listed loop, or else the default one."""
        if self.weight is None:
            return torch.ones(self.num_targets)
        place = torch.where(self.is_loop, torch.arange(self.index.shape[1]) + 1, 0)
        last = place.new_zeros(self.num_targets).scatter_reduce(0, self.index[0], place, "amax")
        fill = self.weight.new_full((1,), self.request.loop_weight)
        return torch.cat([fill, self.weight]).index_select(0, last)


class _Matrix:
    """All pairs, with a row per target. Self-loops fill the empty diagonal entries."""

    def __init__(self, matrix: Tensor, request: Request) -> None:
        if request.self_loops:
            nodes = torch.arange(matrix.shape[0])
            is_empty = (nodes[:, None] == nodes) & (matrix == 0)
            matrix = matrix.masked_fill(is_empty, request.loop_weight)
        self.matrix, self.request = matrix, request

    def at_sources(self, nodes: Tensor) -> Tensor:
        return nodes[None]

    def at_targets(self, nodes: Tensor) -> Tensor:
        return nodes[:, None]

    def coefficients(self) -> Tensor:
        matrix, how = self.matrix, self.request.normalize
        matrix = matrix if self.request.weighted else (matrix != 0).to(matrix)
        return (
            matrix if how is None else _normalised(self, matrix, matrix.sum(int(how != "col")), how)
        )

    def softmax(self, scores: Tensor) -> Tensor:
        no_edge = (self.matrix == 0).unsqueeze(-1)
        alpha = torch.softmax(scores.masked_fill(no_edge, -torch.inf), dim=1)
        return alpha.masked_fill(no_edge, 0)  # a row without an edge has turned into NaN

    def sum(self, scale: Tensor, rows: Tensor) -> Tensor:
        if rows.dim() == 2:
            return scale @ rows
        return (scale.permute(2, 0, 1) @ rows.transpose(0, 1)).transpose(0, 1)


def _normalised(pairs: Pairs, weight: Tensor, degree: Tensor, how: str) -> Tensor:
    scale = inverse_power(degree, -0.5 if how == "symmetric" else -1)
    if how in ("symmetric", "col"):
        weight = weight * pairs.at_sources(scale)
    return weight if how == "col" else weight * pairs.at_targets(scale)


class Traceable(nn.Module):
    """A copy of a model whose layers aggregate over a `Form`, so that torch can trace them."""

    def __init__(self, model: nn.Module, form: type[Form]) -> None:
        super().__init__()
        self.model, self.form = copy.deepcopy(model), form
        for layer in self.model.modules():
            if isinstance(layer, TwoRoads):
                layer.__dict__.update(_links=_links, _aggregate=_aggregate)

    def forward(self, x: Tensor, graph: tuple[Tensor, ...]) -> Tensor:
        return self.model(x, graph[0] if is_bare(self.form, graph) else self.form(*graph))


def is_bare(form: type[Form], graph: tuple[Tensor, ...]) -> bool:
    """A lone `edge_index` reaches the model as a tensor, which its own code may then rework."""
    return form is EdgeListForm and len(graph) == 1


def _links(value: Any, x_source: Tensor, x_target: Tensor | None, size: Any = None) -> Links:
    if not isinstance(value, Tensor | EdgeListForm | DenseForm):
        raise ValueError("each layer must get the graph that the model was called with")
    nodes = x_source.shape[0]
    if x_source.dim() != 2 or (x_target is not None and x_target.shape[0] != nodes):
        raise ValueError("a layer has a batch or bipartite input")
    return Links(value, nodes, nodes)


def _aggregate(links: Links, request: Request, aggregation: Aggregation) -> Tensor:
    form = links.value
    if isinstance(form, Tensor):
        form = EdgeListForm(form, links.weight)
    has_features = any(getattr(aggregation, name) is not None for name in aggregation.edge_operands)
    if has_features and (request.self_loops or isinstance(form, DenseForm)):
        raise ValueError("a layer has edge features")
    return aggregation.formula(form.pairs(links.sources, request))
