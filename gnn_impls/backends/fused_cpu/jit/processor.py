"""The facts about this CPU that the kernels' shapes follow. No choice rests on a timing."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
import torch


@dataclass
class Processor:
    target: tuple[str, str, str]  # the platform, the CPU's name and its features, as LLVM has them
    register_bytes: int  # of one vector register
    registers: int
    cache_bytes: int  # of the largest cache that a core has to itself
    converts_half: bool  # whether one instruction widens float16
    has_tuned_blas: bool  # whether torch's matrix product comes from the CPU's own maker
    has_slow_shared_cache: bool  # whether rows from there come several times more slowly

    @property
    def tile_bytes(self) -> int:
        """About how much of a row is summed at once: eight registers, or more small ones."""
        return min(max(8 * self.register_bytes, 256), self.registers // 2 * self.register_bytes)


def describe(triple: str, name: str, features: str) -> Processor:
    has, is_x86 = set(features.split(",")), triple.startswith("x86_64")
    register_bytes = 64 if "+avx512f" in has else 32 if "+avx2" in has else 16
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
    return Processor(
        (triple, name, features),
        register_bytes,
        registers=16 if is_x86 and register_bytes < 64 else 32,
        cache_bytes=capabilities.get("l2_cache_size") or 2**20,
        converts_half={"+f16c", "+avx"} <= has or triple.startswith(("aarch64", "arm64")),
        # Only AMD's processors have SSE4a, and torch's x86 builds use Intel's library.
        has_tuned_blas="+sse4a" not in has,
        # Intel's server cores reach it over a mesh. On AMD's it is nearly as fast as their own.
        has_slow_shared_cache=register_bytes == 64 and "+sse4a" not in has,
    )


def _features() -> str:
    with suppress(RuntimeError):  # LLVM cannot list them on every system
        return llvm.get_host_cpu_features().flatten()
    return ""


CPU = describe(llvm.get_process_triple(), llvm.get_host_cpu_name(), _features())
