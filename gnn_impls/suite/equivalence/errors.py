"""How far a result is from the expected one, and whether a call changed its inputs."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

TOLERANCE = {
    torch.float64: 1e-10,
    torch.float32: 1e-4,
    torch.float16: 4e-3,  # four machine epsilons, as for bfloat16
    torch.bfloat16: 3e-2,
}
CANCELLED = 1e-5  # a sum that is under this share of its terms' scale holds only rounding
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


def error(actual: Tensor, expected: Tensor, least_scale: float = 1) -> float:
    """The largest difference, over the largest expected value or `least_scale`. NaN is wrong."""
    if actual.shape != expected.shape:
        return math.inf
    if expected.numel() == 0:
        return 0.0
    wide = torch.promote_types(expected.dtype, torch.float32)
    actual, expected = actual.detach().cpu().to(wide), expected.detach().cpu().to(wide)
    value = _largest(actual - expected) / max(_largest(expected), least_scale)
    return value if math.isfinite(value) else math.inf


def worst(actual: Tensors, expected: Tensors) -> Check:
    errors = (
        error(actual[name], each, _least_scale(name, expected)) for name, each in expected.items()
    )
    return worst_of(*map(Check, expected, errors))


def worst_of(*checks: Check | None) -> Check:
    return max(filter(None, checks), key=lambda check: check.error)


def _least_scale(name: str, expected: Tensors) -> float:
    """A bias's gradient that cancels to zero is judged on the scale of its weight's gradient.

    Both sum the same terms, and rounding leaves a share of those behind. An example is the bias of
    a Transformer's keys, which moves all of a target's scores alike.
    """
    weight = expected.get(name.removesuffix("bias") + "weight") if name.endswith("bias") else None
    if weight is None or _largest(expected[name]) > CANCELLED * _largest(weight):
        return 1
    return max(_largest(weight), 1)


def _largest(tensor: Tensor) -> float:
    """The largest absolute value, or NaN if there is one."""
    if not tensor.numel():
        return 0
    least, most = tensor.detach().aminmax()
    return float(torch.maximum(-least, most))


@contextmanager
def full_precision() -> Iterator[None]:
    """Switch off TF32, which NVIDIA's containers turn on, and bfloat16 products on a CPU.

    torch has one setting for all devices and a newer one for each, and raises if they disagree.
    """
    cpu = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    devices = [torch.backends.cuda.matmul, cpu]
    before = [device.fp32_precision for device in devices]
    for device in devices:
        device.fp32_precision = "ieee"  # only now can the older setting always be read
    overall = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(overall)
        for device, precision in zip(devices, before, strict=True):
            device.fp32_precision = precision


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
    flat = tensor.detach().cpu().resolve_neg().flatten()
    if flat.stride() != (1,):  # `contiguous` would leave a single element its stride
        flat = flat.clone(memory_format=torch.contiguous_format)
    return zlib.crc32(flat.view(torch.uint8).numpy().data) if len(flat) else 0
