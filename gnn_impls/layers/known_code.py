"""Whether PyG's code still computes what a fast road was written to match.

A user's patch shows in where a function was defined. A release of PyG that computes something else
shows when both roads run on one small, awkward graph, which happens once for each kind of layer.
"""

import functools
import inspect
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
import torch.nn.functional as F
import torch_geometric
from torch import Tensor, nn
from torch_geometric.nn import Linear, MessagePassing, aggr
from torch_geometric.nn.conv import gcn_conv
from torch_geometric.utils import _softmax, spmm

from gnn_impls.compat.torch import may_have_hooks
from gnn_impls.layers.inputs import Detour

STEPS = ("message", "aggregate", "message_and_aggregate", "update", "edge_update")
DRIVERS = ("propagate", "edge_updater")  # PyG generates these for each class
_GATHERING = ("_collect", "_lift", "_index_select")
METHODS = (*STEPS, *DRIVERS, *_GATHERING)

Places = dict[object, tuple[str, ...]]  # names in classes and modules
_SHARED: Places = {
    F: ("linear",),
    aggr.base: ("scatter",),
    MessagePassing: ("aggregate", *DRIVERS, *_GATHERING),
    aggr.Aggregation: ("__call__", "reduce"),
    **dict.fromkeys((aggr.SumAggregation, aggr.MeanAggregation), ("forward",)),
    **dict.fromkeys((aggr.MaxAggregation, aggr.MinAggregation, Linear, nn.Linear), ("forward",)),
}
_LOOPS = ("add_remaining_self_loops", "add_self_loops_fn", "maybe_num_nodes")
# What a layer's module may call, with what each of those calls in turn.
_HELPERS: dict[str, Places] = {
    "gcn_norm": {gcn_conv: (*_LOOPS, "scatter", "set_sparse_value", "to_edge_index")},
    "softmax": {_softmax: ("scatter",), F: ("leaky_relu", "dropout")},
    **{name: {} for name in ("spmm", "add_self_loops", "remove_self_loops", "masked_edge_index")},
}
_NODES = 7
_COMPARING = threading.Lock()  # two comparisons at once would leave all warnings ignored
_GAT_OPTIONS = {"heads": 2, "concat": False, "add_self_loops": False, "residual": True}
# The options with which each hand-written layer is compared, beside its defaults.
_TRIED_WITH: dict[str, list[dict[str, object]]] = {
    "GCNConv": [{"improved": True}, {"add_self_loops": False}, {"normalize": False}],
    "GATConv": [_GAT_OPTIONS | {"in_channels": (4, 4)}, {"heads": 2, "edge_dim": 2}],
    "GATv2Conv": [{"heads": 2}, _GAT_OPTIONS | {"share_weights": True}],
    "TransformerConv": [
        {"heads": 2, "concat": False, "beta": True, "edge_dim": 2},
        {"heads": 2, "root_weight": False},
    ],
    "SAGEConv": [
        {"aggr": "sum", "normalize": True, "project": True, "root_weight": False},
        {"aggr": "max"},
        {"aggr": "min"},
    ],
    "GINConv": [{"aggr": name} for name in ("mean", "max", "min")],
    "RGCNConv": [{"num_bases": 3, "aggr": "sum"}, {"num_blocks": 2}],
}


class Watch:
    """The code that the class `kind` would run as the subclass of PyG's `parent` that it is.

    Only the `steps` named must be PyG's, and `aggregate` always. Others are run or recorded.
    """

    def __init__(self, kind: type, parent: type, steps: tuple[str, ...]) -> None:
        self._kind, self._parent, self._steps = kind, parent, steps
        module = sys.modules[parent.__module__] if steps else None
        helpers = tuple(name for name in _HELPERS if hasattr(module, name))
        tables: list[Places] = [{parent: steps, module: helpers}, _SHARED]
        tables += [_HELPERS[name] for name in helpers]
        self._pygs = [
            (owner, name)
            for places in tables
            for owner, names in places.items()
            for name in names
            if hasattr(owner, name)
        ]
        own = [(kind, name) for name in METHODS] + [(parent, name) for name in DRIVERS]
        self._owners, self._names = zip(*self._pygs, *own, strict=True)
        self._decided: tuple[list[object], str | None] = [], None

    def obstacle(self) -> str | None:
        """What is not as we know it, in words that complete "..., since".

        It is decided once, and again whenever one of the functions is another.
        """
        functions = [*map(getattr, self._owners, self._names)]
        if functions != self._decided[0]:
            self._decided = functions, self._patch() or self._other_numbers()
        return self._decided[1]

    def _other_numbers(self) -> str | None:
        # Of a hand-written layer, our own class is compared, and not a user's subclass.
        heirs: list[Any] = [each for each in self._kind.__mro__ if issubclass(each, self._parent)]
        if _agrees(heirs[-2] if "aggregate" in self._steps else None):
            return None
        _warn_once()
        return (
            f"PyG {torch_geometric.__version__} computes it in a way that gnn-impls does not know"
        )

    def _patch(self) -> str | None:
        for owner, name in self._pygs:
            function = getattr(owner, name)
            homes = [each.__name__ for each in getattr(owner, "__mro__", ())]
            if not is_known(name, function) or (
                homes and function.__qualname__.partition(".")[0] not in homes
            ):
                return f"{getattr(owner, '__name__', owner)}.{name} is patched"
        for name in METHODS:
            if name in DRIVERS and not is_pygs_driver(getattr(self._parent, name)):
                return f"{self._parent.__name__}.{name} is patched"
            if name in STEPS and name not in (*self._steps, "aggregate"):
                continue
            method = getattr(self._kind, name)
            original = getattr(self._parent if name in self._steps else MessagePassing, name)
            is_allowed = is_known_driver if name in DRIVERS else _is_ours
            if method is not original and not is_allowed(method):
                return f"the layer has its own {name} method"
        return None


def is_known(name: str, function: object) -> bool:
    """Whether PyG or torch defined this function, under this name."""
    if isinstance(function, BuiltinFunctionType):
        return function.__name__ == name
    return (
        isinstance(function, FunctionType)
        and _home(function).startswith(("torch_geometric.", nn.Linear.__module__, F.__name__))
        and function.__name__ == name.removesuffix("_fn")
    )


def is_pygs_driver(method: object) -> bool:
    """Whether this `propagate` or `edge_updater` is PyG's own, written or generated."""
    function = getattr(method, "__func__", method)
    if not isinstance(function, FunctionType):
        return False
    module, is_generated = _home(function), "CollectArgs" in function.__globals__
    return module == MessagePassing.__module__ or (
        is_generated and module.endswith(("_propagate", "_edge_updater"))
    )


def is_known_driver(method: object) -> bool:
    return is_pygs_driver(method) or _is_ours(method)


def with_globals(function: Any, **names: object) -> FunctionType:
    """A copy of `function` in which these global names mean something else."""
    scope = function.__globals__ | names
    copy = FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _home(function: FunctionType) -> str:
    """The module that defined it, which `functools.wraps` cannot disguise."""
    return function.__globals__.get("__name__", "")


def _is_ours(method: object) -> bool:
    return getattr(method, "takes_a_road", False) is True


@functools.cache
def _warn_once() -> None:
    warnings.warn(
        f"some layers of PyG {torch_geometric.__version__} compute other numbers than gnn-impls "
        "expects, so they run PyG's own code and are no faster. Try a newer gnn-impls",
        stacklevel=1,
    )


@functools.cache
def _agrees(by_hand: type | None) -> bool:
    """Compare both roads for a hand-written layer, or else for plain message passing."""

    agreed = threading.Event()

    def compare() -> None:
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            given = _awkward_input()
            for ours, theirs in _layer_roads(by_hand, given) if by_hand else _plain_roads(given):
                with suppress(Detour):
                    results = [_with_gradient(road, given["x"]) for road in (ours, theirs)]
                    torch.testing.assert_close(*results, rtol=1e-6, atol=1e-6)
            agreed.set()

    # A new thread is outside the caller's autocast, checkpoint, default device and other modes.
    # A pool would refuse to work once the main thread has ended.
    with _COMPARING:
        (thread := threading.Thread(target=compare)).start()
        thread.join()
    return agreed.is_set()


Roads = Iterator[tuple[Callable[[], Tensor], Callable[[], Tensor]]]  # ours and PyG's


def _awkward_input() -> dict[str, Tensor]:
    """With a repeated edge, a repeated loop, a hub, a node without edges in, and one with none."""
    index = torch.tensor([[0, 0, 1, 1, 2, 3, 4, 5, 3, 2], [1, 1, 1, 1, 1, 0, 3, 3, 4, 0]])
    draws = torch.Generator().manual_seed(0)  # other threads may be using torch's own
    x = torch.randn(_NODES, 4, generator=draws).double().requires_grad_()
    weight = torch.rand(10, generator=draws).double() + 0.5
    return {
        "x": x,
        "edge_index": index,
        "adj_t": torch.sparse_coo_tensor(index.flip(0), weight, (_NODES, _NODES)).to_sparse_csr(),
        "edge_weight": weight,
        "edge_attr": torch.randn(10, 2, generator=draws).double(),
        "edge_type": torch.arange(10) % 2,
    }


def _layer_roads(kind: Any, given: dict[str, Tensor]) -> Roads:
    parent, x = kind._pyg_class, given["x"]
    for name in ("__init__", "forward"):  # a new option might change the numbers
        ours, theirs = (inspect.signature(getattr(each, name)) for each in (kind, parent))
        if not theirs.parameters.keys() <= ours.parameters.keys():
            raise TypeError(f"PyG's {name} has a new parameter")
    names = [*ours.parameters][3:]
    draws, takes = torch.Generator().manual_seed(1), inspect.signature(parent).parameters
    for options in [{}, *_TRIED_WITH[parent.__name__]]:
        with torch.device("meta"):  # where initial weights draw no random numbers
            sizes = {"in_channels": 4, "out_channels": 6, "num_relations": 2, "nn": nn.Linear(4, 6)}
            sizes = {name: sizes[name] for name in takes if name in sizes}
            layer = _without_generated_code(parent)(**sizes | options)
        for tensor in layer.to_empty(device="cpu").double().eval().state_dict().values():
            tensor.normal_(generator=draws)
        twin = object.__new__(kind)
        vars(twin).update(vars(layer), _backend="edge_list")
        needed = [given.get(name) for name in names]
        if "edge_attr" in names and "edge_dim" not in options:
            needed[names.index("edge_attr")] = None
        calls = [(x, given["edge_index"], *needed)]
        if "edge_type" not in names and "edge_dim" not in options:
            bare = [None] * len(names)
            other = (
                (x, given["edge_index"]) if "edge_weight" in names else ((x, x[:5]), calls[0][1])
            )
            calls += [(*other, *bare), (x, given["adj_t"], *bare)]
        for call in calls:
            yield functools.partial(twin._on_backend, *call), functools.partial(layer, *call)


def _plain_roads(given: dict[str, Tensor]) -> Roads:
    x, index, matrix = given["x"], given["edge_index"], given["adj_t"]

    def reduced(how: str) -> Tensor:
        rows, targets = x[index[0]], index[1, :, None].expand(-1, x.shape[1])
        return torch.zeros_like(x).scatter_reduce(0, targets, rows, how, include_self=False)

    for name, how in {"sum": "sum", "mean": "mean", "max": "amax", "min": "amin"}.items():
        layer = _without_generated_code(MessagePassing)(name)
        yield functools.partial(reduced, how), functools.partial(layer.propagate, index, x=x)
    yield lambda: matrix.to_dense() @ x, lambda: spmm(matrix, x, "sum")


def _without_generated_code(parent: type) -> type:
    """Generating takes long, and would change what the user's later subclasses inherit."""
    members = {name: getattr(MessagePassing, name) for name in DRIVERS}
    members |= {"_set_jittable_templates": lambda *_: None, "__module__": parent.__module__}
    return type(parent.__name__, (parent,), members)


def _with_gradient(road: Callable[[], Tensor], x: Tensor) -> tuple[Tensor, ...]:
    out = road()
    # With an accelerator, a backward pass starts threads that rule out a later fork.
    # The hooks that a FLOP counter sets on all modules would take it for the user's.
    if torch.accelerator.current_accelerator() is not None or may_have_hooks(nn.Module()):
        return (out,)
    return out, *torch.autograd.grad(out.sin().sum(), x)
