"""The weighted sum on the GPU. Its backward is the same sum over the reversed edges."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnn_impls.backends.fused import Settings, SumInputs
from gnn_impls.backends.fused_gpu.runtime import contiguous, launch, tile_for
from gnn_impls.backends.fused_gpu.schedule import Schedule, both_ways, result_rows
from gnn_impls.graph import WeightedEdges

# fmt: off


class Weighted(NamedTuple):
    schedule: Schedule
    coefficients: Tensor  # [E] at the schedule's positions


def prepare(graph: WeightedEdges) -> list[Weighted]:
    edges = graph.edges
    if edges.complete:  # its edge ids are all zero
        value = graph.complete_coefficient()
        listed = torch.full((1,), value, dtype=graph.dtype, device=edges.device)
    else:
        listed = graph.coefficients()
    return [Weighted(way, listed.index_select(0, way.edge_ids)) for way in both_ways(edges)]


def forward(layout: Any, inputs: SumInputs, settings: Settings, save: bool) -> tuple[Tensor, tuple]:
    inputs = contiguous(inputs)
    return _sum(layout[0], inputs.x, inputs.bias), ()


def backward(
    layout: Any, inputs: SumInputs, settings: Settings, saved: Any, grad: Tensor, wanted: SumInputs
) -> SumInputs:
    return SumInputs(
        x=_sum(layout[1], grad, None) if wanted.x else None,
        linear=None,
        bias=grad.sum(0) if wanted.bias else None,
        coefficients=_dots(layout[0].schedule, inputs.x, grad) if wanted.coefficients else None,
    )


def add_spare_rows(out: Tensor, bias: Tensor | None, hubs: Tensor) -> None:
    """Complete the hubs' rows of a sum over edges."""
    tile = tile_for(out, 1, out.shape[1:].numel())
    grid = len(hubs), 1, tile.channel_blocks
    launch("weighted_sum.add_spare_rows", grid, tile, out, bias, hubs)


def _sum(weighted: Weighted, x: Tensor, bias: Tensor | None) -> Tensor:
    (pieces, hubs, neighbours, _), coefficients = weighted
    tile = tile_for(x, 1, x.shape[1])
    out = coefficients.new_empty(result_rows(pieces, hubs), x.shape[1])
    launch(
        "weighted_sum.weighted_sum", tile.grid(len(pieces)), tile,
        x, bias, coefficients, out, pieces, len(pieces), neighbours,
    )
    add_spare_rows(out, bias, hubs)
    return out.resize_(x.shape)


def _dots(by_target: Schedule, x: Tensor, grad: Tensor) -> Tensor:
    pieces, _, neighbours, edge_ids = by_target
    tile, dots = tile_for(x, 1, x.shape[1]), grad.new_empty(neighbours.shape)
    launch(
        "weighted_sum.edge_dots", (tile.row_blocks(len(pieces)),), tile,
        x.contiguous(), grad, dots, pieces, len(pieces), neighbours,
    )
    return torch.empty_like(dots).index_copy_(0, edge_ids, dots)
