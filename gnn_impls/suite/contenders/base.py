"""What the plan, the runner and the jobs may ask of a contender."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn

from gnn_impls.backends import Cost, Problem
from gnn_impls.graph import Graph
from gnn_impls.suite.catalog import find_model
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.operators.base import Operator
from gnn_impls.suite.operators.reference import Inputs

# Makes what follows `x` in a call on a new graph. It is timed, as part of that call.
Reader = Callable[[Inputs], tuple[Any, ...]]


class Form(NamedTuple):
    """A graph as one contender takes it."""

    arguments: tuple[Any, ...]  # what follows `x` in a call
    layout: Any  # what stays in memory between calls


class Contender:
    name: str
    group: str  # sweeps and the report select by it
    compiles = False  # its first call may take minutes
    pads = False  # it takes a batch of small graphs as [B, N, N] matrices
    is_lazy = False  # it leaves a part of its layout to the first call that needs it
    own_job: str | None = None  # what it runs in place of a cell's task

    def applies(self, task: str, device: str) -> bool:
        """False leaves it out of a sweep, unless a user asks for it by name."""
        return True

    def refusal(self, cell: Cell) -> str | None:
        """Why it cannot be timed in `cell`, or None."""
        return "mps has no float64" if (cell.device, cell.dtype) == ("mps", "float64") else None

    def cost(self, cell: Cell, graph: Graph) -> Cost | None:
        """A prediction for one layer call. None means unknown."""
        return None

    def adopt(self, operator: Operator, layer: Any, prepared: bool) -> nn.Module:
        """What it runs in place of our `layer`. A `prepared` module is called on a `Form`."""
        return layer

    def take_over(self, model: nn.Module) -> nn.Module:
        """What it runs in place of a model made of PyG's layers."""
        return model

    def compile(self, module: nn.Module, dynamic: bool = False) -> None:
        """Its last word on the whole module that is timed. `dynamic` says that shapes vary."""

    def forms(
        self, operator: Operator, layer: Any, inputs: Inputs, graph: Graph
    ) -> dict[str, Form]:
        """Each way in which it can take the graph, by name. A cell uses the fastest."""
        raise NotImplementedError

    def readers(self, operator: Operator, layer: Any, example: Inputs) -> dict[str, Reader]:
        """Each way in which it can take a graph that it meets once. A cell uses the fastest."""
        return {self.name: lambda inputs: (inputs.edge_index,)}

    def chosen(self, module: Any) -> str:
        """Who did the work in the last call of `module`."""
        return self.name


def problem_of(cell: Cell, graph: Graph) -> Problem:
    itemsize = max(getattr(torch, cell.dtype).itemsize, 4)
    channels = cell.in_channels if find_operator(cell.model).sums_input else cell.out_channels
    sizes = graph.num_nodes, graph.num_edges + graph.num_nodes, cell.heads, channels
    return Problem(find_model(cell.model).aggregation, cell.mode == "training", *sizes, itemsize)
