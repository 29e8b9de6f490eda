"""Watch the torch functions that a layer calls, and stand in for its dropout."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


class Drop(NamedTuple):
    shape: tuple[int, ...]
    rate: float
    signed: bool  # it holds negative numbers, which attention does not


class Watcher(TorchFunctionMode):
    """Dropout drops nothing, except that it drops everything in calls that are like `wipes`."""

    def __init__(self, wipes: Drop | None = None, traces: bool = False) -> None:
        super().__init__()
        self.wipes, self.traces = wipes, traces
        self.called: list[str] = []
        self.slopes: set[float] = set()
        self.drops: set[Drop] = set()
        # If it `traces`: the first function that gave NaN or plus infinity, and its result.
        self.culprit: tuple[str, Tensor] | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "").strip("_")
        self.called.append(name)
        if func is F.dropout or func is torch.dropout:
            return self._dropout(*args, **kwargs)
        if name == "leaky_relu":
            self.slopes.add(float(args[1] if args[1:] else kwargs.get("negative_slope", 0.01)))
        result = func(*args, **kwargs)
        is_watched = self.traces and self.culprit is None and "empty" not in name
        if is_watched and _is_spoilt(result):
            self.culprit = name, result.detach().clone()
        return result

    def _dropout(self, input: Tensor, p: float, train: bool = True, **rest: bool) -> Tensor:
        if not (rest.get("training", train) and p > 0):
            return input
        self.drops.add(drop := Drop(tuple(input.shape), p, bool((input.to_dense() < 0).any())))
        return input * 0 if drop == self.wipes else input


def _is_spoilt(value: Any) -> bool:
    """Minus infinity is how a softmax is masked."""
    if not (isinstance(value, Tensor) and value.is_floating_point()):
        return False
    return value.layout == torch.strided and not bool((value < torch.inf).all())
