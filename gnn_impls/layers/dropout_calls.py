"""Give our dropout to the `F.dropout` calls in a module's own code.

The module gets a subclass. Its methods run the same code as before, but look up names such as `F`
through a view in which `F.dropout` is ours. Closures inherit that view, and helpers get their own.
Since it belongs to the code and not to a span of time, a checkpoint's second pass draws the mask
of its first, no other thread sees it, and other torch calls are not intercepted.
"""

import builtins
import copyreg
import dis
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, TypeGuard
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import nn
from torch.nn.utils.parametrize import is_parametrized

from gnn_impls.compat.torch import is_under_compiler
from gnn_impls.layers.dropout import functional_dropout
from gnn_impls.layers.known_code import STEPS

_HELPER_DEPTH = 3  # or the search would read whole packages
# Instructions and names with which a function would go around the view, or hand it to a debugger
# or a compiler. `eval` is one too, but for the method of that name.
_NEEDS_REAL_GLOBALS = {
    *("STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME", "globals", "exec", "breakpoint", "set_trace"),
    *("compile", "script", "cond", "while_loop", "flex_attention"),
}
# What Python reads from a function's globals without asking `__missing__`.
_READ_DIRECTLY = {"__name__", "__package__", "__spec__", "__loader__", "__file__", "__builtins__"}


def set_dropout(module: nn.Module, is_ours: bool) -> bool:
    """Give one module our dropout or torch's. Says whether any of its calls changed to ours."""
    old, new = (F.dropout, functional_dropout) if is_ours else (functional_dropout, F.dropout)
    held = [name for name, value in vars(module).items() if value is old]
    vars(module).update(dict.fromkeys(held, new))
    if isinstance(module, torch.fx.GraphModule):  # as from `to_hetero`: its code is a graph's
        calls = module.graph.find_nodes(op="call_function", target=old)
        for call in calls:
            call.target = new
        if calls:
            module.recompile()
        return is_ours and bool(calls)
    plain = plain_class(type(module))
    may_drop = is_ours and _has_a_rate(module) and not is_parametrized(module)
    kind = class_with_our_dropout(plain) if may_drop else plain
    if type(module) is not kind:
        module.__class__ = kind
    return kind is not plain or (is_ours and bool(held))


def _has_a_rate(module: Any) -> bool:
    kind = plain_class(type(module))
    return any(module.dropout) if kind is pyg.MLP else kind is not nn.Dropout or module.p > 0


def plain_class(kind: type) -> Any:
    """The class that a module had before it got our dropout."""
    return vars(kind).get("_without_our_dropout", kind)


class _WithOurDropout:
    def __init_subclass__(cls) -> None:
        """Keeps the subclass out of any registry that the user's class has."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Names only the user's class, which cloudpickle too can find."""
        kind, plain = type(self), plain_class(type(self))
        reduced: Any = super().__reduce_ex__(protocol)
        if plain is kind:  # torch has given it a further subclass
            return reduced
        build, arguments, *rest = reduced
        build, *arguments = (plain if each is kind else each for each in (build, *arguments))
        return rebuilt, (build, tuple(arguments)), *rest

    def __prepare_scriptable__(self) -> nn.Module:
        twin = object.__new__(plain_class(type(self)))
        vars(twin).update(vars(self))
        return getattr(twin, "__prepare_scriptable__", lambda: twin)()


def rebuilt(build: Callable[..., nn.Module], arguments: tuple[object, ...]) -> nn.Module:
    """Stored pickles name this function."""
    module = build(*arguments)
    module.__class__ = class_with_our_dropout(plain_class(type(module)))
    return module


def class_with_our_dropout(kind: Any) -> Any:
    """A subclass of the same name, or `kind` itself if none of its methods reaches `F.dropout`."""
    for known in type.__subclasses__(kind):  # a cache would keep every class alive
        if plain_class(known) is kind:
            return known
    bases: list[type] = []
    for owner in kind.__mro__:
        methods = {}
        for name, method in _own_methods(kind, owner):
            used = {*method.__code__.co_names}
            if "super" in used and {"type", "__class__"} & used:
                return kind  # in a subclass, `super(type(self), self)` would never end
            if _names_for_dropout(method):
                methods[name] = _switch(owner, name)
        if methods:  # they stand just before their owner, so that `super()` finds them too
            bases += type(owner.__name__, (), methods), owner
    if not bases:
        return kind
    members = {name: getattr(kind, name) for name in ("__module__", "__qualname__", "__doc__")}
    bases = [type("Patches", (_WithOurDropout,), {}), *([] if kind in bases else [kind]), *bases]
    subclass = _metaclass(kind.__class__)(kind.__name__, tuple(bases), members)
    subclass._without_our_dropout = kind
    return subclass


@functools.cache
def _metaclass(base: Any) -> Any:
    """Lets `type(module)` stand for the user's class, in code that sets, compares or pickles it."""

    class StandIn(base):
        @property
        def forward(cls) -> Callable[..., Any]:
            """torch.fx's `trace` rewrites the arguments in this function's code: the user's."""
            is_fx = sys._getframe(1).f_code.co_name == "trace"
            return inspect.getattr_static(plain_class(cls) if is_fx else cls, "forward")

        def __setattr__(cls, name: str, value: object) -> None:
            plain = plain_class(cls)
            if inspect.getattr_static(cls, name, None) is inspect.getattr_static(plain, name, None):
                base.__setattr__(plain, name, value)
            else:  # it may wrap our switch, which calls the method of the user's class
                setattr(cls.__bases__[0], name, value)

        def __eq__(cls, other: object) -> bool:
            # Monte Carlo dropout is switched on by `type(m) == nn.Dropout`. In any class that uses
            # `super()`, torch.compile would lose its place among equal bases.
            return other is cls or other is plain_class(cls) is nn.Dropout

        def __hash__(cls) -> int:
            return object.__hash__(plain_class(cls))

    def reduced(kind: type) -> Any:
        plain = plain_class(kind)
        return kind.__qualname__ if plain is kind else (class_with_our_dropout, (plain,))

    copyreg.pickle(StandIn, reduced)
    return StandIn


def _own_methods(kind: type, owner: type) -> Iterator[tuple[str, FunctionType]]:
    """The methods of the base class `owner`, but for those that a layer's fast road replaces."""
    home, is_layer = owner.__module__, issubclass(kind, pyg.MessagePassing)
    is_pygs_layer = is_layer and home.partition(".")[0] == "torch_geometric"
    if (_is_library(home) or is_pygs_layer) and owner is not nn.Dropout:
        return
    for name, member in vars(owner).items():
        method = member.__func__ if isinstance(member, staticmethod) else member
        if inspect.isfunction(method) and name != "__init__" and not (is_layer and name in STEPS):
            yield name, method


def _switch(owner: type, name: str) -> Callable[..., Any]:
    """Stands for a method, and runs it with our dropout unless a compiler would have to read it."""
    is_compiled, rebound, original = is_under_compiler, _rebound, getattr(owner, name)
    ready = rebound(original)
    is_lasting = _names_for_dropout(original).isdisjoint(original.__code__.co_freevars)

    def method(*arguments: Any, **options: Any) -> Any:
        function = getattr(owner, name)
        if not is_compiled():  # it may have been patched or reloaded, or its cells assigned
            is_same = is_lasting and function is original and function.__code__ is ready.__code__
            is_same = is_same and function.__defaults__ is ready.__defaults__
            function = ready if is_same else rebound(function)
        return function(*arguments, **options)

    # torch.compile keeps its results by code object, and torch.fx patches a method's globals.
    own = FunctionType(method.__code__.replace(), original.__globals__, closure=method.__closure__)
    functools.update_wrapper(own, original)
    vars(own)["__signature__"] = inspect.signature(original)  # `getfullargspec` does not unwrap
    return staticmethod(own) if isinstance(vars(owner)[name], staticmethod) else own


def _rebound(function: Any) -> Any:
    """A copy of `function` in which `F.dropout` is ours, if it reaches that."""
    names = _names_for_dropout(function) if type(function) is FunctionType else None
    if not names:
        return function
    view = _GlobalsView(function.__globals__, names)
    code, cells = function.__code__, function.__closure__
    if cells:
        cells = tuple(
            CellType(_viewed(cell.cell_contents)) if name in names else cell
            for name, cell in zip(code.co_freevars, cells, strict=True)
        )
    copy = FunctionType(code, view, None, function.__defaults__, cells)
    copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, function.__dict__
    return copy


def _viewed(value: Any) -> Any:
    if isinstance(value, ModuleType):
        return _module_view(value)
    if _is_torchs_dropout(value):
        return functional_dropout
    return _rebound(value) if _is_helper(value) else value


class _GlobalsView(dict[str, Any]):
    """A function's globals as they are at each moment, with those in `names` viewed."""

    def __init__(self, real: dict[str, Any], names: set[str]) -> None:
        super().__init__({name: real[name] for name in _READ_DIRECTLY if name in real})
        self.real, self.names = real, names
        if "__import__" in names:
            imports = {"__import__": lambda *arguments: _module_view(__import__(*arguments))}
            self["__builtins__"] = vars(builtins) | imports

    def __missing__(self, name: str) -> Any:
        if name not in self.real and name in vars(builtins):  # faster than by a KeyError
            return vars(builtins)[name]
        return _viewed(self.real[name]) if name in self.names else self.real[name]


@functools.cache
def _module_view(module: ModuleType) -> object:
    class View:
        def __getattribute__(self, name: str) -> Any:
            value = getattr(module, name)
            if module is not F:
                return _viewed(value)
            return functional_dropout if _is_torchs_dropout(value) else value  # or a patch on it

        def __setattr__(self, name: str, value: object) -> None:
            setattr(module, name, value)

    return View()


def _is_torchs_dropout(value: Any) -> bool:
    is_function = type(value) is FunctionType
    return is_function and value.__name__ == "dropout" and value.__globals__ is vars(F)


def _is_compiled(value: Any) -> bool:
    return type(value) is FunctionType and hasattr(value, "get_compiler_config")


def _is_helper(value: Any) -> TypeGuard[FunctionType]:
    if type(value) is not FunctionType:
        return False
    return not _is_library(str(value.__globals__.get("__name__")))


def _is_library(module: str) -> bool:
    """Whether its functions stay as they are. The suite's models stand for a user's."""
    is_suite = module.startswith("gnn_impls.suite.")
    return module.partition(".")[0] in ("torch", "gnn_impls") and not is_suite


_FOUND: WeakKeyDictionary[FunctionType, dict[tuple[CodeType, int], set[str]]] = WeakKeyDictionary()


def _names_for_dropout(function: FunctionType, depth: int = _HELPER_DEPTH) -> set[str]:
    """The outer names through which `function` reaches `F.dropout`, itself or by a helper."""
    found, key = _FOUND.setdefault(function, {}), (function.__code__, depth)  # code is reloaded
    if key not in found:
        found[key] = _search(function, depth)
    return found[key]


def _search(function: FunctionType, depth: int) -> set[str]:
    steps = list(_instructions(function.__code__))
    used = {step.argval for step in steps if step.opcode in dis.hasname}
    is_eval = any(step.opname == "LOAD_GLOBAL" and step.argval == "eval" for step in steps)
    words = used | {step.opname for step in steps}
    if is_eval or _is_compiled(function) or words & _NEEDS_REAL_GLOBALS:
        return set()
    outer = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty cell
            outer[name] = cell.cell_contents
    names, root, value = set(), "", None
    for step in steps:
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            root, value = step.argval, outer.get(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
            value = vars(value).get(step.argval)
        elif step.opname != "EXTENDED_ARG":
            value = None
        if _is_compiled(value):  # it may be given a closure
            return set()
        if _is_torchs_dropout(value) or (
            depth and _is_helper(value) and _names_for_dropout(value, depth - 1)
        ):
            names.add(root)
        if step.opname == "IMPORT_NAME" and step.argval.startswith("torch") and "dropout" in used:
            names.add("__import__")
    return names - {step.argval for step in steps if step.opname == "STORE_DEREF"}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
