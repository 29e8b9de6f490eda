"""The tensors that are compared: a layer's output, and each gradient."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from gnn_impls.suite.equivalence.errors import Tensors
from gnn_impls.suite.operators.base import Operator
from gnn_impls.suite.operators.reference import Inputs


def tensors_of(layer: nn.Module, inputs: Inputs) -> Tensors:
    return inputs.tensors() | dict(layer.named_parameters())


def differentiated(layer: nn.Module, inputs: Inputs) -> Tensors:
    """The tensors that get a gradient, by the name of that gradient."""
    tensors = tensors_of(layer, inputs).items()
    return {f"gradient of {name}": tensor for name, tensor in tensors if tensor.requires_grad}


def results(forward: Callable[[], Tensor], wanted: Tensors, upstream: Tensor | None) -> Tensors:
    """The output in inference, or in training with the `wanted` gradients for `upstream`."""
    if upstream is None:
        with torch.inference_mode():
            return {"output": forward()}
    out = forward()
    grads = torch.autograd.grad(out, list(wanted.values()), upstream, materialize_grads=True)
    return dict(zip(wanted, grads, strict=True), output=out)


def expected_tensors(
    operator: Operator, layer: Any, inputs: Inputs, gradients: bool
) -> tuple[Tensors, Tensor | None]:
    """The reference's output, its gradients, and the seeded output gradient that they are for."""
    device, dtype = inputs.x.device, inputs.x.dtype
    if device.type == "mps":  # which has no float64
        moved: dict[str, Any] = {name: tensor.cpu() for name, tensor in inputs.tensors().items()}
        layer, inputs = copy.deepcopy(layer).cpu(), inputs._replace(**moved)
    with torch.set_grad_enabled(gradients):
        out, kinked = operator.reference(layer, inputs)
    if not gradients:
        return {"output": out}, None
    noise = torch.rand(out.shape, generator=torch.Generator().manual_seed(0)).sub_(0.5).mul_(3.5)
    upstream = noise.to(out.device, dtype)
    if kinked is not None:
        upstream[kinked] = 0
    found = results(lambda: out, differentiated(layer, inputs), upstream.double())
    return {"output": found.pop("output").detach(), **found}, upstream.to(device)


def redraw(layer: nn.Module, inputs: Inputs, seed: int) -> None:
    """New features and parameters in the old memory, so that nothing remembered still fits."""
    generator = torch.Generator(inputs.x.device).manual_seed(seed)
    for tensor in (inputs.x, inputs.x_target):
        if tensor is not None:
            tensor.detach().uniform_(-(3**0.5), 3**0.5, generator=generator)
    for _, parameter in sorted(layer.named_parameters()):
        bound = (6 / sum(parameter.shape[-2:])) ** 0.5  # Glorot's
        parameter.detach().uniform_(-bound, bound, generator=generator)


def mirrored(name: str, tensor: Tensor) -> Tensor:
    """The tensor with its channels reversed, which in a parameter are all its axes.

    Do that to a layer's features and parameters, and it happens to its output and gradients too.
    """
    has_node_rows = name.removeprefix("gradient of ") in ("x", "x_target", "output")
    return tensor.flip(list(range(has_node_rows, tensor.dim())))
