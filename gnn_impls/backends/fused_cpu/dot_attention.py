"""Dot-product attention, as in TransformerConv."""

from collections.abc import Set
from typing import Any

from torch import Tensor

from gnn_impls.aggregations import DotAttention
from gnn_impls.backends.fused import Gradients
from gnn_impls.backends.fused_cpu.additive_attention import prepare as prepare
from gnn_impls.backends.fused_cpu.heads import attend_by_both_ends, edge_arguments, target_terms
from gnn_impls.backends.fused_cpu.jit.runtime import empty, launch, readable, results
from gnn_impls.backends.fused_cpu.kernels import dot_attention as kernels
from gnn_impls.backends.fused_cpu.schedule import Schedule, schedule_of
from gnn_impls.graph import Edges

WIDE_HEAD = 16  # channels

# fmt: off


def forward(edges: Edges, inputs: DotAttention, save: bool) -> tuple[Tensor, tuple[Any, ...]]:
    schedule = _schedule(edges, inputs, by_source=False)
    return attend_by_both_ends(kernels.attend, schedule, inputs, _rows(inputs), save)


def backward(
    edges: Edges, inputs: DotAttention, saved: Any, grad: Tensor, wanted: Set[str]
) -> Gradients:
    row, rows = grad.shape[1:], _rows(inputs)
    grads: dict[str, Tensor | None] = {}
    terms, _ = target_terms(grad, saved, with_bias=False)

    def one_pass(kernel: Any, schedule: Schedule, gathered: Tensor, *arguments: Any) -> Tensor:
        work, own = schedule.work(8 * row.numel()), empty(grad, schedule.rows, *row)
        edge_walk = edge_arguments(schedule, work, inputs, gathered, grad)
        launch(work, (kernel, *edge_walk, results(own), *arguments))
        return schedule.add_hub_rows(own)

    noted = None
    rest: tuple[Any, ...]
    if wanted & {"keys", "x"}:
        schedule = _schedule(edges, inputs, by_source=True)
        grad_values = empty(grad, schedule.rows, *row)
        if "targets" in wanted and _notes_scores(edges, inputs):
            noted = empty(grad, edges.count, row[0])
        rest = results(grad_values), noted, True, *rows, grad, terms
        grads["keys"] = one_pass(kernels.gradients, schedule, inputs.targets, *rest)
        grads["x"] = schedule.add_hub_rows(grad_values)
    if wanted & {"targets", "edge"}:
        schedule = _schedule(edges, inputs, by_source=False)
        grads["edge"] = empty(grad, edges.count, *row) if "edge" in wanted else None
        rest = results(grads["edge"]), None, False, *rows, grad, terms
        kernel: Any = kernels.gradients
        if noted is not None:
            kernel, rest = kernels.query_gradients, (rows[1], noted)
        grads["targets"] = one_pass(kernel, schedule, inputs.keys, *rest)
    return grads


def _notes_scores(edges: Edges, inputs: DotAttention) -> bool:
    """Whether a number per edge and head is worth keeping between the backward's two passes.

    It spares the second its products with wide heads, and takes no more room than the queries.
    """
    channels = inputs.keys.shape[-1]
    is_small = not edges.complete and edges.count <= edges.num_targets * channels
    return is_small and channels >= WIDE_HEAD and inputs.edge is None


def _schedule(edges: Edges, inputs: DotAttention, by_source: bool) -> Schedule:
    with_ids = inputs.seed is not None or inputs.edge is not None or _notes_scores(edges, inputs)
    return schedule_of(edges, by_source, with_ids)


def _rows(inputs: DotAttention) -> list[Tensor | None]:
    return [readable(each) for each in (inputs.targets, inputs.keys, inputs.x, inputs.edge)]
