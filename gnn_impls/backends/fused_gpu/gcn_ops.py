"""GCN's kernels as custom ops with their backward."""

from typing import Any

from torch import Tensor

from gnn_impls.backends.custom_ops import define_op
from gnn_impls.backends.fused_gpu.runtime import launch, tile_for
from gnn_impls.backends.fused_gpu.schedule import result_rows

# fmt: off


def _gcn(
    x: Tensor, bias: Tensor | None,
    weight: Tensor, pieces: Tensor, hubs: Tensor, neighbours: Tensor,
    weight_t: Tensor, pieces_t: Tensor, hubs_t: Tensor, neighbours_t: Tensor,
) -> Tensor:
    """The result has the dtype of the weights. What ends in `_t` is only for the backward."""
    tile = tile_for(x, 1, x.shape[1])
    bias = None if bias is None else bias.contiguous()
    out = weight.new_empty(result_rows(pieces, hubs), x.shape[1])
    launch(
        "sums.weighted_sum", tile.grid(len(pieces)), tile,
        x.contiguous(), bias, weight.contiguous(), out, pieces, len(pieces), neighbours,
    )
    add_spare_rows(out, bias, hubs)
    return out.resize_(x.shape)


def add_spare_rows(out: Tensor, bias: Tensor | None, hubs: Tensor) -> None:
    """Complete the hubs' rows of a sum over edges."""
    tile = tile_for(out, 1, out.shape[1:].numel())
    launch("sums.add_spare_rows", (len(hubs), 1, tile.channel_blocks), tile, out, bias, hubs)


def _edge_dots(x: Tensor, grad: Tensor, pieces: Tensor, neighbours: Tensor) -> Tensor:
    tile, dots = tile_for(x, 1, x.shape[1]), grad.new_empty(neighbours.shape)
    launch(
        "sums.edge_dots", (tile.row_blocks(len(pieces)),), tile,
        x.contiguous(), grad.contiguous(), dots, pieces, len(pieces), neighbours,
    )
    return dots


def _remember(ctx: Any, inputs: Any, output: Tensor) -> None:
    x, weight = inputs[0], inputs[2]
    ctx.x_dtype = x.dtype
    ctx.save_for_backward(x if weight.requires_grad else None, *inputs[2:])


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, weight, pieces, hubs, neighbours, *transposed = ctx.saved_tensors
    grads: list[Tensor | None] = [None] * 10
    if ctx.needs_input_grad[0]:
        grads[0] = gcn(grad, None, *transposed, weight, pieces, hubs, neighbours).to(ctx.x_dtype)
    if ctx.needs_input_grad[1]:
        grads[1] = grad.sum(0)
    if ctx.needs_input_grad[2]:
        grads[2] = edge_dots(x, grad, pieces, neighbours)
    return tuple(grads)


gcn = define_op(
    "gcn_gpu", _gcn, lambda x, bias, weight, *_: weight.new_empty(x.shape), _remember, _backward
)
edge_dots = define_op(
    "edge_dots_gpu", _edge_dots, lambda x, grad, _, neighbours: grad.new_empty(neighbours.shape)
)
