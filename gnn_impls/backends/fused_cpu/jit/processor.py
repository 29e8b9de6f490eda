"""The facts about this CPU that the kernels' shapes follow. No choice rests on a timing."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
import numba
import torch


@dataclass
class Processor:
    register_bytes: int  # of one vector register
    registers: int
    cache_bytes: int  # of the largest cache that a core has to itself
    converts_half: bool  # whether one instruction widens float16
    has_tuned_blas: bool  # whether torch's matrix product comes from the CPU's own maker
    has_slow_shared_cache: bool  # whether rows from there come several times more slowly

    @property
    def tile_bytes(self) -> int:
        """How much of a row is summed at once: eight registers, and no less than a few lines."""
        return max(8 * self.register_bytes, 256)


def _target() -> tuple[str, str, str]:
    """What Numba compiles for: the platform, the CPU's name and its features."""
    config = vars(numba.config)
    features = config.get("CPU_FEATURES")
    if features is None:
        features = ""
        with suppress(RuntimeError):  # LLVM cannot list them on every system
            features = llvm.get_host_cpu_features().flatten()
        if not config.get("ENABLE_AVX", True):
            features = features.replace("+avx", "-avx")
    return llvm.get_process_triple(), config.get("CPU_NAME") or llvm.get_host_cpu_name(), features


def describe(triple: str, name: str, features: str) -> Processor:
    has, is_x86 = set(features.split(",")), triple.startswith("x86_64")
    register_bytes = 64 if "+avx512f" in has else 32 if "+avx2" in has else 16
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
    return Processor(
        register_bytes,
        registers=16 if is_x86 and register_bytes < 64 else 32,
        cache_bytes=capabilities.get("l2_cache_size") or 2**20,
        converts_half={"+f16c", "+avx"} <= has or triple.startswith(("aarch64", "arm64")),
        # Only AMD's processors have SSE4a, and torch's x86 builds use Intel's library.
        has_tuned_blas="+sse4a" not in has,
        # Intel's server cores reach it over a mesh. On AMD's it is nearly as fast as their own.
        has_slow_shared_cache=register_bytes == 64 and "+sse4a" not in has,
    )


TARGET = _target()
CPU = describe(*TARGET)
