"""What all layers share: the choice between a back end and PyG's own code.

A layer's `forward` calls `_route`. That asks whether the call can be served, runs the layer's
equation if so, and PyG's code if not. The equation reads its graph with `_links`, and hands one
record to `_aggregate`.
"""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeGuard, TypeVar

import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.aggr import SumAggregation

from gnn_impls.aggregations import Aggregation
from gnn_impls.aggregations.request import Links, Request
from gnn_impls.backends import Backend, BackendUnavailable, auto, compiled, dispatch
from gnn_impls.backends.registry import check_backend_name, get_backend
from gnn_impls.compat import torch as compat
from gnn_impls.compat.torch import is_plain_eager, may_have_hooks, members
from gnn_impls.graph import Graph
from gnn_impls.graph.checks import BadWeights
from gnn_impls.layers.inputs import Detour, read_links
from gnn_impls.layers.known_code import METHODS, STEPS, Watch, is_known_driver, is_pygs_driver
from gnn_impls.layers.linear import fusable_map, project

M = TypeVar("M", bound=nn.Module)
Call = Callable[..., Any]
Base = MessagePassing if TYPE_CHECKING else object

SUMS = {"add": SumAggregation, "sum": SumAggregation}
_NOT_ON_INSTANCES = frozenset(METHODS)
FEW_EDGES = 2**9  # some calls on fewer take PyG less time than sorting takes us
_GLOBAL_HOOK = "a hook on all modules would see the aggregation"
# A frame that the compiler gives up on, for a sparse input say, must not have it trace a back end.
_aggregate_untraced = torch.compiler.disable(dispatch.aggregate)
_global_hooks_only_watch = torch.compiler.assume_constant_result(compat.global_hooks_only_watch)


class Road(NamedTuple):
    """How a layer's last call outside `torch.compile` was computed."""

    name: str  # a back end, or "pyg" for PyG's own code
    reason: str = ""  # why no back end could serve it


class TwoRoads(Base):  # type: ignore[misc, valid-type]
    """Stands before a PyG layer in a subclass, whose `forward` calls `_route`."""

    road: Road | None = None
    _backend = "auto"
    _aggregations: ClassVar[dict[str, type]] = SUMS  # the values of `aggr` that back ends serve
    _pyg_class: ClassVar[Any] = None  # the layer of PyG's that it is a subclass of
    _watch: ClassVar[Watch]
    _known_steps: ClassVar[tuple[str, ...]] = ("forward", *STEPS)  # that the fast road replaces
    _raises_if_unserved = True  # on a named back end. If not, it warns and runs PyG's code
    # The suite turns this off. It judges a layer by its own reference, and must see a wrong one.
    _follows_pyg = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for base in cls.__bases__:
            if base.__module__.startswith("torch_geometric"):
                cls._pyg_class = base
        if cls._pyg_class is None:
            return
        cls._watch = Watch(cls, cls._pyg_class, cls._known_steps)
        # Explainers switch to the `propagate` that a class began with. An inherited one may be
        # the parent's generated code, which ignores their masks.
        if is_pygs_driver(cls.propagate) or cls.propagate is cls._pyg_class.propagate:
            cls.propagate = MessagePassing.propagate

    @property
    def backend(self) -> str:
        """The name of the back end that aggregates. It can be changed at any time."""
        return self._backend

    @backend.setter
    def backend(self, name: str) -> None:
        check_backend_name(name)
        self._backend = name

    def __repr__(self) -> str:
        text = super().__repr__()
        return text if self._backend == "auto" else f"{text[:-1]}, backend={self._backend!r})"

    def __prepare_scriptable__(self) -> None:
        raise ValueError(
            f"torch.jit.script cannot compile gnn_impls' {type(self).__name__}. Use torch.compile, "
            "torch.export or torch.jit.trace, or script PyG's own layer with the same state_dict"
        )

    def foreseen_detour(self) -> str | None:
        """Why every usual call will run PyG's code, if the layer's settings show that."""
        return None

    def _route(self, on_backend: Call, on_pyg: Call, x: Any, edge_index: Any, *rest: Any) -> Any:
        """Try `on_backend`, which raises `Detour` before it has any effect if it must."""
        is_graph = isinstance(edge_index, Graph)
        if is_graph and edge_index._edges.blocks > 1 and _has_a_graph_each(x, edge_index):
            result = self._route(on_backend, on_pyg, x.flatten(0, 1), edge_index, *rest)
            if isinstance(result, tuple):  # with attention weights
                return result[0].unflatten(0, x.shape[:2]), result[1]
            return result.unflatten(0, x.shape[:2])
        if is_graph and edge_index._entries is not None:
            edge_index._check_entries()
        try:
            is_eager = is_plain_eager()
            if not is_eager:
                self._check_context(is_graph)
            elif (
                type(edge_index) is Tensor
                and edge_index.numel() < 2 * FEW_EDGES
                and self._backend == "auto"
                and self._is_cheap_for_pyg(*rest)
            ):
                raise Detour("PyG's code is faster on so few edges")
            self._check_layer(is_eager)
            return on_backend(x, edge_index, *rest)
        except Detour as detour:
            reason = detour.args[0]
        except BadWeights as error:
            if is_graph or self._backend != "auto":
                raise
            reason = str(error)
        if self._backend != "auto":
            why = f"back end {self._backend!r} cannot serve this call, since {reason}"
            if self._raises_if_unserved and reason != _GLOBAL_HOOK:  # no setting of the layer's
                raise BackendUnavailable(
                    f"{why}. With backend='auto', the layer runs PyG's own code for it"
                )
            if not torch.compiler.is_compiling():
                warnings.warn(f"{why}. {type(self).__name__} runs PyG's own code", stacklevel=2)
        self._note("pyg", reason)
        if isinstance(edge_index, Tensor) and edge_index.dtype == torch.int32:
            # PyG's gradients are wrong for an int32 edge_index.
            edge_index = edge_index.long() if edge_index.layout == torch.strided else edge_index
        return on_pyg(x, edge_index, *rest)

    def _pyg_forward(self, *arguments: Any) -> Any:
        parent, layer = self._pyg_class, self
        if not torch.compiler.is_compiling() and not (
            is_pygs_driver(parent.propagate) and is_pygs_driver(parent.edge_updater)
        ):
            # PyG generates these for our class too, which hides a patch on its own.
            is_plain = all(getattr(type(self), name) is getattr(parent, name) for name in STEPS)
            if is_plain:
                layer = object.__new__(parent)
                object.__setattr__(layer, "__dict__", vars(self))
        return parent.forward(layer, *arguments)

    def _check_layer(self, is_eager: bool = False) -> None:
        """Raise `Detour` unless PyG's layer would pass its messages in the plain way."""
        if self._explain:
            raise Detour("an explainer is masking the edges")
        if self.flow != "source_to_target":
            raise Detour(f"flow is {self.flow!r}")
        (summing,) = members(self, "aggr_module")
        if not self._serves(summing):
            raise Detour(f"aggr is {self.aggr!r}")
        if (
            self._propagate_forward_pre_hooks
            or self._propagate_forward_hooks
            or self._message_forward_pre_hooks
            or self._message_forward_hooks
            or self._aggregate_forward_pre_hooks
            or self._aggregate_forward_hooks
            or self._message_and_aggregate_forward_pre_hooks
            or self._message_and_aggregate_forward_hooks
            or self._edge_update_forward_pre_hooks
            or self._edge_update_forward_hooks
        ):
            raise Detour("the layer has a message-passing hook")
        if may_have_hooks(summing):
            if may_have_hooks(summing, globally=False):
                raise Detour("the layer has a message-passing hook")
            if not _global_hooks_only_watch():
                raise Detour(_GLOBAL_HOOK)
        if "forward" in summing.__dict__ or "reduce" in summing.__dict__:
            raise Detour("the layer's aggr_module is patched")
        obstacle = self._watch.obstacle() if is_eager else _obstacle(type(self))
        if obstacle and self._follows_pyg:
            raise Detour(obstacle)
        own = self.__dict__
        if not is_eager or not _NOT_ON_INSTANCES.isdisjoint(own):
            for name in METHODS:
                if name in own and not is_known_driver(own[name]):
                    raise Detour(f"the layer has its own {name} method")

    def _serves(self, aggr_module: Any) -> bool:
        return type(self.aggr) is str and type(aggr_module) is self._aggregations.get(self.aggr)

    def _check_context(self, is_graph: bool) -> None:
        """Raise `Detour` if something records the call, and would miss what a back end does."""
        is_auto = self._backend == "auto"
        if torch.compiler.is_compiling():
            if is_auto and (compat.is_exporting() or not compat.HAS_AUTOGRAD_IN_OPS):
                raise Detour("the model is being exported, or this torch cannot compile a back end")
        elif torch.jit.is_tracing():
            # A Graph is a constant of the trace, so plain torch on its layout is traced rightly.
            if is_auto or not (is_graph and get_backend(self._backend).takes_transforms):
                raise Detour("torch.jit.trace is recording")
        elif is_auto and (not compat.SEES_TRANSFORMS or self._yields_to_a_mode()):
            raise Detour("a torch dispatch mode is recording, or this torch does not say")
        elif is_auto and not is_graph and compat.is_transformed():
            raise Detour("torch.func or a forward-mode derivative is active")

    def _yields_to_a_mode(self) -> bool:
        """Not with dropout, since a checkpoint needs one mask even if a mode sees only one pass."""
        return compat.is_intercepted() and (not self._dropout_rate() or bool(get_proxy_mode()))

    def _is_cheap_for_pyg(self, *rest: Any) -> bool:
        """Whether a call with these further arguments needs a layout, which PyG does without."""
        return False

    def _dropout_rate(self) -> float:
        """The share of its messages that the aggregation drops."""
        return 0.0

    def _links(self, edge_index: Any, x_source: Tensor, x_target: Any, size: Any = None) -> Links:
        """The call's graph. Under `auto`, its size decides whether it is worth a layout."""
        if self._backend != "auto" or isinstance(edge_index, Graph) or not is_plain_eager():
            return read_links(edge_index, x_source, x_target, size)
        width = self._message_width(x_source)
        links = read_links(edge_index, x_source, x_target, size, width if x_source.is_cpu else 0)
        if x_source.is_cuda and is_small_for_a_gpu(links.value, width):
            raise Detour(
                "a small edge_index is not worth sorting on a GPU: pass a Graph to keep it"
            )
        return links

    def _message_width(self, x: Tensor) -> int:
        """How many numbers PyG would send along each edge."""
        return x.shape[-1]

    def _aggregate(self, links: Links, request: Request, aggregation: Aggregation) -> Tensor:
        if links.is_eager or is_plain_eager():
            out, name = dispatch.aggregate(links, request, aggregation)
            if self.road == (name, ""):
                return out
        elif _needs_an_op() and (isinstance(links.value, Graph) or _is_edge_index(links.value)):
            out, name = compiled.aggregate(links, request, aggregation), self._backend
        else:
            out, name = _aggregate_untraced(links, request, aggregation)
        self._note(name)
        return out

    def _mapped(self, lin: nn.Module, x: Tensor, addend: Tensor | None = None) -> Tensor:
        """`lin(x) + addend`, by the back end's own product where that gives the same."""
        weight, bias = fusable_map(lin, x) if is_plain_eager() else (None, None)
        if weight is not None:
            term = bias if addend is None else addend
            fits = term is None or (
                term.shape in (weight.shape[:1], (x.shape[0], weight.shape[0]))
                and term.dtype == x.dtype
                and term.device == x.device
            )
            if fits and (bias is None or (addend is None and bias.dim() == 1)):
                return self._for_linear_maps(x).affine(x, weight, term)
        out = project(lin, x)
        return out if addend is None else addend + out

    def _for_linear_maps(self, x: Tensor) -> Backend:
        if self._backend != "auto":
            return get_backend(self._backend)
        return auto.on_the_cpu() if x.is_cpu else get_backend("edge_list")

    def _note(self, name: str, reason: str = "") -> None:
        # Compiled code must have no side effect, or it could not be checkpointed.
        if not torch.compiler.is_compiling() and self.road != (name, reason):
            self.__dict__["road"] = Road(name, reason)


def set_backend(model: M, name: str) -> M:
    """Give every layer of ours inside `model` this back end, and return `model`.

    >>> from gnn_impls import GCNConv
    >>> set_backend(nn.ModuleList([GCNConv(4, 2)]), "csr")[0]
    GCNConv(4, 2, backend='csr')
    """
    layers = [module for module in model.modules() if isinstance(module, TwoRoads)]
    if not layers:
        raise ValueError(f"{type(model).__name__} holds no gnn_impls layer")
    for layer in layers:
        layer.backend = name
    return model


def _has_a_graph_each(x: Any, graph: Graph) -> bool:
    """Whether `x` is [B, N, F], for a graph that was made from B matrices."""
    blocks = graph._edges.blocks
    return isinstance(x, Tensor) and x.shape[:-1] == (blocks, graph.num_nodes // blocks)


@torch.compiler.assume_constant_result
def _obstacle(kind: type[TwoRoads]) -> str | None:
    return kind._watch.obstacle()


def _needs_an_op() -> bool:
    return compat.HAS_AUTOGRAD_IN_OPS and (torch.compiler.is_compiling() or compat.is_intercepted())


def _is_edge_index(value: object) -> TypeGuard[Tensor]:
    return isinstance(value, Tensor) and value.layout == torch.strided


def is_small_for_a_gpu(edge_index: object, width: int) -> bool:
    """Whether this is a bare `edge_index` that a card would take longer to sort than to use."""
    return _is_edge_index(edge_index) and auto.is_small_for_a_gpu(edge_index.shape[-1], width)
