"""The layer's linear map, which on a sparse graph costs more than the aggregation.

As a stage of a launch, it multiplies each block of rows while that is still in the cache.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.fused_cpu.jit.processor import CPU
from gnn_impls.backends.fused_cpu.jit.runtime import (
    BLOCK_ROWS,
    Stage,
    Work,
    empty,
    launch,
    results,
    scratch,
)
from gnn_impls.backends.fused_cpu.kernels import linear as kernels
from gnn_impls.backends.fused_cpu.schedule import Schedule
from gnn_impls.compat.torch import direct_apply, needs_plain_backward

MIN_ROWS = 1024  # for fewer, setting up our own product costs more than it saves
MAX_WEIGHTS = 512 * 512  # a larger matrix needs the blocking of a general library
MAX_WEIGHTS_BESIDE_TUNED_BLAS = 64 * 64  # these fit any first-level cache
SERIAL_VALUES = 2**15  # torch adds up fewer than these on one thread
PRODUCTS_PER_VALUE = 8  # so many multiplications take as long as one value read from memory


def panel_lanes(like: Tensor, rows: int, inner: int, width: int) -> int:
    """The lanes of our product of [rows, inner] and [inner, width], or 0 to leave it to torch."""
    if rows < MIN_ROWS:
        return 0
    most = MAX_WEIGHTS_BESIDE_TUNED_BLAS if CPU.has_tuned_blas else MAX_WEIGHTS
    if like.dtype is not torch.float32 or CPU.register_bytes < 32 or not 0 < inner * width <= most:
        return 0
    # Six rows of sums may take three quarters of the registers.
    return CPU.register_bytes // 4 * CPU.registers // 8


def multiply(
    a: Tensor, b: Tensor, bias: Tensor | None = None, out: Tensor | None = None, *then: Stage
) -> Tensor:
    """`a @ b + bias` for a tall `a`. Further stages can `then` read the new rows of `out`."""
    (rows, inner), width = a.shape, b.shape[1]
    out = empty(a, rows, width) if out is None else out  # given one, torch ignores autocast
    if lanes := panel_lanes(a, rows, inner, width):
        then = _product(a.contiguous(), b, bias, out, lanes), *then
    elif bias is None:
        torch.mm(a, b, out=out)
    else:
        torch.addmm(bias, a, b, out=out)
    if then:
        launch(Work(rows, rows * (width + inner * width // PRODUCTS_PER_VALUE)), *then)
    return out


def multiply_sums(
    schedule: Schedule, work: Work, stage: Stage, sums: Any, b: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Run a stage that writes `sums`, and give `sums @ b + bias` with a row for each node.

    If `panel_lanes` allows our own product, `sums` may also be rows that are `handed_on`.
    """
    out = empty(b, schedule.rows, b.shape[1])
    if lanes := panel_lanes(b, schedule.rows, *b.shape):
        launch(work, stage, _product(sums, b, bias, results(out), lanes))
    else:
        launch(work, stage)
        multiply(sums, b, bias, out)
    if bias is not None and schedule.rows > schedule.nodes:
        out[schedule.nodes :] -= bias
    return schedule.add_hub_rows(out)


def outer(a: Tensor, b: Tensor) -> Tensor:
    """`a.T @ b` for tall `a` and `b`."""
    (rows, inner), width = a.shape, b.shape[1]
    if not (lanes := panel_lanes(a, rows, inner, width)):
        return torch.mm(a.T, b, out=a.new_empty(inner, width))
    if width > inner:  # the second factor is the one that is copied, panel by panel
        return outer(b, a).T.contiguous()
    # Each chunk has sums of its own. Together they take half the room of the larger factor.
    most = min(max(rows // max(2 * width, 4 * BLOCK_ROWS), 2), 64)
    work = Work(rows, rows * inner * width // PRODUCTS_PER_VALUE, most)
    sums, panel = a.new_zeros(work.chunks, inner, width), scratch(a, work, lanes, BLOCK_ROWS)
    launch(work, (kernels.outer, a.contiguous(), b.contiguous(), *panel, sums))
    return column_sums(sums)


def column_sums(rows: Tensor) -> Tensor:
    """`rows.sum(0)`, in an order that does not depend on the threads."""
    count = rows.numel()
    if count < SERIAL_VALUES:
        return rows.sum(0)
    work = Work(rows.shape[0], 2 * count, min(32, rows.shape[0] // 8))
    sums = rows.new_zeros(work.chunks, *rows.shape[1:])
    launch(work, (kernels.add_rows, rows.flatten(1), sums.flatten(1)))
    return sums[0] if work.chunks == 1 else column_sums(sums)


def affine(x: Tensor, weight: Tensor, addend: Tensor | None) -> Tensor:
    """`x @ weight.T + addend`, with gradients."""
    if x.shape[0] < MIN_ROWS or not panel_lanes(x, x.shape[0], weight.shape[1], weight.shape[0]):
        return F.linear(x, weight, addend)
    if torch.is_grad_enabled():
        return _recorded(x, weight, addend)
    return multiply(x, weight.T, addend)


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, addend: Tensor | None) -> Tensor:
        for_x, for_weight, _ = ctx.needs_input_grad
        ctx.save_for_backward(x if for_weight else None, weight if for_x else None)
        ctx.adds_a_row = addend is not None and addend.dim() == 1
        return multiply(x, weight.T, addend)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_addend) = ctx.saved_tensors, ctx.needs_input_grad
        if needs_plain_backward(grad):
            grad_addend = grad.sum(0) if ctx.adds_a_row else grad
            return (
                grad @ weight if for_x else None,
                grad.T @ x if for_weight else None,
                grad_addend if for_addend else None,
            )
        grad = grad.contiguous()
        return (
            multiply(grad, weight) if for_x else None,
            outer(grad, x) if for_weight else None,
            (column_sums(grad) if ctx.adds_a_row else grad) if for_addend else None,
        )


_recorded = direct_apply(_Affine)


def _product(a: Any, b: Tensor, bias: Tensor | None, out: Any, lanes: int) -> Stage:
    inner, width = b.shape
    if width % lanes:
        b = torch.constant_pad_nd(b, (0, -width % lanes))
    row, column = b.stride()
    panels = b.as_strided((b.shape[1] // lanes, inner, lanes), (lanes * column, row, column))
    return kernels.product, a, panels.contiguous(), None if bias is None else bias.contiguous(), out
