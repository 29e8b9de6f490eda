"""How far a result is from the expected one, and whether a call changed its inputs."""

import math
import zlib
from typing import NamedTuple

import torch
from torch import Tensor

TOLERANCE = {
    torch.float64: 1e-10,
    torch.float32: 1e-4,
    torch.float16: 4e-3,  # four machine epsilons, as for bfloat16
    torch.bfloat16: 3e-2,
}
Tensors = dict[str, Tensor]


class Check(NamedTuple):
    tensor: str  # the one that differs most
    error: float
    fault: str = ""  # what is wrong with it, if that is not a difference

    def complaint(self, tolerance: float) -> str | None:
        """Why this is a mismatch, or None if it is not one."""
        if self.error <= tolerance:
            return None
        differs = f"differs from the reference by {self.error:.2g}, above {tolerance:.0e}"
        return f"its {self.tensor} {self.fault or differs}"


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


def worst(actual: Tensors, expected: Tensors) -> Check:
    return worst_of(*(Check(name, error(actual[name], each)) for name, each in expected.items()))


def worst_of(*checks: Check | None) -> Check:
    return max(filter(None, checks), key=lambda check: check.error)


class Seal:
    """Checksums of tensors, which show any later write, even one that torch does not count."""

    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors
        self.sums = {name: _checksum(tensor) for name, tensor in tensors.items()}

    def broken(self) -> Check | None:
        for name, tensor in self.tensors.items():
            if _checksum(tensor) != self.sums[name]:
                return Check(name, math.inf, "was changed by a call")
        return None


def _checksum(tensor: Tensor) -> int:
    copy = torch.empty(tensor.numel(), dtype=tensor.dtype)
    copy.view(tensor.shape).copy_(tensor.detach())
    return zlib.crc32(copy.view(torch.uint8).numpy().data) if len(copy) else 0
