"""What all kinds of attention share: their arguments, dropout, and the merging of split hubs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gnn_impls.aggregations import Aggregation
from gnn_impls.backends.fused_cpu.dropout import described
from gnn_impls.backends.fused_cpu.jit.processor import CPU
from gnn_impls.backends.fused_cpu.jit.runtime import Work, empty, launch, results, scratch
from gnn_impls.backends.fused_cpu.kernels import two_ends
from gnn_impls.backends.fused_cpu.kernels.dropout import drop_rows
from gnn_impls.backends.fused_cpu.schedule import Schedule


def edge_arguments(
    schedule: Schedule, work: Work, attention: Any, gathered: Tensor, like: Tensor
) -> tuple[Any, ...]:
    """How the arguments of every kernel over edges begin. The last three are scratch rows."""
    return (
        schedule.spans,
        schedule.neighbours,
        schedule.edge_ids,
        float(getattr(attention, attention.numbers[0])),  # a slope or a scale
        None if attention.seed is None else _dropout(attention),
        int(gathered.nbytes > CPU.cache_bytes),
        *scratch(like, work, gathered.shape[1], schedule.longest, schedule.longest, 1),
    )


def attend_by_both_ends(
    kernel: Callable[..., None],
    schedule: Schedule,
    attention: Aggregation,
    operands: Sequence[Tensor | None],
    save: bool,
) -> tuple[Tensor, tuple[Any, ...]]:
    """The forward of a kernel that is built on `two_ends`, and what `target_terms` needs."""
    h, rows, (heads, channels) = attention.x, schedule.rows, attention.row_shape()
    work, out = schedule.work(4 * heads * channels), empty(h, rows, heads, channels)
    shifts, totals = empty(h, rows, heads), empty(h, rows, heads)
    attended = empty(h, rows, heads, channels) if save else None
    edges = edge_arguments(schedule, work, attention, h, out)
    launch(work, (kernel, *edges, *operands, results(out), shifts, totals, results(attended)))
    if rows > schedule.nodes:
        merge_hubs(schedule, shifts, totals, out, attended)
    return schedule.node_rows(out), (shifts, totals, attended) if save else ()


def target_terms(grad: Tensor, saved: Any, with_bias: bool) -> tuple[Tensor, Any]:
    """What the backward reads of each target, and each chunk's share of the bias's gradient."""
    targets, heads, channels = grad.shape
    work, terms = Work(targets, 2 * grad.numel()), empty(grad, targets, two_ends.SLOTS, heads)
    grad_bias = grad.new_zeros(work.chunks, heads, channels) if with_bias else None
    launch(work, (two_ends.target_terms, grad, *saved, terms, grad_bias))
    return terms, grad_bias


def merge_hubs(schedule: Schedule, shifts: Tensor, totals: Tensor, *averages: Any) -> None:
    """Fold the further rows of each hub into its first, by their shares of the whole softmax."""
    hubs, hub_of = schedule.hubs.unique(return_inverse=True)
    rows = torch.cat([hubs, torch.arange(schedule.nodes, schedule.rows, device="cpu")])
    hub_of = torch.cat([torch.arange(len(hubs), device="cpu"), hub_of])

    def add_up(values: Tensor) -> Tensor:
        return values.new_zeros(len(hubs), *values.shape[1:]).index_add_(0, hub_of, values)

    own = shifts[rows]
    shift = shifts[hubs].scatter_reduce_(0, hub_of[:, None].expand_as(own), own, "amax")
    # A row whose edges are all masked with -inf has no softmax of its own, and no share.
    is_masked = (own == -torch.inf) & (shift[hub_of] > -torch.inf)
    mass = (totals[rows] * (own - shift[hub_of]).exp()).masked_fill_(is_masked, 0)
    shifts[hubs], totals[hubs] = shift, add_up(mass)
    share = mass / totals[hubs][hub_of]
    for average in averages:
        if average is not None:
            parts = average[rows].view(*share.shape, -1) * share[..., None]
            average[hubs] = add_up(parts.masked_fill_(is_masked[..., None], 0)).view(
                -1, *average.shape[1:]
            )


def kept(count: int, heads: int, attention: Aggregation) -> Tensor:
    """[count, heads] bool: the attention weights that dropout keeps."""
    weights = torch.ones(count, heads, dtype=torch.float32, device="cpu")
    launch(Work(count), (drop_rows, _dropout(attention), weights, weights))
    return weights != 0


def _dropout(attention: Any) -> tuple[int, int, float]:
    return described(int(attention.seed), attention.dropout)
