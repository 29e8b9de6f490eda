"""Run copies of a user's layer, and find out by trying what it wants to be called with."""

import itertools
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gnn_impls.suite.copies import copied, held_by
from gnn_impls.suite.equivalence.errors import Tensors
from gnn_impls.suite.own_layer import trials
from gnn_impls.suite.own_layer.trials import Trial
from gnn_impls.suite.own_layer.watching import Watcher

FORMS = {"edge_index": "an edge_index", "dense": "a dense matrix", "coo": "a torch COO matrix"}
# By form: whether `x` has a batch axis, and the axes of the graph.
_AXES = {
    "edge_index": [(False, "2, E"), (True, "2, E")],
    "dense": [(False, "N, N"), (True, "B, N, N"), (True, "N, N"), (False, "N, N, 1")],
    "coo": [(False, "N, N")],
}
_LARGEST_FIXED_GRAPH = 1500


class Calling(NamedTuple):
    form: str
    batched: bool
    axes: str
    boolean: bool = False  # the matrix is a mask

    def graph(self, index: Tensor, weight: Tensor | None, x: Tensor) -> Tensor:
        """One graph as the layer takes it, beside the features `x` of shape [N, F]."""
        index, shape = index.to(x.device, copy=True), (len(x), len(x))
        if self.form == "edge_index":
            return index.contiguous()
        values = x.new_ones(index.shape[1]) if weight is None else weight.to(x)
        if self.form == "coo":
            return torch.sparse_coo_tensor(index, values, shape, check_invariants=False).coalesce()
        matrix = x.new_zeros(shape).index_put_((index[0], index[1]), values, accumulate=True)
        matrix = matrix != 0 if self.boolean else matrix
        return {"B, N, N": matrix[None], "N, N, 1": matrix[..., None]}.get(self.axes, matrix)

    def rows(self, result: object, nodes: int, batch: int) -> Tensor:
        """What the layer returned for the middle graph of the batch, as [N, width]."""
        out = result[0] if isinstance(result, tuple | list) and result else result
        if not (isinstance(out, Tensor) and out.is_floating_point()):
            raise TypeError(f"it returns a {type(out).__name__}, and no tensor of floats")
        shape, leading = list(out.shape), [batch, nodes] if self.batched else [nodes]
        if not self.batched and shape[:2] == [1, nodes] and nodes > 1:
            out = out[0]
        elif shape[: len(leading)] != leading:
            raise ValueError(f"its output has the shape {shape}, and not a row for each node")
        return (out[batch // 2] if self.batched else out).to_dense().reshape(nodes, -1)

    def __str__(self) -> str:
        kind = FORMS[self.form].replace("dense", "boolean") if self.boolean else FORMS[self.form]
        return f"x [{'B, ' * self.batched}N, F] and {kind} [{self.axes}]"


class Result(NamedTuple):
    tensors: Tensors  # the output, and any gradients
    watcher: Watcher
    raised: str = ""
    changed_inputs: bool = False

    @property
    def output(self) -> Tensor:
        return self.tensors["output"]


@dataclass(frozen=True)
class Probe:
    """One way to run a layer. Each run is on a new copy, with `values` for its parameters."""

    layer: nn.Module
    values: Tensor = field(repr=False)  # all the parameters, end to end
    calling: Calling
    width: int  # of its input
    nodes: int
    dtype: torch.dtype = torch.float64

    def plain(self) -> Trial:
        return trials.plain(self.nodes, self.width)

    def new_copy(self, gain: float = 1.0) -> nn.Module:
        module = copied(self.layer, held_by(self.layer)).to(self.dtype).requires_grad_().eval()
        fill(module, self.values * gain)
        return module

    def run(
        self,
        trial: Trial,
        upstream: Tensor | None = None,
        watcher: Watcher | None = None,
        module: nn.Module | None = None,
    ) -> Result:
        """With the gradients for `upstream`, if that is given."""
        module = self.new_copy(trial.gain) if module is None else module
        watcher = watcher or Watcher()
        leaf = trial.x.to(next(module.parameters()), copy=True).requires_grad_()
        with torch.set_grad_enabled(upstream is not None):
            given, before = self._arguments(trial, leaf), self._arguments(trial, leaf.detach())
            try:
                with watcher, torch.sparse.check_sparse_tensor_invariants():
                    out = self.calling.rows(module(*given), len(leaf), len(given[0]))
                tensors = {"output": out} | gradients(out, leaf, module, upstream)
            except Exception as error:  # a user's code may raise anything
                text = str(error).strip().partition("\n")[0][:160]
                return Result({}, watcher, f"{type(error).__name__}: {text}".removesuffix(": "))
        same = all(a.to_dense().equal(b.to_dense()) for a, b in zip(given, before, strict=True))
        wide = {name: each.detach().cpu().double() for name, each in tensors.items()}
        return Result(wide, watcher, changed_inputs=not same)

    def changes_for_good(self, trial: Trial) -> bool:
        """Whether what a call does to its inputs changes the result of the next."""
        module = self.new_copy()
        given = self._arguments(trial, trial.x.to(next(module.parameters())))
        with torch.no_grad(), Watcher(), suppress(Exception):
            first = self.calling.rows(module(*given), self.nodes, len(given[0])).clone()
            return not first.allclose(self.calling.rows(module(*given), self.nodes, len(given[0])))
        return True

    def _arguments(self, trial: Trial, x: Tensor) -> tuple[Tensor, Tensor]:
        """In a batch, the trial stands between two others, which must not leak into it."""
        graph = self.calling.graph(trial.edges, trial.weight, x)
        if not self.calling.batched:
            return x.clone(), graph
        if self.calling.axes == "B, N, N":
            graph = torch.cat([graph.roll((1, 1), (1, 2)), graph, graph.flip(1, 2)])
        return torch.stack([-x.detach().roll(2, 0), x, x.detach().roll(1, 0) / 2]), graph


def gradients(out: Tensor, x: Tensor, module: nn.Module, upstream: Tensor | None) -> Tensors:
    if upstream is None:
        return {}
    leaves = {"x": x} | dict(module.named_parameters())
    grads = [torch.zeros_like(each) for each in leaves.values()]
    if out.requires_grad:
        wanted = list(leaves.values())
        grads = [*torch.autograd.grad(out, wanted, upstream.to(out), materialize_grads=True)]
    return {f"gradient of {name}": grad for name, grad in zip(leaves, grads, strict=True)}


def flattened(layer: nn.Module) -> Tensor:
    return torch.cat([each.detach().flatten() for each in layer.parameters()])


def by_parameter(layer: nn.Module, values: Tensor) -> Tensors:
    """The inverse of `flattened`."""
    named = dict(layer.named_parameters())
    parts = values.split([each.numel() for each in named.values()])
    return {name: part.view(named[name].shape) for name, part in zip(named, parts, strict=True)}


def fill(layer: nn.Module, values: Tensor) -> None:
    for name, part in by_parameter(layer, values).items():
        layer.get_parameter(name).detach().copy_(part)


def drawn(layer: nn.Module, seed: int) -> Tensor:
    """Values for all parameters, none near zero, since a zero bias hides where it is added."""
    generator, parts = torch.Generator().manual_seed(seed), []
    for each in layer.parameters():
        noise = torch.empty(each.numel(), dtype=torch.float32).uniform_(-1, 1, generator=generator)
        parts.append((noise + noise.sign() / 4) * (3 / max(1, 1, *each.shape)) ** 0.5 * 0.7)
    return torch.cat(parts).double()


class Search(NamedTuple):
    probes: list[Probe]  # the ways that run, with the likeliest first
    attempts: dict[Calling, str]  # what the others raised
    fixed: bool = False  # they run only for one number of nodes


def search(layer: nn.Module, graph_as: str | None) -> Search:
    """Try each form of graph, on each width that the parameters suggest."""
    largest_first = sorted(layer.parameters(), key=Tensor.numel, reverse=True)
    sizes = [size for each in largest_first for size in reversed(each.shape) if size] or [1]
    widths = [*dict.fromkeys(sizes)][:5]
    held = [size for each in held_by(layer) if isinstance(each, Tensor) for size in each.shape]
    fixed = [n for n in dict.fromkeys(widths + held) if 2 < n <= _LARGEST_FIXED_GRAPH][:4]
    forms, values = [graph_as] if graph_as else FORMS, drawn(layer, 0)
    callings = [Calling(form, *axes) for form in forms for axes in _AXES[form]]
    usual = trials.usual_nodes(widths)
    failures: dict[Calling, list[Result]] = {calling: [] for calling in callings}
    for nodes, width in itertools.product([usual, *fixed], widths):
        ran = []
        for calling in callings:
            probe, result = _first_that_runs(Probe(layer, values, calling, width, nodes))
            if not result.raised:
                ran.append(probe)
            elif nodes == usual:
                failures[calling].append(result)
        if ran:
            return Search(sorted(ran, key=_is_second_choice), _furthest(failures), nodes != usual)
    return Search([], _furthest(failures))


def _first_that_runs(probe: Probe) -> tuple[Probe, Result]:
    """In the widest dtype that runs. If none does, what float32 raised is the most telling."""
    masks = (False, True) if probe.calling.form == "dense" else (False,)
    is_mps = next(probe.layer.parameters()).is_mps
    for boolean, dtype in itertools.product(masks, [torch.float64, torch.float32][is_mps:]):
        each = replace(probe, calling=probe.calling._replace(boolean=boolean), dtype=dtype)
        result = each.run(each.plain())
        if not result.raised:
            return each, result
        if not boolean:
            failure = each, result
    return failure


def _furthest(failures: dict[Calling, list[Result]]) -> dict[Calling, str]:
    """The error of the width that got furthest, since the others only say that it is wrong."""
    return {
        calling: max(results, key=lambda result: len(result.watcher.called)).raised
        for calling, results in failures.items()
        if results
    }


def _is_second_choice(probe: Probe) -> bool:
    """Sparse products take a dense matrix too, but their author means a sparse one."""
    codes = [getattr(each.forward, "__code__", None) for each in probe.layer.modules()]
    names = {name for code in codes if code for name in code.co_names}
    return probe.calling.form == "dense" and bool(names & {"spmm", "sparse", "propagate"})
