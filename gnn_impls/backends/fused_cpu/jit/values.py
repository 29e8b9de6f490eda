"""The numbers and vectors that a kernel computes with. Each operation emits its instructions.

A vector is a list of whole registers, since LLVM takes other lengths apart lane by lane. Beside a
vector, a number fills every lane and takes its type. A product that is added at once is not
rounded first. Nothing else is fused or reordered, so an expression has the same bits anywhere.
"""

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gnn_impls.backends.fused_cpu.jit.code import call, emit

# LLVM's types. Beside each other, two numbers take the later one.
BITS = {"i1": 1, "i16": 16, "i32": 32, "i64": 64, "half": 16, "float": 32, "double": 64}
_ORDER = list(BITS)


class Register(NamedTuple):
    start: int  # the place of its first lane in the vector
    used: int  # the other lanes hold anything
    size: int  # zero for a number

    def of(self, kind: str) -> str:
        return f"<{self.size} x {kind}>" if self.size else kind


class VectorShape(NamedTuple):
    heads: int
    channels: int
    registers: tuple[Register, ...]


NUMBER = VectorShape(1, 1, (Register(0, 1, 0),))


@dataclass
class PerHead:
    """A number for each head. Beside a vector, each fills the channels of its head."""

    numbers: list["Value"]


def _operator(on_integers: str, on_floats: str = "", reflected: bool = False) -> Any:
    def apply(*pair: Any) -> "Value":
        a, b = alike(*(pair[::-1] if reflected else pair))
        if not (instruction := on_floats if a.is_float else on_integers):
            raise TypeError(f"this operator does not take values of type {a.kind}")
        if instruction == "fadd" and (a.factors or b.factors):
            return intrinsic("fmuladd", *((*b.factors, a) if b.factors else (*a.factors, b)))
        kind = "i1" if "cmp" in instruction else a.kind
        result = each(kind, lambda r, x, y: f"{instruction} {r.of(a.kind)} {x}, {y}", a, b)
        result.factors = (a, b) if instruction == "fmul" else ()
        return result

    return apply


def _both_ways(on_integers: str, on_floats: str = "") -> tuple[Any, Any]:
    return _operator(on_integers, on_floats), _operator(on_integers, on_floats, reflected=True)


@dataclass(eq=False)
class Value:
    """A number or a vector that is known only when the kernel runs."""

    kind: str
    names: Sequence[str]  # one for each register
    shape: VectorShape = NUMBER
    factors: tuple["Value", ...] = ()  # if it is a product

    __add__, __radd__ = _both_ways("add", "fadd")
    __sub__, __rsub__ = _both_ways("sub", "fsub")
    __mul__, __rmul__ = _both_ways("mul", "fmul")
    __truediv__, __rtruediv__ = _both_ways("", "fdiv")
    __floordiv__, __rfloordiv__ = _both_ways("udiv")  # of numbers that are not negative
    __and__, __rand__ = _both_ways("and")
    __or__, __ror__ = _both_ways("or")
    __xor__, __rxor__ = _both_ways("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")  # zeros come in on either side
    __lt__, __gt__ = _both_ways("icmp slt", "fcmp olt")
    __le__, __ge__ = _both_ways("icmp sle", "fcmp ole")
    __eq__, __ne__ = _operator("icmp eq", "fcmp oeq"), _operator("icmp ne", "fcmp une")

    def __neg__(self) -> "Value":
        return self * -1

    def __invert__(self) -> "Value":
        return self ^ -1

    def __abs__(self) -> "Value":
        return intrinsic("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("only `if` and `while` can test a value: use `&`, `|`, `~` or `where`")

    @property
    def is_float(self) -> bool:
        return not self.kind.startswith("i")


def each(kind: str, instruction: Callable[..., str], *values: Value) -> Value:
    """The result of `instruction(register, *names)` for each register of the values."""
    rows = zip(values[0].shape.registers, *(value.names for value in values), strict=True)
    return Value(kind, [emit(instruction(*row)) for row in rows], values[0].shape)


def intrinsic(name: str, *values: Value) -> Value:
    def instruction(register: Register, *names: str) -> str:
        suffix, kind = f"v{register.size}" * bool(register.size), register.of(values[0].kind)
        overload = f"{name}.{suffix}f{BITS[values[0].kind]}"
        return call(kind, overload, *((kind, name) for name in names))

    return each(values[0].kind, instruction, *values)


def alike(*operands: Any) -> list[Value]:
    """The operands in one shape and type. A Python number decides neither."""
    values = [each for each in operands if isinstance(each, Value)]
    vectors = [value for value in values if value.shape is not NUMBER]
    kinds = [value.kind for value in vectors or values] or ["i1"]
    if not vectors and not any(value.is_float for value in values):
        kinds += [{float: "double", int: "i64"}.get(type(each), "i1") for each in operands]
    kind, shape = max(kinds, key=_ORDER.index), vectors[0].shape if vectors else NUMBER
    return [spread(operand, kind, shape) for operand in operands]


def spread(value: Any, kind: str, shape: VectorShape) -> Value:
    """A Python number, a `Value` or a `PerHead`, in this type and shape."""
    if isinstance(value, int | float):
        text = _literal(value, kind)
        names = [f"splat ({kind} {text})" if r.size else text for r in shape.registers]
        return Value(kind, names, shape)
    if not isinstance(value, Value | PerHead):
        raise TypeError(f"expected a number or a vector, but got {type(value).__name__}")
    if isinstance(value, Value) and value.shape == shape:
        return cast(value, kind)
    numbers = value.numbers if isinstance(value, PerHead) else [value] * shape.heads
    if len(numbers) != shape.heads or numbers[0].shape is not NUMBER:
        raise TypeError("the vectors differ in shape")

    @functools.cache
    def filled(size: int, *heads: int) -> str:
        vector = "poison"
        for lane, head in enumerate(heads):
            number = f"{kind} {cast(numbers[head], kind).names[0]}"
            vector = emit(f"insertelement <{size} x {kind}> {vector}, {number}, i32 {lane}")
        picks = [min(lane // shape.channels, len(heads) - 1) for lane in range(size)]
        return shuffle(kind, size, vector, picks)

    owners = [range(r.start, r.start + r.used, shape.channels) for r in shape.registers]
    names = [
        filled(r.size, *(place // shape.channels * isinstance(value, PerHead) for place in places))
        for r, places in zip(shape.registers, owners, strict=True)
    ]
    return Value(kind, names, shape)


def _literal(number: float, kind: str) -> str:
    if kind.startswith("i"):
        if isinstance(number, float):
            raise TypeError(f"{number} is no integer: `cast` the other operand")
        return str(int(number) % 2 ** BITS[kind])
    rounded = ctypes.c_float(number).value if kind == "float" else number
    return "0x" + struct.pack(">d", rounded).hex()


def cast(value: Value, kind: str, how: str = "") -> Value:
    """The same numbers in another type, or with `how="bitcast"` the same bits."""
    if value.kind == kind:
        return value
    wider, is_signed = BITS[kind] > BITS[value.kind], value.kind != "i1"
    if kind.startswith("i"):
        usual = "fptosi" if value.is_float else "trunc" if not wider else "zs"[is_signed] + "ext"
    else:
        usual = ("fpext" if wider else "fptrunc") if value.is_float else "us"[is_signed] + "itofp"
    return each(kind, lambda r, x: f"{how or usual} {r.of(value.kind)} {x} to {r.of(kind)}", value)


def shuffle(kind: str, size: int, a: str, picks: Sequence[int], b: str = "zeroinitializer") -> str:
    """A register of the lanes `picks`, counted through the registers `a` and `b` of that size."""
    vector, lanes = f"<{size} x {kind}>", ", ".join(f"i32 {pick}" for pick in picks)
    return emit(f"shufflevector {vector} {a}, {vector} {b}, <{len(picks)} x i32> <{lanes}>")


def where(test: Value, a: Any, b: Any) -> Value:
    """Lane by lane, `a` where `test` holds and `b` elsewhere. One of the two sets the type."""
    a, b = alike(a, b)
    shape = a.shape if test.shape is NUMBER else test.shape
    parts = spread(test, "i1", shape), spread(a, a.kind, shape), spread(b, a.kind, shape)

    def select(r: Register, holds: str, x: str, y: str) -> str:
        return f"select {r.of('i1')} {holds}, {r.of(a.kind)} {x}, {r.of(a.kind)} {y}"

    return each(a.kind, select, *parts)
