"""What a user's layer was found to be, and our layer that equals it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.equivalence.errors import Tensors
from gnn_impls.suite.operators import find_operator
from gnn_impls.suite.operators.reference import KINK_MARGIN, Inputs
from gnn_impls.suite.own_layer.calling import Calling, by_parameter
from gnn_impls.suite.own_layer.equations import Equation
from gnn_impls.suite.own_layer.parameters import Binding


@dataclass(frozen=True)
class Reading:
    layer: nn.Module  # a copy
    calling: Calling
    width: int  # of its input
    binding: Binding
    equation: Equation
    dropout: float = 0.0  # of the attention

    def options(self) -> dict[str, Any]:
        """The keywords of our equal layer that are not its defaults."""
        binding, equation = self.binding, self.equation
        has_bias, adds_loops = "bias" in binding.places, bool(equation.loops)
        if binding.model == "gcn":
            pairs: dict[str, tuple[Any, Any]] = {
                "add_self_loops": (adds_loops, bool(equation.normalize)),
                "normalize": (equation.normalize, True),
            }
        else:
            pairs = {
                "heads": (binding.heads, 1),
                "concat": (binding.concat, True),
                "negative_slope": (equation.slope, 0.2),
                "dropout": (self.dropout, 0),
                "add_self_loops": (adds_loops, True),
            }
        pairs["bias"] = has_bias, True
        return {name: value for name, (value, default) in pairs.items() if value != default}

    def line(self) -> str:
        keywords = "".join(f", {name}={value!r}" for name, value in self.options().items())
        name = MODELS[self.binding.model].layer
        return f"gnn_impls.{name}({self.width}, {self.binding.channels}{keywords})".replace(
            "'", '"'
        )

    def load(self, ours: Any, values: Tensor) -> None:
        """Give `ours` the `values` of the user's parameters."""
        tensors = self.binding.tensors(values)
        shapes = {name: each.shape for name, each in ours.named_parameters()}
        if "lin.bias" in tensors:
            shapes["lin.bias"] = tensors["lin.bias"].shape
        if shapes != {name: each.shape for name, each in tensors.items()}:
            raise ValueError(f"these weights need the layer {self.line()}, got {ours}")
        if "lin.bias" in tensors and ours.lin.bias is None:
            ours.lin.bias = nn.Parameter(ours.lin.weight.new_empty(shapes["lin.bias"]))
        for name, each in tensors.items():
            ours.get_parameter(name).detach().copy_(each)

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
        if equation.loops in ("add", "set"):
            ours.add_self_loops = False
            index, weight = _with_loops(index, weight, len(x), keeps=equation.loops == "add")
        x = x.detach().double().requires_grad_()
        with torch.set_grad_enabled(gradients):
            summed, kinked = operator.reference(ours, Inputs(x, index, weight))
            out = equation.end(summed)
        if not gradients:
            return {"output": out}, None
        noise = torch.rand(out.shape, generator=torch.Generator().manual_seed(0), dtype=torch.float)
        upstream = noise.sub_(0.5).mul_(3.5).double()
        if kinked is not None:
            upstream[kinked] = 0
        if equation.ending == "relu":
            upstream[summed.abs() < KINK_MARGIN] = 0
        roles = self.binding.tensors(values := values.double().clone().requires_grad_())
        of_x, *of_ours = torch.autograd.grad(
            out, [x, *map(ours.get_parameter, roles)], upstream, materialize_grads=True
        )
        (of_values,) = torch.autograd.grad(list(roles.values()), values, of_ours)
        named = {"x": of_x} | by_parameter(self.layer, of_values)
        grads = {f"gradient of {n}": g for n, g in named.items() if n not in self.binding.spare}
        return {"output": out.detach(), **grads}, upstream


def _with_loops(
    index: Tensor, weight: Tensor | None, nodes: int, keeps: bool
) -> tuple[Tensor, Tensor | None]:
    """A new loop of weight 1 on each node, beside the listed ones if it `keeps` them."""
    kept = (index[0] != index[1]) | keeps
    index = torch.cat([index[:, kept], torch.arange(nodes).expand(2, -1)], dim=1)
    return index, None if weight is None else torch.cat([weight[kept], weight.new_ones(nodes)])
