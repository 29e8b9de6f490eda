"""Many small graphs: a new batch on every call, with its preparation counted."""

import itertools
from functools import partial
from typing import Any

from torch import Tensor
from torch_geometric.loader import DataLoader
from torch_geometric.utils import to_dense_adj

from gnn_impls.data.datasets import load_dataset
from gnn_impls.graph import Graph
from gnn_impls.suite.jobs.base import Check, Job

BATCH_SIZE = 32


class BatchesJob(Job):
    """Dense back ends get padded [B, N, N] matrices, the rest an `edge_index`."""

    def prepare(self) -> None:
        self.layer = self.new_layer()
        self.module = self.contender.adopt(self.operator, self.layer, prepared=False)
        self.parameters = list(self.module.parameters())
        self.padded = self.contender.pads
        loader = DataLoader(load_dataset(self.cell.graph), BATCH_SIZE, drop_last=True)
        self.batches = [self._collated(batch) for batch in loader]
        self.endless = itertools.cycle(self.batches)

    def call(self) -> object:
        x, edges, upstream = next(self.endless)
        return self.step(partial(self._forward, x, edges), [x, *self.parameters], upstream)

    def check(self) -> Check:
        checks = [
            self.check_layer(
                self.layer, self.module, partial(self._forward, x, edges), x, self._graph(x, edges)
            )
            for x, edges, _ in self.batches
        ]
        return max(checks, key=lambda check: check.error)

    def _forward(self, x: Tensor, edges: Tensor) -> Tensor:
        return self.module(x, Graph.from_dense(edges) if self.padded else edges)

    def _graph(self, x: Tensor, edges: Tensor) -> Graph:
        return Graph.from_dense(edges) if self.padded else Graph.from_edge_index(edges, len(x))

    def _collated(self, batch: Any) -> tuple[Tensor, Tensor, Tensor]:
        edges, rows = batch.edge_index, (batch.num_nodes,)
        if self.padded:
            edges = to_dense_adj(edges, batch.batch).bool()
            rows = edges.shape[:2]
        x = self.random(*rows, self.cell.in_channels).requires_grad_(self.training)
        upstream = self.random(*rows, self.cell.heads * self.cell.out_channels)
        return x, edges.to(self.device), upstream
