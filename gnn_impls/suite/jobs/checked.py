"""Jobs made of layer calls, where the call that is timed is the call that is checked."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor, nn

from gnn_impls.graph import Graph
from gnn_impls.suite.catalog import find_model
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.equivalence.errors import Check, Seal, Tensors, worst, worst_of
from gnn_impls.suite.equivalence.tensors import (
    differentiated,
    expected_tensors,
    mirrored,
    redraw,
    results,
    tensors_of,
)
from gnn_impls.suite.jobs.base import Job
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.operators.reference import Inputs


class LayerCall:
    """`forward` applies `module` to `inputs`, and must agree with the reference for `layer`."""

    def __init__(
        self,
        layer: Any,
        module: nn.Module,
        inputs: Inputs,
        forward: Callable[[], Tensor],
        upstream: Tensor | None,  # the output's gradient, in training
    ) -> None:
        self.layer, self.module, self.inputs = layer, module, inputs
        self.forward, self.upstream = forward, upstream
        self.wanted = differentiated(module, inputs)

    def __call__(self) -> Tensors:
        return results(self.forward, self.wanted, self.upstream)

    def redraw(self, seed: int) -> None:
        redraw(self.layer, self.inputs, seed)
        self.module.load_state_dict(self.layer.state_dict())

    def mirror(self) -> None:
        for name, tensor in tensors_of(self.layer, self.inputs).items():
            if not name.startswith("edge_"):
                tensor.detach().copy_(mirrored(name, tensor.detach()))
        self.module.load_state_dict(self.layer.state_dict())


class CheckedJob(Job):
    calls: list[LayerCall]  # `prepare` sets them
    trains = False  # its own call updates the parameters
    mirrors = False  # every second check takes the last one's inputs and reference, mirrored

    def __init__(self, cell: Cell, graph: Graph, shared: Path | None = None) -> None:
        self.operator = find_operator(cell.model)
        if graph.edge_weight is not None and not find_model(cell.model).weighted:
            graph = Graph.from_edge_index(graph.edge_index, graph.num_nodes)
        super().__init__(cell, graph, shared)
        self.checks_made = 0
        self.seal = Seal({})

    def check(self) -> Check:
        """Every row of every call, on inputs and weights that no earlier call has met."""
        checks = [None if self.trains else self.seal.broken()]
        draw, mirror = divmod(self.checks_made, 2) if self.mirrors else (self.checks_made, 0)
        self.checks_made += 1
        for number, call in enumerate(self.calls):
            call.redraw(draw * len(self.calls) + number)
            checks.append(self._check_call(call, bool(mirror)))
        self.note_choice(self.contender.chosen(self.calls[0].module))
        return worst_of(*checks)

    def new_layer(self, **options: Any) -> Any:
        cell = self.cell
        shape = {"in_channels": cell.in_channels, "out_channels": cell.out_channels}
        shape |= {"heads": cell.heads} if find_model(cell.model).heads else {}
        layer = self.operator.build(**shape | options)
        return layer.to(self.device, self.dtype).train(self.training)

    def features(self, rows: int, width: int | None = None) -> Tensor:
        return self.random(rows, width or self.cell.in_channels).requires_grad_(self.training)

    def upstream(self, rows: int, width: int | None = None) -> Tensor | None:
        width = width or self.cell.heads * self.cell.out_channels
        return self.random(rows, width) if self.training else None

    def _check_call(self, call: LayerCall, mirror: bool) -> Check:
        expected, upstream = self._expected(call)
        if mirror:
            call.mirror()
            expected = {name: mirrored(name, tensor) for name, tensor in expected.items()}
        given = tensors_of(call.module, call.inputs)
        if call.upstream is not None and upstream is not None:
            given["output gradient"] = call.upstream.copy_(upstream.flip(1) if mirror else upstream)
        self.seal = Seal(given)
        actual = call()
        return self.seal.broken() or worst(actual, {name: expected[name] for name in actual})

    def _expected(self, call: LayerCall) -> tuple[Tensors, Tensor | None]:
        """The first cell with these very inputs stores the reference for the rest."""
        arguments = self.operator, call.layer, call.inputs, self.training
        if self.shared is None:
            return expected_tensors(*arguments)
        sums = Seal(tensors_of(call.layer, call.inputs)).sums
        identity = self.cell.model, self.training, call.inputs.size, sums
        path = self.shared / f"reference-{hashlib.sha256(repr(identity).encode()).hexdigest()}"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                expected, upstream = expected_tensors(*arguments)
                if self.dtype != torch.float64:
                    expected["output"] = expected["output"].float()
                torch.save((expected, upstream), unfinished := path.with_suffix(".unfinished"))
                unfinished.rename(path)
        return torch.load(path, "cpu", mmap=True, weights_only=True)
