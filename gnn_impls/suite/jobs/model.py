"""A user's whole model on their own inputs, checked against the model as it came."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.typing import SparseTensor

from gnn_impls import memory
from gnn_impls.backends import BackendUnavailable
from gnn_impls.graph import Graph
from gnn_impls.graph.cache import tensor_bytes
from gnn_impls.layers.road import Road, TwoRoads
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.equivalence.errors import TOLERANCE, Check, Seal, Tensors, worst, worst_of
from gnn_impls.suite.jobs.base import Job
from gnn_impls.suite.jobs.parts import shares

# A gradient that is further off than this is wrong, whatever float64 says.
KINK_ERROR = 0.1
# Each check scales the weights by this, so that an answer kept from an earlier call is wrong.
RESCALE = 0.9
PROFILE_SECONDS = 0.2
NEW = "new"  # the variant in which no call meets the graph of an earlier one


class Call(NamedTuple):
    model: nn.Module
    inputs: tuple[Any, ...]
    kwargs: dict[str, Any]

    def tensors(self) -> list[Tensor]:
        return [*tensors_in([self.inputs, self.kwargs])]

    def size(self) -> int:
        return sum(each.numel() for each in self.tensors())

    def outputs(self) -> list[Tensor]:
        result = self.model(*self.inputs, **self.kwargs)
        return [each for each in tensors_in(result) if each.is_floating_point()]

    def leaves(self) -> Tensors:
        """What a training step gives gradients to."""
        given = {f"input {i}": each for i, each in enumerate(self.tensors())}
        named = given | dict(self.model.named_parameters())
        return {name: each for name, each in named.items() if each.requires_grad}

    def gradients(self, outputs: list[Tensor], upstream: list[Tensor]) -> Tensors:
        leaves = self.leaves()
        pairs = [pair for pair in zip(outputs, upstream, strict=True) if pair[0].requires_grad]
        if not pairs:
            raise ValueError("no output of the model has a gradient, so it has no training step")
        roots, seeds = zip(*pairs, strict=True)
        grads = torch.autograd.grad(roots, list(leaves.values()), seeds, materialize_grads=True)
        return dict(zip(leaves, grads, strict=True))

    def in_float64(self) -> "Call":
        floats = (each for each in self.tensors() if each.is_floating_point())
        wide = {
            id(each): each.detach().double().requires_grad_(each.requires_grad) for each in floats
        }
        twin = copy.deepcopy(self, wide)
        twin.model.double()
        return twin


class ModelJob(Job):
    """A training step is the forward with dropout, and the gradient of every parameter.

    The `calls` share one model and come in turn. The variant "new" needs at least two, since a
    layer knows its last graph again even in another tensor.
    """

    profiles = True  # whether it says which parts take the time

    def __init__(self, cell: Cell, calls: Sequence[Call]) -> None:
        super().__init__(cell, Graph.from_edge_index(torch.empty(2, 0, dtype=torch.int64), 0))
        self.originals = sorted(calls, key=Call.size, reverse=True)
        self.calls_made = self.checks_made = 0

    def prepare(self) -> None:
        first = self.originals[0]
        if self.device.type != "cpu":  # the model may lie on another card than the first
            tensors = [*first.model.parameters(), *first.tensors()]
            card = next(each.device for each in tensors if each.device.type != "cpu")
            torch.accelerator.set_device_index(card)
        if any(map(nn.parameter.is_lazy, first.model.parameters())):
            with torch.no_grad():
                first.outputs()
        self.model = self._taken_over(first.model).train(self.training)
        self.timed = [call._replace(model=self.model) for call in self.originals]
        given = [each for call in self.timed for each in call.tensors()]
        dense = [each for each in given if each.layout == torch.strided]
        self.seal = Seal({f"input {i}": each for i, each in enumerate(dense)})
        self.upstream: dict[tuple[torch.Size, ...], list[Tensor]] = {}
        # Two calls, since a layer may prepare a graph only when it meets it again.
        kept = memory.allocated_by(lambda: (self.call(), self.call()), self.device).kept
        if self.contender.group != "plugin":  # which may keep more than tensors
            self.facts["layout_bytes"] = max(kept - tensor_bytes(self.upstream), 0)

    def call(self) -> object:
        call = self._as_timed(self.timed[self.calls_made % len(self.timed)])
        self.calls_made += 1
        with torch.set_grad_enabled(self.training):
            outputs = call.outputs()
        if not self.training:
            return outputs
        if (shapes := tuple(each.shape for each in outputs)) not in self.upstream:
            self.upstream[shapes] = _noise_like(outputs)
        return call.gradients(outputs, self.upstream[shapes])

    def peak_bytes(self) -> int:
        """On the largest batch, after a call on another, so that its graph is new."""
        self.calls_made = -1
        self.call()
        return super().peak_bytes()

    def check(self) -> Check:
        """With dropout off, since each back end draws its own masks."""
        self._note_facts()
        self.checks_made += 1
        with torch.no_grad():
            for parameter in self.model.parameters():
                parameter.mul_(RESCALE)
        self.originals[0].model.load_state_dict(self.model.state_dict())
        checks = [*map(self._check_call, self.timed, self.originals)]
        self.model.train(self.training)
        self.calls_made = 0
        return worst_of(*checks, self.seal.broken())

    def _as_timed(self, call: Call) -> Call:
        if self.cell.variant != NEW:
            return call
        return Call(call.model, _with_new_edges(call.inputs), _with_new_edges(call.kwargs))

    def _check_call(self, timed: Call, original: Call) -> Check:
        outputs, gradients = self._compare(timed, original)
        if gradients and TOLERANCE[self.dtype] < gradients.error < KINK_ERROR:
            # Rounding can put a ReLU's input on either side of zero, and float64 settles that.
            wide = original.in_float64()
            gradients = self._compare(wide._replace(model=self._taken_over(wide.model)), wide)[1]
        return worst_of(outputs, gradients)

    def _note_facts(self) -> None:
        """At the first check who does the work, and once it is timed where the time goes."""
        if not self.checks_made:
            roads = (getattr(each, "road", None) for each in self.model.modules())
            if names := sorted({road.name for road in roads if isinstance(road, Road)}):
                self.note_choice(", ".join(names))
        elif self.profiles and self.device.type == "cpu":  # a card would show only its launches
            repeats = min(max(int(PROFILE_SECONDS / self.seconds(self.call)), 1), 10)
            self.facts |= shares(self.model, self.call, repeats)

    def _taken_over(self, original: nn.Module) -> nn.Module:
        model = self.contender.take_over(copy.deepcopy(original))
        is_served = any(isinstance(each, TwoRoads) for each in model.modules())
        if not is_served and self.contender.group != "peer":
            raise BackendUnavailable(
                "it can run none of the model's layers: accelerate(model, verbose=True) says why"
            )
        return model

    def _compare(self, actual: Call, expected: Call) -> tuple[Check, Check | None]:
        """How far apart the outputs are, and in training the gradients."""
        results = self._results(self._as_timed(actual)), self._results(expected)
        outputs, gradients = zip(*results, strict=True)
        return worst(*outputs), worst(*gradients) if self.training else None

    def _results(self, call: Call) -> tuple[Tensors, Tensors]:
        call.model.eval()
        torch.manual_seed(0)
        with torch.set_grad_enabled(self.training):
            outputs = call.outputs()
        if not outputs:
            raise ValueError("the model returns no tensor of floats, so nothing can be checked")
        gradients = call.gradients(outputs, _noise_like(outputs)) if self.training else {}
        return (
            {f"output {i}": each.detach().to_dense() for i, each in enumerate(outputs)},
            {f"gradient of {name}": each.to_dense() for name, each in gradients.items()},
        )


def tensors_in(value: Any) -> Iterator[Tensor]:
    """Through lists, tuples, dictionaries and PyG's `Data`."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from tensors_in(each)
    elif isinstance(value, Mapping):
        yield from tensors_in(list(value.values()))
    elif hasattr(value, "stores"):
        yield from tensors_in(value.stores)


def _with_new_edges(value: Any) -> Any:
    """As a loader gives it: a layer remembers a graph by its tensor, so indices are copied."""
    if isinstance(value, Tensor):
        return (
            value if value.is_floating_point() and value.layout == torch.strided else value.clone()
        )
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([*map(_with_new_edges, value)])
    if isinstance(value, dict):
        return {key: _with_new_edges(each) for key, each in value.items()}
    if hasattr(value, "stores"):
        return copy.copy(value).apply(_with_new_edges)
    return copy.deepcopy(value) if isinstance(value, Graph | SparseTensor) else value


def _noise_like(outputs: list[Tensor]) -> list[Tensor]:
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(each.shape, generator=generator).to(each) for each in outputs]
