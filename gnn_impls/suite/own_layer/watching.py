"""Watch the torch functions that a layer calls, and stand in for its dropout."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

_RECTIFIERS = {"relu", "relu6", "leaky_relu", "prelu", "elu", "selu", "celu", "hardswish"}
_ACTIVATIONS = _RECTIFIERS | {"gelu", "silu", "mish", "softplus", "sigmoid", "tanh", "hardtanh"}


class Activation(NamedTuple):
    """A function of `torch.nn.functional`, with its arguments after the first."""

    name: str = ""  # or none
    args: tuple[object, ...] = ()
    keywords: tuple[tuple[str, object], ...] = ()

    def __call__(self, x: Tensor) -> Tensor:
        args = (each.to(x) if isinstance(each, Tensor) else each for each in self.args)
        return getattr(F, self.name)(x, *args, **dict(self.keywords)) if self.name else x

    def code(self, x: str) -> str:
        args = ["prelu.weight" if isinstance(each, Tensor) else repr(each) for each in self.args]
        args += [f"{key}={value!r}" for key, value in self.keywords]
        return f"torch.nn.functional.{self.name}({', '.join([x, *args])})" if self.name else x


class Drop(NamedTuple):
    shape: tuple[int, ...]
    rate: float
    signed: bool  # it holds negative numbers, which attention does not


class Watcher(TorchFunctionMode):
    """Notes each call. Dropout drops nothing, or everything in calls that are like `wipes`."""

    def __init__(self, wipes: Drop | None = None, traces: bool = False) -> None:
        super().__init__()
        self.wipes, self.traces = wipes, traces
        self.called: list[str] = []
        self.slopes: set[float] = set()
        self.drops: set[Drop] = set()
        self.activation = Activation()  # the last one
        self.infinities: list[tuple[str, Tensor]] = []  # if it `traces`: what gave +inf, and where

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> object:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "").strip("_")
        self.called.append(name)
        if func is F.dropout or func is torch.dropout:
            return self._dropout(*args, **kwargs)
        if name == "leaky_relu":
            self.slopes.add(float(args[1] if args[1:] else kwargs.get("negative_slope", 0.01)))
        if name in _ACTIVATIONS:
            rest = tuple(each.data if isinstance(each, Tensor) else each for each in args[1:])
            keywords = tuple(each for each in kwargs.items() if each[0] not in ("input", "inplace"))
            self.activation = Activation(name, rest, keywords)
        elif name in ("softmax", "log_softmax"):  # only one over the channels may end a layer
            self.activation = Activation(name, (-1,))
        result = func(*args, **kwargs)
        is_traced = self.traces and isinstance(result, Tensor) and result.layout == torch.strided
        if is_traced and (places := result.isposinf()).any():
            self.infinities.append((name, places))
        return result

    def _dropout(self, input: Tensor, p: float, train: bool = True, **rest: bool) -> Tensor:
        if not (rest.get("training", train) and p > 0):
            return input
        self.drops.add(drop := Drop(tuple(input.shape), p, bool((input.to_dense() < 0).any())))
        return input * 0 if drop == self.wipes else input
