"""Run a user's function so that it can read, but change nothing.

All that a function reaches comes through its arguments, globals and closure. Here each such value
is one that cannot change, a stand-in for a tensor, or a `Guard` that gives out only more of the
same. So a counter, a log or a random generator is never touched, and nothing has to be undone.
"""

import builtins
import dis
import functools
import math
from collections.abc import Callable, Iterator
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from gnn_impls.compat.torch import may_have_hooks, member
from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.recording.stand_in import FUNCTIONS, StandIn, Unreadable
from gnn_impls.layers.recording.terms import Misfit, Term

_UNCHANGING = {type(None), bool, int, float, str, torch.dtype, torch.device, torch.Size}
_HARMLESS = {
    *(bool, int, float, str, tuple, list, range, zip, enumerate, reversed),
    *(abs, all, any, len, max, min, sum, getattr, hasattr, torch.jit.is_scripting),
    *(each for each in vars(math).values() if type(each) is BuiltinFunctionType),
}
_CONTAINERS = {list, dict, nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.ParameterList}
_LIBRARIES = ("torch.nn.functional", "torch.functional", "torch_geometric.utils")
_PLAIN_ACCESS = object.__getattribute__, SimpleNamespace.__getattribute__
_EFFECT = "its message has a side effect"
# What would get past the guards, or catch their refusals.
_INSTRUCTIONS = {
    **dict.fromkeys(["STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR"], _EFFECT),
    "IMPORT_NAME": "its message imports a module",
    "PUSH_EXC_INFO": "its message has a try or with statement",
    **dict.fromkeys(["MATCH_SEQUENCE", "MATCH_MAPPING", "MATCH_CLASS"], "its message matches"),
}
_MISSING = object()


class Sandbox:
    """For one call, on so many edges."""

    def __init__(self, edges: int, device: torch.device) -> None:
        self._edges, self._device = edges, device
        self._admitted: dict[int, tuple[Any, Any]] = {}  # so that `is` gives the true answer

    def run(self, function: Any, layer: object, arguments: dict[str, Any]) -> Any:
        """`function(layer, **arguments)`, whose arguments are admitted already."""
        try:
            return self.call(function, self.admit(layer), **arguments)
        except Detour:
            raise
        except Exception as error:  # if it is the user's own, PyG's code raises it again
            raise Misfit(f"recording its message raised {error!r}") from None

    def admit(self, value: Any) -> Any:
        """What the function sees in place of `value`."""
        kind = type(value)
        if kind in _UNCHANGING:
            return value
        if id(value) not in self._admitted:
            self._admitted[id(value)] = value, self._stand_for(value, kind)
        return self._admitted[id(value)][1]

    def gathered(self, nodes: Any, end: str) -> StandIn:
        if not self._is_plain(nodes):
            raise Misfit("its message gathers from something other than a plain tensor")
        term = Term(end, (nodes,), (self._edges, *nodes.shape[1:]), nodes.dtype, is_gathered=True)
        return self.holding(term)

    def holding(self, term: Term) -> StandIn:
        return StandIn(term, self._edges, self._device, is_shared=not term.is_gathered)

    def call(self, function: Any, /, *arguments: Any, **options: Any) -> Any:
        """Call a real object with admitted arguments."""
        kind = type(function)
        if kind is FunctionType or kind is BuiltinFunctionType:
            if function in FUNCTIONS:
                return FUNCTIONS[function](*arguments, **options)
            if kind is FunctionType and not (function.__module__ or "").startswith(_LIBRARIES):
                return self._confined(function, arguments)(*arguments, **options)
        elif kind is MethodType:
            return self.call(
                function.__func__, self.admit(function.__self__), *arguments, **options
            )
        elif kind.__call__ is nn.Module.__call__:
            if may_have_hooks(function):
                raise Misfit(f"its message calls a {kind.__name__} that is lazy or has a hook")
            return self.read(function, "forward")(*arguments, **options)
        is_named = kind in (FunctionType, BuiltinFunctionType, type)
        raise Detour(f"its message calls {(function if is_named else kind).__name__}")

    def read(self, owner: Any, name: str) -> Any:
        """`getattr`, which runs none of the owner's code unconfined."""
        kind = type(owner)
        if kind is ModuleType and name in vars(owner):
            return self.admit(vars(owner)[name])
        if issubclass(kind, type) and (found := _inherited(owner.__mro__, name)) is not _MISSING:
            return self._bound(found, None)
        if kind.__getattribute__ in _PLAIN_ACCESS:
            found = _inherited(kind.__mro__, name)
            if not hasattr(type(found), "__set__") and name in getattr(owner, "__dict__", ()):
                return self.admit(vars(owner)[name])
            if found is not _MISSING:
                return self._bound(found, owner)
            fallback = getattr(kind, "__getattr__", None)
            if fallback is None or fallback is nn.Module.__getattr__:
                return self.admit(member(owner, name) if fallback else getattr(owner, name))
        raise Detour(f"its message uses {kind.__name__}.{name}")

    def _bound(self, found: Any, owner: Any) -> Any:
        """A class's attribute, as read through `owner`, or through the class if that is None."""
        kind = type(found)
        if kind is staticmethod:
            return self.admit(found.__func__)
        if kind is property and owner is not None:
            return self.call(found.fget, self.admit(owner))
        if kind is FunctionType:
            return self.admit(found if owner is None else MethodType(found, owner))
        if hasattr(kind, "__get__"):
            raise Detour(f"its message uses {getattr(found, '__qualname__', kind.__name__)}")
        return self.admit(found)

    def _stand_for(self, value: Any, kind: type) -> Any:
        if self._is_plain(value):
            return self.holding(Term("whole", (value,), tuple(value.shape), value.dtype))
        if kind is tuple:
            return tuple(map(self.admit, value))
        if kind in (type, FunctionType, BuiltinFunctionType) and value in _HARMLESS:
            return value
        if kind.__module__ == "numpy" and issubclass(kind, float):
            return float(value)
        return _is_instance if value is isinstance else Guard(self, value)

    def _is_plain(self, value: Any) -> bool:
        if type(value) is not Tensor and type(value) is not nn.Parameter:
            return False
        is_here = value.layout == torch.strided and value.device == self._device
        return is_here and not value.is_complex()

    def _confined(self, function: FunctionType, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        code, scope = function.__code__, dict[str, Any](__builtins__={})
        names, refusal = inspected(code)
        if refusal:
            raise Detour(refusal)
        for name in names:
            value = function.__globals__.get(name, vars(builtins).get(name, _MISSING))
            if value is super:
                scope[name] = functools.partial(self._super, function, arguments)
            elif value is not _MISSING:
                scope[name] = self.admit(value)
        cells = function.__closure__
        closure = cells and tuple(CellType(self.admit(cell.cell_contents)) for cell in cells)
        confined = FunctionType(code, scope, None, self.admit(function.__defaults__), closure)
        if named := function.__kwdefaults__:
            confined.__kwdefaults__ = {name: self.admit(each) for name, each in named.items()}
        return confined

    def _super(self, method: Any, arguments: tuple[Any, ...], *given: Any) -> Any:
        if given:
            start, owner = map(_real, given)
        else:
            cell = method.__closure__[method.__code__.co_freevars.index("__class__")]
            start, owner = cell.cell_contents, _real(arguments[0])
        order = type(owner).__mro__
        return _Later(
            lambda name: self._bound(_inherited(order[order.index(start) + 1 :], name), owner)
        )


class Guard:
    """Stands for any other object. Operators that it lacks raise `TypeError`."""

    __slots__ = ("held",)

    def __init__(self, sandbox: Sandbox, value: Any) -> None:
        self.held = sandbox, value

    def __getattribute__(self, name: str) -> Any:
        sandbox, value = _held(self)
        return sandbox.read(value, name)

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        sandbox, value = _held(self)
        return sandbox.call(value, *arguments, **options)

    def __getitem__(self, key: Any) -> Any:
        if type(key) not in (int, str, slice):
            _refuse(self)
        return _held(self)[0].admit(_container(self)[key])

    def __iter__(self) -> Iterator[Any]:
        return map(_held(self)[0].admit, _container(self))

    def __len__(self) -> int:
        return len(_container(self))

    def __bool__(self) -> bool:
        kind = type(_real(self))
        return (
            bool(_container(self))
            if hasattr(kind, "__len__") or hasattr(kind, "__bool__")
            else True
        )

    def __hash__(self) -> int:
        if type(_real(self)).__eq__ not in (object.__eq__, BuiltinFunctionType.__eq__):
            _refuse(self)
        return id(self)

    def __eq__(self, other: object) -> bool:
        return hash(self) == (hash(other) if type(other) is Guard else None)

    def __repr__(self) -> str:
        _refuse(self)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise Detour(_EFFECT)


class _Later:
    """What `super()` gives."""

    def __init__(self, read: Callable[[str], Any]) -> None:
        self.read = read

    def __getattribute__(self, name: str) -> Any:
        return object.__getattribute__(self, "read")(name)


_held = vars(Guard)["held"].__get__


def _real(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_real, value))
    return _held(value)[1] if type(value) is Guard else value


def _refuse(guard: Guard) -> NoReturn:
    raise Detour(f"its message uses a {type(_real(guard)).__name__}")


def _container(guard: Guard) -> Any:
    return _real(guard) if type(_real(guard)) in _CONTAINERS else _refuse(guard)


def _is_instance(value: Any, kinds: Any) -> bool:
    if type(value) is Unreadable:
        value._refuse()
    if type(value) is StandIn:
        term = value._term
        return issubclass(type(term.inputs[0]) if term.op == "whole" else Tensor, _real(kinds))
    return isinstance(_real(value), _real(kinds))


def _inherited(order: tuple[type, ...], name: str) -> Any:
    for kind in order:
        if name in kind.__dict__:
            return kind.__dict__[name]
    return _MISSING


@functools.cache
def inspected(code: CodeType) -> tuple[frozenset[str], str | None]:
    """The globals that `code` reads, and why it must not run, if there is a reason."""
    names, refusal, waiting = set(), None, [code]
    for each in waiting:
        waiting += [constant for constant in each.co_consts if type(constant) is CodeType]
        for instruction in dis.get_instructions(each):
            name, argument = instruction.opname, instruction.argval
            if name == "LOAD_GLOBAL":
                names.add(argument)
            elif name in ("STORE_DEREF", "DELETE_DEREF") and argument in code.co_freevars:
                refusal = _EFFECT
            refusal = refusal or _INSTRUCTIONS.get(name)
    return frozenset(names), refusal
