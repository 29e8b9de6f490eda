"""What all jobs share: seeded inputs, a layer call in either mode, and its equality check."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gnn_impls.catalog import find_model
from gnn_impls.graph import Graph
from gnn_impls.suite import contenders
from gnn_impls.suite.equivalence.errors import actual_tensors, expected_tensors, worst
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.operators.reference import Inputs
from gnn_impls.suite.plan.cells import Cell

FULL_CHECK_VALUES = 2**23  # edges x width up to which the reference takes every target
SAMPLED_EDGES = 30_000


class Check(NamedTuple):
    tensor: str
    error: float
    coverage: str  # "full" or "sampled"


class Job:
    """`prepare` once, then `check`, then `call` many times."""

    def __init__(self, cell: Cell, graph: Graph) -> None:
        torch.manual_seed(0)
        self.cell, self.device = cell, torch.device(cell.device)
        self.dtype: torch.dtype = getattr(torch, cell.dtype)
        self.graph = graph.to(self.device)
        self.contender, self.operator = contenders.find(cell.backend), find_operator(cell.model)
        self.training = cell.mode == "training"
        self.facts: dict[str, Any] = {}  # for the cell's record

    def prepare(self) -> None:
        raise NotImplementedError

    def check(self) -> Check:
        raise NotImplementedError

    def call(self) -> object:
        raise NotImplementedError

    def timed_call(self) -> object:
        result = self.call()
        self.synchronise()
        return result

    def synchronise(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize()

    def seconds(self, action: Callable[[], object]) -> float:
        """One rough timing, to steer by. Reported times of a call come from asv."""
        self.synchronise()
        start = time.perf_counter()
        action()
        self.synchronise()
        return time.perf_counter() - start

    def keep_fastest(self, options: dict[str, Any], use: Callable[[Any], None]) -> None:
        """Try each of a peer's `options` through `use`, and stay with the fastest."""
        times = dict.fromkeys(options, 0.0)
        for name, option in options.items() if len(options) > 1 else ():
            use(option)
            times[name] = self.seconds(self.call)
            if times[name] < 0.3:
                repeats = min(int(0.3 / times[name]) + 1, 10)
                times[name] = min(self.seconds(self.call) for _ in range(repeats))
        fastest = min(times, key=times.__getitem__)
        if fastest != self.contender.name:
            self.facts["chosen"] = fastest
        use(options[fastest])

    def inputs_on(self, graph: Graph, x: Tensor) -> Inputs:
        weighted = find_model(self.cell.model).weighted
        return Inputs(x, graph.edge_index, graph.edge_weight if weighted else None)

    def new_layer(self) -> Any:
        cell = self.cell
        heads = {"heads": cell.heads} if find_model(cell.model).heads else {}
        layer = self.operator.build(cell.in_channels, cell.out_channels, **heads)
        nn.init.normal_(layer.get_parameter("bias"), std=0.1)
        return layer.to(self.device, self.dtype).train(self.training)

    def random(self, *shape: int) -> Tensor:
        """Uniform with variance 1, which is several times as quick to draw as normal."""
        return torch.empty(shape).uniform_(-(3**0.5), 3**0.5).to(self.device, self.dtype)

    def step(self, forward: Callable[[], Tensor], inputs: list[Tensor], upstream: Tensor) -> object:
        """The forward alone, or with the gradients of `inputs`."""
        if self.training:
            return torch.autograd.grad(forward(), inputs, upstream)
        with torch.inference_mode():
            return forward()

    def check_layer(
        self, layer: Any, module: nn.Module, forward: Callable[[], Tensor], x: Tensor, graph: Graph
    ) -> Check:
        """Compare `forward`, which applies `module` to `x`, with the reference for `layer`."""
        inputs = self.inputs_on(graph, x.flatten(0, -2))
        targets = _targets(inputs.edge_index.cpu(), graph.num_nodes, layer.lin.weight.shape[0])
        expected, upstream = expected_tensors(self.operator, layer, inputs, targets, self.training)
        actual = actual_tensors(forward, module, x, None, targets, upstream)
        coverage = "full" if len(targets) == graph.num_nodes else "sampled"
        return Check(*worst(actual, expected), coverage)


def _targets(edge_index: Tensor, nodes: int, width: int) -> Tensor:
    """All nodes if that is affordable. Else a seeded sample, the largest hub and the last node."""
    if (edge_index.shape[1] + nodes) * width <= FULL_CHECK_VALUES:
        return torch.arange(nodes)
    degree = torch.bincount(edge_index[1], minlength=nodes) + 1
    shuffled = torch.randperm(nodes, generator=torch.Generator().manual_seed(0))
    sample = shuffled[degree[shuffled].cumsum(0) <= SAMPLED_EDGES]
    return torch.cat([sample, torch.tensor([int(degree.argmax()), nodes - 1])]).unique()


def tensor_bytes(layout: Any) -> int:
    """The bytes of all tensors that `layout` holds, counting shared storage once."""
    sizes, seen, pending = {}, set(), [layout]
    while pending:
        item = pending.pop()
        if isinstance(item, Tensor) and item.layout == torch.strided:
            sizes[item.untyped_storage().data_ptr()] = item.untyped_storage().nbytes()
        elif isinstance(item, Tensor):
            values = item._values() if item.is_sparse else item.values()
            parts = (
                [item._indices()] if item.is_sparse else [item.col_indices(), item.crow_indices()]
            )
            pending += [values, *parts]
        elif id(item) not in seen and not callable(item):
            seen.add(id(item))
            parts = getattr(item, "__dict__", item)
            if isinstance(parts, dict):
                pending += [
                    part for name, part in parts.items() if name not in ("_cache", "_traced")
                ]
            elif isinstance(parts, tuple | list):
                pending += parts
    return sum(sizes.values())
