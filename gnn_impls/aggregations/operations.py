"""The elementwise operations that a message is made of, one line for each.

`on_vectors(v, *inputs)` and `gradients(v, g, out, *inputs)` get a kernel's functions as `v`. The
gradients are torch's at every kink and for every NaN. A comparison gives one or zero.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Operation(NamedTuple):
    in_torch: Callable[..., Tensor]
    on_vectors: Callable[..., Any]
    gradients: Callable[..., tuple[Any, ...]] | None  # for the first inputs; the rest get none
    is_additive: bool = False  # whether its gradients read no input


def _sigmoid(v: Any, a: Any) -> Any:
    return 1 / (1 + v.wide_exp(-a))


def _log1p(v: Any, a: Any) -> Any:
    """The quotient undoes the rounding of `1 + a`."""
    return v.where(1 + a == 1, a, v.log(1 + a) * (a / ((1 + a) - 1)))


def _to_the_larger(v: Any, g: Any, a: Any, b: Any) -> tuple[Any, Any]:
    shared = v.where(a == b, g * 0.5, g)
    return v.where(a < b, 0, shared), v.where(a > b, 0, shared)


def _comparison(holds: Callable[[Any, Any], Any]) -> Operation:
    return Operation(holds, lambda v, a, b: v.where(holds(a, b), v.full(a, 1), 0), None)


# fmt: off
OPERATIONS = {
    "add": Operation(operator.add, lambda v, a, b: a + b, lambda v, g, *_: (g, g), True),
    "sub": Operation(operator.sub, lambda v, a, b: a - b, lambda v, g, *_: (g, -g), True),
    "neg": Operation(operator.neg, lambda v, a: -a, lambda v, g, *_: (-g,), True),
    "mul": Operation(operator.mul, lambda v, a, b: a * b, lambda v, g, _, a, b: (g * b, g * a)),
    "div": Operation(
        operator.truediv, lambda v, a, b: a / b, lambda v, g, out, a, b: (g / b, -g * (out / b))),
    "square": Operation(torch.square, lambda v, a: a * a, lambda v, g, _, a: (g * (2 * a),)),
    "sqrt": Operation(torch.sqrt, lambda v, a: v.sqrt(a), lambda v, g, out, _: (g / (2 * out),)),
    "rsqrt": Operation(
        torch.rsqrt, lambda v, a: 1 / v.sqrt(a), lambda v, g, y, _: (-0.5 * g * (y * y * y),)),
    "exp": Operation(torch.exp, lambda v, a: v.wide_exp(a), lambda v, g, out, _: (g * out,)),
    "log": Operation(torch.log, lambda v, a: v.log(a), lambda v, g, _, a: (g / a,)),
    "tanh": Operation(torch.tanh, lambda v, a: v.tanh(a), lambda v, g, y, _: (g * (1 - y * y),)),
    "sigmoid": Operation(torch.sigmoid, _sigmoid, lambda v, g, y, _: (g * ((1 - y) * y),)),
    "abs": Operation(
        torch.abs, lambda v, a: abs(a),
        lambda v, g, _, a: (g * v.where(a > 0, 1, v.where(a < 0, v.full(a, -1), 0)),)),
    "relu": Operation(
        torch.relu, lambda v, a: v.where(a < 0, 0, a), lambda v, g, _, a: (v.where(a <= 0, 0, g),)),
    "leaky_relu": Operation(
        F.leaky_relu, lambda v, a, slope: v.where(a > 0, a, a * slope),
        lambda v, g, _, a, slope: (v.where(a > 0, g, g * slope),)),
    "silu": Operation(
        F.silu, lambda v, a: a * _sigmoid(v, a),
        lambda v, g, _, a: (g * (s := _sigmoid(v, a)) * (1 + a * (1 - s)),)),
    "softplus": Operation(
        F.softplus, lambda v, a: v.where(a > 20, a, _log1p(v, v.wide_exp(a))),
        lambda v, g, _, a: (v.where(a > 20, g, g * (z := v.wide_exp(a)) / (z + 1)),)),
    "maximum": Operation(
        torch.maximum, lambda v, a, b: v.maximum(a, b),
        lambda v, g, _, a, b: _to_the_larger(v, g, a, b)),
    "minimum": Operation(
        torch.minimum, lambda v, a, b: v.minimum(a, b),
        lambda v, g, _, a, b: _to_the_larger(v, g, b, a)),
    "clamp_min": Operation(
        torch.clamp_min, lambda v, a, low: v.maximum(a, low),
        lambda v, g, _, a, low: (v.where(a >= low, g, 0),)),
    "clamp_max": Operation(
        torch.clamp_max, lambda v, a, high: v.minimum(a, high),
        lambda v, g, _, a, high: (v.where(a <= high, g, 0),)),
    "where": Operation(
        lambda a, b, test: torch.where(test != 0, a, b),
        lambda v, a, b, test: v.where(test != 0, a, b),
        lambda v, g, _, a, b, test: (v.where(test != 0, g, 0), v.where(test != 0, 0, g))),
    **{name: _comparison(getattr(operator, name)) for name in ("lt", "le", "gt", "ge")},
}
