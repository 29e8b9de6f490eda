"""What a message gets in place of a tensor, and the functions of torch that it may call on one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import torch
import torch.nn.functional as F

from gnn_impls.layers.dropout import dropout
from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.recording import terms
from gnn_impls.layers.recording.terms import Misfit, Term


class Unreadable:
    """A value that a message may hold, but not use."""

    def __init__(self, what: str) -> None:
        self._what = what

    def _refuse(self, *_: object) -> NoReturn:
        raise Detour(f"its message reads {self._what}")

    __getattr__ = __getitem__ = __iter__ = __bool__ = __index__ = __float__ = __repr__ = _refuse
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __pow__ = _refuse
    __add__ = __radd__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse


EDGE_COUNT = Unreadable("the number of edges")


class StandIn:
    """Holds a term. An operation in place gives it another."""

    __slots__ = ("_edges", "_is_shared", "_term", "device")

    def __init__(self, term: Term, edges: int, device: torch.device, is_shared: bool) -> None:
        """`is_shared` says that a change in place would show in another tensor."""
        self._term, self._edges, self.device, self._is_shared = term, edges, device, is_shared

    @property
    def dtype(self) -> torch.dtype:
        return self._term.dtype

    @property
    def ndim(self) -> int:
        return len(self._term.shape)

    @property
    def shape(self) -> tuple[Any, ...]:
        shape = self._term.shape
        return (EDGE_COUNT, *shape[1:]) if shape[:1] == (self._edges,) else shape

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return partial(_METHODS[name], self)
        if name.endswith("_") and name[:-1] in _ELEMENTWISE:
            return partial(_in_place(_ELEMENTWISE[name[:-1]]), self)
        raise Detour(f"its message uses Tensor.{name}")

    def __getitem__(self, index: Any) -> StandIn:
        index, sizes = [*index] if type(index) is tuple else [index], [*self._term.shape]
        if not all(each is None or each is ... or each == slice(None) for each in index):
            raise Detour("its message indexes a tensor")
        place = index.index(...) if ... in index else len(index)
        index[place : place + 1] = [slice(None)] * (len(sizes) - index.count(slice(None)))
        return _view(self, [1 if each is None else sizes.pop(0) for each in index])

    def _refuse(self, *_: object) -> NoReturn:
        raise Detour("its message reads the values of a tensor")

    __bool__ = __float__ = __index__ = __iter__ = __repr__ = _refuse

    def __len__(self) -> int:
        return self.shape[0]

    def _beside(self, term: Term, is_shared: bool = False) -> StandIn:
        self._is_shared |= is_shared
        return StandIn(term, self._edges, self.device, is_shared)


def term_of(value: Any) -> Term:
    if type(value) is not StandIn:
        if type(value) is Unreadable:
            value._refuse()
        raise Misfit("its message has something other than a plain tensor where one is needed")
    return value._term


def _apply(op: str, *values: Any) -> StandIn:
    inputs = [each if type(each) in (int, float) else term_of(each) for each in values]
    return next(each for each in values if type(each) is StandIn)._beside(
        terms.elementwise(op, *inputs)
    )


def _unary(op: str) -> Callable[..., StandIn]:
    return lambda input: _apply(op, input)


def _binary(op: str) -> Callable[..., StandIn]:
    return lambda input, other: _apply(op, input, other)


def _reflected(op: str) -> Callable[..., StandIn]:
    return lambda input, other: _apply(op, other, input)


def _max_or_min(op: str) -> Callable[..., StandIn]:
    def apply(input: StandIn, other: Any = 0, **options: Any) -> StandIn:
        if type(other) is int or options:
            raise Detour(f"its message takes the {op} along an axis")
        return _apply(op, input, other)

    return apply


def _refused(what: str) -> Callable[..., NoReturn]:
    def refuse(*_: object) -> NoReturn:
        raise Detour(f"its message uses {what}")

    return refuse


def _with_number(op: str, input: StandIn, number: Any) -> StandIn:
    if type(number) not in (int, float):
        raise Detour(f"its message gives {op} something other than a number")
    return _apply(op, input, number)


def _in_place(function: Callable[..., StandIn]) -> Callable[..., StandIn]:
    def apply(input: StandIn, *arguments: Any, **options: Any) -> StandIn:
        old, new = input._term, function(input, *arguments, **options)._term
        if input._is_shared:
            raise Detour("its message changes a tensor that it shares in place")
        if (new.shape, new.dtype) != (old.shape, old.dtype):
            raise Misfit("its message changes a tensor in place with one of another shape or dtype")
        input._term = new
        return input

    return apply


def _activation(function: Callable[..., StandIn]) -> Callable[..., StandIn]:
    return lambda input, inplace=False: (_in_place(function) if inplace else function)(input)


def _leaky_relu(input: StandIn, negative_slope: float = 0.01, inplace: bool = False) -> StandIn:
    return _activation(lambda x: _with_number("leaky_relu", x, negative_slope))(input, inplace)


def _softplus(input: StandIn, beta: float = 1, threshold: float = 20) -> StandIn:
    if (beta, threshold) != (1, 20):
        raise Detour("its message has a softplus with settings of its own")
    return _apply("softplus", input)


def _clamp(input: StandIn, min: float | None = None, max: float | None = None) -> StandIn:
    if min is not None or max is None:
        input = _with_number("clamp_min", input, min)
    return input if max is None else _with_number("clamp_max", input, max)


def _pow(input: StandIn, exponent: float) -> StandIn:
    if type(exponent) not in (int, float) or not input.dtype.is_floating_point:
        raise Detour("its message has a power of integers, or one whose exponent is no number")
    if exponent == -1:
        return _apply("div", 1, input)
    if exponent not in _POWERS:
        raise Detour(f"its message raises to the power {exponent}")
    return _apply(_POWERS[exponent], input)


def _dropout(input: StandIn, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    if not 0 <= p <= 1 or (training and p):
        raise Misfit("its message draws random numbers for dropout")
    return input


def _view(input: StandIn, *sizes: Any) -> StandIn:
    given = sizes[0] if len(sizes) == 1 and type(sizes[0]) in (tuple, list) else sizes
    shape = [input._edges if size is EDGE_COUNT else size for size in given]
    if any(type(size) is not int for size in shape):
        raise Detour("its message views a tensor as something other than a shape")
    return input._beside(terms.view(input._term, shape), is_shared=True)


def _unsqueeze(input: StandIn, dim: int) -> StandIn:
    sizes = [*term_of(input).shape]
    sizes.insert(range(len(sizes) + 1)[dim], 1)
    return _view(input, sizes)


def _squeeze(input: StandIn, dim: int) -> StandIn:
    sizes = [*term_of(input).shape]
    if sizes[dim] == 1:
        del sizes[dim]
    return _view(input, sizes)


def _marked(op: str, input: StandIn, dtype: torch.dtype, is_shared: bool = False) -> StandIn:
    term = input._term
    terms.check_not_joined(term)
    return input._beside(Term(op, (term,), term.shape, dtype, term.is_gathered), is_shared)


def _clone(input: StandIn) -> StandIn:
    """Gathered rows are a copy already."""
    is_copy = input._term.is_gathered
    return input._beside(input._term) if is_copy else _marked("cast", input, input.dtype)


def _to(input: StandIn, dtype: Any) -> StandIn:
    dtype = dtype.dtype if type(dtype) is StandIn else dtype
    if type(dtype) is not torch.dtype and dtype != input.device:
        raise Detour("its message gives Tensor.to something other than a dtype")
    return input if dtype in (input.dtype, input.device) else _marked("cast", input, dtype)


def _cat(tensors: Any, dim: int = 0) -> StandIn:
    if dim not in (1, -1):
        raise Detour(f"its message joins tensors along axis {dim}")
    return tensors[0]._beside(terms.cat([term_of(each) for each in tensors]))


def _linear(input: StandIn, weight: StandIn, bias: StandIn | None = None) -> StandIn:
    mapped = terms.linear(term_of(input), term_of(weight), None if bias is None else term_of(bias))
    return input._beside(mapped)


_POWERS = {2: "square", 0.5: "sqrt", -0.5: "rsqrt"}
_UNARY = ("neg", "abs", "square", "sqrt", "rsqrt", "exp", "log", "tanh", "sigmoid", "relu")
_ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}
_COMPARISONS = ("lt", "le", "gt", "ge")
# Each is a function of torch, a method, and with "_" a method that works in place.
_ELEMENTWISE: dict[str, Callable[..., StandIn]] = {
    **{op: _unary(op) for op in _UNARY},
    **{op: _binary(op) for op in (*_ARITHMETIC.values(), *_COMPARISONS, "maximum", "minimum")},
    **{op[:3]: _max_or_min(op) for op in ("maximum", "minimum")},
    "reciprocal": lambda input: _apply("div", 1, input),
    "pow": _pow,
    "clamp": _clamp,
    "clamp_min": lambda input, min: _clamp(input, min=min),
    "clamp_max": lambda input, max: _clamp(input, max=max),
}
_SHAPING: dict[str, Callable[..., StandIn]] = {
    "reshape": _view,
    "unsqueeze": _unsqueeze,
    "squeeze": _squeeze,
}
_METHODS: dict[str, Callable[..., Any]] = {
    **_ELEMENTWISE,
    **_SHAPING,
    "view": _view,
    "size": lambda input, dim=None: input.shape if dim is None else input.shape[dim],
    "dim": lambda input: input.ndim,
    "clone": _clone,
    "detach": lambda input: _marked("detach", input, input.dtype, is_shared=True),
    "to": _to,
    "type_as": _to,
    "float": lambda input: _to(input, torch.float32),
    "double": lambda input: _to(input, torch.float64),
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(torch, name): each for name, each in (_ELEMENTWISE | _SHAPING).items()},
    torch.where: lambda condition, input, other: _apply("where", input, other, condition),
    torch.cat: _cat,
    F.relu: _activation(_unary("relu")),
    F.silu: _activation(_unary("silu")),
    F.sigmoid: _unary("sigmoid"),
    F.tanh: _unary("tanh"),
    F.leaky_relu: _leaky_relu,
    F.softplus: _softplus,
    F.linear: _linear,
    F.dropout: _dropout,
    dropout: _dropout,
}

_OPERATORS = {name: _ELEMENTWISE[name] for name in ("neg", "abs", "pow", *_COMPARISONS)}
for _name, _op in _ARITHMETIC.items():
    _OPERATORS |= {_name: _binary(_op), f"r{_name}": _reflected(_op)}
_OPERATORS |= {f"i{name}": _in_place(_OPERATORS[name]) for name in (*_ARITHMETIC, "pow")}
for _name in ("matmul", "mod", "floordiv", "rpow", "and", "or", "xor", "invert", "setitem", "eq"):
    _OPERATORS[_name] = _refused(f"Tensor.__{_name}__")
for _name, _function in _OPERATORS.items():
    setattr(StandIn, f"__{_name}__", _function)
