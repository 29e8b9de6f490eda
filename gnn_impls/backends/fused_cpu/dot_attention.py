"""Dot-product attention, as in TransformerConv."""

from collections.abc import Set
from typing import Any

from torch import Tensor

from gnn_impls.aggregations import DotAttention
from gnn_impls.backends.fused_cpu.additive_attention import prepare as prepare
from gnn_impls.backends.fused_cpu.heads import attend_by_both_ends, edge_arguments, target_terms
from gnn_impls.backends.fused_cpu.jit.runtime import empty, launch, readable, results
from gnn_impls.backends.fused_cpu.kernels import dot_attention as kernels
from gnn_impls.backends.fused_cpu.schedule import Schedule, schedule_of
from gnn_impls.backends.shared.fused import Gradients
from gnn_impls.graph import Edges

# fmt: off


def forward(edges: Edges, inputs: DotAttention, save: bool) -> tuple[Tensor, tuple[Any, ...]]:
    schedule = _schedule(edges, inputs, by_source=False)
    return attend_by_both_ends(kernels.attend, schedule, inputs, _rows(inputs), save)


def backward(
    edges: Edges, inputs: DotAttention, saved: Any, grad: Tensor, wanted: Set[str]
) -> Gradients:
    row, rows, grads = grad.shape[1:], _rows(inputs), {}
    terms, _ = target_terms(grad, saved, with_bias=False)

    def one_pass(schedule: Schedule, by_source: bool, grad_sent: Tensor | None) -> Tensor:
        work, grad_own = schedule.work(8 * row.numel()), empty(grad, schedule.rows, *row)
        gathered = inputs.targets if by_source else inputs.keys
        launch(work, (
            kernels.gradients, *edge_arguments(schedule, work, inputs, gathered, grad),
            by_source, *rows, grad, terms, results(grad_own), results(grad_sent),
        ))
        return schedule.add_hub_rows(grad_own)

    if wanted & {"targets", "edge"}:
        grad_edge = empty(grad, edges.count, *row) if "edge" in wanted else None
        grad_queries = one_pass(_schedule(edges, inputs, by_source=False), False, grad_edge)
        grads = {"targets": grad_queries, "edge": grad_edge}
    if wanted & {"keys", "x"}:
        schedule = _schedule(edges, inputs, by_source=True)
        grad_values = empty(grad, schedule.rows, *row)
        grads["keys"] = one_pass(schedule, True, grad_values)
        grads["x"] = schedule.add_hub_rows(grad_values)
    return grads


def _schedule(edges: Edges, inputs: DotAttention, by_source: bool) -> Schedule:
    with_ids = inputs.seed is not None or inputs.edge is not None
    return schedule_of(edges, by_source, with_ids)


def _rows(inputs: DotAttention) -> list[Tensor | None]:
    return [readable(each) for each in (inputs.targets, inputs.keys, inputs.x, inputs.edge)]
