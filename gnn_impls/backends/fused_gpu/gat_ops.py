"""GAT's kernels as custom ops with their backward."""

from typing import Any

from torch import Tensor

from gnn_impls.backends.custom_ops import define_op
from gnn_impls.backends.fused_gpu.gcn_ops import add_spare_rows
from gnn_impls.backends.fused_gpu.runtime import launch, tile_for
from gnn_impls.backends.fused_gpu.schedule import result_rows

# So many programs share the nodes when the attention vectors' gradients are summed.
SUMMING_PROGRAMS = 2048
# Scores and features are spread over threads differently. Within one warp they meet by shuffles;
# with several, every step over the edges would wait at barriers.
EDGE_WARPS = 1

# fmt: off


def _gat(
    h: Tensor, att_src: Tensor, att_dst: Tensor, bias: Tensor | None, seed: Tensor | None,
    pieces: Tensor, hubs: Tensor, neighbours: Tensor, edge_ids: Tensor,
    pieces_t: Tensor, hubs_t: Tensor, neighbours_t: Tensor, edge_ids_t: Tensor,
    slope: float, dropout: float, save: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The output, in the dtype of the attention vectors, then five tensors for the backward.

    Those have no rows unless `save` is set. One is the output before its bias: a copy, since
    the caller may change the output in place.
    """
    h, (nodes, heads, channels) = h.contiguous(), h.shape
    bias = None if bias is None else bias.contiguous()
    tile, rows = tile_for(h, heads, channels), result_rows(pieces, hubs)
    out, softmax = att_src.new_empty(rows, heads, channels), att_src.new_empty(rows, 3, heads)
    scores = [att_src.new_empty(nodes, heads) for _ in range(2)]
    sums = [out.new_empty(rows if save else 0, heads, channels) for _ in range(2)]
    results = (*(sums if save else (None, None)), softmax)
    launch(
        "gat_forward.node_scores", tile.grid(nodes)[:2], tile,
        h, att_src.contiguous(), att_dst.contiguous(), *scores, nodes,
    )
    edge_tile = tile_for(h, heads, channels, EDGE_WARPS)
    launch(
        "gat_forward.attend", edge_tile.grid(len(pieces)), edge_tile,
        h, *scores, seed, bias, out, *results,
        pieces, len(pieces), neighbours, edge_ids, slope, dropout,
    )
    launch(
        "gat_forward.merge_hubs", (len(hubs), tile.head_blocks, tile.channel_blocks), tile,
        out, bias, *results, hubs,
    )
    kept = (t.resize_(nodes if save else 0, *t.shape[1:]) for t in (*sums, softmax, *scores))
    return out.resize_(h.shape), *kept  # type: ignore[return-value]


def _gat_fake(h: Tensor, att_src: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    rows, heads, channels = h.shape[0] if rest[-1] else 0, *h.shape[1:]
    kept = [(heads, channels), (heads, channels), (3, heads), (heads,), (heads,)]
    return att_src.new_empty(h.shape), *(att_src.new_empty(rows, *shape) for shape in kept)


def _gat_backward(
    grad: Tensor, h: Tensor, att_src: Tensor, att_dst: Tensor, seed: Tensor | None,
    pieces: Tensor, hubs: Tensor, neighbours: Tensor, edge_ids: Tensor,
    attended: Tensor, positive: Tensor, softmax: Tensor, source_score: Tensor, target_score: Tensor,
    slope: float, dropout: float,
) -> tuple[Tensor, Tensor]:
    """Over the schedule by source: the gradient of `h`, and the attention vectors' as [2, H, C]."""
    grad, h, (nodes, heads, channels) = grad.contiguous(), h.contiguous(), h.shape
    tile, rows = tile_for(grad, heads, channels), result_rows(pieces, hubs)
    targets, grad_target_score = grad.new_empty(nodes, 4, heads), grad.new_empty(nodes, heads)
    launch(
        "gat_backward.target_gradients", tile.grid(nodes)[:2], tile,
        grad, attended, positive, softmax, target_score, targets, grad_target_score, nodes, slope,
    )
    grad_h = grad.new_empty(rows, heads, channels)
    grad_source_score = grad.new_empty(rows, tile.channel_blocks, heads)
    edge_tile = tile_for(grad, heads, channels, EDGE_WARPS)
    launch(
        "gat_backward.source_gradients", edge_tile.grid(len(pieces)), edge_tile,
        grad, h, source_score, targets, seed, grad_h, grad_source_score,
        pieces, len(pieces), neighbours, edge_ids, slope, dropout,
    )
    add_spare_rows(grad_h, None, hubs)
    add_spare_rows(grad_source_score, None, hubs)
    programs = min(tile.row_blocks(nodes), SUMMING_PROGRAMS)
    grad_att = grad.new_empty(programs, 2, heads, channels)
    launch(
        "gat_backward.through_scores", (programs, tile.head_blocks, tile.channel_blocks), tile,
        h, att_src.contiguous(), att_dst.contiguous(), grad_source_score, grad_target_score,
        grad_h, grad_att, nodes,
    )
    return grad_h.resize_(h.shape).to(h.dtype), grad_att.sum(0)


def _remember(ctx: Any, inputs: Any, output: Any) -> None:
    *tensors, ctx.slope, ctx.dropout, ctx.has_backward = inputs
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(*tensors[:3], tensors[4], *tensors[9:], *output[1:])


def _backward(ctx: Any, grad: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
    if not ctx.has_backward:
        raise RuntimeError("gat_gpu ran with save=False, so it has no backward")
    grads: list[Tensor | None] = [None] * 16
    if grad is not None:
        grads[0], grad_att = gat_backward(grad, *ctx.saved_tensors, ctx.slope, ctx.dropout)
        grads[1:3] = grad_att.unbind()
        grads[3] = grad.sum(0) if ctx.needs_input_grad[3] else None
    return tuple(grads)


gat = define_op("gat_gpu", _gat, _gat_fake, _remember, _backward)
gat_backward = define_op(
    "gat_gpu_backward", _gat_backward,
    lambda grad, h, *_: (h.new_empty(h.shape), grad.new_empty(2, *h.shape[1:])),
)
