"""Dropout of a whole tensor, and the argument that describes dropout to any kernel."""

from torch import Tensor

from gnn_impls.backends.fused_cpu.jit.runtime import divide, empty, launch
from gnn_impls.backends.fused_cpu.kernels.dropout import ROW, drop_values


def described(seed: int, p: float) -> tuple[int, int, float]:
    return seed, round(p * 2**31), 1 / (1 - float(p)) if p < 1 else 0.0


def dropped(x: Tensor, seed: int, p: float) -> Tensor:
    """The mask depends on the seed and on each value's place in row-major order."""
    count, out = x.numel(), empty(x, x.numel())
    values = x.resolve_neg().contiguous().view(-1)
    stage = drop_values, described(seed, p), count, values, out
    launch(divide(-(-count // ROW), 4 * count), stage)
    return out.resize_(x.shape)  # a view could not be changed in place by the caller
