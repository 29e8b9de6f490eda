"""Pair attention, as in GATv2."""

from collections.abc import Set
from typing import Any

from torch import Tensor

from gnn_impls.aggregations import PairAttention
from gnn_impls.backends.fused_cpu.additive_attention import prepare as prepare
from gnn_impls.backends.fused_cpu.heads import edge_arguments, merge_hubs
from gnn_impls.backends.fused_cpu.jit.runtime import divide, empty, launch, readable, results
from gnn_impls.backends.fused_cpu.kernels import pair_attention as kernels
from gnn_impls.backends.fused_cpu.linear import column_sums
from gnn_impls.backends.fused_cpu.schedule import schedule_of
from gnn_impls.backends.shared.fused import Gradients
from gnn_impls.graph import Edges

# fmt: off


def forward(
    edges: Edges, inputs: PairAttention, save: bool
) -> tuple[Tensor, tuple[Any, ...]]:
    heads, channels = inputs.vector.shape
    schedule = schedule_of(edges, False, with_ids=inputs.seed is not None)
    h, rows, work = readable(inputs.x), schedule.rows, schedule.work(4 * heads * channels)
    out = empty(h, rows, heads, channels)
    shifts, totals = empty(h, rows, heads), empty(h, rows, heads)
    attended = empty(h, rows, heads, channels) if save else None
    launch(work, (
        kernels.attend, *edge_arguments(schedule, work, inputs, h, out),
        h, readable(inputs.targets), readable(inputs.vector), readable(inputs.bias),
        results(out), shifts, totals, results(attended),
    ))
    if rows > schedule.nodes:
        merge_hubs(schedule, shifts, totals, out, attended)
    return schedule.node_rows(out), (shifts, totals, attended) if save else ()


def backward(
    edges: Edges, inputs: PairAttention, saved: Any, grad: Tensor, wanted: Set[str]
) -> Gradients:
    targets, heads, channels = grad.shape
    h, t, (shifts, totals, attended) = readable(inputs.x), readable(inputs.targets), saved

    work = divide(targets, 2 * grad.numel())
    terms = empty(h, targets, kernels.SLOTS, heads)
    grad_bias = grad.new_zeros(work.chunks, heads, channels)
    launch(work, (kernels.target_terms, grad, shifts, totals, attended, terms, grad_bias))

    def one_pass(own: Tensor, other: Tensor, by_source: bool) -> tuple[Tensor, Tensor]:
        schedule = schedule_of(edges, by_source, with_ids=inputs.seed is not None)
        work = schedule.work(8 * heads * channels)
        grad_own = empty(h, schedule.rows, heads, channels)
        grad_vector = grad.new_zeros(work.chunks, heads, channels)
        launch(work, (
            kernels.gradients, *edge_arguments(schedule, work, inputs, other, grad),
            by_source, own, other, readable(inputs.vector), grad, terms, grad_own, grad_vector,
        ))
        return schedule.add_hub_rows(grad_own), column_sums(grad_vector)

    grad_h, from_sources = one_pass(h, t, by_source=True)
    grad_t, from_targets = one_pass(t, h, by_source=False)
    return {
        "x": grad_h, "targets": grad_t, "vector": from_sources + from_targets,
        "bias": column_sums(grad_bias) if "bias" in wanted else None,
    }
