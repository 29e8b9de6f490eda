"""The contenders that run our layers, our kernels or a user's layer."""

from typing import Any

import torch
from torch import nn

from gnn_impls.aggregations.request import accumulation_dtype
from gnn_impls.backends import Cost, auto, dispatch, get_backend, registry
from gnn_impls.backends.fused_gpu import proof
from gnn_impls.graph import Graph
from gnn_impls.layers import set_backend
from gnn_impls.layers.accelerated import accelerate
from gnn_impls.suite.catalog import find_model
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.contenders.base import Contender, Form, problem_of
from gnn_impls.suite.operators.base import Operator
from gnn_impls.suite.operators.reference import Inputs

_ONLY_ON = {"fused_cpu": "cpu", "fused_gpu": "cuda"}


class _OurLayers(Contender):
    def adopt(self, operator: Operator, layer: Any, prepared: bool) -> nn.Module:
        layer._follows_pyg = False
        return set_backend(layer, self.name)

    def take_over(self, model: nn.Module) -> nn.Module:
        return accelerate(model, self.name)

    def forms(
        self, operator: Operator, layer: Any, inputs: Inputs, graph: Graph
    ) -> dict[str, Form]:
        request = layer._request(accumulation_dtype(inputs.x.dtype))
        if operator.has_own_targets:
            request = request._replace(own_targets=inputs.targets is not None)
        prepared = dispatch.prepare(graph, request)
        arguments = (graph,) if inputs.edge_attr is None else (graph, inputs.edge_attr)
        return {prepared.backend.name: Form(arguments, prepared.layout)}


class Auto(_OurLayers):
    name = group = "auto"
    is_lazy = True

    def refusal(self, cell: Cell) -> str | None:
        if cell.device == "cuda" and not proof.has_passed(cell.device):
            return "this card has not passed `gnn-bench check --device cuda`, so it would time csr"
        return super().refusal(cell)

    def cost(self, cell: Cell, graph: Graph) -> Cost | None:
        problem = problem_of(cell, graph)
        return auto.choose(problem.kind, graph.to(cell.device)._edges).cost(problem)

    def chosen(self, module: Any) -> str:
        return module.road.name


class NamedBackend(_OurLayers):
    def __init__(self, name: str) -> None:
        self.name = name
        self.group = get_backend(name).group if name in registry.BUILT_IN else "plugin"
        self.is_lazy = self.group in ("csr", "fused")
        self.pads = self.group in ("tutorial", "dense")

    def applies(self, task: str, device: str) -> bool:
        return _ONLY_ON.get(self.name, device) == device

    def refusal(self, cell: Cell) -> str | None:
        device, aggregation = torch.device(cell.device), find_model(cell.model).aggregation
        reason = super().refusal(cell) or registry.why_unavailable(self.name, device, aggregation)
        return reason or get_backend(self.name).untimed(device)

    def cost(self, cell: Cell, graph: Graph) -> Cost | None:
        backend, problem = get_backend(self.name), problem_of(cell, graph)
        return backend.cost(problem) if backend.has(problem.model) else None


class OwnLayer(Contender):
    """A user's layer, under the name that they gave it."""

    group = "layer"

    def __init__(self, name: str) -> None:
        self.name = name


class Floor(Contender):
    """A loop that only reads the rows that an aggregation must read."""

    name = group = own_job = "floor"

    def applies(self, task: str, device: str) -> bool:
        return (task, device) == ("kernel", "cpu")

    def refusal(self, cell: Cell) -> str | None:
        if not self.applies(cell.task, cell.device):
            return "it stands only under an aggregation alone, on the CPU"
        return registry.why_unavailable("fused_cpu", torch.device("cpu"))
