"""What the layers share that take a sum, mean, max or min of their messages."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import aggr

from gnn_impls.aggregations import Message, WeightedSum
from gnn_impls.aggregations.message import SOURCE_ROW, Reducer
from gnn_impls.aggregations.request import Links, Request, accumulation_dtype, cast
from gnn_impls.backends.registry import why_unavailable
from gnn_impls.compat.torch import is_plain_eager, members
from gnn_impls.graph import adj_t
from gnn_impls.layers import inputs
from gnn_impls.layers.inputs import Detour
from gnn_impls.layers.road import SUMS, TwoRoads

REDUCERS: dict[type, Reducer] = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MaxAggregation: "max",
    aggr.MinAggregation: "min",
}
SELECTING = ("max", "min")
ANY_REDUCER = SUMS | {name: kind for kind, name in REDUCERS.items()}


class Summing(TwoRoads):
    _aggregations = SUMS | {"mean": aggr.MeanAggregation}

    def _reducer(self) -> Reducer:
        return REDUCERS[type(members(self, "aggr_module")[0])]

    def _sum_request(
        self, dtype: torch.dtype = torch.float32, weighted: bool = False, reducer: str | None = None
    ) -> Request:
        return Request(
            kind=WeightedSum,
            backend=self._backend,
            dtype=dtype,
            normalize="mean" if (reducer or self.aggr) == "mean" else None,
            weighted=weighted,
        )

    def _sum_links(
        self,
        edge_index: Any,
        x_source: Tensor,
        x_target: Any,
        size: Any = None,
        reducer: Reducer | None = None,
    ) -> Links:
        reducer = reducer or self._reducer()
        if x_source.layout != torch.strided:
            raise Detour("x is sparse")
        if reducer in SELECTING:
            self._check_message(edge_index, x_source, reducer)
        links = self._links(edge_index, x_source, x_target, size)
        if not links.is_small and adj_t.is_adj_t(edge_index):
            if not self.fuse:
                raise Detour("fuse is off")
            if reducer == "mean":
                inputs.check_no_repeats(links)
        return links

    def _check_message(self, graph: Any, x: Tensor, reducer: Reducer) -> None:
        """Raise `Detour` unless a `Message` gives PyG's numbers here, on a back end that has it."""
        if not is_plain_eager() or x.dim() != 2:
            raise Detour(f"a {reducer} is not served for a batch, nor when compiled or traced")
        # Each of these breaks ties in a way of its own.
        if adj_t.is_adj_t(graph):
            raise Detour(f"PyG's own product takes the {reducer} over an adj_t")
        is_sorted = isinstance(graph, EdgeIndex) and graph.is_sorted_by_col
        if is_sorted and reducer in SELECTING and self.aggr_module._deterministic:
            raise Detour("PyG reduces a sorted EdgeIndex by segments")
        name = "fused_cpu" if self._backend == "auto" else self._backend
        if reason := why_unavailable(name, x.device, Message.method):
            raise Detour(f"{name} cannot run: {reason}")

    def _summed(
        self,
        links: Links,
        x: Tensor,
        linear: Tensor | None = None,
        bias: Tensor | None = None,
        reducer: Reducer | None = None,
    ) -> Tensor:
        """Each target's incoming rows of `x`, reduced. A sum or mean may take a linear map."""
        reducer = reducer or self._reducer()
        if reducer in SELECTING:
            if x.requires_grad and torch.is_grad_enabled():
                x = x.clone()  # the gradient reads x, which the caller may change
            return self._reduced(links, Message(x=x, expression=SOURCE_ROW, reducer=reducer))
        request = self._sum_request(accumulation_dtype(x.dtype), self._is_weighted(links), reducer)
        out = self._aggregate(links, request, WeightedSum(x=x, linear=linear, bias=bias))
        return cast(out, x.dtype)

    def _reduced(self, links: Links, message: Message) -> Tensor:
        dtype = message.x.dtype
        request = Request(kind=Message, backend=self._backend, dtype=accumulation_dtype(dtype))
        return cast(self._aggregate(links, request, message), dtype)

    def _is_weighted(self, links: Links) -> bool:
        """PyG's SAGE and GIN drop a `SparseTensor`'s values, but not a torch matrix's."""
        return isinstance(links.value, Tensor) and links.value.layout != torch.strided
