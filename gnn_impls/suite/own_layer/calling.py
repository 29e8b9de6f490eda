"""The ways to call a user's layer, and running a copy of it in one of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gnn_impls.suite.copies import copied, held_by
from gnn_impls.suite.equivalence.errors import Tensors
from gnn_impls.suite.equivalence.tensors import results
from gnn_impls.suite.own_layer import trials
from gnn_impls.suite.own_layer.parameters import Built, fill, leaves
from gnn_impls.suite.own_layer.trials import Trial
from gnn_impls.suite.own_layer.watching import Watcher

FORMS = {"edge_index": "an edge_index", "dense": "a dense matrix", "coo": "a torch COO matrix"}
ARGUMENTS: dict[str, Callable[[Tensor, Tensor], tuple[object, ...]]] = {
    "x": lambda x, graph: (x,),  # for a layer that is built with its graph
    "x, graph": lambda x, graph: (x, graph),
    "graph, x": lambda x, graph: (graph, x),
    "(x, graph)": lambda x, graph: ((x, graph),),
    "(graph, x)": lambda x, graph: ((graph, x),),
    "x, edge_index, edge_weight": lambda x, coo: (x, coo.indices(), coo.values()),
}


class Calling(NamedTuple):
    form: str
    batched: bool = False  # `x` has a batch axis
    axes: str = "N, N"  # of the graph
    arguments: str = "x, graph"
    boolean: bool = False  # the matrix is a mask
    absent: float = 0.0  # if not 0, the matrix holds this where it has no edge, and 0 elsewhere

    @property
    def has_weights(self) -> bool:
        return not (self.form == "edge_index" or self.boolean or self.absent)

    def graph(self, index: Tensor, weight: Tensor | None, x: Tensor) -> Tensor:
        """One graph as the layer takes it, beside the features `x` of shape [N, F]."""
        index, shape = index.to(x.device, copy=True), (len(x), len(x))
        if self.form == "edge_index":
            return index.contiguous()
        values = x.new_ones(index.shape[1]) if weight is None else weight.to(x)
        if self.form == "coo":
            return torch.sparse_coo_tensor(index, values, shape, check_invariants=False).coalesce()
        matrix = x.new_zeros(shape).index_put_((index[0], index[1]), values, accumulate=True)
        if self.absent:
            matrix = x.new_zeros(shape).masked_fill_(matrix == 0, self.absent)
        matrix = matrix != 0 if self.boolean else matrix
        return {"B, N, N": matrix[None], "N, N, 1": matrix[..., None]}.get(self.axes, matrix)

    def call(self, layer: nn.Module, x: Tensor, graph: Tensor) -> Tensor:
        """The layer's output as [N, width]. Of a batch, it is that for the middle graph."""
        layer = layer.on(graph) if isinstance(layer, Built) else layer
        result = layer(*ARGUMENTS[self.arguments](x, graph))
        if isinstance(result, tuple | list) and result:
            result = result[self.arguments == "(graph, x)" and len(result) > 1]
        if not (isinstance(result, Tensor) and result.is_floating_point()):
            raise TypeError(f"it returns a {type(result).__name__}, and no tensor of floats")
        shape, nodes = list(result.shape), x.shape[-2]
        if not self.batched and shape[:2] == [1, nodes] and nodes > 1:
            result = result[0]
        elif result.shape[: x.dim() - 1] != x.shape[:-1]:
            raise ValueError(f"its output has the shape {shape}, and not a row for each node")
        return (result[len(x) // 2] if self.batched else result).to_dense().reshape(nodes, -1)

    def __str__(self) -> str:
        kind = FORMS["edge_index" if self.axes == "2, E" else self.form]
        kind = "a boolean matrix" if self.boolean else kind
        kind = "a mask of 0 and -inf" if self.absent else kind
        return (
            f"layer({self.arguments}), on x [{'B, ' * self.batched}N, F] and {kind} [{self.axes}]"
        )


WITH_WEIGHTS = Calling("coo", False, "2, E", "x, edge_index, edge_weight")


class Result(NamedTuple):
    tensors: Tensors  # the output, and any gradients
    watcher: Watcher
    raised: str
    changed_inputs: bool

    @property
    def output(self) -> Tensor:
        """NaN if it raised, which equals nothing."""
        return self.tensors.get("output", torch.full((1, 1), torch.nan))


@dataclass(frozen=True)
class Probe:
    """One way to run a layer. Each run is on a new copy, with `values` for its parameters."""

    layer: nn.Module
    values: Tensor = field(repr=False)  # all the parameters, end to end
    calling: Calling
    width: int  # of its input
    nodes: int
    dtype: torch.dtype

    def plain(self) -> Trial:
        return trials.plain(self.nodes, self.width)

    def new_copy(self, gain: float = 1.0) -> nn.Module:
        module = copied(self.layer, held_by(self.layer)).to(self.dtype).eval()
        fill(module, self.values * gain)
        return module

    def run(
        self,
        trial: Trial,
        upstream: Tensor | None = None,
        watcher: Watcher | None = None,
        module: nn.Module | None = None,
        calls: int = 1,
    ) -> Result:
        """The last of some `calls` on the same inputs, with the gradients for any `upstream`."""
        module = self.new_copy(trial.gain) if module is None else module
        watcher, raised = watcher or Watcher(), ""
        leaf = trial.x.to(next(module.parameters()).device, self.dtype, copy=True).requires_grad_()
        with torch.set_grad_enabled(upstream is not None):
            given, before = self._inputs(trial, leaf), self._inputs(trial, leaf.detach())
            try:
                with watcher, torch.sparse.check_sparse_tensor_invariants():
                    *_, out = [self.calling.call(module, *given) for _ in range(calls)]
                out = out if out.requires_grad else out.detach().requires_grad_()
                tensors = results(lambda: out, leaves(leaf, module), upstream)
            except Exception as error:  # a user's code may raise anything
                tensors, raised = {}, first_line(error)
        same = all(a.to_dense().equal(b.to_dense()) for a, b in zip(given, before, strict=True))
        wide = {name: each.detach().cpu().double() for name, each in tensors.items()}
        return Result(wide, watcher, raised, not same)

    def _inputs(self, trial: Trial, x: Tensor) -> tuple[Tensor, Tensor]:
        """In a batch, the trial stands between two others, which must not leak into it."""
        graph = self.calling.graph(trial.edges, trial.weight, x)
        if not self.calling.batched:
            return x.clone(), graph
        if self.calling.axes == "B, N, N":
            graph = torch.cat([graph.roll((1, 1), (1, 2)), graph, graph.flip(1, 2)])
        return torch.stack([-x.detach().roll(2, 0), x, x.detach().roll(1, 0) / 2]), graph


def first_line(error: Exception) -> str:
    text = str(error).strip().partition("\n")[0][:160]
    return f"{type(error).__name__}: {text}".removesuffix(": ")
