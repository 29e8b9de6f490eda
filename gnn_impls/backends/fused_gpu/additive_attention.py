"""GAT's attention on the GPU: one pass over the edges forward, and one backward."""

from typing import Any, NamedTuple

from torch import Tensor

from gnn_impls.backends.fused import AttentionInputs, Settings
from gnn_impls.backends.fused_gpu.runtime import contiguous, launch, tile_for
from gnn_impls.backends.fused_gpu.schedule import both_ways, result_rows
from gnn_impls.backends.fused_gpu.weighted_sum import add_spare_rows

# So many programs share the nodes when the attention vectors' gradients are summed.
SUMMING_PROGRAMS = 2048
# Scores and features are spread over threads differently. Within one warp they meet by shuffles;
# with several, every step over the edges would wait at barriers.
EDGE_WARPS = 1

# fmt: off


class Saved(NamedTuple):
    attended: Any  # [T, H, C] the output before its bias: a copy, since callers change it in place
    positive: Any  # [T, H, C] the part of it that came over positive scores
    softmax: Tensor  # [T, 3, H]
    source_score: Tensor  # [S, H]
    target_score: Tensor  # [T, H]


prepare = both_ways


def forward(
    layout: Any, inputs: AttentionInputs, settings: Settings, save: bool
) -> tuple[Tensor, Saved]:
    h, _, att_src, att_dst, bias, *_ = contiguous(inputs)
    (pieces, hubs, neighbours, edge_ids), (slope, dropout, seed) = layout[0], settings
    nodes, heads, channels = h.shape
    tile, rows = tile_for(h, heads, channels), result_rows(pieces, hubs)
    out, softmax = att_src.new_empty(rows, heads, channels), att_src.new_empty(rows, 3, heads)
    scores = [att_src.new_empty(nodes, heads) for _ in range(2)]
    results = *(out.new_empty(out.shape) if save else None for _ in range(2)), softmax
    launch(
        "additive_attention.node_scores", tile.grid(nodes)[:2], tile,
        h, att_src, att_dst, *scores, nodes,
    )
    edge_tile = tile_for(h, heads, channels, EDGE_WARPS)
    launch(
        "additive_attention.attend", edge_tile.grid(len(pieces)), edge_tile,
        h, *scores, seed, bias, out, *results,
        pieces, len(pieces), neighbours, edge_ids, slope, dropout,
    )
    launch(
        "additive_attention.merge_hubs", (len(hubs), tile.head_blocks, tile.channel_blocks), tile,
        out, bias, *results, hubs,
    )
    return out.resize_(h.shape), Saved(*results, *scores)


def backward(
    layout: Any, inputs: AttentionInputs, settings: Settings, saved: Any, grad: Tensor, wanted: Any
) -> AttentionInputs:
    h, _, att_src, att_dst, *_ = contiguous(inputs)
    (pieces, hubs, neighbours, edge_ids), (slope, dropout, seed) = layout[1], settings
    attended, positive, softmax, source_score, target_score = saved
    nodes, heads, channels = h.shape
    tile, rows = tile_for(grad, heads, channels), result_rows(pieces, hubs)
    targets, grad_target_score = grad.new_empty(nodes, 4, heads), grad.new_empty(nodes, heads)
    launch(
        "additive_attention.target_gradients", tile.grid(nodes)[:2], tile,
        grad, attended, positive, softmax, target_score, targets, grad_target_score, nodes, slope,
    )
    grad_h = grad.new_empty(rows, heads, channels)
    grad_source_score = grad.new_empty(rows, tile.channel_blocks, heads)
    edge_tile = tile_for(grad, heads, channels, EDGE_WARPS)
    launch(
        "additive_attention.source_gradients", edge_tile.grid(len(pieces)), edge_tile,
        grad, h, source_score, targets, seed, grad_h, grad_source_score,
        pieces, len(pieces), neighbours, edge_ids, slope, dropout,
    )
    add_spare_rows(grad_h, None, hubs)
    add_spare_rows(grad_source_score, None, hubs)
    programs = min(tile.row_blocks(nodes), SUMMING_PROGRAMS)
    grad_att = grad.new_empty(programs, 2, heads, channels)
    launch(
        "additive_attention.through_scores", (programs, *tile.grid(nodes)[1:]), tile,
        h, att_src, att_dst, grad_source_score, grad_target_score,
        grad_h, grad_att, nodes,
    )
    grad_bias = grad.sum(0) if wanted.bias else None
    return AttentionInputs(grad_h.resize_(h.shape), None, *grad_att.sum(0), grad_bias, None, None)
