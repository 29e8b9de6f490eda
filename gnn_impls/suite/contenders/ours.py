"""The contenders that run our own layers or kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from gnn_impls.backends import Cost, auto, dispatch, get_backend, registry
from gnn_impls.catalog import find_model
from gnn_impls.graph import Graph
from gnn_impls.layers import set_backend
from gnn_impls.suite.contenders.base import Contender, Form, problem_of
from gnn_impls.suite.operators.base import Operator
from gnn_impls.suite.operators.reference import Inputs

if TYPE_CHECKING:
    from gnn_impls.suite.plan.cells import Cell

_ONLY_ON = {"fused_cpu": "cpu", "fused_gpu": "cuda"}


class Auto(Contender):
    name = group = "auto"

    def cost(self, cell: Cell, graph: Graph) -> Cost | None:
        problem = problem_of(cell, graph)
        return auto.choose(problem.model, graph.to(cell.device)._edges).cost(problem)

    def adopt(self, operator: Operator, layer: Any, prepared: bool) -> nn.Module:
        return set_backend(layer, self.name)

    def forms(
        self, operator: Operator, layer: Any, inputs: Inputs, graph: Graph
    ) -> dict[str, Form]:
        prepared = dispatch.prepare(graph, layer._request())
        return {prepared.backend.name: Form((graph,), prepared.layout)}


class NamedBackend(Auto):
    def __init__(self, name: str) -> None:
        self.name = name
        self.group = get_backend(name).group if name in registry.BUILT_IN else "plugin"

    @property
    def pads(self) -> bool:  # type: ignore[override]
        return get_backend(self.name).broadcasts

    def applies(self, task: str, device: str) -> bool:
        return _ONLY_ON.get(self.name, device) == device

    def refusal(self, cell: Cell) -> str | None:
        device, aggregation = torch.device(cell.device), find_model(cell.model).aggregation
        reason = super().refusal(cell) or registry.why_unavailable(self.name, device, aggregation)
        return reason or get_backend(self.name).untimed(device)

    def cost(self, cell: Cell, graph: Graph) -> Cost | None:
        return get_backend(self.name).cost(problem_of(cell, graph))


class Floor(Contender):
    """A loop that only reads the rows that an aggregation must read."""

    name = group = own_job = "floor"

    def applies(self, task: str, device: str) -> bool:
        return (task, device) == ("kernel", "cpu")

    def refusal(self, cell: Cell) -> str | None:
        if not self.applies(cell.task, cell.device):
            return "it stands only under an aggregation alone, on the CPU"
        return registry.why_unavailable("fused_cpu", torch.device("cpu"))
