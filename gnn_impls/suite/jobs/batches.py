"""One layer on a new graph in every call, with its preparation counted."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric.loader import DataLoader

from gnn_impls.data.datasets import load_dataset
from gnn_impls.data.sampling import neighbourhoods
from gnn_impls.graph import Graph
from gnn_impls.suite.contenders.base import Reader
from gnn_impls.suite.jobs.checked import CheckedJob, LayerCall
from gnn_impls.suite.operators.reference import Inputs

BATCHES = 5  # they take turns, so that no call meets the edges of the last
SEEDS, FAN_OUTS = 1024, (15, 10)


def as_new(inputs: Inputs) -> Inputs:
    """A layer keeps a graph while its tensor lives, so each call gets a copy that dies with it."""
    return inputs._replace(edge_index=inputs.edge_index.clone())


class NewGraphsJob(CheckedJob):
    def prepare(self) -> None:
        self.layer = self.new_layer()
        self.module = self.contender.adopt(self.operator, self.layer, prepared=False)
        self.contender.compile(self.module, dynamic=True)
        self.calls = list(itertools.islice(self._calls(), BATCHES))
        self.endless = itertools.cycle(self.calls)
        readers = self.contender.readers(self.operator, self.layer, self.calls[0].inputs)
        self.keep_fastest(readers, self._use)

    def call(self) -> object:
        return next(self.endless)()

    def _calls(self) -> Iterator[LayerCall]:
        raise NotImplementedError

    def _call_on(self, edge_index: Tensor, nodes: int, forward: Any = None) -> LayerCall:
        inputs = Inputs(self.features(nodes), edge_index.to(self.device))
        forward = partial(forward or self._forward, inputs)
        return LayerCall(self.layer, self.module, inputs, forward, self.upstream(nodes))

    def _forward(self, inputs: Inputs) -> Tensor:
        return self.module(inputs.x, *self.read(as_new(inputs)))

    def _use(self, reader: Reader) -> None:
        self.read = reader


class MoleculesJob(NewGraphsJob):
    """Dense back ends get padded features, and fill [B, N, N] matrices in each call."""

    def _calls(self) -> Iterator[LayerCall]:
        count = int(self.cell.variant.removeprefix("molecules") or 32)
        dataset, order = load_dataset(self.cell.graph), torch.Generator().manual_seed(0)
        loader = DataLoader(dataset, count, True, drop_last=True, generator=order)
        if not len(loader):
            raise ValueError(f"{self.cell.graph} has fewer than {count} graphs")
        for batch in itertools.chain.from_iterable(itertools.repeat(loader)):
            if self.contender.pads:
                size = int(batch.ptr.diff().max())
                moved = (size * torch.arange(count) - batch.ptr[:-1])[batch.batch]
                edge_index = batch.edge_index + moved[batch.edge_index]
                yield self._call_on(edge_index, count * size, partial(self._padded, size))
            else:
                yield self._call_on(batch.edge_index, batch.num_nodes)

    def _padded(self, size: int, inputs: Inputs) -> Tensor:
        source, target = inputs.edge_index
        adj = source.new_zeros(len(inputs.x), size, dtype=torch.bool)
        adj[source, target % size] = True
        return self.module(inputs.x, Graph.from_dense(adj.view(-1, size, size)))


class NeighbourhoodsJob(NewGraphsJob):
    def _calls(self) -> Iterator[LayerCall]:
        everyone = torch.arange(self.graph.num_nodes)
        for seed in itertools.count():
            batch = next(neighbourhoods(self.graph, everyone, SEEDS, FAN_OUTS, seed))
            yield self._call_on(batch.edge_index, len(batch.nodes))
