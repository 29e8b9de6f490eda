"""A faster `propagate` for any `MessagePassing` layer whose message can be recorded.

The layer's own `forward` and `update` run unchanged, so only the aggregation can differ from PyG.
A message of the form `weight * x_j` is recognised once. Any other is recorded on each call.
"""

import dis
import functools
import inspect
from collections.abc import Callable
from types import CodeType
from typing import Any, ClassVar, SupportsIndex

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.nn.utils.parametrize import is_parametrized
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import Size

from gnn_impls.aggregations.message import Reducer
from gnn_impls.aggregations.request import cast
from gnn_impls.compat.torch import is_plain_eager
from gnn_impls.graph import Graph, adj_t
from gnn_impls.layers import inputs
from gnn_impls.layers.dropout_calls import plain_class
from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.known_code import STEPS, is_known, with_globals
from gnn_impls.layers.normalised import as_known, has_a_norm_to_keep, keeping_its_norm
from gnn_impls.layers.recording import calls
from gnn_impls.layers.recording.lowering import Lowering
from gnn_impls.layers.recording.sandbox import globals_and_refusal
from gnn_impls.layers.recording.terms import as_weighted_row
from gnn_impls.layers.road import Road
from gnn_impls.layers.summing import REDUCERS, SELECTING, Summing

# Edges times features. PyG adds up fewer numbers in the time that recording and sorting take.
WORTH_RECORDING = 2**20
_FEW_EDGES = Road("pyg", "PyG's code is faster on so few edges")
_PLAIN = Tensor, torch.nn.Parameter
Arguments = dict[str, Any]


class Recorded(Summing):
    """Stands before a layer's own class, in the subclass that `recorded_class` makes."""

    _raises_if_unserved = False  # only a call shows whether a back end can serve the message
    _known_steps: ClassVar = ()
    _rows_name = ""  # of the argument that the message gathers from the sources
    _weight_name: str | None = None  # None unless the message is a weighted row
    _is_costly = False  # whether the message takes PyG several passes over the edges

    def propagate(self, edge_index: Any, *given: Any, **arguments: Any) -> Any:
        # PyG's code needs no guard, so a small call goes there before any other check.
        is_few = self._is_faster_on_pyg(edge_index, arguments.get(self._rows_name), arguments)
        is_usual = self._decomposed_layers == 1 and not self._explain
        if is_few and is_usual and edge_index.dtype is torch.int64:
            self.__dict__["road"] = _FEW_EDGES
            return self._pyg_class.propagate(self, edge_index, *given, **arguments)
        if isinstance(edge_index, Graph):  # the layer's `forward` would have skipped normalising it
            raise ValueError(f"{type(self).__name__} takes an edge_index or an adj_t, not a Graph")
        if self.fuse and adj_t.is_adj_t(edge_index) and not self._explain:
            # `_multiply` notes another road if PyG's code gets that far.
            self._note("pyg", "its message_and_aggregate does not call PyG's spmm")
            return self._on_pyg(arguments, edge_index, given)[0]
        out, rest = self._route(self._on_backend, self._on_pyg, arguments, edge_index, given)
        return out if rest is None else self.update(out, **rest)

    propagate.takes_a_road = True  # type: ignore[attr-defined]
    _orig_propagate = _jinja_propagate = propagate  # which PyG's explainers switch between

    def _on_backend(
        self, arguments: Arguments, edge_index: Tensor, given: tuple[object, ...]
    ) -> tuple[Tensor, Arguments]:
        """The aggregated messages, and the further arguments of `update`."""
        if given:
            raise Detour("propagate was given arguments without their names")
        if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided:
            raise Detour("the graph is not an edge_index, and no message_and_aggregate runs")
        is_sorted = isinstance(edge_index, EdgeIndex) and edge_index.is_sorted_by_col
        if is_sorted and self.fuse and self.SUPPORTS_FUSED_EDGE_INDEX:
            raise Detour("PyG multiplies a sorted EdgeIndex as a matrix")
        for_message, for_update = calls.arguments_of(self, arguments)
        size, reducer = arguments.get("size"), self._reducer()
        try:
            if reducer not in SELECTING and (found := calls.weighted_rows(self, for_message)):
                return self._sum(*found, edge_index, size, self.node_dim, reducer), for_update
            return self._record_and_aggregate(for_message, edge_index, size, reducer), for_update
        except ValueError as error:  # PyG may take the call, and has its own errors
            raise Detour(str(error)) from None

    def _on_pyg(
        self, arguments: Arguments, edge_index: object, given: tuple[object, ...]
    ) -> tuple[Tensor, None]:
        own = self._pyg_class.propagate
        if self._explain or self._decomposed_layers != 1:  # which PyG's generated code leaves out
            own = getattr(self._pyg_class, "_orig_propagate", own)
        return own(self, edge_index, *given, **arguments), None

    def _is_faster_on_pyg(self, edge_index: Any, rows: Any, arguments: Arguments) -> bool:
        """Whether the edges are few, and a back end would have to sort them."""
        if self._backend != "auto" or type(edge_index) is not Tensor or is_dynamo_compiling():
            return False
        if type(ends := edge_index.numel()) is not int:  # torch.jit.trace is recording
            return False
        is_tiny = ends < WORTH_RECORDING >> 11  # under 256 edges
        if is_tiny and self._weight_name is None:
            return True  # even reading the width would show in the time
        rows = rows[0] if type(rows) is tuple else rows
        if type(rows) not in _PLAIN or len(shape := rows.shape) < 2:
            return False
        has_backward, selects = torch.is_grad_enabled(), self.aggr in SELECTING
        # Rows times one fixed number for each edge are summed without sorting.
        is_matrix = len(shape) == 2 or (not is_tiny and shape[:-2].numel() == 1)
        if self._weight_name is not None and is_matrix and not selects:
            weight = arguments.get(self._weight_name)
            is_one_each = isinstance(weight, Tensor) and 2 * weight.numel() == ends
            if weight is None or (is_one_each and not (has_backward and weight.requires_grad)):
                return False
        # A backward pass doubles PyG's work on each number, and so does a max or a long message.
        most = WORTH_RECORDING >> (has_backward + (selects or self._is_costly))
        return ends // 2 * shape.numel() < most * shape[self.node_dim]

    def _record_and_aggregate(
        self, arguments: Arguments, edge_index: Tensor, size: Size, reducer: Reducer
    ) -> Tensor:
        if not is_plain_eager() or self._decomposed_layers != 1:
            raise Detour("only a weighted row is served when compiled, traced or decomposed")
        sources, targets = calls.ends_of(arguments, self.node_dim)
        links = self._links(edge_index, sources, targets, size)
        if self._is_faster_on_pyg(links.value, sources, arguments):
            raise Detour(_FEW_EDGES.reason)
        message = calls.record(self, arguments, links.value.shape[1], sources.device)
        lowering = Lowering(message, links.value)
        if reducer not in SELECTING and (found := as_weighted_row(message)):
            weight = None if found[1] is None else lowering.computed(found[1]).flatten()
            x = cast(found[0].inputs[0], message.dtype).reshape(links.sources, message.width)
            out = self._sum(x, weight, links.value, (links.sources, links.targets), -2, reducer)
        else:
            self._check_message(edge_index, sources, reducer)
            out = self._reduced(links, lowering.aggregation(reducer))
        return out if len(message.shape) == 2 else out.view(links.targets, *message.shape[1:])

    def _sum(
        self, x: Any, weight: Tensor | None, graph: Any, size: Size, node_dim: int, reducer: Reducer
    ) -> Tensor:
        """The sum or mean of `weight * x_j`."""
        x_source, x_target = inputs.read_pair(x, node_dim, self._backend)
        dtype = torch.promote_types(x_source.dtype, (x_source if weight is None else weight).dtype)
        graph, weight = as_known(graph, weight)
        targets = None if isinstance(x, Tensor) else x_target  # a lone tensor says nothing of them
        links = self._sum_links(graph, x_source, targets, size, reducer)
        links = inputs.read_weights(links, weight, x_source.dtype)
        if inputs.learns_weights(links):  # their gradient reads x, which the caller may change
            x_source = x_source.clone()
        out = self._summed(links, cast(x_source, dtype), reducer=reducer)
        return inputs.as_output(out, x)

    def _multiply(self, spmm: Any, src: Any, other: Tensor, reduce: str = "sum") -> Tensor:
        """Stands in for PyG's `spmm` in the layer's `message_and_aggregate`."""

        def on_backend(x: Tensor, matrix: object) -> Tensor:
            if reduce not in ("add", "sum", "mean") or not adj_t.is_adj_t(matrix):
                raise Detour(f"PyG's own product takes the {reduce} over this matrix")
            try:
                return self._sum(x, None, matrix, None, -2, "mean" if reduce == "mean" else "sum")
            except ValueError as error:
                raise Detour(str(error)) from None

        if isinstance(src, Graph):
            return spmm(src, other, reduce)
        return self._route(on_backend, lambda x, matrix: spmm(matrix, x, reduce), other, src)

    def _serves(self, aggr_module: object) -> bool:
        return type(aggr_module) in REDUCERS

    def _is_weighted(self, links: object) -> bool:
        return True

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if plain_class(type(self)) is not recorded_class(self._pyg_class):
            return super().__reduce_ex__(protocol)
        return blank, (self._pyg_class,), self.__getstate__()

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """PyG generates its `propagate` for the layer's own class, which the other road runs."""
        twin = object.__new__(self._pyg_class)
        vars(twin).update(inspector=self.inspector, fuse=self.fuse)
        twin._set_jittable_templates(raise_on_error)


@functools.cache
def recorded_class(parent: Any) -> Any:
    """The subclass that a layer of the class `parent` gets. It keeps the name."""
    members = {"__module__": __name__, "__doc__": parent.__doc__, "_pyg_class": parent}
    members["_rows_name"], members["_weight_name"] = calls.names_of_rows_and_weight(parent)
    if parent.message_and_aggregate is not MessagePassing.message_and_aggregate:
        members["message_and_aggregate"] = _with_our_product(parent)
    kind = type(parent)(parent.__name__, (Recorded, parent), members)
    if has_a_norm_to_keep(parent):
        kind.forward = keeping_its_norm(kind, parent)
    return kind


def obstacle_to_a_subclass(layer: MessagePassing) -> str | None:
    """Why `recorded_class` would change more of this layer than its aggregation."""
    assigned = set[str]()
    for base in type(layer).__mro__:
        if base in MessagePassing.__mro__ or base.__module__ in ("abc", "typing"):
            continue
        for name, value in vars(base).items():
            is_unbound = name in STEPS and isinstance(value, staticmethod | classmethod)
            if is_unbound or name in ("__init_subclass__", "__reduce__", "__reduce_ex__"):
                return f"it has its own {name} method" + " that takes no self" * is_unbound
            if inspect.isfunction(value) and name != "__init__":
                code = getattr(inspect.unwrap(value), "__code__", value.__code__)
                if "super" in code.co_names and {"type", "__class__"} & {*code.co_names}:
                    return f"its {name} may give super() the instance's class, and so call itself"
                assigned |= _assigned_attributes(code)
    if is_parametrized(layer):
        return "torch has given it a class of its own for its parametrizations"
    for name in dir(Recorded):
        is_new = not name.startswith("__") and not name.endswith(("propagate", "_templates"))
        is_taken = hasattr(layer, name) and not isinstance(getattr(layer, name), Road)
        if is_new and (is_taken or name in assigned):
            return f"it has an attribute {name}, which gnn-impls would need"
    return None


@functools.cache
def _assigned_attributes(code: CodeType) -> set[str]:
    return {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_ATTR"}


def blank(parent: type) -> Any:
    """Stored pickles name this function."""
    return object.__new__(recorded_class(parent))


def _with_our_product(parent: type[MessagePassing]) -> Callable[..., Any]:
    @torch.compiler.disable
    def multiply(self: Recorded, *arguments: Any, **options: Any) -> Any:
        own = parent.message_and_aggregate
        spmm = own.__globals__.get("spmm") if inspect.isfunction(own) else None
        # A global that it sets would be set in the copy.
        if is_known("spmm", spmm) and not globals_and_refusal(own.__code__)[1]:
            own = with_globals(own, spmm=functools.partial(self._multiply, spmm))
        return own(self, *arguments, **options)

    @functools.wraps(parent.message_and_aggregate)
    def message_and_aggregate(self: Recorded, graph: Any, *arguments: Any, **options: Any) -> Any:
        own = multiply if adj_t.is_adj_t(graph) else parent.message_and_aggregate
        return own(self, graph, *arguments, **options)

    message_and_aggregate.takes_a_road = True  # type: ignore[attr-defined]
    return message_and_aggregate
