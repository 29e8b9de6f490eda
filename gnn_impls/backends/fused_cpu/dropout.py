"""Dropout of a whole tensor, and the argument that describes dropout to any kernel."""

import torch
from torch import Tensor

from gnn_impls.backends.fused_cpu.jit.runtime import Work, empty, launch
from gnn_impls.backends.fused_cpu.kernels.dropout import MULTIPLIERS, ROW, STEP, drop_values


def described(seed: int, p: float) -> tuple[int, int, float]:
    return seed, round(p * 2**31), 1 / (1 - float(p)) if p < 1 else 0.0


def dropped(x: Tensor, seed: int, p: float) -> Tensor:
    """The mask depends on the seed and on each value's place in row-major order."""
    count, out = x.numel(), empty(x, x.numel())
    values = x.resolve_neg().contiguous().view(-1)
    stage = drop_values, described(seed, p), count, values, out
    launch(Work(-(-count // ROW), 4 * count), stage)
    return out.resize_(x.shape)  # a view could not be changed in place by the caller


def factors(x: Tensor, seed: Tensor, p: float) -> Tensor:
    """What `dropped` multiplies `x` by: the kernel's hash in plain torch, which a mode can see."""
    _, threshold, rescale = described(0, p)
    state = (seed + torch.arange(-(-x.numel() // ROW), device="cpu")[:, None]) * MULTIPLIERS[0]
    state = (state ^ _shifted(state, 32)) * MULTIPLIERS[1]
    noise = torch.arange(ROW, dtype=torch.int32, device="cpu") * STEP + (state >> 32).int()
    noise = (noise ^ _shifted(noise, 16)) * MULTIPLIERS[2]
    noise = (noise ^ _shifted(noise, 15) ^ state.int()) * MULTIPLIERS[3]
    is_kept = (_shifted(noise, 1) > threshold - 1).flatten()[: x.numel()]
    return is_kept.view(x.shape).to(x.dtype) * rescale


def _shifted(bits: Tensor, places: int) -> Tensor:
    """Shifted right with zeros coming in, where torch would repeat the sign."""
    return bits >> places & (1 << 8 * bits.itemsize - places) - 1
