"""How far a layer's output and gradients are from the reference."""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from gnn_impls.suite.operators.base import Operator
from gnn_impls.suite.operators.reference import Inputs

TOLERANCE = {
    torch.float64: 1e-10,
    torch.float32: 1e-4,
    torch.float16: 4e-3,  # four machine epsilons, as for bfloat16
    torch.bfloat16: 3e-2,
}
Tensors = dict[str, Tensor]


def error(actual: Tensor, expected: Tensor) -> float:
    """The largest difference, over the largest expected value or 1. NaN equals nothing."""
    if actual.shape != expected.shape:
        return math.inf
    if expected.numel() == 0:
        return 0.0
    wide = torch.promote_types(expected.dtype, torch.float32)
    actual, expected = actual.detach().cpu().to(wide), expected.detach().cpu().to(wide)
    value = float((actual - expected).abs_().max()) / max(float(expected.abs().max()), 1)
    return value if math.isfinite(value) else math.inf


def worst(actual: Tensors, expected: Tensors) -> tuple[str, float]:
    """The name of the tensor that differs most, and its error."""
    errors = {name: error(actual[name], tensor) for name, tensor in expected.items()}
    return max(errors.items(), key=lambda item: item[1])


def expected_tensors(
    operator: Operator, layer: Any, inputs: Inputs, targets: Tensor, gradients: bool
) -> tuple[Tensors, Tensor | None]:
    """The reference's output at `targets`, its gradients, and the output gradient they are for.

    That gradient is zero outside `targets`, so their incoming edges alone decide all the others.
    """
    layer, x = copy.deepcopy(layer).cpu(), _leaf(inputs.x)
    weight = None if inputs.values is None else _leaf(inputs.values)
    with torch.set_grad_enabled(gradients):
        out, smooth = operator.reference(layer, Inputs(x, inputs.edge_index.cpu(), weight), targets)
    if not gradients:
        return {"output": out}, None
    noise = torch.randn(out.shape, generator=torch.Generator().manual_seed(0))
    grad = (noise * smooth[:, None]).to(x.dtype)
    upstream = x.new_zeros(len(x), out.shape[1]).index_copy_(0, targets, grad)
    return {"output": out, **_gradients(out, grad.double(), layer, x, weight)}, upstream


def actual_tensors(
    call: Callable[[], Tensor],
    layer: nn.Module,
    x: Tensor,
    weight: Tensor | None,
    targets: Tensor,
    upstream: Tensor | None,
) -> Tensors:
    """The same tensors from `call`, which applies `layer` to `x` and `weight`."""
    with torch.inference_mode(upstream is None):
        out = call()
    rows = out.flatten(0, -2)
    # A row outside the sample is not compared, but it must at least be a number.
    tensors = {"output": rows[targets.to(rows.device)] + 0 * rows.detach().sum(dtype=torch.float32)}
    if upstream is None:
        return tensors
    return tensors | _gradients(rows, upstream.to(rows.device), layer, x, weight)


def _gradients(
    out: Tensor, upstream: Tensor, layer: nn.Module, x: Tensor, weight: Tensor | None
) -> Tensors:
    inputs = {"x": x, "edge_weight": weight, **dict(layer.named_parameters())}
    wanted = {
        name: each for name, each in inputs.items() if each is not None and each.requires_grad
    }
    grads = torch.autograd.grad(out, list(wanted.values()), upstream, materialize_grads=True)
    return {
        f"gradient of {name}": grad.flatten(0, -2) if name == "x" else grad
        for name, grad in zip(wanted, grads, strict=True)
    }


def _leaf(tensor: Tensor) -> Tensor:
    return tensor.detach().cpu().requires_grad_(tensor.requires_grad)
