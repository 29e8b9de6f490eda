"""A user's own layer, on its own form of the graph, checked against the reference for our equal."""

import torch
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_remaining_self_loops, coalesce

from gnn_impls.graph import Graph
from gnn_impls.graph.cache import tensor_bytes
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.equivalence.errors import Check, Seal, worst, worst_of
from gnn_impls.suite.equivalence.tensors import results
from gnn_impls.suite.jobs.base import Job
from gnn_impls.suite.own_layer.parameters import drawn, fill, leaves
from gnn_impls.suite.own_layer.reading import Reading


class OwnLayerJob(Job):
    """It stays in evaluation mode, since its rivals have no dropout either."""

    def __init__(self, cell: Cell, graph: Graph, reading: Reading) -> None:
        super().__init__(cell, graph)
        self.reading, self.checks_made, self.seal = reading, 0, Seal({})

    def prepare(self) -> None:
        reading, nodes = self.reading, self.graph.num_nodes
        self.module = reading.layer.to(self.device, self.dtype).eval()
        self.x = self.random(nodes, reading.width).requires_grad_(self.training)
        fill(self.module, drawn(self.module, 0))
        self.wanted = leaves(self.x, self.module)
        self.upstream = self.random(nodes, reading.binding.width) if self.training else None
        self.facts["prepare_seconds"] = self.seconds(self._prepare_graph)
        self.facts["layout_bytes"] = tensor_bytes(self.given)

    def call(self) -> dict[str, Tensor]:
        return results(self._forward, self.wanted, self.upstream)

    def check(self) -> Check:
        """On features and weights that no earlier call has met."""
        changed, self.checks_made = self.seal.broken(), self.checks_made + 1
        fill(self.module, values := drawn(self.module, self.checks_made))
        self.x.detach().copy_(self.random(*self.x.shape))
        self.seal = Seal({name.removeprefix("gradient of "): t for name, t in self.wanted.items()})
        inputs = self.x.cpu(), self.index, self.weight
        expected, upstream = self.reading.expected(values, *inputs, self.training)
        self.upstream = None if upstream is None else upstream.to(self.x)
        return worst_of(changed, worst(self.call(), expected), self.seal.broken())

    def _prepare_graph(self) -> None:
        self.index, self.weight = _edges_for(self.reading, self.graph.to("cpu"))
        self.given = self.reading.calling.graph(self.index, self.weight, self.x.detach())

    def _forward(self) -> Tensor:
        calling = self.reading.calling
        return calling.call(self.module, self.x[None] if calling.batched else self.x, self.given)


def _edges_for(reading: Reading, graph: Graph) -> tuple[Tensor, Tensor | None]:
    """With the self-loops and the normalisation that the layer expects done."""
    calling, equation, nodes = reading.calling, reading.equation, graph.num_nodes
    index, weight = graph.edge_index, graph.edge_weight
    is_gcn = reading.binding.model == "gcn"
    has_weights = is_gcn and calling.has_weights and not equation.ignores_weights
    if has_weights:
        weight = torch.ones(index.shape[1]).double() if weight is None else weight.double()
    else:
        weight = None
    if has_weights and not (equation.loops or equation.normalize):
        index, weight = gcn_norm(index, weight, nodes)
    elif not equation.loops:
        index, weight = add_remaining_self_loops(index, weight, 1.0, nodes)
    if calling.form != "edge_index":
        index, weight = coalesce(index, weight, nodes)
    return index.flip(0) if equation.reverse else index, weight
