"""The aggregation alone, and the floor under it."""

from functools import partial

import torch
from torch import Tensor

from gnn_impls.backends import dispatch
from gnn_impls.backends.fused_cpu.gcn_kernels import read_rows
from gnn_impls.backends.fused_cpu.runtime import launch
from gnn_impls.backends.fused_cpu.schedule import schedules
from gnn_impls.suite.equivalence.errors import error
from gnn_impls.suite.jobs.base import Check
from gnn_impls.suite.jobs.layer import LayerJob


class KernelJob(LayerJob):
    def prepare(self) -> None:
        super().prepare()
        cell = self.cell
        shape = (cell.heads, cell.out_channels) if cell.model == "gat" else (cell.out_channels,)
        self.h = self.random(self.graph.num_nodes, *shape).requires_grad_(self.training)
        self.grad = self.random(*self.h.shape)
        self.prepared = dispatch.prepare(self.graph, self.layer._request())
        if cell.backend == "floor":
            self.keep_fastest({"plain": False, "prefetching": True}, partial(setattr, self, "far"))

    def call(self) -> object:
        if self.cell.backend == "floor":
            return self._read_rows()
        return self.step(self._aggregate, [self.h], self.grad)

    def check(self) -> Check:
        if self.cell.backend != "floor":
            return super().check()
        # The floor's sums show that it has read every row as often as the node has edges.
        edges = self.graph._edges.with_self_loops()
        reads = torch.bincount(edges.source, minlength=edges.num_nodes).double()
        expected = reads @ self.h.detach().flatten(1).double()
        return Check("sum of rows", error(self._read_rows()[0].double().sum(0), expected), "full")

    def _aggregate(self) -> Tensor:
        if self.cell.model == "gcn":
            return self.prepared.gcn(self.h, None)
        attention = self.layer._attention(self.prepared.dtype)
        return self.prepared.gat(self.h, attention, None)

    def _read_rows(self) -> list[Tensor]:
        """One pass by target, and in training a second one by source."""
        passes = zip(
            schedules(self.graph._edges.with_self_loops()), (self.h, self.grad), strict=True
        )
        sums = []
        for schedule, rows in list(passes)[: 2 if self.training else 1]:
            rows, chunks = rows.detach().flatten(1), len(schedule.bounds) - 1
            sums.append(rows.new_empty(chunks, rows.shape[1]))
            launch(read_rows, chunks, *schedule, rows, sums[-1], self.far)  # type: ignore[attr-defined]
        return sums
