"""Hand a call of `propagate` to `message` as PyG would, with stand-ins for the gathered rows."""

import functools
import inspect
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.recording.sandbox import Sandbox
from gnn_impls.layers.recording.stand_in import Unreadable, term_of
from gnn_impls.layers.recording.terms import MIXES_EDGES, Misfit, Term, check_not_joined

_ENDS = {"_j": "source", "_i": "target"}
_SPECIAL = frozenset(MessagePassing.special_args)
_TRIAL_EDGES = 2**20 * 3**4 * 5**2 * 7  # so that most shapes divide a tensor


def arguments_of(layer: Any, given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What `message` takes, with the nodes' tensors for their rows, and what `update` takes."""
    kind, for_message, for_update = type(layer), {}, {}
    for name, origin in _parameters(kind.message, 1):
        if name in ("ptr", "adj_t"):  # it might only ask whether they are None
            raise Detour(f"its message takes {name}")
        if name in _SPECIAL:
            for_message[name] = Unreadable(name)
        elif origin in given:
            for_message[name] = given[origin]
        else:
            raise Detour(f"propagate was not given {origin}")
    for name, origin in _parameters(kind.update, 2):
        if name != origin or name in _SPECIAL or name not in given:
            raise Detour(f"its update takes {name}")
        for_update[name] = given[name]
    return for_message, for_update


def ends_of(arguments: dict[str, Any], node_dim: int) -> tuple[Tensor, Tensor | None]:
    """A matrix with a row for each source, and one for each target if the call has any."""
    found: list[Any] = [None, None]
    for name, value in arguments.items():
        if name[-2:] not in _ENDS or name in _SPECIAL:
            continue
        alone = (value, None) if name.endswith("_j") else (None, value)
        pair = value if isinstance(value, tuple | list) else alone
        if len(pair) != 2:
            raise Detour(f"{name[:-2]} is neither a tensor nor a pair")
        for end, nodes in enumerate(pair):
            if nodes is None:
                continue
            if not isinstance(nodes, Tensor) or nodes.layout != torch.strided or not nodes.dim():
                raise Detour(f"{name[:-2]} holds something other than a plain tensor")
            if node_dim not in (0, -nodes.dim()):
                raise Detour(f"the nodes are not the first axis of {name[:-2]}")
            if found[end] is None:
                found[end] = nodes if nodes.dim() == 2 else nodes.unsqueeze(-1).flatten(1)
            if nodes.shape[0] != found[end].shape[0]:
                raise Detour("the tensors of the nodes differ in their number of rows")
    if found[0] is None:
        raise Detour("its message takes nothing from the sources")
    return found[0], found[1]


def record(layer: Any, arguments: dict[str, Any], edges: int, device: torch.device) -> Term:
    sandbox, admitted = Sandbox(edges, device), {}
    for name, value in arguments.items():
        end = _ENDS.get(name[-2:])
        if name in _SPECIAL:
            admitted[name] = value
        elif end is None:
            admitted[name] = sandbox.admit(value)
        else:
            nodes = value[end == "target"] if isinstance(value, tuple | list) else value
            admitted[name] = None if nodes is None else sandbox.gathered(nodes, end)
    message = _recorded(sandbox, layer, admitted)
    if layer.node_dim not in (0, -len(message.shape)):
        raise Detour(MIXES_EDGES)
    if not message.dtype.is_floating_point or not message.width:
        raise Detour("its message is not a row of real numbers")
    return message


def obstacle(layer: Any) -> str | None:
    """Why no call of this layer would be served, as far as trials with made-up arguments show."""
    reasons, device = [], next(layer.parameters(), Tensor()).device
    for shape in [None, (_TRIAL_EDGES,), (_TRIAL_EDGES, 8), ()]:  # of what is not gathered
        sandbox, admitted = Sandbox(_TRIAL_EDGES, device), dict[str, Any]()
        for name, _ in _parameters(type(layer).message, 1):
            if name in _SPECIAL:
                admitted[name] = Unreadable(name)
            elif end := _ENDS.get(name[-2:]):
                rows = Term(end, (), (_TRIAL_EDGES, 8), torch.float32, is_gathered=True)
                admitted[name] = sandbox.holding(rows)
            elif shape:
                admitted[name] = sandbox.holding(Term("whole", (Tensor(),), shape, torch.float32))
            else:
                admitted[name] = None if shape is None else 1.0
        try:
            _recorded(sandbox, layer, admitted)
            return None
        except Misfit:
            continue
        except Detour as detour:
            reasons.append(str(detour))
    return reasons[0] if reasons else None


def _recorded(sandbox: Sandbox, layer: Any, admitted: dict[str, Any]) -> Term:
    message = term_of(sandbox.run(type(layer).message, layer, admitted))
    check_not_joined(message)
    if not message.is_gathered:
        raise Detour("its message takes nothing from the nodes")
    return message


@torch.compiler.assume_constant_result
def _parameters(method: Any, skipped: int) -> tuple[tuple[str, str], ...]:
    """Each parameter's name, and that of the argument of `propagate` that it comes from."""
    return _read_parameters(method, skipped)


@functools.lru_cache(maxsize=1024)
def _read_parameters(method: Any, skipped: int) -> tuple[tuple[str, str], ...]:
    names = [*inspect.signature(method).parameters][skipped:]
    return tuple((name, name[:-2] if name[-2:] in _ENDS else name) for name in names)
