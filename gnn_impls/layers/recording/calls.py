"""Hand a call of `propagate` to `message` as PyG would, with stand-ins for the gathered rows.

Trials do the same with made-up arguments, to learn what holds for every call of a layer.
"""

import dis
import functools
import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.recording.sandbox import Sandbox, is_plain_tensor
from gnn_impls.layers.recording.stand_in import Unreadable
from gnn_impls.layers.recording.terms import Misfit, Term, as_weighted_row, unviewed

_ENDS = {"_j": "source", "_i": "target"}
_SPECIAL = frozenset(MessagePassing.special_args)
_TRIAL_EDGES = 2**20 * 3**4 * 5**2 * 7  # so that most shapes divide a tensor
Axes = tuple[tuple[str, int], ...]  # how many each argument of a message has, or zero for None


def arguments_of(
    layer: MessagePassing, given: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What `message` takes, with the nodes' tensors for their rows, and what `update` takes."""
    origins, for_update, refusal = _parameters(type(layer).message, type(layer).update)
    if refusal:
        raise Detour(refusal)
    for_message = {}
    for name, origin in origins:
        if name not in _SPECIAL and origin not in given:
            raise Detour(f"propagate was not given {origin}")
        for_message[name] = Unreadable(name) if name in _SPECIAL else given[origin]
    for name in for_update:
        if name not in given:
            raise Detour(f"propagate was not given {name}")
    return for_message, {name: given[name] for name in for_update}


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


def record(
    layer: MessagePassing, arguments: dict[str, Any], edges: int, device: torch.device
) -> Term:
    """What the layer's message computes in this call."""
    given = dict(arguments)
    for name, value in arguments.items():
        if name not in _SPECIAL and (end := _ENDS.get(name[-2:])):
            given[name] = nodes = value[end == "target"] if type(value) in (tuple, list) else value
            if nodes is not None:
                if not is_plain_tensor(nodes, device):
                    raise Detour(f"{name[:-2]} holds something other than a plain tensor")
                given[name] = Term(end, (nodes,), (edges, *nodes.shape[1:]), nodes.dtype, True)
    message = Sandbox(edges, device).record(type(layer).message, layer, given)
    if layer.node_dim not in (0, -len(message.shape)):
        raise Detour("its node_dim is not the first axis of its message")
    if not message.dtype.is_floating_point or not message.width:
        raise Detour("its message is not a row of real numbers")
    return message


def obstacle(layer: MessagePassing) -> str | None:
    """Why every call of this layer would run PyG's code, as far as trials show."""
    refusal = _parameters(type(layer).message, type(layer).update)[2]
    outcomes = [refusal] if refusal else list(_trials(layer))
    reasons = [each for each in outcomes if isinstance(each, str)]
    return reasons[0] if reasons and len(reasons) == len(outcomes) else None


def is_costly(layer: MessagePassing) -> bool:
    """Whether the message always takes several operations besides sums, as far as trials show."""
    counts = (len(each.costly_terms()) for each in _trials(layer) if isinstance(each, Term))
    return min(counts, default=0) > 1


def _trials(layer: MessagePassing) -> Iterator[Term | str]:
    """The message, or the reason for refusing it, for each set of made-up arguments that fits."""
    origins = _parameters(type(layer).message, type(layer).update)[0]
    weights = [each for each in layer.parameters() if not nn.parameter.is_lazy(each)]
    sandbox = Sandbox(_TRIAL_EDGES, next(layer.parameters(), Tensor()).device, is_trial=True)
    for width in sorted({8, *(size for each in weights for size in each.shape)} - {0}):
        # An argument that is not gathered may be features, weights, a number or left out.
        for other in ((_TRIAL_EDGES, width), (_TRIAL_EDGES,), 1.0, None):
            given = {name: _made_up(name, width, other) for name, _ in origins}
            try:
                yield sandbox.record(type(layer).message, layer, given)
            except Detour as detour:
                # What stops a call that leaves out a tensor says nothing of one that passes it.
                if type(detour) is not Misfit and type(other) is tuple:
                    yield str(detour)


def weighted_rows(
    layer: MessagePassing, arguments: dict[str, Any]
) -> tuple[Any, Tensor | None] | None:
    """`x` and `weight`, if this call's message is known to be `weight * x_j` or `x_j`."""
    axes = []
    for name, value in arguments.items():
        if value is None or name.endswith("_j"):
            axes.append((name, 0))
        elif isinstance(value, Tensor) and (value.dim() == 1 or value.shape[1:] == (1,)):
            axes.append((name, value.dim()))
        else:
            return None
    if not (names := _weighted_row(type(layer).message, tuple(axes))):
        return None
    x, weight = arguments[names[0]], names[1] and arguments[names[1]]
    rows = x[0] if isinstance(x, tuple | list) else x
    if not isinstance(rows, Tensor) or rows.dim() < 2 or layer.node_dim not in (-2, rows.dim() - 2):
        return None
    is_whole = layer._decomposed_layers == 1 or type(layer).update is MessagePassing.update
    return (x, weight) if is_whole else None


def names_of_rows_and_weight(kind: type[MessagePassing]) -> tuple[str, str | None]:
    """The argument of `propagate` that the message gathers, and the one that weights it.

    The second is "" for a message that is just `x_j`, and None for any but `weight * x_j`.
    """
    origins = _parameters(kind.message, kind.update)[0]
    rows = next((origin for name, origin in origins if name.endswith("_j")), "")
    for count in (1, 2, 0):
        if names := _weighted_row(kind.message, tuple((name, count) for name, _ in origins)):
            return rows, names[1] or ""
    return rows, None


@torch.compiler.assume_constant_result
def _weighted_row(message: object, axes: Axes) -> tuple[str, str | None] | None:
    """The names of the rows and the weight, as a trial shows them."""
    return _try_weights(message, message.__code__, axes) if type(message) is FunctionType else None


@functools.lru_cache(maxsize=1024)
def _try_weights(message: object, code: CodeType, axes: Axes) -> tuple[str, str | None] | None:
    # One trial holds for all calls only if the function reads nothing but its arguments.
    has_inner_code = CodeType in map(type, code.co_consts)
    if {*code.co_names} - {"view", "reshape", "unsqueeze"} or code.co_freevars or has_inner_code:
        return None
    if any(each.argrepr == "*=" for each in dis.get_instructions(code)):
        return None  # that keeps the dtype of the rows, which only a call knows
    gathered = [name for name, _ in axes if name[-2:] in _ENDS]
    if len(gathered) != 1 or not gathered[0].endswith("_j"):
        return None
    given = {
        name: _made_up(name, 10_009, (_TRIAL_EDGES, 1)[:count] or None) for name, count in axes
    }
    rows = given[gathered[0]]
    try:
        result = Sandbox(_TRIAL_EDGES, torch.device("cpu"), True).record(message, None, given)
    except Detour:
        return None
    if result is rows:
        return gathered[0], None
    # The rows must be used as they are, since the real ones may have a batch axis.
    if result.op != "mul" or rows not in result.inputs or not (found := as_weighted_row(result)):
        return None
    weight = found[1] and unviewed(found[1])
    names = [name for name, value in given.items() if value is weight]
    return (gathered[0], names[0]) if names else None


def _made_up(name: str, width: int, other: tuple[int, ...] | float | None) -> object:
    """A trial's argument. If it is not gathered, it is `other`, or a tensor of that shape."""
    if name in _SPECIAL:
        return Unreadable(name)
    if end := _ENDS.get(name[-2:]):
        return Term(end, (), (_TRIAL_EDGES, width), torch.float32, is_gathered=True)
    return Term("whole", (Tensor(),), other, torch.float32) if type(other) is tuple else other


Parameters = tuple[tuple[tuple[str, str], ...], tuple[str, ...], str | None]


@torch.compiler.assume_constant_result
def _parameters(message: Callable[..., Tensor], update: Callable[..., Tensor]) -> Parameters:
    """Each parameter of `message` with the argument that it comes from, and those of `update`.

    The third part says why they rule out every call, if they do.
    """
    return _read_parameters(message, update)


@functools.lru_cache(maxsize=1024)
def _read_parameters(message: Callable[..., Tensor], update: Callable[..., Tensor]) -> Parameters:
    names, for_update = ([*inspect.signature(each).parameters][1:] for each in (message, update))
    # A message might only ask whether these two are None, which a stand-in cannot notice.
    refusals = [f"its message takes {name}" for name in names if name in ("ptr", "adj_t")]
    of_edges = [name for name in for_update[1:] if name in _SPECIAL or name[-2:] in _ENDS]
    refusals += [f"its update takes {name}" for name in of_edges]
    origins = tuple((name, name[:-2] if name[-2:] in _ENDS else name) for name in names)
    return origins, tuple(for_update[1:]), next(iter(refusals), None)
