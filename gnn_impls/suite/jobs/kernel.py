"""The aggregation alone, and the floor under it."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from gnn_impls.aggregations.request import accumulation_dtype
from gnn_impls.backends import dispatch
from gnn_impls.graph import Graph
from gnn_impls.suite.equivalence.errors import Check, error
from gnn_impls.suite.jobs.base import Job
from gnn_impls.suite.jobs.checked import LayerCall
from gnn_impls.suite.jobs.layer import LayerJob
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.operators.reference import Inputs


class _WithoutLinearMaps(LayerCall):
    """With identities for its linear maps and no bias, a layer is its aggregation."""

    def redraw(self, seed: int) -> None:
        super().redraw(seed)
        for parameter in self.layer.parameters():
            if parameter.dim() == 2:
                torch.nn.init.eye_(parameter)
            elif parameter.dim() == 1:  # PyG 2.6 gives a TransformerConv some despite bias=False
                torch.nn.init.zeros_(parameter)


class KernelJob(LayerJob):
    @classmethod
    def serves(cls, model: str) -> bool:
        return not find_operator(model).sums_input  # the aggregation of those is GCN's

    def prepare(self) -> None:
        super().prepare()
        self.request = self.layer._request(accumulation_dtype(self.dtype))
        self.prepared = dispatch.prepare(self.graph, self.request)
        upstream = self.calls[0].upstream
        call = _WithoutLinearMaps(self.layer, self.layer, self.inputs, self._aggregate, upstream)
        call.wanted = {"gradient of x": self.x}
        self.calls = [call]

    def _options(self) -> dict[str, Any]:
        width = self.cell.heads * self.cell.out_channels
        return {"in_channels": width, "bias": False, **self.operator.alone}

    def _inputs(self, graph: Graph) -> tuple[Inputs, Graph]:
        x = self.features(graph.num_nodes, self.layer.in_channels)
        return Inputs(x, graph.edge_index, graph.edge_weight), graph

    def _aggregate(self) -> Tensor:
        aggregation = self.operator.aggregation(self.layer, self.x, self.request.dtype)
        return dispatch.run(self.prepared, self.request, aggregation).flatten(1)


class FloorJob(Job):
    """One pass by target, and in training a second one by source."""

    def prepare(self) -> None:
        self.edges = self.graph._edges.with_self_loops()
        shape = self.graph.num_nodes, self.cell.heads * self.cell.out_channels
        self.rows = [self.random(*shape) for _ in range(2 if self.training else 1)]
        self.keep_fastest({"plain": False, "prefetching": True}, self._use)

    def call(self) -> list[Tensor]:
        return [read() for read in self.passes]

    def _use(self, prefetch: bool) -> None:
        from gnn_impls.backends.fused_cpu.weighted_sum import read_rows  # needs llvmlite

        self.passes = [
            partial(read_rows, self.edges, rows, by_source, prefetch)
            for rows, by_source in zip(self.rows, (False, True), strict=False)
        ]

    def check(self) -> Check:
        """The sums show that it has read every row as often as the node has edges."""
        errors = []
        for ends, rows, sums in zip(self.edges.index, self.rows, self.call(), strict=False):
            reads = torch.bincount(ends, minlength=len(rows)).double()
            errors.append(error(sums.double().sum(0), reads @ rows.double()))
        return Check("sum of rows", max(errors))
