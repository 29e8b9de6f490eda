"""GATv2's attention on the GPU: one pass over the edges forward, and two backward."""

from collections.abc import Set
from typing import Any, NamedTuple

from torch import Tensor

from gnn_impls.aggregations import PairAttention
from gnn_impls.backends.fused import Gradients
from gnn_impls.backends.fused_gpu import schedule
from gnn_impls.backends.fused_gpu.runtime import (
    ALL_REGISTERS,
    ATTENTION_WARPS,
    contiguous,
    launch,
    padded,
    tile_for,
)
from gnn_impls.backends.fused_gpu.softmax import Results
from gnn_impls.backends.fused_gpu.weighted_sum import add_spare_rows
from gnn_impls.graph import Edges

# fmt: off


class Saved(NamedTuple):
    attended: Tensor
    softmax: Tensor


prepare = schedule.scheduled


def forward(
    layout: Edges, inputs: PairAttention, save: bool
) -> tuple[Tensor, Saved]:
    h, bias, targets, vector = contiguous(inputs).tensors()
    way, tile = schedule.by_target(layout), tile_for(h, *vector.shape, warps=ATTENTION_WARPS)
    results = Results.empty(way, vector, attended=save, positive=False)
    saved = Saved(results.attended, results.softmax)
    launch(
        "pair_attention.attend_pairs", tile.grid(way.num_pieces), tile,
        padded(h), padded(targets), vector, inputs.seed, bias, results.out, *saved,
        *way.arguments, inputs.negative_slope, inputs.dropout,
    )
    return results.merged(way, bias), saved


def backward(
    layout: Edges, inputs: PairAttention, saved: Any, grad: Tensor, wanted: Set[str]
) -> Gradients:
    (h, _, targets, vector), (attended, softmax) = contiguous(inputs).tensors(), saved
    tile = tile_for(h, *vector.shape, warps=ATTENTION_WARPS)
    grad_dot_out = (grad * attended[: len(grad)]).sum(-1)
    known = padded(h), padded(targets), vector, inputs.seed, padded(grad), grad_dot_out, softmax

    def walk(way: schedule.Schedule, grad_vector: Tensor | None) -> Tensor:
        grad_rows = grad.new_empty(way.rows, *vector.shape)
        launch(
            "pair_attention.pair_gradients", tile.grid(way.num_pieces), tile,
            *known, grad_rows, grad_vector,
            *way.arguments, inputs.negative_slope, inputs.dropout, maxnreg=ALL_REGISTERS,
        )
        return add_spare_rows(grad_rows, way)

    by_target = schedule.by_target(layout)
    grad_vector = grad.new_empty(tile.row_blocks(by_target.num_pieces), *vector.shape)
    grad_targets, grad_vector = walk(by_target, grad_vector), grad_vector.sum(0)
    return {
        "x": walk(schedule.by_source(layout), None) if "x" in wanted else None,
        "targets": grad_targets, "vector": grad_vector,
        "bias": grad.sum(0) if "bias" in wanted else None,
    }
