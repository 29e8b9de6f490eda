"""Keep float32 products in float32 while results are compared."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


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
