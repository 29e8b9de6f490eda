"""What the layers share whose message is a neighbour's row, and which sum or average those."""

from typing import Any

import torch
from torch import Tensor

from gnn_impls.aggregations import WeightedSum
from gnn_impls.aggregations.request import Links, Request, accumulation_dtype, cast
from gnn_impls.graph import adj_t
from gnn_impls.layers import inputs
from gnn_impls.layers.road import SUMS_AND_MEAN, TwoRoads


class Summing(TwoRoads):
    _aggregations = SUMS_AND_MEAN

    def _sum_request(self, dtype: torch.dtype = torch.float32, weighted: bool = False) -> Request:
        return Request(
            kind=WeightedSum,
            backend=self._backend,
            dtype=dtype,
            normalize="mean" if self.aggr == "mean" else None,
            weighted=weighted,
        )

    def _sum_links(
        self, edge_index: Any, x_source: Tensor, x_target: Any, size: Any = None
    ) -> Links:
        if x_source.layout != torch.strided:
            raise inputs.Detour("x is sparse")
        links = self._links(edge_index, x_source, x_target, size)
        if adj_t.is_adj_t(edge_index):
            if not self.fuse:
                raise inputs.Detour("fuse is off")
            if self.aggr == "mean":
                inputs.check_no_repeats(links)
        return links

    def _summed(
        self, links: Links, x: Tensor, linear: Tensor | None = None, bias: Tensor | None = None
    ) -> Tensor:
        """The sum or mean of each target's incoming rows of `x`, then an optional linear map."""
        request = self._sum_request(accumulation_dtype(x.dtype), self._is_weighted(links))
        return cast(
            self._aggregate(links, request, WeightedSum(x=x, linear=linear, bias=bias)), x.dtype
        )

    def _is_weighted(self, links: Links) -> bool:
        """PyG's SAGE and GIN drop a `SparseTensor`'s values, but not a torch matrix's."""
        return isinstance(links.value, Tensor) and links.value.layout != torch.strided
