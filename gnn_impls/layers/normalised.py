"""PyG's `gcn_norm`, with its result kept beside the graph for as long as that stays the same."""

import functools
import sys
from collections.abc import Callable
from contextlib import suppress
from inspect import signature
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from gnn_impls.aggregations import WeightedSum
from gnn_impls.aggregations.request import Links, Request
from gnn_impls.backends import auto, dispatch
from gnn_impls.compat.torch import is_plain_eager, version
from gnn_impls.graph import Edges, Graph, adj_t
from gnn_impls.graph.checks import BadWeights
from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.known_code import Watch, with_globals
from gnn_impls.layers.road import is_small_for_a_gpu

SEE_THE_NORM = ("forward", "message", "message_and_aggregate")
_WITH_WEIGHTS = Request(kind=WeightedSum, backend="auto", dtype=torch.float32, weighted=True)


class _Known(NamedTuple):
    """Rides on the tensor that `kept_gcn_norm` returns. No user's code sees that tensor."""

    weight: Tensor | None  # that was returned beside it
    weight_version: int | None  # a later PyG might change it in place
    weighted: Graph
    unweighted: Graph

    def is_intact(self) -> bool:
        return self.weight is None or version(self.weight) == self.weight_version


def kept_gcn_norm(
    edge_index: Any,
    edge_weight: Tensor | None = None,
    num_nodes: int | None = None,
    improved: bool = False,
    add_self_loops: bool = True,
    flow: str = "source_to_target",
    dtype: torch.dtype | None = None,
) -> Any:
    settings = num_nodes, bool(improved), bool(add_self_loops), flow, dtype
    is_matrix = adj_t.is_adj_t(edge_index)
    values = adj_t.values(edge_index) if is_matrix else edge_weight
    if is_matrix:  # nothing checks the result's indices, and a larger matrix would get loops too
        is_plain = edge_index.size(0) == edge_index.size(1) == num_nodes
    else:
        is_plain = type(edge_index) is Tensor and not edge_index.is_meta
    if num_nodes is None or not is_plain or (values is not None and values.requires_grad):
        return gcn_norm(edge_index, edge_weight, *settings)
    with suppress(ValueError):  # PyG takes more than a Graph does, and has its own errors
        weight = None if is_matrix else edge_weight
        graph = dispatch.graph_of(Links(edge_index, num_nodes, num_nodes, weight), _WITH_WEIGHTS)
        form = type(edge_index), getattr(edge_index, "layout", None)
        # The result may share memory with what it is made from, so that must not be the user's.
        result, known = graph.cached(
            (form, settings),
            lambda: _with_graphs(
                gcn_norm(edge_index.clone(), None, *settings)
                if is_matrix
                else gcn_norm(graph._edges.index, graph._weight, *settings),
                num_nodes,
            ),
        )
        if known is None or known.is_intact():
            return result
    return gcn_norm(edge_index, edge_weight, *settings)


_TAKES_WHAT_PYGS_TAKES = [*signature(gcn_norm).parameters] == [*signature(kept_gcn_norm).parameters]


def has_a_norm_to_keep(parent: Any) -> bool:
    """Of PyG's own layers, since another's code might change the kept tensors or hand them out."""
    return (
        parent.__module__.startswith("torch_geometric.")
        and "gcn_norm" in vars(sys.modules[parent.__module__])
        and parent.message_and_aggregate is not MessagePassing.message_and_aggregate
        and parent.aggregate is MessagePassing.aggregate
    )


def keeping_its_norm(kind: Any, parent: Any) -> Callable[..., Any]:
    """A `forward` for the subclass `kind`: `parent`'s, with `gcn_norm` meaning `kept_gcn_norm`."""
    watch = Watch(kind, parent, SEE_THE_NORM)

    @functools.wraps(parent.forward)
    def forward(self: Any, *arguments: Any, **options: Any) -> Any:
        own = parent.forward
        # A layer's own cache is open to the user, so it must not hold the kept tensors.
        is_hidden = type(self) is kind and not self.__dict__.get("cached")
        if is_hidden and is_plain_eager() and _repays_keeping(self, arguments, options):
            with suppress(Detour):
                self._check_layer(is_eager=True)
                if not watch.obstacle() and _TAKES_WHAT_PYGS_TAKES:
                    own = with_globals(own, gcn_norm=kept_gcn_norm)
        return own(self, *arguments, **options)

    return forward


def _repays_keeping(layer: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Whether the normalised edges are worth sorting, for all the layer's hops, and so keeping."""
    x = arguments[0] if arguments else options.get("x")
    if layer._backend != "auto" or not isinstance(x, Tensor) or len(shape := x.shape) < 2:
        return True
    for each in (*arguments[1:], *options.values()):
        if isinstance(each, Tensor) and not each.is_floating_point() and each.dim() == 2:
            if x.is_cuda and is_small_for_a_gpu(each, shape[-1]):
                return False
            items = (each.shape[1] + 2 * shape[-2]) * layer.__dict__.get("K", 1)  # with self-loops
            return items * (shape[-1] + auto.VALUES_PER_CHECK) > auto.WALKED_VALUES
    return True


def as_known(edge_index: Any, weight: Tensor | None) -> tuple[Any, Tensor | None]:
    """The same graph, as a `Graph` that needs no comparing if `kept_gcn_norm` made it."""
    known = None if torch.compiler.is_compiling() else getattr(edge_index, "_known", None)
    if known is None:
        return edge_index, weight
    # PyG reads only a matrix's own values.
    if (weight is known.weight and known.is_intact()) or adj_t.is_adj_t(edge_index):
        return known.weighted, None
    return known.unweighted, weight


def _with_graphs(result: Any, nodes: int) -> tuple[Any, _Known | None]:
    value, weight = result if isinstance(result, tuple) else (result, None)
    if adj_t.is_adj_t(value):
        index, values = adj_t.edge_index(*adj_t.pattern(value)).long(), adj_t.values(value)
    else:
        index, values = value, weight
        result = (value := index.view_as(index)), weight  # its graph must not hold it in turn
    assert values is not None
    unweighted = Graph(Edges(index.contiguous(), nodes, index.device))
    unweighted._edges.is_from_a_call = True
    try:
        weighted = unweighted._with_weight(values)
        value._known = _Known(weight, version(values), weighted, unweighted)
    except BadWeights:
        return result, None
    return result, value._known
