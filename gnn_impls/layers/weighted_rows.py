"""Know a message for a source's row times a weight, once for all of its calls.

That is sound only for a function that reads nothing but its arguments. Such a layer is then served
without a recording on each call, and so under `torch.compile` and in export too.
"""

import functools
from types import FunctionType
from typing import Any

import torch

from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.recording.lowering import as_weighted_row
from gnn_impls.layers.recording.sandbox import Sandbox
from gnn_impls.layers.recording.stand_in import StandIn, term_of
from gnn_impls.layers.recording.terms import Term

_RESHAPING = {"view", "reshape", "unsqueeze"}
_EDGES, _WIDTH = 10_007, 10_009  # no message names these sizes


@torch.compiler.assume_constant_result
def weighted_row(message: Any, axes: tuple[tuple[str, int], ...]) -> tuple[str, str | None] | None:
    """The names of the arguments that hold the sources' rows and the weights.

    `axes` has each argument of `message`, with its number of axes, or -1 if it is None.
    """
    return _weighted_row(message, message.__code__, axes) if type(message) is FunctionType else None


@functools.lru_cache(maxsize=1024)
def _weighted_row(message: Any, code: Any, axes: Any) -> tuple[str, str | None] | None:
    gathered = [name for name, _ in axes if name.endswith(("_i", "_j"))]
    if len(gathered) != 1 or not gathered[0].endswith("_j") or not _reads_only_arguments(code):
        return None
    sandbox = Sandbox(_EDGES, torch.device("cpu"))
    given = {
        name: Term("whole", (name,), (_EDGES, 1)[:count], torch.float32)
        for name, count in axes
        if count >= 0
    }
    given[gathered[0]] = rows = Term("source", (), (_EDGES, _WIDTH), torch.float32, True)
    arguments: dict[str, Any] = dict.fromkeys(name for name, _ in axes)
    for name, term in given.items():
        # As if shared, since a product in place keeps the rows' dtype, which only a call knows.
        arguments[name] = StandIn(term, _EDGES, torch.device("cpu"), is_shared=True)
    try:
        result = term_of(sandbox.run(message, None, arguments))
    except Detour:
        return None
    if result is rows:
        return gathered[0][:-2], None
    # The rows must be used as they are, since the real ones may have a batch axis.
    if rows not in result.inputs or result.op != "mul" or not (found := as_weighted_row(result)):
        return None
    weight: Any = found[1]
    while weight.op == "view":
        weight = weight.inputs[0]
    return (gathered[0][:-2], weight.inputs[0]) if weight.op == "whole" else None


def _reads_only_arguments(code: Any) -> bool:
    """No global, attribute or closure, and not `self` either, which is None in the recording."""
    has_inner_code = any(isinstance(each, type(code)) for each in code.co_consts)
    return _RESHAPING.issuperset(code.co_names) and not (code.co_freevars or has_inner_code)
