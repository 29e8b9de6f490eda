"""GAT's attention on the GPU: one pass over the edges forward, and one backward."""

from collections.abc import Set
from typing import Any, NamedTuple

from torch import Tensor

from gnn_impls.aggregations import Attention
from gnn_impls.backends.fused import Gradients
from gnn_impls.backends.fused_gpu import schedule
from gnn_impls.backends.fused_gpu.runtime import (
    ATTENTION_WARPS,
    contiguous,
    launch,
    padded,
    tile_for,
)
from gnn_impls.backends.fused_gpu.softmax import Results
from gnn_impls.backends.fused_gpu.weighted_sum import add_spare_rows
from gnn_impls.graph import Edges

# So many programs share the nodes when the attention vectors' gradients are summed.
SUMMING_PROGRAMS = 2048

# fmt: off


class Saved(NamedTuple):
    attended: Tensor
    positive: Tensor
    softmax: Tensor
    source_score: Tensor  # [S, H]
    target_score: Tensor  # [T, H]


prepare = schedule.scheduled


def forward(
    layout: Edges, inputs: Attention, save: bool
) -> tuple[Tensor, Saved]:
    inputs = contiguous(inputs)
    h, att_src, att_dst, bias = inputs.x, inputs.src, inputs.dst_of_h, inputs.bias
    target_score, edge_score = inputs.own_target_scores(), inputs.edge
    way, (sources, heads, channels), h = schedule.by_target(layout), h.shape, padded(h)
    source_score = att_src.new_empty(sources, heads)
    if target_score is None:
        target_score = att_src.new_empty(sources, heads)
    tile = tile_for(h, heads, channels)
    launch(
        "additive_attention.node_scores", tile.grid(sources)[:2], tile,
        h, att_src, att_dst, source_score, target_score, sources,
    )
    results = Results.empty(way, att_src, attended=save, positive=save)
    tile = tile_for(h, heads, channels, warps=ATTENTION_WARPS)
    launch(
        "additive_attention.attend", tile.grid(way.num_pieces), tile,
        h, source_score, target_score, edge_score, inputs.seed, bias, *results,
        *way.arguments, inputs.negative_slope, inputs.dropout,
    )
    return results.merged(way, bias), Saved(*results[1:], source_score, target_score)


def backward(
    layout: Edges, inputs: Attention, saved: Any, grad: Tensor,
    wanted: Set[str],
) -> Gradients:
    inputs, saved = contiguous(inputs), Saved(*saved)
    way, (targets, heads, channels) = schedule.by_source(layout), grad.shape
    grad_bias, grad = grad.sum(0) if "bias" in wanted else None, padded(grad)

    of_targets = grad.new_empty(targets, 4, heads)
    grad_target_score = grad.new_empty(targets, heads)
    tile = tile_for(grad, heads, channels)
    launch(
        "additive_attention.target_gradients", tile.grid(targets)[:2], tile,
        grad, saved.attended, saved.positive, saved.softmax, saved.target_score,
        of_targets, grad_target_score, targets, inputs.negative_slope,
    )

    tile = tile_for(grad, heads, channels, warps=ATTENTION_WARPS)
    by_block = tile.channel_blocks, heads
    grad_h = grad.new_empty(way.rows, heads, channels)
    grad_source_score = grad.new_empty(way.rows, *by_block)
    grad_edge_score = grad.new_empty(layout.count, *by_block) if "edge" in wanted else None
    launch(
        "additive_attention.source_gradients", tile.grid(way.num_pieces), tile,
        grad, inputs.x, saved.source_score, of_targets, inputs.edge, inputs.seed,
        grad_h, grad_source_score, grad_edge_score,
        *way.arguments, inputs.negative_slope, inputs.dropout,
    )
    grad_h, grad_source_score = add_spare_rows(grad_h, way), add_spare_rows(grad_source_score, way)

    grad_src, grad_dst = _through_scores(inputs, grad_source_score, grad_target_score, grad_h)
    return {
        "x": grad_h, "src": grad_src, "dst": grad_dst, "bias": grad_bias,
        "edge": None if grad_edge_score is None else grad_edge_score.sum(1),
        **inputs.through_target_scores(grad_target_score),
    }


def _through_scores(
    inputs: Attention, grad_source_score: Tensor, grad_target_score: Tensor, grad_h: Tensor
) -> Tensor:
    """Add the scores' part to `grad_h`, and return both attention vectors' gradients: [2, H, C]."""
    sources, heads, channels = grad_h.shape
    tile = tile_for(grad_h, heads, channels)
    programs = min(tile.row_blocks(sources), SUMMING_PROGRAMS)
    grad_att = grad_h.new_empty(programs, 2, heads, channels)
    launch(
        "additive_attention.through_scores", (programs, *tile.grid(sources)[1:]), tile,
        inputs.x, inputs.src, inputs.dst_of_h, grad_source_score, grad_target_score,
        grad_h, grad_att, sources,
    )
    return grad_att.sum(0)
