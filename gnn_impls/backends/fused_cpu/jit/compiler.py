"""Compile a kernel for the kinds of one call's arguments."""

import ast
import gc
import inspect
import itertools
import linecache
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gnn_impls.backends.fused_cpu.jit.cache import cached
from gnn_impls.backends.fused_cpu.jit.vectors import Rows

# One per argument: "int64" or "float64", ("constant", None or a bool), ("pointer", dtype),
# ("rows", dtype, *shape), or ("tuple", *kinds).
Kind = Any

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_rewrites": True}
_I64 = ir.IntType(64)
_SLOTS = types.CPointer(types.int64)


# Marks a function that kernels call.
inlined: Any = numba.njit(inline="always")


def compile_kernel(kernel: Callable[..., None], kinds: tuple[Kind, ...]) -> Any:
    """A C function `(chunk, begin, end, slots, thread)` that reads its arguments from `slots`."""
    path = kernel.__code__.co_filename

    def build(symbol: str) -> Any:
        # The kernel's body becomes that function. Calling it from a wrapper would make Numba
        # optimise and translate it twice.
        function: Any = ast.increment_lineno(
            ast.parse(inspect.getsource(kernel)), kernel.__code__.co_firstlineno - 1
        )
        function = function.body[0]
        names = [argument.arg for argument in function.args.args]
        arguments = dict(zip(names[3:], kinds, strict=True))
        constants = {name: kind[1] for name, kind in arguments.items() if kind[0] == "constant"}
        read = {name: kind for name, kind in arguments.items() if name not in constants}
        header = f"def {symbol}({', '.join(names[:3])}, _slots, _thread):"
        tree: Any = ast.parse(f"{header} {', '.join(read)}, = _read(_slots, _thread, {names[1]})")
        tree.body[0].body += _Pruner(constants).visit(function).body
        scope = {**kernel.__globals__, **constants, "_read": _reader(tuple(read.values()))}
        exec(compile(tree, path, "exec"), scope)
        return _to_c(scope[symbol], *[types.int64] * 3, _SLOTS, types.int64)

    return cached(kernel.__name__, f"{linecache.getlines(path)}{kinds}", build)


class _Pruner(ast.NodeTransformer):
    """Takes out each `if` that the constants decide, before Numba spends time on both sides."""

    def __init__(self, constants: dict[str, Any]) -> None:
        self.constants = constants

    def visit_If(self, branch: ast.If) -> Any:
        self.generic_visit(branch)
        try:
            holds = eval(ast.unparse(branch.test), {"__builtins__": {}}, self.constants)
        except NameError:
            return branch
        return (branch.body if holds else branch.orelse) or ast.copy_location(ast.Pass(), branch)


def compile_worker() -> Any:
    """The C function `(worker, _, frame)` that each thread runs."""

    def build(symbol: str) -> Any:
        function = FunctionType(_work.__code__, globals())
        function.__qualname__ = symbol
        return _to_c(function, types.int64, types.int64, _SLOTS)

    return cached("worker", "", build)


def _work(worker: int, _: int, frame: Any) -> None:
    """Take chunks until none is left, and run all stages on each block of a chunk's rows.

    After its header, `frame` holds each stage's address, its number of slots and those slots.
    """
    chunks, rows, block, shares, size = frame[1], frame[2], frame[3], frame[4], frame[6]
    chunk = _take_next(frame)
    while chunk < chunks:
        begin, end = chunk * rows // chunks, (chunk + 1) * rows // chunks
        if shares:
            bounds = _as_pointer(frame[5])
            begin, end = bounds[chunk * shares // chunks], bounds[(chunk + 1) * shares // chunks]
        while begin < end:
            stop, stage = begin + block if begin + block < end else end, 7
            while stage < size:
                _call_stage(frame, stage, chunk, begin, stop, worker)
                stage += 2 + frame[stage + 1]
            begin = stop
        chunk = _take_next(frame)


def _to_c(function: Any, *arguments: Any) -> Any:
    # Numba makes so many objects that the collector would walk all of torch's again and again.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return numba.cfunc(types.void(*arguments), **_OPTIONS)(function)
    finally:
        if was_collecting:
            gc.enable()


def _instruction(result: Any, *arguments: Any) -> Callable[..., Any]:
    """Make `emit(builder, *values)` callable in compiled code."""

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *values)

        def typer(*_: Any) -> Any:
            return result(*arguments), lower

        parameters = list(inspect.signature(emit).parameters.values())
        typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return intrinsic(typer)

    return define


@_instruction(types.int64, _SLOTS)
def _take_next(builder: Any, frame: Any) -> Any:
    builder.fence("seq_cst")  # makes stores that went past the cache visible
    return builder.atomic_rmw("add", frame, _I64(1), "monotonic")


@_instruction(_SLOTS, types.int64)
def _as_pointer(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _I64.as_pointer())


@_instruction(types.int64, _SLOTS, *[types.int64] * 5)
def _call_stage(
    builder: Any, frame: Any, stage: Any, chunk: Any, begin: Any, end: Any, thread: Any
) -> Any:
    start = builder.gep(frame, [stage])
    kind = ir.FunctionType(ir.VoidType(), [_I64, _I64, _I64, frame.type, _I64])
    function = builder.inttoptr(builder.load(start), kind.as_pointer())
    builder.call(function, [chunk, begin, end, builder.gep(start, [_I64(2)]), thread])
    return _I64(0)


def _reader(kinds: tuple[Kind, ...]) -> Any:
    """`read(slots, thread, begin)`: the tuple of a kernel's arguments."""
    arguments = _numba_type(("tuple", *kinds))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        slots, thread, begin = values
        if any(isinstance(kind, Rows) for kind in arguments):
            # Such a kernel has its own vectors. Unrolling would cost branches and time to compile.
            builder.function.attributes.add("optsize")
        places = itertools.count()

        def load(value_type: Any) -> Any:
            slot = builder.gep(slots, [_I64(next(places))])
            return builder.load(builder.bitcast(slot, value_type.as_pointer()))

        def read(kind: Any) -> Any:
            if isinstance(kind, types.Tuple | types.UniTuple):
                return context.make_tuple(builder, kind, [read(part) for part in kind])
            value_type = context.get_value_type(kind)
            if not isinstance(kind, Rows):
                return load(value_type)
            data, *sizes = (load(part) for part in value_type.elements)
            # Each thread has scratch rows of its own, which may be numbered from `begin` on.
            shift = builder.sub(builder.mul(thread, load(_I64)), builder.mul(begin, load(_I64)))
            rows = value_type(None)
            parts = builder.gep(data, [shift]), *sizes
            for place, part in enumerate(parts):
                rows = builder.insert_value(rows, part, place)
            return rows

        return read(arguments)

    return intrinsic(lambda typing, slots, thread, begin: (arguments(slots, thread, begin), emit))


def _numba_type(kind: Kind) -> Any:
    if isinstance(kind, str):
        return getattr(types, kind)
    if kind[0] == "tuple":
        return types.Tuple([_numba_type(part) for part in kind[1:]])
    dtype = str(kind[1]).removeprefix("torch.")
    return types.CPointer(getattr(types, dtype)) if kind[0] == "pointer" else Rows(dtype, *kind[2:])
