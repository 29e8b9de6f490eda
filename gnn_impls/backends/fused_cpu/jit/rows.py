"""A kernel's view of a tensor. All sizes but the first are fixed when it is compiled."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from gnn_impls.backends.fused_cpu.jit.code import call, effect, emit
from gnn_impls.backends.fused_cpu.jit.lowering import Loop
from gnn_impls.backends.fused_cpu.jit.processor import CPU
from gnn_impls.backends.fused_cpu.jit.values import (
    BITS,
    NUMBER,
    PerHead,
    Register,
    Value,
    VectorShape,
    cast,
    shuffle,
    spread,
)

CACHE_LINE = 64
_TYPES = {  # as stored, and as computed with
    torch.float16: ("half", "float"),
    torch.bfloat16: ("i16", "float"),
    torch.float32: ("float", "float"),
    torch.float64: ("double", "double"),
    torch.int32: ("i32", "i32"),
    torch.int64: ("i64", "i64"),
}


class Slice(NamedTuple):
    """A slice of an axis, whose size is fixed when the kernel is compiled."""

    start: Any
    size: int


def runs(total: int, size: int) -> list[Any]:
    """For `for`: an axis in runs of `size`, and a shorter one for the rest."""
    whole, rest = total - total % size, total % size
    first = (
        Loop(0, whole, size, lambda start: Slice(start, size)) if whole > size else Slice(0, size)
    )
    return [first] * (whole > 0) + [Slice(whole, rest)] * (rest > 0)


def tile_size(width: int, itemsize: int) -> int:
    """The width of nearly equal tiles that fit the registers, in whole cache lines."""
    count = max(round(width * max(itemsize, 4) / CPU.tile_bytes + 0.01), 1)
    return max(math.ceil(width / count / 16), 1) * 16


def tiles(rows: "Rows", sums: int = 1) -> list[Any]:
    """For `for`: the last axis in runs of which so many `sums` fit the registers."""
    return runs(rows.width, tile_size(rows.width, BITS[rows.kind] // 8 * sums))


@functools.cache
def shape_of(heads: int, channels: int, kind: str, register_bytes: int) -> VectorShape:
    """Heads share a register if they divide it evenly. Otherwise each starts a new one."""
    lanes, least = register_bytes * 8 // BITS[kind], 128 // BITS[kind]
    length, registers = channels if lanes % channels else heads * channels, []
    for first in range(0, heads * channels, length):
        for start in range(0, length, lanes):
            used = min(lanes, length - start)
            registers.append(
                Register(first + start, used, max(1 << (used - 1).bit_length(), least))
            )
    return VectorShape(heads, channels, tuple(registers))


@dataclass
class Rows:
    """Indexed like a tensor, with runs as its slices. Leading indices to spare are ignored.

    `x[i, k]` is a number, and `x[i, tile]` and `h[i, heads, channels]` are vectors.
    `weights[i, heads, None]` is a `PerHead`. Values stored in 16 bits load as float32.
    """

    pointer: str
    dtype: torch.dtype
    sizes: tuple[int, ...]  # from the second axis on
    strides: Sequence[int]
    past_cache: bool = False  # whether stores go straight to memory
    is_negated: bool = False  # torch negates some views lazily, so their memory has the other sign

    def __post_init__(self) -> None:
        self.stored, self.kind = _TYPES[self.dtype]
        self.width = self.sizes[-1] if self.sizes else 1

    def full(self, value: Any, *index: Slice) -> Value:
        """A vector like `self[i, *index]`, with `value` in each lane."""
        return spread(value, self.kind, self._shape(index))

    def __getitem__(self, index: Any) -> Any:
        if type(index) is tuple and index[-1] is None:
            *before, heads, _ = index
            return PerHead([self[*before, heads.start + head] for head in range(heads.size)])
        shape, addresses = self._locate(index)
        value = Value(self.stored, list(map(self._load, shape.registers, addresses)), shape)
        if self.dtype is torch.bfloat16:  # the upper half of a float32
            value = cast(cast(cast(value, "i32", "zext") << 16, "i32"), "float", "bitcast")
        value = cast(value, "i64" if shape is NUMBER and self.kind == "i32" else self.kind)
        return -value if self.is_negated else value

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.stored != self.kind:
            raise TypeError(f"a kernel cannot write {self.dtype}")
        (shape, addresses), kind, align = self._locate(index), self.kind, self.dtype.itemsize
        names = spread(value, kind, shape).names
        for (_, used, size), address, name in zip(shape.registers, addresses, names, strict=True):
            # Masked stores are slow on AMD's processors, so a tail is stored in smaller parts.
            name = shuffle(kind, size, name, range(used)) if used < size else name
            streams = self.past_cache and used * align == CPU.register_bytes
            how = f"align {used * align}, !nontemporal !0" if streams else f"align {align}"
            effect(f"store {f'<{used} x {kind}>' if size else kind} {name}, ptr {address}, {how}")

    def prefetch(self, *index: Any, lines: int | None = None) -> None:
        """Start to load `self[index]`, or its first cache `lines`."""
        (shape, addresses), itemsize = self._locate(index), self.dtype.itemsize
        size = shape.heads * shape.channels * itemsize
        may_straddle = size > itemsize and self.strides[0] * itemsize % min(size, CACHE_LINE) != 0
        for offset in [*range(0, size, CACHE_LINE), *[size - 1] * may_straddle][:lines]:
            address = emit(f"getelementptr i8, ptr {addresses[0]}, i64 {offset}")
            hints = ("i32", "0"), ("i32", "3"), ("i32", "1")  # to read, into every cache, as data
            effect(call("void", "prefetch.p0", ("ptr", address), *hints))

    def moved(self, offset: Any) -> str:
        """The address so many values on."""
        steps = spread(offset, "i64", NUMBER).names[0]
        return emit(f"getelementptr {self.stored}, ptr {self.pointer}, i64 {steps}")

    def _shape(self, index: tuple[Any, ...]) -> VectorShape:
        sizes = [1, *(each.size for each in index if isinstance(each, Slice))]
        return shape_of(*sizes[-2:], self.kind, CPU.register_bytes) if sizes[1:] else NUMBER

    def _locate(self, index: Any) -> tuple[VectorShape, list[str]]:
        """The shape of `self[index]`, and the address of each register."""
        index = (index if type(index) is tuple else (index,))[-len(self.strides) :]
        shape, offset, span = self._shape(index), 0, 1
        if len(index) != len(self.strides):
            raise IndexError(f"the tensor has {len(self.strides)} axes")
        for place, stride in zip(index[::-1], self.strides[::-1], strict=True):
            if isinstance(place, Slice):
                if place.size > 1 and stride != span:
                    raise IndexError("a vector's values must lie side by side")
                place, span = place.start, span * place.size
            offset += place * stride
        start = f"getelementptr {self.stored}, ptr {self.moved(offset)}"
        return shape, [emit(f"{start}, i64 {register.start}") for register in shape.registers]

    def _load(self, register: Register, address: str) -> str:
        (_, used, size), stored, align = register, self.stored, self.dtype.itemsize
        if used >= size:
            return emit(f"load {register.of(stored)}, ptr {address}, align {align}")
        if used.bit_count() == 1 or CPU.register_bytes < 32 or align < 4:
            part = emit(f"load <{used} x {stored}>, ptr {address}, align {align}")
            return shuffle(stored, used, part, [min(lane, used) for lane in range(size)])
        vector, mask = register.of(stored), ", ".join(f"i1 {int(k < used)}" for k in range(size))
        name = f"masked.load.v{size}{'i' if stored[0] == 'i' else 'f'}{8 * align}.p0"
        lanes = (register.of("i1"), f"<{mask}>"), (vector, "zeroinitializer")
        return emit(call(vector, name, ("ptr", address), ("i32", str(align)), *lanes))
