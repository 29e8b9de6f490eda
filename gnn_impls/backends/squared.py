"""Bipartite graphs for a back end that knows only square ones."""

from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations import Attention
from gnn_impls.backends.protocol import Backend
from gnn_impls.graph import Edges, WeightedEdges


class Squared(Backend):
    """Hands `inner` one graph of the sources and then the targets, and keeps the targets' rows."""

    takes_bipartite = True

    def __init__(self, inner: Backend) -> None:
        self.inner = inner
        vars(self).update(name=inner.name, takes_half=inner.takes_half)

    def prepare_gcn(self, weighted: WeightedEdges) -> tuple[Any, int]:
        edges = weighted.edges
        stacked = WeightedEdges(_stacked(edges), weighted.coefficients(), False, weighted.dtype)
        return self.inner.prepare_gcn(stacked), edges.num_targets

    def gcn(self, layout: tuple[Any, int], x: Tensor) -> Tensor:
        own, targets = layout
        return self.inner.gcn_with_bias(own, F.pad(x, (0, 0, 0, targets)), None)[len(x) :]

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Any:
        return self.inner.prepare_gat(_stacked(edges), dtype)

    def gat(self, layout: Any, h: Tensor, attention: Attention) -> Tensor:
        assert attention.targets is not None
        rows = torch.cat([h, attention.targets.to(h.dtype)])
        square = replace(attention, targets=None)
        return self.inner.gat_with_bias(layout, rows, square, None)[len(h) :]


def _stacked(edges: Edges) -> Edges:
    def build() -> Edges:
        index = torch.stack([edges.source, edges.target + edges.num_sources])
        return Edges(index, edges.num_sources + edges.num_targets, edges.device)

    return edges.cached("stacked", build)
