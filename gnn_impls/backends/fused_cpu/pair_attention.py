"""Pair attention, as in GATv2."""

from collections.abc import Set
from typing import Any

from torch import Tensor

from gnn_impls.aggregations import PairAttention
from gnn_impls.backends.fused import Gradients
from gnn_impls.backends.fused_cpu.additive_attention import prepare as prepare
from gnn_impls.backends.fused_cpu.heads import attend_by_both_ends, edge_arguments, target_terms
from gnn_impls.backends.fused_cpu.jit.runtime import empty, launch, readable
from gnn_impls.backends.fused_cpu.kernels import pair_attention as kernels
from gnn_impls.backends.fused_cpu.linear import column_sums
from gnn_impls.backends.fused_cpu.schedule import schedule_of
from gnn_impls.graph import Edges

# fmt: off


def forward(
    edges: Edges, inputs: PairAttention, save: bool
) -> tuple[Tensor, tuple[Any, ...]]:
    schedule = schedule_of(edges, False, with_ids=inputs.seed is not None)
    operands = [readable(each) for each in (inputs.x, inputs.targets, inputs.vector, inputs.bias)]
    return attend_by_both_ends(kernels.attend, schedule, inputs, operands, save)


def backward(
    edges: Edges, inputs: PairAttention, saved: Any, grad: Tensor, wanted: Set[str]
) -> Gradients:
    (_, heads, channels), h, t = grad.shape, readable(inputs.x), readable(inputs.targets)
    terms, grad_bias = target_terms(grad, saved, with_bias="bias" in wanted)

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
