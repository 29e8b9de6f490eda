"""What a user's layer is taken to be, and our layer that equals it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.utils import add_self_loops, remove_self_loops

from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.equivalence.errors import TOLERANCE, Tensors, error
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.operators.reference import KINK_MARGIN, Inputs
from gnn_impls.suite.own_layer.calling import Probe
from gnn_impls.suite.own_layer.equations import Equation, Terms
from gnn_impls.suite.own_layer.parameters import Binding, by_parameter
from gnn_impls.suite.own_layer.trials import Trial, unusual


@dataclass(frozen=True)
class Reading(Probe):
    """A way to run a layer, and its equation."""

    binding: Binding
    equation: Equation

    def but(self, **changes: Any) -> "Reading":
        return replace(self, equation=self.equation._replace(**changes))

    @property
    def zeroed(self) -> tuple[str, ...]:
        """The parameters without a role that had to be set to zero. Any others have no effect."""
        return () if self.values.all() else self.binding.spare

    def output(self, trial: Trial) -> Tensor:
        """What the equation gives, with its mistakes, before the final activation."""
        return Terms(self.equation, self.binding, self.values, trial).output

    def explains(self, trial: Trial, actual: Tensor) -> bool:
        return agree(actual, self.equation.ending(self.output(trial)), trial)

    def trials(self) -> Iterator[Trial]:
        """The unusual ones that its graph can express. They list any loops that it does not add."""
        is_gcn, is_list = self.binding.model == "gcn", self.calling.form == "edge_index"
        # A tutorial's GAT holds a row for each pair of nodes, so a wide one gets a smaller hub.
        row = 1 if is_gcn or is_list else self.binding.heads * self.binding.channels
        hub = min(max(math.isqrt(2**20 // row), 40), 300)
        found = unusual(self.nodes, self.width, hub, is_list, is_gcn and self.calling.has_weights)
        return found if self.equation.loops else map(Trial.with_loops, found)

    def options(self) -> dict[str, Any]:
        """The keywords of our equal layer that are not its defaults."""
        binding, equation, places = self.binding, self.equation, self.binding.places
        is_gcn = binding.model == "gcn"
        pairs: dict[str, tuple[object, object]] = {
            "heads": (binding.heads, 1),
            "concat": (binding.concat, True),
            "negative_slope": (equation.slope, 0.2),
            "dropout": (equation.dropout, 0),
            "add_self_loops": (bool(equation.loops), bool(equation.normalize) or not is_gcn),
            "normalize": (equation.normalize, is_gcn),
            "bias": ("bias" in places, True),
            "share_weights": ("lin_l.weight" in places and "lin_r.weight" not in places, False),
            "residual": ("res.weight" in places or bool(binding.adds_input), False),
        }
        return {name: value for name, (value, default) in pairs.items() if value != default}

    def line(self) -> str:
        keywords = "".join(f", {name}={value!r}" for name, value in self.options().items())
        arguments = f"{self.width}, {self.binding.channels}{keywords}".replace("'", '"')
        return f"gnn_impls.{MODELS[self.binding.model].layer}({arguments})"

    def load(self, ours: nn.Module, values: Tensor) -> None:
        """Give `ours` the `values` of the user's parameters, and linear maps with their biases."""
        tensors, own = self.binding.tensors(values), dict(ours.named_parameters())
        biases = {name for name in tensors | own if name.endswith(".bias")}
        wanted, had = ({n: t[n].shape for n in t.keys() - biases} for t in (tensors, own))
        if wanted != had:
            raise ValueError(f"these weights need the layer {self.line()}, got {ours}")
        for name in biases - own.keys():
            linear = ours.get_submodule(name.removesuffix(".bias"))
            linear.bias = nn.Parameter(next(ours.parameters()).new_empty(tensors[name].shape))
        for name, each in ours.named_parameters():
            each.detach().copy_(tensors.get(name, torch.zeros(())))

    def expected(
        self, values: Tensor, x: Tensor, index: Tensor, weight: Tensor | None, gradients: bool
    ) -> tuple[Tensors, Tensor | None]:
        """The reference's output, its gradients, and the output gradient that they are for.

        `index` is as the user's layer gets it. Of the equation, only the conventions count.
        """
        operator, equation = find_operator(self.binding.model), self.equation
        ours = operator.build(self.width, self.binding.channels, **self.options()).double()
        self.load(ours, values)
        index = index.flip(0) if equation.reverse else index
        weight = None if equation.ignores_weights else weight
        if equation.loops == "set":
            index, weight = remove_self_loops(index, weight)
        if equation.loops in ("add", "set"):
            ours.add_self_loops = False
            index, weight = add_self_loops(index, weight, 1.0, len(x))
        x = x.detach().double().requires_grad_()
        with torch.set_grad_enabled(gradients):
            summed, kinked = operator.reference(ours, Inputs(x, index, weight))
            out = equation.ending(summed)
        if not gradients:
            return {"output": out}, None
        noise = torch.rand(out.shape, generator=torch.Generator().manual_seed(0), dtype=torch.float)
        upstream = noise.sub_(0.5).mul_(3.5).double()
        if kinked is not None:
            upstream[kinked] = 0
        if equation.ending.name:
            upstream[summed.abs() < KINK_MARGIN] = 0
        roles = self.binding.tensors(values := values.double().clone().requires_grad_())
        roles = {name: each for name, each in roles.items() if each.requires_grad}
        of_x, *of_ours = torch.autograd.grad(
            out, [x, *map(ours.get_parameter, roles)], upstream, materialize_grads=True
        )
        (of_values,) = torch.autograd.grad(list(roles.values()), values, of_ours)
        named = {"x": of_x} | by_parameter(self.layer, of_values)
        grads = {f"gradient of {n}": g for n, g in named.items() if n not in self.binding.spare}
        return {"output": out.detach(), **grads}, upstream


def agree(actual: Tensor, expected: Tensor, trial: Trial) -> bool:
    """Loosely, which is enough to tell equations apart."""
    return error(actual, expected) <= trial.tolerance(TOLERANCE[torch.float32])
