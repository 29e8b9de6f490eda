"""Explicit SIMD for the kernels, as portable LLVM vectors whose width is fixed at compile time.

`Rows` is a tensor from which a tile of a row loads as one `Vector`. Vectors have `+ - * /`. In them
a scalar fills every lane, and a vector with a lane per head spreads over that head's channels.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import (
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
)

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_CACHE_LINE = 64


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{type(self).__name__}({dtype}, {lanes})")


class Rows(types.Type):
    """`rows[i, k]` of a 2-D tensor, or `rows[i, k, c]` of a 3-D one: the vector from there on.

    Values stored in 16 bits load as float32. `rows.width` is the size of the second axis, and
    `channels` that of the third, if the rows hold heads.
    """

    def __init__(self, stored: str, lanes: int, channels: int, past_cache: bool = False) -> None:
        self.stored, self.lanes, self.channels = stored, lanes, channels
        self.past_cache = past_cache  # whether stores go straight to memory, in whole lines
        self.heads = max(lanes // channels, 1)  # in one vector
        self.dtype = types.float64 if stored == "float64" else types.float32
        self.element = types.uint16 if stored.endswith("16") else self.dtype
        self.row = Vector(self.dtype, lanes)
        super().__init__(f"Rows({stored}, {lanes}, {channels}, {past_cache})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


@register_model(Rows)
class _RowsModel(models.StructModel):
    def __init__(self, manager: Any, rows: Rows) -> None:
        sizes = [(name, types.int64) for name in ("outer", "inner", "width")]
        super().__init__(manager, rows, [("data", types.CPointer(rows.element)), *sizes])


make_attribute_wrapper(Rows, "width", "width")


class _Emitter:
    """Writes the LLVM instructions of one call. `values` are its arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result = signature.args, signature.return_type

    def constant(self, value: float, element: Any = None) -> Any:
        element = element or self.context.get_value_type(self.result.dtype)
        return ir.Constant(ir.VectorType(element, self.result.lanes), [value] * self.result.lanes)

    def shuffle(self, vector: Any, picks: list[int]) -> Any:
        """The lanes `picks` of `vector`. The lane just past its end is zero."""
        mask = ir.Constant(ir.VectorType(_I32, len(picks)), picks)
        return self.builder.shuffle_vector(vector, ir.Constant(vector.type, None), mask)

    def spread(self, value: Any) -> Any:
        if not isinstance(value.type, ir.VectorType):
            single = ir.Constant(ir.VectorType(value.type, 1), None)
            value = self.builder.insert_element(single, value, _I32(0))
        repeat = self.result.lanes // value.type.count
        return self.shuffle(value, [lane // repeat for lane in range(self.result.lanes)])

    def widened(self, position: int) -> Any:
        """An argument as a vector of the result's type."""
        kind, value = self.types[position], self.values[position]
        if not isinstance(kind, Vector):
            value = self.context.cast(self.builder, value, kind, self.result.dtype)
        return self.spread(value)

    def integer(self, position: int) -> Any:
        kind, value = self.types[position], self.values[position]
        return self.context.cast(self.builder, value, kind, types.int64)

    def row_address(self, count: int) -> Any:
        builder, (rows, index) = self.builder, self.values[:2]
        address = builder.extract_value(rows, 0)
        for axis, kind in enumerate(self.types[1]):
            step = self.context.cast(builder, builder.extract_value(index, axis), kind, types.int64)
            if axis < 2:
                step = builder.mul(step, builder.extract_value(rows, axis + 1))
            address = builder.gep(address, [step])
        element = self.context.get_value_type(self.types[0].element)
        return builder.bitcast(address, ir.VectorType(element, count).as_pointer())

    def add_lanes(self, vector: Any, left: list[int], right: list[int]) -> Any:
        return self.builder.fadd(self.shuffle(vector, left), self.shuffle(vector, right))

    def sum_groups(self, vector: Any, groups: int) -> Any:
        """Add up each of `groups` equal runs of lanes, by halving."""
        while (size := (end := vector.type.count) // groups) > 1:
            if size == 8 and groups % 4 == 0:
                # First within each half of a register, where x86 moves lanes cheaply.
                for _ in range(2):
                    pairs = range(0, vector.type.count, 16)
                    even = [start + lane for start in pairs for lane in (0, 2, 8, 10, 4, 6, 12, 14)]
                    vector = self.add_lanes(vector, even, [lane + 1 for lane in even])
                low = [group // 4 * 8 + group % 4 for group in range(groups)]
                return self.add_lanes(vector, low, [lane + 4 for lane in low])
            half = (size + 1) // 2
            places = [(group * size, lane) for group in range(groups) for lane in range(half)]
            low = [start + lane for start, lane in places]
            high = [start + half + lane if half + lane < size else end for start, lane in places]
            vector = self.add_lanes(vector, low, high)
        return vector


def _primitive(result: Callable[..., Any], *operators: Any) -> Callable[..., Any]:
    """Make an emitter callable in kernels. `result` maps argument types to the result's type."""

    def register(emit: Callable[[_Emitter], Any]) -> Any:
        def lower(*call: Any) -> Any:
            return emit(_Emitter(*call))

        for function in operators or (emit,):
            type_callable(function)(lambda context: result)
            count = result.__code__.co_argcount
            # Numba's own operators must keep every call that has no vector in it.
            for position in range(count if operators else 1):
                for kind in (Vector, Rows):
                    before = [types.Number] * position
                    after = [types.Any] * (count - position - 1)
                    lower_builtin(function, *before, kind, *after)(lower)
        return emit

    return register


def _widest(a: Any, b: Any) -> Vector | None:
    vectors = [kind for kind in (a, b) if isinstance(kind, Vector)]
    return max(vectors, key=lambda vector: vector.lanes, default=None)


def _arithmetic(instruction: str, *operators: Any) -> None:
    # "contract" lets a multiplication and an addition fuse, and allows no other reordering.
    _primitive(_widest, *operators)(
        lambda e: getattr(e.builder, instruction)(e.widened(0), e.widened(1), flags=["contract"])
    )


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv)


@_primitive(lambda rows, index: rows.row if isinstance(rows, Rows) else None, operator.getitem)
def _load(e: _Emitter) -> Any:
    b, rows, result = e.builder, e.types[0], e.context.get_value_type(e.result)
    vector = b.load(e.row_address(rows.lanes), align=rows.element.bitwidth // 8)
    if rows.stored == "float16":
        return b.fpext(b.bitcast(vector, ir.VectorType(ir.HalfType(), rows.lanes)), result)
    if rows.stored == "bfloat16":  # the upper half of a float32
        places = e.constant(16, _I32)
        return b.bitcast(b.shl(b.zext(vector, places.type), places), result)
    return vector


@_primitive(
    lambda rows, index, row: (
        types.none if isinstance(rows, Rows) and row.dtype == rows.element else None
    ),
    operator.setitem,
)
def _store(e: _Emitter) -> Any:
    rows, address = e.types[0], e.row_address(e.types[2].lanes)
    store = e.builder.store(e.values[2], address, align=rows.dtype.bitwidth // 8)
    if rows.past_cache:
        store.align = _CACHE_LINE
        store.set_metadata("nontemporal", e.builder.module.add_metadata([_I32(1)]))
    return e.context.get_dummy_value()


@_primitive(lambda rows, index: types.none)
def prefetch(e: _Emitter) -> Any:
    """prefetch(rows, index): start to load a vector that will be needed soon."""
    pointer, module = ir.IntType(8).as_pointer(), e.builder.module
    hint = module.globals.get("llvm.prefetch.p0") or ir.Function(
        module, ir.FunctionType(ir.VoidType(), [pointer, _I32, _I32, _I32]), "llvm.prefetch.p0"
    )
    start = e.builder.bitcast(e.row_address(1), pointer)
    for offset in range(0, e.types[0].lanes * e.types[0].element.bitwidth // 8, _CACHE_LINE):
        e.builder.call(hint, [e.builder.gep(start, [_I64(offset)]), _I32(0), _I32(3), _I32(1)])
    return e.context.get_dummy_value()


@_primitive(lambda like: types.int64)
def lanes(e: _Emitter) -> Any:
    """lanes(like): how many values a vector has, or the vectors of `Rows`."""
    return _I64(e.types[0].lanes)


@_primitive(lambda rows: types.int64)
def heads(e: _Emitter) -> Any:
    """heads(rows): how many heads one of its vectors reaches into."""
    return _I64(e.types[0].heads)


@_primitive(lambda rows: types.int64)
def channels(e: _Emitter) -> Any:
    """channels(rows): the width of each of its heads."""
    return _I64(e.types[0].channels)


@_primitive(lambda values, index, like: like.row)
def per_head(e: _Emitter) -> Any:
    """per_head(values, index, like): the values from `index` on, each over a head of `like`."""
    b, like = e.builder, e.types[2]
    address = e.row_address(like.heads)
    if like.channels % 4:
        return e.spread(b.load(address, align=like.dtype.bitwidth // 8))
    # A load that fills a register is cheaper than any shuffle.
    vector = e.constant(0.0)
    first = b.bitcast(address, vector.type.element.as_pointer())
    values = [b.load(b.gep(first, [_I64(head)])) for head in range(like.heads)]
    for lane in range(like.lanes):
        vector = b.insert_element(vector, values[lane // like.channels], _I32(lane))
    return vector


@_primitive(lambda like, value: Vector(like.dtype, like.lanes))
def full(e: _Emitter) -> Any:
    """full(like, value): `value` in each lane of a vector like `like`, or like its rows."""
    return e.widened(1)


@_primitive(lambda test, a, b: test)
def if_positive(e: _Emitter) -> Any:
    """if_positive(test, a, b): lane by lane, `a` where `test` is above zero and `b` elsewhere."""
    positive = e.builder.fcmp_ordered(">", e.values[0], e.constant(0.0))
    return e.builder.select(positive, e.widened(1), e.widened(2))


@_primitive(lambda x, slope: x)
def leaky_relu(e: _Emitter) -> Any:
    """leaky_relu(x, slope), lane by lane."""
    b, x = e.builder, e.values[0]
    zero = e.constant(0, ir.IntType(e.result.dtype.bitwidth))
    has_sign = b.icmp_signed("<", b.bitcast(x, zero.type), zero)  # needs no instruction
    return b.select(has_sign, b.fmul(x, e.widened(1)), x)


@_primitive(lambda vector, limit: types.boolean)
def is_within(e: _Emitter) -> Any:
    """is_within(vector, limit): whether every lane lies between -limit and limit."""
    b, e.result = e.builder, e.types[0]
    squares = (b.fmul(value, value) for value in (e.values[0], e.widened(1)))
    bits = ir.IntType(e.result.lanes)
    return b.icmp_unsigned("==", b.bitcast(b.fcmp_unordered(">", *squares), bits), bits(0))


@_primitive(lambda a, b: a)
def maximum(e: _Emitter) -> Any:
    """maximum(a, b), lane by lane."""
    return e.builder.select(e.builder.fcmp_ordered(">", *e.values), *e.values)


@_primitive(lambda vector, like: Vector(like.dtype, like.heads))
def head_sums(e: _Emitter) -> Any:
    """head_sums(vector, like): add up each head's channels in a vector of the rows `like`."""
    return e.sum_groups(e.values[0], e.result.lanes)


@_primitive(lambda vector: vector.dtype)
def lane_sum(e: _Emitter) -> Any:
    """lane_sum(vector): a scalar."""
    return e.builder.extract_element(e.sum_groups(e.values[0], 1), _I32(0))


@_primitive(lambda x: x)
def exp(e: _Emitter) -> Any:
    """exp(x) for x < 87 (float32) or 708 (float64), within 3 machine epsilons. Zero below -that."""
    bits, mantissa, degree, lowest = {32: (_I32, 23, 6, -87.0), 64: (_I64, 52, 13, -708.0)}[
        e.result.dtype.bitwidth
    ]
    b, x = e.builder, e.values[0]

    def multiply_add(left: Any, right: Any, addend: Any) -> Any:
        return b.fadd(b.fmul(left, right, flags=["contract"]), addend, flags=["contract"])

    # x = n ln 2 + r. Adding `shift` rounds n, and leaves the exponent of 2^n in the low bits.
    shift = e.constant(1.5 * 2**mantissa + 2 ** (bits.width - mantissa - 2) - 1)
    shifted = multiply_add(x, e.constant(1 / math.log(2)), shift)
    n, r = b.fsub(shifted, shift), x
    for part in (0.693359375, -2.1219444005469057e-4):  # ln 2; n times the first part is exact
        r = multiply_add(n, e.constant(-part), r)
    # Taylor's series by Estrin's scheme, whose chain of dependent steps is half of Horner's.
    terms = [e.constant(1 / math.factorial(power)) for power in range(degree + 1)]
    while len(terms) > 1:
        pairs = [terms[place : place + 2] for place in range(0, len(terms), 2)]
        terms = [multiply_add(pair[1], r, pair[0]) if pair[1:] else pair[0] for pair in pairs]
        r = b.fmul(r, r)
    series = terms[0]
    places = e.constant(mantissa, bits)
    scale = b.bitcast(b.shl(b.bitcast(shifted, places.type), places), x.type)
    underflows = b.fcmp_ordered("<", x, e.constant(lowest))
    return b.select(underflows, e.constant(0.0), b.fmul(series, scale))


@_primitive(lambda vector, dropout, edge, head: vector)
def drop(e: _Emitter) -> Any:
    """drop(vector, (seed, threshold, rescale), edge, head), where the first lane is that head's.

    Each lane becomes zero with chance `threshold` / 2^31, and is rescaled otherwise. The choice is
    a hash of the seed, the edge and the head, so the backward can repeat it.
    """
    b = e.builder
    seed, threshold, rescale = (b.extract_value(e.values[1], place) for place in range(3))
    state = b.mul(b.add(seed, e.integer(2)), _I64(0x9E3779B97F4A7C15 - 2**64))
    state = b.mul(b.xor(state, b.lshr(state, _I64(32))), _I64(0xD6E8FEB86659FD93 - 2**64))
    noise = e.spread(b.trunc(b.lshr(state, _I64(32)), _I32))
    head = ir.Constant(noise.type, list(range(e.result.lanes)))
    head = b.add(head, e.spread(b.trunc(e.integer(3), _I32)))
    noise = b.add(noise, b.mul(head, e.constant(0x1E3779B9, _I32)))
    for places, factor in ((16, 0x21F0AAAD), (15, 0x735A2D97)):
        noise = b.xor(noise, b.lshr(noise, e.constant(places, _I32)))
        noise = b.mul(noise, e.constant(factor, _I32))
    threshold = e.spread(b.trunc(threshold, _I32))
    dropped = b.icmp_unsigned("<", b.lshr(noise, e.constant(1, _I32)), threshold)
    rescale = e.spread(e.context.cast(b, rescale, types.float64, e.result.dtype))
    return b.select(dropped, e.constant(0.0), b.fmul(e.values[0], rescale))
