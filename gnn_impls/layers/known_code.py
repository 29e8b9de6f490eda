"""Whether PyG's code is still what a fast road was written to match.

A user may have patched it, and a later PyG may have changed it. `known_code.json` has a
fingerprint of each function in each release that was tested, and `scripts/know_pyg.py` adds to it.
"""

import ast
import functools
import hashlib
import inspect
import json
import sys
import textwrap
from operator import attrgetter
from pathlib import Path
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from torch import nn
from torch_geometric.nn import Linear, MessagePassing, aggr
from torch_geometric.nn.conv import gcn_conv
from torch_geometric.utils import _softmax

KNOWN = Path(__file__).with_suffix(".json")
STEPS = ("message", "aggregate", "message_and_aggregate", "update", "edge_update")
DRIVERS = ("propagate", "edge_updater")  # PyG generates these for each class
_GATHERING = ("_collect", "_lift", "_index_select")
METHODS = (*STEPS, *DRIVERS, *_GATHERING)
_HELPERS = (
    "gcn_norm",
    "spmm",
    "softmax",
    "add_self_loops",
    "remove_self_loops",
    "masked_edge_index",
)
# What a helper calls in turn, by the names in its own module.
_WITHIN = {
    "gcn_norm": (
        "gcn_conv",
        (
            *("add_remaining_self_loops", "add_self_loops_fn", "maybe_num_nodes", "scatter"),
            *("set_sparse_value", "to_edge_index"),
        ),
    ),
    "softmax": ("_softmax", ("scatter",)),
}
_SHARED = {
    "aggr_base": (aggr.base, ("scatter",)),
    "MessagePassing": (MessagePassing, ("aggregate", *DRIVERS, *_GATHERING)),
    "Aggregation": (aggr.Aggregation, ("__call__", "reduce")),
    "SumAggregation": (aggr.SumAggregation, ("forward",)),
    "MeanAggregation": (aggr.MeanAggregation, ("forward",)),
    "MaxAggregation": (aggr.MaxAggregation, ("forward",)),
    "MinAggregation": (aggr.MinAggregation, ("forward",)),
    "Linear": (Linear, ("forward",)),
    "torch_Linear": (nn.Linear, ("forward",)),
}


class Watch:
    """The code that the class `kind` would run as the subclass of PyG's `parent` that it is.

    Only the `steps` named must be PyG's, and `aggregate` always. Others are run or recorded.
    """

    def __init__(self, kind: type, parent: type, steps: tuple[str, ...]) -> None:
        self._kind, self._parent, self._steps = kind, parent, steps
        self._owners = SimpleNamespace(
            kind=kind,
            parent=parent,
            gcn_conv=gcn_conv,
            _softmax=_softmax,
            module=sys.modules[parent.__module__] if steps else None,
            **{label: owner for label, (owner, _) in _SHARED.items()},
        )
        self._paths = self._find_paths()
        own = [f"kind.{name}" for name in METHODS] + [f"parent.{name}" for name in DRIVERS]
        self._read = attrgetter(*self._paths.values(), *own)
        self._passed: tuple[object, ...] = ()

    def stranger(self) -> str | None:
        """What is not as we know it, in words that complete "..., since". Quick if nothing is."""
        found = self._read(self._owners)
        if found == self._passed:
            return None
        known = _known()
        for label, mark in self.fingerprints().items():
            if mark not in known.get(label, ()):
                return f"{label} is patched, or comes from a release that gnn-impls does not know"
        for name in METHODS:
            if name in DRIVERS and not is_pygs_driver(getattr(self._parent, name)):
                return f"{self._parent.__name__}.{name} is patched"
            if name in STEPS and name not in (*self._steps, "aggregate"):
                continue
            method = getattr(self._kind, name)
            original = getattr(self._parent if name in self._steps else MessagePassing, name)
            if method is not original and not (is_known_driver if name in DRIVERS else _is_ours)(
                method
            ):
                return f"the layer has its own {name} method"
        self._passed = found
        return None

    def fingerprints(self) -> dict[str, str]:
        functions = {label: attrgetter(path)(self._owners) for label, path in self._paths.items()}
        return {label: _fingerprint(getattr(f, "__code__", None)) for label, f in functions.items()}

    def _find_paths(self) -> dict[str, str]:
        """Where each function stands, by its label. That includes those that the steps call."""
        paths = {}
        for name in self._steps:
            paths[f"{self._parent.__name__}.{name}"] = f"parent.{name}"
        for name in _HELPERS:
            if hasattr(self._owners.module, name):
                paths[name] = f"module.{name}"
                home, called = _WITHIN.get(name, ("", ()))
                paths |= {f"{home}.{each}": f"{home}.{each}" for each in called}
        for label, (_, names) in _SHARED.items():
            paths |= {f"{label}.{name}": f"{label}.{name}" for name in names}
        return paths


def is_pygs_driver(method: object) -> bool:
    """Whether this `propagate` or `edge_updater` is PyG's own, written or generated."""
    function = getattr(method, "__func__", method)
    if not isinstance(function, FunctionType):
        return False
    module = function.__globals__.get("__name__", "")  # which `functools.wraps` cannot disguise
    is_generated = "CollectArgs" in function.__globals__
    return module == MessagePassing.__module__ or (
        is_generated and module.endswith(("_propagate", "_edge_updater"))
    )


def is_known_driver(method: object) -> bool:
    return is_pygs_driver(method) or _is_ours(method)


def is_known(label: str, function: object) -> bool:
    """Whether this is PyG's function of that label, as in a release that was tested."""
    return _fingerprint(getattr(function, "__code__", None)) in _known().get(label, ())


def with_globals(function: Any, **names: object) -> FunctionType:
    """A copy of `function` in which these global names mean something else."""
    scope = function.__globals__ | names
    copy = FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _is_ours(method: object) -> bool:
    return getattr(method, "takes_a_road", False) is True


@functools.cache
def _known() -> dict[str, list[str]]:
    return json.loads(KNOWN.read_text())


@functools.cache
def _fingerprint(code: CodeType | None) -> str:
    """Of the source without its docstring, so it is the same on every version of Python."""
    try:
        text = textwrap.dedent(inspect.getsource(code))  # type: ignore[arg-type]
        function = ast.parse(text).body[0]
    except (OSError, TypeError, SyntaxError):
        return ""
    lines = text.splitlines()
    if isinstance(function, ast.FunctionDef) and ast.get_docstring(function):
        del lines[function.body[0].lineno - 1 : function.body[0].end_lineno]
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]
