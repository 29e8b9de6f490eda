"""GAT's kernels as custom ops with their backward."""

from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor

from gnn_impls.backends.custom_ops import define_op
from gnn_impls.backends.fused_cpu import gat_kernels as kernels
from gnn_impls.backends.fused_cpu.runtime import empty, launch
from gnn_impls.backends.fused_cpu.tiling import (
    TILE_BYTES,
    add_hub_rows,
    column_tiles,
    first_rows,
    is_far,
)

MAX_TILE_HEADS = 16

# fmt: off


def _gat(
    h: Tensor, att_src: Tensor, att_dst: Tensor, bias: Tensor | None, seed: Tensor | None,
    bounds: Tensor, spans: Tensor, neighbours: Tensor, edge_ids: Tensor,
    bounds_t: Tensor, spans_t: Tensor, neighbours_t: Tensor, edge_ids_t: Tensor,
    slope: float, dropout: float, save: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The output, then what the backward needs, which is empty unless `save` is set.

    `h` is [N, H, C]. The schedule by target comes first, then the one by source.
    """
    nodes, heads, channels = h.shape
    rows, width, chunks = spans.shape[0], heads * channels, bounds.shape[0] - 1
    out = empty(h, rows, heads, channels)
    attended, positive = (empty(h, rows if save else 0, width) for _ in range(2))
    source_score, softmax = empty(h, nodes, heads), empty(h, rows, 4, heads)
    wide = (
        _flat(h, nodes, width), _flat(att_src, 1, width), _flat(att_dst, 1, width),
        h.new_zeros(1, width) if bias is None else _flat(bias, 1, width),
        out.view(rows, width), attended, positive,
    )
    for head, (features, to_source, to_target, shift, *results), scores in _head_tiles(
        h, wide, (source_score, softmax)
    ):
        launch(kernels.node_scores, chunks, chunks, nodes, features, to_source, to_target, *scores)
        launch(
            kernels.attend, chunks, bounds, spans, neighbours, edge_ids,
            features, shift, *results, *scores,
            slope, *_dropout(dropout, seed, head), save, is_far(h),
        )
        if rows > nodes:
            launch(kernels.merge_hubs, 1, spans, nodes, rows, *results, scores[1], save)
    if not save:
        return first_rows(out, nodes), attended, positive, h.new_empty(0), h.new_empty(0)
    return (
        first_rows(out, nodes), first_rows(attended, nodes), first_rows(positive, nodes),
        source_score, first_rows(softmax, nodes),
    )


def _gat_fake(h: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    nodes, heads, channels = h.shape
    shapes: list[tuple[int, ...]] = [(0, heads * channels)] * 2 + [(0,)] * 2
    if rest[-1]:
        shapes = [(nodes, heads * channels)] * 2 + [(nodes, heads), (nodes, 4, heads)]
    return tuple(h.new_empty(shape) for shape in (h.shape, *shapes))


def _gat_backward(
    grad: Tensor, h: Tensor, att_src: Tensor, att_dst: Tensor, seed: Tensor | None,
    bounds: Tensor, spans: Tensor, neighbours: Tensor, edge_ids: Tensor,
    attended: Tensor, positive: Tensor, source_score: Tensor, softmax: Tensor,
    slope: float, dropout: float,
) -> tuple[Tensor, Tensor]:
    """The gradient of `h`, and those of the two attention vectors as [2, H, C]."""
    nodes, heads, channels = h.shape
    rows, width, chunks = spans.shape[0], heads * channels, bounds.shape[0] - 1
    grad_h, grad_att = empty(h, rows, heads, channels), h.new_empty(chunks, 2, width)
    wide = (
        attended.contiguous(), positive.contiguous(),
        _flat(h, nodes, width), _flat(grad, nodes, width), grad_h.view(rows, width),
        _flat(att_src, 1, width), _flat(att_dst, 1, width), grad_att,
    )
    narrow = (
        softmax.contiguous(), source_score.contiguous(),
        empty(h, nodes, 4, heads), empty(h, nodes, heads),
    )
    for head, features, scores in _head_tiles(h, wide, narrow):
        launch(
            kernels.target_gradients, chunks, chunks, nodes,
            features[3], *features[:2], scores[0], *scores[2:], slope,
        )
        launch(
            kernels.source_gradients, chunks, bounds, spans, neighbours, edge_ids,
            *features[2:], *scores[1:], slope, *_dropout(dropout, seed, head), is_far(h),
        )
    return add_hub_rows(grad_h, spans, nodes), grad_att.sum(0).view(2, heads, channels)


def _flat(tensor: Tensor, rows: int, width: int) -> Tensor:
    return tensor.contiguous().view(rows, width)


def _head_tiles(
    h: Tensor, wide: Sequence[Tensor], narrow: Sequence[Tensor]
) -> Iterator[tuple[int, Sequence[Tensor], Sequence[Tensor]]]:
    """Groups of whole heads: the first head, its columns of `wide`, and its lanes of `narrow`."""
    _, heads, channels = h.shape
    step = min(max(TILE_BYTES // (channels * h.itemsize), 1), MAX_TILE_HEADS)
    tiles = column_tiles(wide, step * channels), column_tiles(narrow, step)
    return zip(range(0, heads, step), *tiles, strict=True)


def _dropout(share: float, seed: Tensor | None, head: int) -> tuple[int, int, float, bool]:
    """The kernels' seed, threshold, rescaling and switch. Each tile of heads has its own seed."""
    if seed is None:
        return 0, 0, 1.0, False
    return int(seed) ^ head << 44, int(share * 2**31), 1 / (1 - share) if share < 1 else 0.0, True


def _remember(ctx: Any, inputs: Any, output: Any) -> None:
    h, att_src, att_dst, _, seed, *schedules, ctx.slope, ctx.dropout, ctx.saved = inputs
    ctx.save_for_backward(h, att_src, att_dst, seed, *schedules[4:], *output[1:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * 16
    if not ctx.saved:
        raise RuntimeError("gat_cpu ran with save=False, so it has no backward")
    grad = grad.contiguous()
    grad_h, grad_att = gat_backward(grad, *ctx.saved_tensors, ctx.slope, ctx.dropout)
    grad_bias = grad.sum(0) if ctx.needs_input_grad[3] else None
    return grad_h, *grad_att.unbind(), grad_bias, *[None] * 12


gat = define_op("gat_cpu", _gat, _gat_fake, _remember, _backward)
gat_backward = define_op(
    "gat_cpu_backward", _gat_backward,
    lambda grad, h, *_: (h.new_empty(h.shape), h.new_empty(2, *h.shape[1:])),
)
