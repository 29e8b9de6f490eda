"""One whole layer, linear map included."""

from typing import Any

import torch
from torch import Tensor

from gnn_impls.backends import dispatch
from gnn_impls.data.generators import uniform
from gnn_impls.graph import Graph
from gnn_impls.suite.contenders import peers
from gnn_impls.suite.jobs.base import Check, Job, tensor_bytes


class LayerJob(Job):
    """On a prepared graph."""

    def prepare(self) -> None:
        cell = self.cell
        self.layer = self.new_layer()
        self.module = peers.twin(self.layer, prepared=True) if self.is_peer else self.layer
        self.apply: Any = self.module
        if cell.backend == "pyg_compiled":
            self.apply = torch.compile(self.module, dynamic=False)
        self.x = self.random(self.graph.num_nodes, cell.in_channels).requires_grad_(self.training)
        self.wanted = [self.x, *self.module.parameters()]
        nodes = self.graph.num_nodes if self.training else 0
        self.upstream = self.random(nodes, cell.heads * cell.out_channels)

        self._layouts(uniform(16, 16).to(self.device))  # so that loading code is not counted
        forms: dict[str, Any] = {}
        self.facts["prepare_seconds"] = self.seconds(
            lambda: forms.update(self._layouts(self.graph))
        )
        self.keep_fastest(forms, self._use)
        self.facts["layout_bytes"] = tensor_bytes(self.layout)
        if cell.backend == "auto":
            self.facts["chosen"] = next(iter(forms))

    def forward(self) -> Tensor:
        return self.apply(self.x, *self.inputs)

    def call(self) -> object:
        return self.step(self.forward, self.wanted, self.upstream)

    def check(self) -> Check:
        return self.check_layer(self.layer, self.module, self.forward, self.x, self.graph)

    def _layouts(self, graph: Graph) -> dict[str, Any]:
        if self.is_peer:
            return peers.prepare(self.cell.backend, self.cell.model, graph, self.dtype)
        backend, layout, _ = dispatch.prepare(graph, self.layer._request())
        return {backend.name: layout}

    def _use(self, layout: Any) -> None:
        self.layout = layout
        self.inputs = layout if self.is_peer else (self.graph,)


class EdgeIndexJob(LayerJob):
    """Called again and again with the same bare `edge_index`."""

    def _use(self, layout: Any) -> None:
        self.layout, self.inputs = layout, (self.graph.edge_index,)
