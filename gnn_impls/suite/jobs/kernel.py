"""The aggregation alone, and the floor under it."""

from functools import partial

import torch
from torch import Tensor

from gnn_impls.backends import dispatch
from gnn_impls.suite.equivalence.errors import error
from gnn_impls.suite.jobs.base import Check, Job
from gnn_impls.suite.jobs.layer import LayerJob


class KernelJob(LayerJob):
    def prepare(self) -> None:
        super().prepare()
        self.prepared = dispatch.prepare(self.graph, self.layer._request())
        self.h = self.random(self.graph.num_nodes, self.cell.heads * self.cell.out_channels)
        self.h.requires_grad_(self.training)

    def call(self) -> object:
        aggregate = partial(self.operator.aggregate, self.layer, self.prepared, self.h)
        return self.step(aggregate, [self.h], self.upstream)


class FloorJob(Job):
    """One pass by target, and in training a second one by source."""

    def prepare(self) -> None:
        self.edges = self.graph._edges.with_self_loops()
        shape = self.graph.num_nodes, self.cell.heads * self.cell.out_channels
        self.rows = [self.random(*shape) for _ in range(2 if self.training else 1)]
        self.keep_fastest({"plain": False, "prefetching": True}, partial(setattr, self, "prefetch"))

    def call(self) -> list[Tensor]:
        from gnn_impls.backends.fused_cpu import gcn_kernels, runtime, schedule  # needs Numba

        sums = []
        for plan, rows in zip(schedule.schedules(self.edges), self.rows, strict=False):
            sums.append(rows.new_empty(len(plan.bounds) - 1, rows.shape[1]))
            runtime.launch(
                gcn_kernels.read_rows, len(sums[-1]), *plan, rows, sums[-1], self.prefetch
            )
        return sums

    def check(self) -> Check:
        """The sums show that it has read every row as often as the node has edges."""
        reads = torch.bincount(self.edges.source, minlength=self.graph.num_nodes).double()
        expected = reads @ self.rows[0].double()
        return Check("sum of rows", error(self.call()[0].double().sum(0), expected), "full")
