"""Pair attention, as in GATv2."""

from typing import Any

from torch import Tensor

from gnn_impls.backends.fused_cpu.additive_attention import prepare as prepare
from gnn_impls.backends.fused_cpu.heads import edge_arguments, merge_hubs, pad, tile_of
from gnn_impls.backends.fused_cpu.jit.runtime import (
    divide,
    empty,
    launch,
    readable,
    repeated,
    repeated_or_zeros,
    results,
    tiles,
)
from gnn_impls.backends.fused_cpu.kernels import pair_attention as kernels
from gnn_impls.backends.fused_cpu.linear import column_sums
from gnn_impls.backends.fused_cpu.schedule import schedule_of
from gnn_impls.backends.shared.fused import PairInputs, Settings
from gnn_impls.graph import Edges

# fmt: off


def forward(
    edges: Edges, inputs: PairInputs, settings: Settings, save: bool
) -> tuple[Tensor, tuple[Any, ...]]:
    heads, channels = inputs.vector.shape
    _, lanes, group, padding = tile_of(inputs.h, heads, channels)
    if padding:
        out, saved = forward(edges, _padded(inputs, padding), settings, save)
        return pad(out, -padding), saved
    schedule = schedule_of(edges, False, with_ids=settings.seed is not None)
    h, rows, work = readable(inputs.h), schedule.rows, schedule.work(4 * heads * channels)
    out = empty(h, rows, heads, channels)
    shifts, totals = empty(h, rows, heads), empty(h, rows, heads)
    attended = empty(h, rows, heads, channels) if save else None
    launch(work, (
        kernels.attend, *edge_arguments(schedule, work, settings, h, out, group),
        tiles(h, lanes, channels), tiles(readable(inputs.targets), lanes),
        repeated(inputs.vector, lanes), repeated_or_zeros(inputs.bias, h, lanes),
        results(out, lanes), tiles(shifts, group), tiles(totals, group), results(attended, lanes),
    ))
    if rows > schedule.nodes:
        merge_hubs(schedule, shifts, totals, out, attended)
    return schedule.node_rows(out), (shifts, totals, attended) if save else ()


def backward(
    edges: Edges, inputs: PairInputs, settings: Settings, saved: Any, grad: Tensor, wanted: Any
) -> PairInputs:
    targets, heads, channels = grad.shape
    together, lanes, group, padding = tile_of(grad, heads, channels)
    if padding:
        padded = _padded(inputs, padding)
        grads = backward(edges, padded, settings, saved, pad(grad, padding), wanted)
        return _padded(grads, -padding)
    h, t, (shifts, totals, attended) = readable(inputs.h), readable(inputs.targets), saved

    work = divide(targets, 2 * grad.numel())
    softmax = empty(h, targets, kernels.SLOTS, heads)
    grad_bias = grad.new_zeros(work.chunks, heads, channels)
    launch(work, (
        kernels.target_terms, tiles(grad, lanes, channels),
        tiles(shifts, together), tiles(totals, together), tiles(attended, lanes),
        tiles(softmax, together), tiles(grad_bias, lanes),
    ))

    def one_pass(own: Tensor, other: Tensor, by_source: bool) -> tuple[Tensor, Tensor]:
        schedule = schedule_of(edges, by_source, with_ids=settings.seed is not None)
        work = schedule.work(8 * heads * channels)
        grad_own = empty(h, schedule.rows, heads, channels)
        grad_vector = grad.new_zeros(work.chunks, heads, channels)
        launch(work, (
            kernels.gradients, *edge_arguments(schedule, work, settings, other, grad, group),
            by_source, tiles(own, lanes, channels), tiles(other, lanes, channels),
            repeated(inputs.vector, lanes), tiles(grad, lanes, channels), tiles(softmax, group),
            tiles(grad_own, lanes), tiles(grad_vector, lanes),
        ))
        return schedule.add_hub_rows(grad_own), column_sums(grad_vector)

    grad_h, from_sources = one_pass(h, t, by_source=True)
    grad_t, from_targets = one_pass(t, h, by_source=False)
    return PairInputs(
        grad_h, grad_t, from_sources + from_targets, column_sums(grad_bias) if wanted.bias else None
    )


def _padded(inputs: PairInputs, channels: int) -> PairInputs:
    return PairInputs(*(pad(tensor, channels) for tensor in inputs))
