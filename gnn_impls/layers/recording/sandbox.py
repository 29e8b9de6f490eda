"""Run a user's function so that it can read, but change nothing.

All that a function reaches comes through its arguments, globals and closure. The sandbox *admits*
each of those: a number stays as it is, a tensor becomes a `StandIn`, and any other object becomes
a `Guard`, whose attributes are admitted in turn. So a counter, a log or a random generator is never
touched, and PyG's code can still run the function if the recording fails.
"""

import builtins
import dis
import functools
import math
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from types import SimpleNamespace as Namespace
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch_geometric.nn import Linear

from gnn_impls.compat.torch import may_have_hooks, members
from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.recording.stand_in import FUNCTIONS, StandIn, Unreadable, term_of
from gnn_impls.layers.recording.terms import Misfit, Term, check_not_joined

_IMMUTABLE = {type(None), bool, int, float, str, torch.dtype, torch.device, torch.Size}
_PURE_FUNCTIONS = {
    *(bool, int, float, str, tuple, list, range, zip, enumerate, reversed),
    *(abs, all, any, len, max, min, sum, getattr, hasattr, torch.jit.is_scripting),
    *(each for each in vars(math).values() if type(each) is BuiltinFunctionType),
}
_CONTAINERS = {list, dict, nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.ParameterList}
_NORMS = (nn.BatchNorm1d, nn.LazyBatchNorm1d, nn.SyncBatchNorm, nn.InstanceNorm1d)
_LIBRARIES = ("torch.nn.functional", "torch.functional", "torch_geometric.utils")
_EFFECT = "its message may have a side effect"
# These instructions would get past the guards, or catch their refusals.
_FORBIDDEN = {
    **dict.fromkeys(["STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR"], _EFFECT),
    **dict.fromkeys(["MATCH_SEQUENCE", "MATCH_MAPPING", "MATCH_CLASS"], "its message uses match"),
    "IMPORT_NAME": "its message imports a module",
    "PUSH_EXC_INFO": "its message has a try or with statement",
}
_MISSING = object()


class Sandbox:
    """Records one call of a message on so many edges. A trial has made-up arguments."""

    def __init__(self, edges: int, device: torch.device, is_trial: bool = False) -> None:
        self._edges, self._device, self._is_trial = edges, device, is_trial
        self._admitted: dict[int, tuple[object, object]] = {}  # so that `is` gives the true answer

    def record(self, message: object, layer: object, arguments: dict[str, object]) -> Term:
        """What `message(layer, **arguments)` computes."""
        try:
            admitted = {name: self.admit(value) for name, value in arguments.items()}
            result = term_of(self.call(message, self.admit(layer), **admitted))
        except Detour:
            raise
        except Exception as error:  # if it is the user's own, PyG's code raises it again
            raise Misfit(f"recording its message raised {error!r}") from None
        finally:
            self._admitted.clear()  # guards refer back to us, and that cycle would keep the tensors
        check_not_joined(result)
        if not result.is_gathered:
            raise Detour("its message takes nothing from the nodes")
        return result

    def admit(self, value: Any) -> Any:
        """What the function sees in place of `value`."""
        if type(value) in _IMMUTABLE or type(value) is Unreadable:
            return value
        if id(value) not in self._admitted:
            self._admitted[id(value)] = value, self._substitute(value)
        return self._admitted[id(value)][1]

    def call(self, function: Any, /, *arguments: object, **options: object) -> object:
        """Call a real function, method or module with admitted arguments."""
        kind = type(function)
        if kind in (FunctionType, BuiltinFunctionType) and function in FUNCTIONS:
            return FUNCTIONS[function](*arguments, **options)
        if kind is FunctionType and not (function.__module__ or "").startswith(_LIBRARIES):
            return self._confined(function, arguments)(*arguments, **options)
        if kind is MethodType:
            owner = self.admit(function.__self__)
            return self.call(function.__func__, owner, *arguments, **options)
        if kind.__call__ is nn.Module.__call__ and kind not in _NORMS:
            if kind in (Linear, nn.LazyLinear) and arguments and not self._is_trial:
                _initialise_if_lazy(function, term_of(arguments[0]))
            if may_have_hooks(function):
                raise Misfit(f"its message calls a {kind.__name__} that is lazy or has a hook")
            return self.attribute(function, "forward")(*arguments, **options)
        is_named = kind in (FunctionType, BuiltinFunctionType, type)
        raise Detour(f"its message calls {(function if is_named else kind).__name__}")

    def attribute(self, owner: Any, name: str) -> Any:
        """`getattr` by Python's rules, except that a property runs in the sandbox."""
        kind = type(owner)
        if kind is ModuleType and name in vars(owner):
            return self.admit(vars(owner)[name])
        if kind is super:
            order = owner.__self_class__.__mro__
            later = order[order.index(owner.__thisclass__) + 1 :]
            return self._bound(_inherited(later, name), owner.__self__)
        if issubclass(kind, type) and (found := _inherited(owner.__mro__, name)) is not _MISSING:
            return self._bound(found, None)
        if kind.__getattribute__ in (object.__getattribute__, Namespace.__getattribute__):
            found = _inherited(kind.__mro__, name)
            if not hasattr(type(found), "__set__") and name in getattr(owner, "__dict__", ()):
                return self.admit(vars(owner)[name])
            if found is not _MISSING:
                return self._bound(found, owner)
            fallback = getattr(kind, "__getattr__", None)
            if fallback is None or fallback is nn.Module.__getattr__:
                return self.admit(members(owner, name)[0] if fallback else getattr(owner, name))
        raise Detour(f"its message uses {kind.__name__}.{name}")

    def _bound(self, found: Any, owner: object) -> object:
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

    def _substitute(self, value: Any) -> object:
        kind = type(value)
        if is_plain_tensor(value, self._device):
            value, kind = Term("whole", (value,), tuple(value.shape), value.dtype), Term
        if kind is Term:
            return StandIn(value, self._edges, self._device, is_shared=not value.is_gathered)
        if kind is tuple:
            return tuple(map(self.admit, value))
        if kind in (type, FunctionType, BuiltinFunctionType) and value in _PURE_FUNCTIONS:
            return value
        if kind.__module__ == "numpy" and issubclass(kind, float):
            return float(value)
        return _isinstance if value is isinstance else Guard(self, value)

    def _confined(self, function: FunctionType, arguments: tuple[object, ...]) -> FunctionType:
        """A copy of `function` whose globals, closure and defaults are admitted."""
        names, refusal = globals_and_refusal(function.__code__)
        if refusal:
            raise Detour(refusal)
        scope: dict[str, object] = {"__builtins__": {}}
        for name in names:
            value = function.__globals__.get(name, vars(builtins).get(name, _MISSING))
            if value is super:
                scope[name] = functools.partial(self._super, function, arguments)
            elif value is not _MISSING:
                scope[name] = self.admit(value)
        cells, defaults = function.__closure__, self.admit(function.__defaults__)
        closure = cells and tuple(CellType(self.admit(cell.cell_contents)) for cell in cells)
        confined = FunctionType(function.__code__, scope, None, defaults, closure)
        if named := function.__kwdefaults__:
            confined.__kwdefaults__ = {name: self.admit(each) for name, each in named.items()}
        return confined

    def _super(self, method: Any, arguments: tuple[object, ...], *given: object) -> object:
        if not given:
            cell = method.__closure__[method.__code__.co_freevars.index("__class__")]
            given = cell.cell_contents, arguments[0]
        return Guard(self, super(*_real(given)))


class Guard:
    """Stands for an object that is neither a number nor a tensor, and lets it be read or called."""

    __slots__ = ("held",)

    def __init__(self, sandbox: Sandbox, value: object) -> None:
        self.held = sandbox, value

    def __getattribute__(self, name: str) -> object:
        sandbox, value = _held(self)
        return sandbox.attribute(value, name)

    def __call__(self, /, *arguments: object, **options: object) -> object:
        sandbox, value = _held(self)
        return sandbox.call(value, *arguments, **options)

    def __getitem__(self, key: object) -> object:
        if type(key) not in (int, str, slice):
            _refuse(self)
        return _held(self)[0].admit(_container(self)[key])

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise Detour(_EFFECT)

    def __iter__(self) -> Iterator[object]:
        return map(_held(self)[0].admit, _container(self))

    def __len__(self) -> int:
        return len(_container(self))

    def __bool__(self) -> bool:
        kind = type(_real(self))
        return not (hasattr(kind, "__len__") or hasattr(kind, "__bool__")) or len(self) > 0

    def __hash__(self) -> int:
        if type(_real(self)).__eq__ not in (object.__eq__, BuiltinFunctionType.__eq__):
            _refuse(self)
        return id(self)

    def __eq__(self, other: object) -> bool:
        return hash(self) == (hash(other) if type(other) is Guard else None)

    def __repr__(self) -> str:
        _refuse(self)


_held: Callable[[Guard], tuple[Sandbox, Any]] = vars(Guard)["held"].__get__


def _real(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_real, value))
    return _held(value)[1] if type(value) is Guard else value


def _refuse(guard: Guard) -> NoReturn:
    raise Detour(f"its message uses a {type(_real(guard)).__name__}")


def _container(guard: Guard) -> Any:
    return _real(guard) if type(_real(guard)) in _CONTAINERS else _refuse(guard)


def _isinstance(value: object, kinds: object) -> bool:
    if type(value) in (StandIn, Unreadable):
        term = term_of(value)
        return issubclass(type(term.inputs[0]) if term.op == "whole" else Tensor, _real(kinds))
    return isinstance(_real(value), _real(kinds))


def _inherited(order: tuple[type, ...], name: str) -> object:
    for kind in order:
        if name in kind.__dict__:
            return kind.__dict__[name]
    return _MISSING


def _initialise_if_lazy(linear: nn.Module, rows: Term) -> None:
    """Make a lazy map's weights, as PyG's call would at this point. This is our only effect.

    Leaving just the first call to PyG would break a checkpoint, which repeats that call.
    """
    hooks = list(linear._forward_pre_hooks.values())
    if len(hooks) == 1 and getattr(hooks[0], "__self__", None) is linear:
        hooks[0](linear, (torch.empty(0, rows.shape[-1]),))


def is_plain_tensor(value: Any, device: torch.device) -> bool:
    """Whether this is a dense tensor of real numbers on `device`, and of no subclass."""
    is_tensor = type(value) in (Tensor, nn.Parameter) and value.layout == torch.strided
    return is_tensor and value.device == device and not value.is_complex()


@functools.cache
def globals_and_refusal(code: CodeType) -> tuple[frozenset[str], str | None]:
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
            refusal = refusal or _FORBIDDEN.get(name)
    return frozenset(names), refusal
