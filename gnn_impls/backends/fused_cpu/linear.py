"""The layer's linear map, which on a sparse graph costs more than the aggregation.

As a stage of a launch, it multiplies each block of rows while that is still in the cache.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gnn_impls.backends.fused_cpu.jit.processor import CPU
from gnn_impls.backends.fused_cpu.jit.runtime import (
    BLOCK_ROWS,
    MAX_CHUNKS,
    Argument,
    Stage,
    Work,
    divide,
    empty,
    launch,
    repeated_or_zeros,
    scratch,
    tiles,
)
from gnn_impls.backends.fused_cpu.kernels import linear as kernels
from gnn_impls.backends.fused_cpu.schedule import Schedule
from gnn_impls.compat.torch import has_memory

MAX_WEIGHTS = 512 * 512  # a larger matrix needs the blocking of a general library
MAX_WEIGHTS_BESIDE_TUNED_BLAS = 64 * 64  # these fit any first-level cache
PRODUCTS_PER_VALUE = 8  # so many multiplications take as long as one value read from memory


def panel_lanes(like: Tensor, inner: int, width: int) -> int:
    """The lanes of our product with an [inner, width] matrix, or zero if it is left to torch."""
    most = MAX_WEIGHTS_BESIDE_TUNED_BLAS if CPU.has_tuned_blas else MAX_WEIGHTS
    if like.dtype is not torch.float32 or CPU.register_bytes < 32 or not 0 < inner * width <= most:
        return 0
    if width % 16 or inner < 6:
        return 0
    # Six rows of sums may take three quarters of the registers.
    lanes = CPU.register_bytes // 4 * CPU.registers // 8
    while width % lanes:
        lanes -= 16
    return lanes


def multiply(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    shape: tuple[int, ...] = (),
    then: Callable[[Tensor], list[Stage]] = lambda out: [],
) -> Tensor:
    """`a @ b + bias` for a tall `a`, in rows of `shape`. `then(out)` gives stages to follow."""
    (rows, inner), width = a.shape, b.shape[1]
    out = flat = empty(a, rows, width)
    if shape:
        out = flat.view(rows, *shape)
    stages = then(out)
    if lanes := panel_lanes(a, inner, width):
        stages = [_product(tiles(a.contiguous(), 1), b, bias, flat, lanes), *stages]
    elif bias is None:
        torch.mm(a.detach(), b.detach(), out=flat)
    else:
        torch.addmm(bias.detach(), a.detach(), b.detach(), out=flat)
    if stages:
        launch(divide(rows, rows * (width + inner * width // PRODUCTS_PER_VALUE)), *stages)
    return out


def outer(a: Tensor, b: Tensor) -> Tensor:
    """`a.T @ b` for tall `a` and `b`."""
    (rows, inner), width = a.shape, b.shape[1]
    if not (lanes := panel_lanes(a, inner, width)):
        return a.T @ b
    work = divide(rows, rows * inner * width // PRODUCTS_PER_VALUE, _most_sums(rows, inner, width))
    sums = a.new_zeros(work.chunks, inner, width)
    launch(work, _outer(tiles(a.contiguous(), 1), b, sums, lanes))
    return add_chunks(sums)


def aggregate_and_multiply(
    schedule: Schedule,
    shape: tuple[int, ...],
    aggregate: Callable[[Work, Callable[[int], Argument]], list[Stage]],
    matrix: Tensor,
    bias: Tensor | None = None,
    partner: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """With z the sums of an aggregation: `z @ matrix + bias`, and `z.T @ partner` if there is one.

    `aggregate(work, view)` gives the stages that write z, in rows of `shape`, to `view(lanes)`.
    Where our own product serves and no hub is split, z never exists as a whole.
    """
    (inner, width), nodes = matrix.shape, schedule.nodes
    lanes = panel_lanes(matrix, inner, width)
    if not lanes or schedule.rows > nodes:
        z = aggregate_alone(schedule, shape, aggregate, matrix).flatten(1)
        return multiply(z, matrix, bias), None if partner is None else outer(z, partner)
    most = MAX_CHUNKS if partner is None else _most_sums(nodes, inner, width)
    work = schedule.work(inner, nodes * inner * width // PRODUCTS_PER_VALUE, most)
    view, out = scratch(matrix, work, *shape), empty(matrix, nodes, width)
    stages = [*aggregate(work, view), _product(view(1, flat=True), matrix, bias, out, lanes)]
    if partner is None:
        launch(work, *stages)
        return out, None
    sums = matrix.new_zeros(work.chunks, inner, width)
    launch(work, *stages, _outer(view(1, flat=True), partner, sums, lanes))
    return out, add_chunks(sums)


def aggregate_alone(
    schedule: Schedule, shape: tuple[int, ...], aggregate: Callable[..., list[Stage]], like: Tensor
) -> Tensor:
    z = empty(like, schedule.rows, *shape)
    work = schedule.work(shape[0] * shape[1] if len(shape) > 1 else shape[0])
    launch(work, *aggregate(work, lambda lanes: tiles(z, lanes)))
    return schedule.add_hub_rows(z)


def column_sums(rows: Tensor) -> Tensor:
    """`rows.sum(0)`, in an order that does not depend on the threads."""
    work = divide(len(rows), rows.numel(), 32)
    return add_chunks(_add_rows(work, rows))


def add_chunks(sums: Tensor) -> Tensor:
    """Add up the sums that each chunk has kept for itself."""
    chunks = sums.shape[0]
    return (sums if chunks == 1 else _add_rows(Work(chunks), sums))[0]


def _add_rows(work: Work, rows: Tensor) -> Tensor:
    sums = rows.new_zeros(work.chunks, *rows.shape[1:])
    launch(work, (kernels.add_rows, sums.numel() // work.chunks, rows, sums))
    return sums


def _most_sums(rows: int, inner: int, width: int) -> int:
    """So many chunks' own sums of an outer product take half the room of its larger factor."""
    return min(max(rows // max(2 * min(inner, width), BLOCK_ROWS), 2), 64)


def _product(a: Any, b: Tensor, bias: Tensor | None, out: Tensor, lanes: int) -> Stage:
    (inner, width), (row, column) = b.shape, b.stride()
    panels = b.as_strided((width // lanes, inner, lanes), (lanes * column, row, column))
    packed = tiles(panels.contiguous(), lanes)
    return kernels.product, a, packed, repeated_or_zeros(bias, out, lanes), tiles(out, lanes)


def _outer(a: Any, b: Tensor, sums: Tensor, lanes: int) -> Stage:
    return kernels.outer, a, tiles(b.contiguous(), lanes), tiles(sums, lanes)


class Linear(torch.autograd.Function):
    """`x @ weight.T`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return multiply(x, weight.T)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (x, weight), (for_x, for_weight) = ctx.saved_tensors, ctx.needs_input_grad
        if torch.is_grad_enabled() or not has_memory(grad):
            return grad @ weight, grad.T @ x
        grad = grad.contiguous()
        return multiply(grad, weight) if for_x else None, outer(grad, x) if for_weight else None
