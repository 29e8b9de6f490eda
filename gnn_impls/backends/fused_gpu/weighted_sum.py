"""The weighted sum on the GPU. Its backward is the same sum over the reversed edges."""

from collections.abc import Set
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnn_impls.aggregations import WeightedSum
from gnn_impls.backends.fused import Gradients
from gnn_impls.backends.fused_gpu import schedule
from gnn_impls.backends.fused_gpu.runtime import contiguous, launch, padded, tile_for
from gnn_impls.graph import WeightedEdges

# fmt: off


class Weighted(NamedTuple):
    schedule: schedule.Schedule
    coefficients: Tensor  # at the schedule's positions


class SumLayout:
    def __init__(self, graph: WeightedEdges) -> None:
        self.edges = graph.edges
        if self.edges.complete:
            value, nodes = graph.complete_coefficient(), self.edges.num_nodes
            self.listed = torch.full((nodes,), value, dtype=graph.dtype, device=self.edges.device)
        else:
            self.listed = graph.coefficients()
        self.by_target = self._along(schedule.by_target(self.edges))

    @cached_property
    def by_source(self) -> Weighted:
        return self._along(schedule.by_source(self.edges))

    def _along(self, way: schedule.Schedule) -> Weighted:
        return Weighted(way, self.listed if self.edges.complete else self.listed[way.edge_ids])


def prepare(graph: WeightedEdges) -> SumLayout:
    return SumLayout(graph)


def forward(
    layout: SumLayout, inputs: WeightedSum, save: bool
) -> tuple[Tensor, tuple]:
    inputs = contiguous(inputs)
    return _sum(layout.by_target, inputs.x, inputs.bias), ()


def backward(
    layout: SumLayout, inputs: WeightedSum, saved: Any, grad: Tensor, wanted: Set[str]
) -> Gradients:
    is_learned = "coefficients" in wanted
    return {
        "x": _sum(layout.by_source, grad, None) if "x" in wanted else None,
        "bias": grad.sum(0) if "bias" in wanted else None,
        "coefficients": _dots(layout.by_target, inputs.x, grad) if is_learned else None,
    }


def add_spare_rows(out: Tensor, way: schedule.Schedule, bias: Tensor | None = None) -> Tensor:
    """Complete the hubs' rows of a sum over edges, and cut `out` down to the nodes."""
    tile = tile_for(out, 1, out.shape[1:].numel())
    grid = len(way.hubs), 1, tile.channel_blocks
    launch("weighted_sum.add_spare_rows", grid, tile, out, bias, way.hubs)
    return way.without_spare_rows(out)


def _sum(weighted: Weighted, x: Tensor, bias: Tensor | None) -> Tensor:
    way, coefficients = weighted
    tile, out = tile_for(x, 1, x.shape[1]), coefficients.new_empty(way.rows, x.shape[1])
    launch(
        "weighted_sum.weighted_sum", tile.grid(way.num_pieces), tile,
        padded(x), bias, coefficients, out, *way.arguments,
    )
    return add_spare_rows(out, way, bias)


def _dots(weighted: Weighted, x: Tensor, grad: Tensor) -> Tensor:
    way, coefficients = weighted
    tile, dots = tile_for(x, 1, x.shape[1]), torch.empty_like(coefficients)
    launch(
        "weighted_sum.edge_dots", (tile.row_blocks(way.num_pieces),), tile,
        padded(x), padded(grad), dots, *way.arguments,
    )
    return dots
