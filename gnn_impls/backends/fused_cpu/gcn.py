"""GCN's kernels as custom ops with their backward."""

from typing import Any

from torch import Tensor

from gnn_impls.backends.custom_ops import define_op
from gnn_impls.backends.fused_cpu import gcn_kernels as kernels
from gnn_impls.backends.fused_cpu.runtime import empty, launch
from gnn_impls.backends.fused_cpu.tiling import TILE_BYTES, add_hub_rows, column_tiles, is_far

# fmt: off


def _gcn(
    x: Tensor, bias: Tensor | None,
    weight: Tensor, bounds: Tensor, spans: Tensor, neighbours: Tensor, edge_ids: Tensor,
    weight_t: Tensor, bounds_t: Tensor, spans_t: Tensor, neighbours_t: Tensor, edge_ids_t: Tensor,
) -> Tensor:
    """After the bias come the weights and schedule by target, then by source for the backward."""
    x, (nodes, width) = x.contiguous(), x.shape
    bias = x.new_zeros(1, width) if bias is None else bias.contiguous().view(1, width)
    out = empty(x, spans.shape[0], width)
    for tile in column_tiles((x, bias, out), TILE_BYTES // x.itemsize):
        launch(
            kernels.weighted_sum, bounds.shape[0] - 1, bounds, spans, neighbours, edge_ids,
            *tile, weight.contiguous(), is_far(x),
        )
    return add_hub_rows(out, spans, nodes)


def _edge_dots(
    x: Tensor, grad: Tensor, bounds: Tensor, spans: Tensor, neighbours: Tensor, edge_ids: Tensor
) -> Tensor:
    dots = x.new_zeros(edge_ids.shape)
    for tile in column_tiles((x.contiguous(), grad.contiguous()), TILE_BYTES // x.itemsize):
        launch(kernels.edge_dots, len(bounds) - 1, bounds, spans, neighbours, edge_ids, *tile, dots)
    return dots


def _remember(ctx: Any, inputs: Any, output: Tensor) -> None:
    x, _, weight, *rest = inputs
    ctx.save_for_backward(x if weight.requires_grad else None, weight, *rest)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, *saved = ctx.saved_tensors
    by_target, by_source = saved[:5], saved[5:]
    for_x, for_bias, for_weight = ctx.needs_input_grad[:3]
    grad = grad.contiguous()
    return (
        gcn(grad, None, *by_source, *by_target) if for_x else None,
        grad.sum(0) if for_bias else None,
        edge_dots(x, grad, *by_target[1:]) if for_weight else None,
        *[None] * 9,
    )


gcn = define_op("gcn_cpu", _gcn, lambda x, *_: x.new_empty(x.shape), _remember, _backward)
edge_dots = define_op("edge_dots_cpu", _edge_dots, lambda x, *rest: x.new_empty(rest[-1].shape))
