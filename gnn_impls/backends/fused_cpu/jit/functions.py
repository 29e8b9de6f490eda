"""Functions of vectors: first lane by lane, then across the lanes."""

import functools
import math
from typing import Any

from gnn_impls.backends.fused_cpu.jit.code import emit
from gnn_impls.backends.fused_cpu.jit.processor import CPU
from gnn_impls.backends.fused_cpu.jit.rows import shape_of
from gnn_impls.backends.fused_cpu.jit.values import (
    BITS,
    Value,
    alike,
    cast,
    intrinsic,
    shuffle,
    spread,
    where,
)

# The integer of the same size, the bits of the mantissa, and the exponent's bias.
_FORMATS = {"float": ("i32", 23, 127), "double": ("i64", 52, 1023)}
_LN2 = 0.693359375, -2.1219444005469057e-4  # an exponent times the first part is exact


def full(like: Value, value: Any) -> Value:
    return spread(value, like.kind, like.shape)


def maximum(a: Any, b: Any) -> Any:
    """As in torch, NaN if either is."""
    a, b = alike(a, b)
    return where((a > b) | (a != a), a, b)


def minimum(a: Any, b: Any) -> Any:
    a, b = alike(a, b)
    return where((a < b) | (a != a), a, b)


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x if x.is_float else cast(x, "double"))


def exp(x: Value) -> Value:
    """For a softmax, within 3 machine epsilons. It is zero below -87.6, or -708.7 in float64."""
    scale, r, terms = _exponential(x)
    return scale * _polynomial(r, terms[:-1])


def wide_exp(x: Value) -> Value:
    """As `exp`, but from the smallest subnormal result up to the largest finite one."""
    scale, r, terms = _exponential(x, spare=64)
    return scale * _polynomial(r, terms[:-1]) * where(x < 0, full(x, 2.0**-64), 2.0**64)


def tanh(x: Value) -> Value:
    """Within 4 machine epsilons."""
    scale, r, terms = _exponential(2 * minimum(abs(x), 20))
    grown = (scale - 1) + scale * r * _polynomial(r, terms[1:])  # e^2|x| - 1, exact near zero too
    return grown / (grown + 2) * where(x < 0, full(x, -1), 1)


def log(x: Value) -> Value:
    """Within 3 machine epsilons."""
    integer, mantissa, bias = _FORMATS[x.kind]
    is_tiny = x < 2.0 ** (1 - bias)
    bits = cast(where(is_tiny, x * 2.0**mantissa, x), integer, "bitcast")
    # x = m 2^n with m between √½ and √2, and log m = 2 atanh(s).
    biased = (bits + int((2 - math.sqrt(2)) * 2**mantissa)) >> mantissa
    m = cast(cast(bits - ((biased - bias) << mantissa), integer), x.kind, "bitcast")
    n = cast(cast(biased, "i32"), x.kind) - where(is_tiny, full(x, bias + mantissa), bias)
    s = (m - 1) / (m + 1)
    series = s * _polynomial(s * s, [2 / odd for odd in range(1, mantissa // 2, 2)])
    special = where(x == 0, -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), series + n * _LN2[1] + n * _LN2[0], special)


def _exponential(x: Value, spare: int = 0) -> tuple[Value, Value, list[float]]:
    """2^n and r, where x = n ln 2 + r, and the terms of Taylor's series for e^r.

    The power is `spare` doublings closer to one than 2^n, which widens the range by as many.
    """
    integer, mantissa, bias = _FORMATS[x.kind]
    lowest, highest = -(bias + spare) * math.log(2), (bias + spare + 1) * math.log(2)
    x = where(x < lowest, lowest, x)
    x = where(x > highest, highest, x)
    # Adding `shift` rounds n, and leaves the exponent of 2^n in the low bits.
    shift: Any = 1.5 * 2**mantissa + bias
    if spare:
        shift = where(x < 0, full(x, shift + spare), shift - spare)
    shifted = shift + x * (1 / math.log(2))
    n, bits = shifted - shift, cast(shifted, integer, "bitcast") << mantissa
    terms = [1 / math.factorial(power) for power in range(8 if x.kind == "float" else 15)]
    return cast(cast(bits, integer), x.kind, "bitcast"), x + n * -_LN2[0] + n * -_LN2[1], terms


def _polynomial(x: Value, terms: list[Any]) -> Value:
    """By Estrin's scheme, whose chain of dependent steps is half of Horner's."""
    while len(terms) > 1:
        pairs = [terms[place : place + 2] for place in range(0, len(terms), 2)]
        terms, x = [pair[0] + x * pair[1] if pair[1:] else pair[0] for pair in pairs], x * x
    return terms[0]


def lane_numbers(like: Value) -> Value:
    """0, 1, 2 and so on, in 32 bits."""
    lanes = [[f"i32 {r.start + lane}" for lane in range(r.size)] for r in like.shape.registers]
    return Value("i32", [f"<{', '.join(each)}>" for each in lanes], like.shape)


def all_lanes(test: Value) -> Value:
    holds = []
    for (_, used, size), name in zip(test.shape.registers, test.names, strict=True):
        bits = emit(f"bitcast <{used} x i1> {shuffle('i1', size, name, range(used))} to i{used}")
        holds.append(Value("i1", [emit(f"icmp eq i{used} {bits}, -1")]))
    return functools.reduce(lambda a, b: a & b, holds)


def lane_sum(vector: Value) -> Value:
    """The sum of a vector that has no heads, as a number."""
    return _sums(vector)[0]


def head_sums(vector: Value) -> Value:
    """Each head's sum, as a vector like `scores[i, heads]`."""
    kind, sums, names = vector.kind, _sums(vector), []
    shape = shape_of(1, len(sums), kind, CPU.register_bytes)
    for start, used, size in shape.registers:
        name = "zeroinitializer"
        for lane, number in enumerate(sums[start : start + used]):
            name = emit(
                f"insertelement <{size} x {kind}> {name}, {kind} {number.names[0]}, i32 {lane}"
            )
        names.append(name)
    return Value(kind, names, shape)


def _sums(vector: Value) -> list[Value]:
    kind, (heads, channels, registers) = vector.kind, vector.shape
    size, block = registers[0].size, 128 // BITS[kind]
    add = f"{'fadd' if vector.is_float else 'add'} <{size} x {kind}>"
    # First add up the registers of each head. `owners` has the head of each lane.
    found: dict[int, tuple[str, list[int]]] = {}
    group = min(1 << (channels - 1).bit_length(), size)
    for (start, used, own), name in zip(registers, vector.names, strict=True):
        name = shuffle(kind, own, name, [lane if lane < used else own for lane in range(size)])
        if (head := start // channels) in found:
            name = emit(f"{add} {found[head][0]}, {name}")
        found[head] = (
            name,
            [head + k // group if k // group * channels < used else -1 for k in range(size)],
        )
    # Then fold two registers into one, first within blocks of 16 bytes, where moves are cheap.
    parts = list(found.values())
    for step in range(group.bit_length() - 1):
        unit, window = (1, block) if 2 << step <= block else (block, size)
        even = [
            side + start + lane
            for start in range(0, size, window)
            for side in (0, size)
            for lane in range(window)
            if not lane & unit
        ]
        pairs, parts = zip(parts[::2], [*parts[1::2], parts[-1]], strict=False), []
        for (a, left), (b, right) in pairs:
            low, high = (shuffle(kind, size, a, [k + by for k in even], b) for by in (0, unit))
            parts.append((emit(f"{add} {low}, {high}"), [(left + right)[k] for k in even]))
    places = [next((n, o.index(head)) for n, o in parts if head in o) for head in range(heads)]
    return [
        Value(kind, [emit(f"extractelement <{size} x {kind}> {n}, i32 {k}")]) for n, k in places
    ]
