"""A user's whole model on their own inputs, checked against the model as it came."""

import copy
import gc
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gnn_impls.backends import BackendUnavailable
from gnn_impls.graph import Graph
from gnn_impls.graph.cache import tensor_bytes
from gnn_impls.layers.accelerated import accelerate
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


class Call(NamedTuple):
    model: nn.Module
    inputs: tuple[Any, ...]
    kwargs: dict[str, Any]

    def outputs(self) -> list[Tensor]:
        result = self.model(*self.inputs, **self.kwargs)
        return [each for each in tensors_in(result) if each.is_floating_point()]

    def leaves(self) -> Tensors:
        """What a training step gives gradients to."""
        given = {
            f"input {i}": each for i, each in enumerate(tensors_in([self.inputs, self.kwargs]))
        }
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
        floats = (
            each for each in tensors_in([self.inputs, self.kwargs]) if each.is_floating_point()
        )
        wide = {
            id(each): each.detach().double().requires_grad_(each.requires_grad) for each in floats
        }
        twin = copy.deepcopy(self, wide)
        twin.model.double()
        return twin


class ModelJob(Job):
    """A training step is the forward with dropout, and the gradient of every parameter."""

    def __init__(self, cell: Cell, original: Call, backend: str | None) -> None:
        super().__init__(cell, Graph.from_edge_index(torch.empty(2, 0, dtype=torch.int64), 0))
        self.original, self.backend = original, backend

    def prepare(self) -> None:
        if self.device.type != "cpu":  # the model may lie on another card than the first
            tensors = tensors_in([*self.original.model.parameters(), self.original.inputs])
            card = next(each.device for each in tensors if each.device.type != "cpu")
            torch.accelerator.set_device_index(card)
        if any(map(nn.parameter.is_lazy, self.original.model.parameters())):
            with torch.no_grad():
                self.original.outputs()
        model = copy.deepcopy(self.original.model)
        self.timed = self.original._replace(model=self._on_backend(model).train(self.training))
        given = tensors_in([self.original.inputs, self.original.kwargs])
        dense = [each for each in given if each.layout == torch.strided]
        self.seal = Seal({f"input {i}": each for i, each in enumerate(dense)})
        self.upstream: list[Tensor] = []
        self.older: list[Tensor] | None = _live_tensors()

    def call(self) -> object:
        with torch.set_grad_enabled(self.training):
            outputs = self.timed.outputs()
        if not self.training:
            return outputs
        if [each.shape for each in self.upstream] != [each.shape for each in outputs]:
            self.upstream = _noise_like(outputs)
        return self.timed.gradients(outputs, self.upstream)

    def check(self) -> Check:
        """With dropout off, since each back end draws its own masks."""
        self._note_facts()
        with torch.no_grad():
            for parameter in self.timed.model.parameters():
                parameter.mul_(RESCALE)
        self.original.model.load_state_dict(self.timed.model.state_dict())
        outputs, gradients = self._compare(self.timed, self.original)
        self.timed.model.train(self.training)
        if gradients and TOLERANCE[self.dtype] < gradients.error < KINK_ERROR:
            # Rounding can put a ReLU's input on either side of zero, and float64 settles that.
            wide = self.original.in_float64()
            timed = wide._replace(model=self._on_backend(copy.deepcopy(wide.model)))
            gradients = self._compare(timed, wide)[1]
        return worst_of(outputs, gradients, self.seal.broken())

    def _note_facts(self) -> None:
        """At the first check what its calls have kept, and once it is timed where the time goes."""
        if self.older is not None:
            known = {id(each) for each in self.older}
            new = [each for each in _live_tensors() if id(each) not in known]
            old = [each for each in self.older + self.upstream if each.layout == torch.strided]
            self.facts["layout_bytes"] = tensor_bytes(new + old) - tensor_bytes(old)
            self.older = None
            roads = (getattr(each, "road", None) for each in self.timed.model.modules())
            if names := sorted({road.name for road in roads if isinstance(road, Road)}):
                self.note_choice(", ".join(names))
        elif self.device.type == "cpu":  # on a card, the profiler would time only the launches
            repeats = min(max(int(PROFILE_SECONDS / self.seconds(self.call)), 1), 10)
            self.facts |= shares(self.timed.model, self.call, repeats)

    def _on_backend(self, model: nn.Module) -> nn.Module:
        if self.backend is None:
            return model
        if not any(
            isinstance(each, TwoRoads) for each in accelerate(model, self.backend).modules()
        ):
            raise BackendUnavailable(
                "it can run none of the model's layers: accelerate(model, verbose=True) says why"
            )
        return model

    def _compare(self, actual: Call, expected: Call) -> tuple[Check, Check | None]:
        """How far apart the outputs are, and in training the gradients."""
        outputs, gradients = zip(self._results(actual), self._results(expected), strict=True)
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


def _live_tensors() -> list[Tensor]:
    """Wherever they are kept: a prepared graph may be in a `Graph`, in a layer or in a cache."""
    gc.collect()
    return [each for each in gc.get_objects() if type(each) in (Tensor, nn.Parameter)]


def _noise_like(outputs: list[Tensor]) -> list[Tensor]:
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(each.shape, generator=generator).to(each) for each in outputs]
