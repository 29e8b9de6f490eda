"""Follow a kernel's statements, and emit its loops and branches.

Python itself runs each assignment and expression, on stand-ins. So whatever is known when the
kernel is compiled is computed then: a comprehension, a call, an `if` on a constant, a `for` over
anything but a `range`. Only `if`, `while` and `for ... in range` can depend on a `Value`.

A variable that they change holds a number, a vector, or a list of those, and keeps its type. One
that is first set inside a `for` ends with it.
"""

import ast
import functools
import importlib
import inspect
import pkgutil
import textwrap
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

from gnn_impls.backends.fused_cpu.jit.code import effect, lines, new_name
from gnn_impls.backends.fused_cpu.jit.values import NUMBER, Value, alike, spread

_sources: dict[str, list[str]] = {}  # the lines of each module, as they were when it was imported


class KernelError(Exception):
    """A kernel does something that cannot be compiled."""


class Loop(NamedTuple):
    """An item of a `for` that stands for many: `item(i)` for each i of a range that counts up."""

    start: Any
    stop: Any
    step: Any = 1
    item: Callable[[Value], Any] = lambda count: count


def import_with_sources(package: str) -> None:
    """Import all modules of a package and keep their source, which may change on disk later."""
    for found in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        _sources[found.name] = inspect.findsource(importlib.import_module(found.name))[0]


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a kernel call a function that has loops or branches. Others need no mark."""
    return functools.wraps(function)(lambda *arguments: lower(function, *arguments))


def lower(function: Callable[..., Any], *arguments: Any) -> Any:
    """Emit the body of `function`, and give what its last statement returns."""
    *body, last = _parse(function.__module__, function.__code__).body
    frame = _Frame(function, inspect.signature(function).bind(*arguments).arguments)
    if not isinstance(last, ast.Return):
        return frame.run([*body, last])
    frame.run(body)
    return last.value and frame.located(last, lambda: frame.evaluate(last.value))


@functools.cache
def _parse(module: str, code: CodeType) -> Any:
    source = _sources.get(module) or inspect.findsource(code)[0]
    tree = ast.parse(textwrap.dedent("".join(inspect.getblock(source[code.co_firstlineno - 1 :]))))
    return ast.increment_lineno(tree, code.co_firstlineno - 1).body[0]


@functools.cache
def _compile(node: Any, path: str) -> CodeType:
    if isinstance(node, ast.expr):
        return compile(ast.Expression(node), path, "eval")
    if isinstance(node, ast.For):  # only its assignment
        node = ast.copy_location(ast.Assign([node.target], ast.Name("_item", ast.Load())), node)
    return compile(ast.fix_missing_locations(ast.Module([node], [])), path, "exec")


@functools.cache
def _assigned(node: ast.AST) -> set[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


@dataclass
class _Block:
    """A place that the code jumps to. Each way there brings its own values of the variables."""

    label: str = field(default_factory=new_name)
    arrivals: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    merged: dict[str, Any] = field(default_factory=dict)
    line: int = 0

    def write_merges(self) -> None:
        for name, merged in self.merged.items():
            ways = [_leaves(variables[name]) for _, variables in self.arrivals]
            for value, *given in zip(_leaves(merged), *ways, strict=True):
                if any(
                    isinstance(v, Value) and (v.kind, v.shape) != (value.kind, value.shape)
                    for v in given
                ):
                    raise TypeError(f"{name} changes its type or shape")
                sources = [spread(each, value.kind, value.shape).names for each in given]
                for register, result, *names in zip(
                    value.shape.registers, value.names, *sources, strict=True
                ):
                    pairs = zip(names, self.arrivals, strict=True)
                    choices = ", ".join(f"[{each}, {label}]" for each, (label, _) in pairs)
                    lines[self.line] += f"\n{result} = phi {register.of(value.kind)} {choices}"


def _leaves(value: Any) -> Iterator[Any]:
    for each in value if type(value) is tuple else [value]:
        yield from _leaves(each) if type(each) is tuple else [each]


def _fresh(*ways: Any) -> Any:
    if type(ways[0]) is tuple:
        return tuple(_fresh(*each) for each in zip(*ways, strict=True))
    like = next((way for way in ways if isinstance(way, Value)), None)
    like = alike(*ways)[0] if like is None else like
    return Value(like.kind, [new_name() for _ in like.names], like.shape)


class _Frame:
    """One call of a function."""

    def __init__(self, function: Any, arguments: dict[str, Any]) -> None:
        code, cells = function.__code__, function.__closure__ or ()
        enclosing = {
            name: cell.cell_contents for name, cell in zip(code.co_freevars, cells, strict=True)
        }
        self.path, self.names = code.co_filename, set(_assigned(_parse(function.__module__, code)))
        self.scope = function.__globals__ | enclosing
        self.set_variables({})
        self.scope |= arguments
        self.loops: list[tuple[_Block, _Block]] = []  # where `continue` and `break` lead
        self.is_reached = True

    def variables(self) -> dict[str, Any]:
        return {name: self.scope[name] for name in sorted(self.names) if name in self.scope}

    def set_variables(self, variables: dict[str, Any]) -> None:
        for name in self.names:
            self.scope.pop(name, None)
        self.scope |= variables

    def evaluate(self, node: Any) -> Any:
        return eval(_compile(node, self.path), self.scope)

    def located(self, node: ast.stmt, act: Callable[[], Any]) -> Any:
        try:
            return act()
        except KernelError:
            raise
        except Exception as error:
            text = ast.unparse(node).splitlines()[0]
            raise KernelError(f"{self.path}, line {node.lineno}, `{text}`: {error}") from error

    def run(self, statements: list[ast.stmt]) -> None:
        for node in statements:
            if self.is_reached:
                self.located(node, functools.partial(self.statement, node))

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign() | ast.AugAssign() | ast.Expr() | ast.Pass() | ast.Assert():
                self.evaluate(node)
                for name in _assigned(node):  # a loop would not notice a change inside a list
                    if type(self.scope.get(name)) is list:
                        self.scope[name] = tuple(self.scope[name])
            case ast.If():
                self.branch(node)
            case ast.While(orelse=[]):
                self.loop(node, end := _Block())
                self.jump(end)
                self.enter(end)
            case ast.For(orelse=[]):
                self.for_each(node)
            case ast.Continue() | ast.Break():
                self.jump(self.loops[-1][isinstance(node, ast.Break)])
            case _:
                raise SyntaxError("a kernel cannot have this statement here")

    def branch(self, node: ast.If) -> None:
        if not isinstance(test := self.evaluate(node.test), Value):
            return self.run(node.body if test else node.orelse)
        yes, no, end = _Block(), _Block(), _Block()
        self.fork(test, yes, no)
        for block, body in ((yes, node.body), (no, node.orelse)):
            self.enter(block)
            self.run(body)
            self.jump(end)
        return self.enter(end)

    def for_each(self, node: ast.For) -> None:
        match node.iter:
            case ast.Call(func=ast.Name(id="range"), args=arguments):
                limits = [self.evaluate(argument) for argument in arguments]
                items = [Loop(*limits) if limits[1:] else Loop(0, *limits)]
            case _:
                items = self.evaluate(node.iter)
        outer, end = self.variables().keys(), _Block()
        if taken := outer & _assigned(node.target):
            raise NameError(f"{min(taken)} is a variable already")
        for item in items:
            if isinstance(item, Loop):
                self.loop(node, end, item)
            elif self.is_reached:
                self.iteration(node, item, following := _Block(), end)
                self.enter(following)
            self.set_variables({k: v for k, v in self.variables().items() if k in outer})
        self.jump(end)
        self.enter(end)

    def loop(self, node: Any, end: _Block, counted: Loop | None = None) -> None:
        head, body, done, counter = _Block(), _Block(), _Block(), f"count {node.lineno}"
        if counted:
            self.names.add(counter)
            self.scope[counter] = counted.start
        self.jump(head)
        self.enter(head, {counter, *_assigned(node)})
        count = self.scope.get(counter)
        self.fork(count < counted.stop if counted else self.evaluate(node.test), body, done)
        self.enter(body)
        if counted:
            self.scope[counter] = count + counted.step
        self.iteration(node, counted and counted.item(count), head, end)
        head.write_merges()
        self.enter(done)

    def iteration(self, node: Any, item: Any, following: _Block, end: _Block) -> None:
        if isinstance(node, ast.For):
            self.scope["_item"] = item
            self.evaluate(node)
        self.loops.append((following, end))
        self.run(node.body)
        self.loops.pop()
        self.jump(following)

    def fork(self, test: Any, yes: _Block, no: _Block) -> None:
        if not isinstance(test, Value):
            return self.jump(yes if test else no)
        if test.shape is not NUMBER:
            raise TypeError("a vector cannot be tested: use `where` or `all_lanes`")
        holds = (test if test.kind == "i1" else test != 0).names[0]
        effect(f"br i1 {holds}, label {yes.label}, label {no.label}")
        yes.arrivals = no.arrivals = [("", self.variables())]
        return None

    def jump(self, block: _Block) -> None:
        if self.is_reached:
            label = new_name()  # a merge must name the block that it comes from
            effect(f"br label {label}\n{label[1:]}: br label {block.label}")
            block.arrivals.append((label, self.variables()))
        self.is_reached = False

    def enter(self, block: _Block, changing: Collection[str] = ()) -> None:
        """Go on at `block`. Jumps that are still to come may bring other values of `changing`."""
        self.is_reached = bool(block.arrivals)
        if not self.is_reached:
            return
        first, *others = (variables for _, variables in block.arrivals)
        kept = {name: first[name] for name in first if all(name in other for other in others)}
        for name, value in kept.items():
            if name in changing or any(other[name] is not value for other in others):
                block.merged[name] = _fresh(value, *(other[name] for other in others))
        self.set_variables(kept | block.merged)
        effect(f"{block.label[1:]}:")
        block.line = len(lines) - 1
        if not changing:
            block.write_merges()
