"""A faster dropout for the CPU, and the classes with which `accelerate` gives it to a model."""

import copy
import functools
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor, nn

from gnn_impls.backends.registry import why_unavailable
from gnn_impls.compat.torch import has_memory, is_plain_eager
from gnn_impls.layers.known_code import with_globals

_PLAIN = (Tensor, nn.Parameter)


def dropout(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`F.dropout`, with a mask that the backward computes again, so that nothing is stored.

    The masks follow `torch.manual_seed`, but are not torch's. It runs on float32 and float64
    tensors on the CPU. Elsewhere, and under `torch.compile` or `torch.func`, it is `F.dropout`.

    >>> dropout(torch.ones(1000), 0.75).unique()
    tensor([0., 4.])
    """
    if not (training and is_plain_eager() and type(x) in _PLAIN and 0 < p < 1 and _is_served(x)):
        return F.dropout(x, p, training, inplace)
    out = _Dropped.apply(x, int(torch.randint(2**62, (), device="cpu")), float(p))
    return x.copy_(out) if inplace else out


def _is_served(x: Tensor) -> bool:
    return (
        x.is_cpu
        and x.dtype in (torch.float32, torch.float64)
        and x.layout is torch.strided
        and not x.is_nested
        and why_unavailable("fused_cpu", x.device) is None
    )


class _Dropped(torch.autograd.Function):
    """Linear in `x`, and so its own derivative."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, seed: int, p: float) -> Tensor:
        ctx.settings = seed, p
        return _dropped(x, seed, p)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        if is_plain_eager() and type(grad) in _PLAIN and has_memory(grad):
            return _Dropped.apply(grad, *ctx.settings), None, None
        ones = torch.ones(grad.shape, dtype=grad.dtype, device="cpu")
        return grad * _dropped(ones, *ctx.settings), None, None


def _dropped(x: Tensor, seed: int, p: float) -> Tensor:
    from gnn_impls.backends.fused_cpu.dropout import dropped  # needs llvmlite

    return dropped(x, seed, p)


class _InPlaceOfAnother(nn.Module):
    def __prepare_scriptable__(self) -> nn.Module:
        plain = copy.copy(self)
        plain.__class__ = type(self).__bases__[-1]
        return plain


class Dropout(_InPlaceOfAnother, nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        if isinstance(input, torch.fx.Proxy):  # or the traced model would ignore `eval()`
            path = input.tracer.path_of_module(self)  # type: ignore[attr-defined]
            return input.tracer.create_proxy("call_module", path, (input,), {})
        return dropout(input, self.p, self.training, self.inplace)


class MLP(_InPlaceOfAnother, pyg.MLP):
    """PyG's `MLP` holds no dropout module. Its own code runs, with `F.dropout` meaning ours."""

    @functools.wraps(pyg.MLP.forward)
    def forward(self, *arguments: Any, **options: Any) -> Any:
        forward = pyg.MLP.forward
        if self.training and is_plain_eager():
            forward = _with_our_dropout(forward)
        return forward(self, *arguments, **options)


@functools.lru_cache(1)
def _with_our_dropout(function: Any) -> Any:
    if getattr(function, "__globals__", {}).get("__name__") != pyg.MLP.__module__:
        return function  # someone has patched it
    return with_globals(function, F=SimpleNamespace(**vars(F) | {"dropout": dropout}))


def set_dropout(module: nn.Module, is_ours: bool) -> bool:
    """Give one module our dropout or torch's, if it has any. Says whether it now has ours."""
    for ours, plain in ((Dropout, nn.Dropout), (MLP, pyg.MLP)):
        if type(module) in (ours, plain) and "forward" not in vars(module):
            drops = module.p > 0 if isinstance(module, nn.Dropout) else any(vars(module)["dropout"])
            module.__class__ = ours if is_ours and drops else plain
            return type(module) is ours
    return False
