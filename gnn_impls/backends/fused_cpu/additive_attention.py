"""Additive attention, with the linear map and the scores in one pass over the nodes."""

from collections.abc import Set
from typing import Any, NamedTuple

import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations import Attention
from gnn_impls.backends.fused import Gradients
from gnn_impls.backends.fused_cpu.heads import edge_arguments, merge_hubs
from gnn_impls.backends.fused_cpu.jit.runtime import Work, empty, launch, readable, results
from gnn_impls.backends.fused_cpu.kernels import additive_attention as kernels
from gnn_impls.backends.fused_cpu.linear import (
    MIN_ROWS,
    column_sums,
    multiply,
    multiply_sums,
    outer,
)
from gnn_impls.backends.fused_cpu.schedule import schedule_of
from gnn_impls.graph import Edges

# fmt: off


class Saved(NamedTuple):
    h: Any  # [S, H, C] if the linear map made it, or None
    source_score: Tensor  # [S, H]
    target_score: Tensor  # [T, H]
    shifts: Tensor  # [T, H] what the softmax took off each score
    totals: Tensor  # [T, H] its denominator
    attended: Tensor  # [T, H, C] the output without its bias
    positive: Tensor  # [T, H, C] the part of that from edges with a positive score
    positive_share: Tensor  # [T, H] their part of the softmax


def prepare(edges: Edges) -> Edges:
    """A schedule is built by the first call that needs it."""
    return edges


def forward(edges: Edges, inputs: Attention, save: bool) -> tuple[Tensor, tuple[Any, ...]]:
    heads, channels = inputs.src.shape
    h, source_score, target_score = _rows_and_scores(inputs)

    with_ids = inputs.seed is not None or inputs.edge is not None
    schedule = schedule_of(edges, False, with_ids)
    rows, has_hubs = schedule.rows, schedule.rows > schedule.nodes
    out = empty(h, rows, heads, channels)
    shifts = totals = attended = positive = share = None
    if save or has_hubs:
        shifts, totals = source_score.new_empty(rows, heads), source_score.new_empty(rows, heads)
    for_backward: tuple[Any, ...] = None, None, None
    if save:
        attended, positive = empty(h, rows, heads, channels), empty(h, rows, heads, channels)
        share = source_score.new_empty(rows, heads)
        for_backward = results(attended), results(positive), share
    work = schedule.work(2 * heads * channels)
    launch(work, (
        kernels.attend, *edge_arguments(schedule, work, inputs, h, out),
        h, source_score, target_score, _like(inputs.edge, out), readable(inputs.bias),
        results(out), shifts, totals, *for_backward,
    ))
    softmax: Any = shifts, totals, attended, positive, share
    if has_hubs:
        merge_hubs(schedule, *softmax, out)
        out = schedule.node_rows(out)
    made = None if inputs.linear is None else h
    return out, (made, source_score, target_score, *softmax) if save else ()


def backward(
    edges: Edges, inputs: Attention, saved: Any, grad: Tensor, wanted: Set[str]
) -> Gradients:
    targets, heads, channels = grad.shape
    saved = Saved(*saved)
    h = readable(inputs.x) if saved.h is None else saved.h

    work = Work(targets, 3 * grad.numel())
    terms, grad_target_score = empty(h, targets, kernels.SLOTS, heads), empty(h, targets, heads)
    grad_bias = grad.new_zeros(work.chunks, heads, channels)
    launch(work, (
        kernels.target_gradients, float(inputs.negative_slope),
        grad, saved.target_score, saved.shifts, saved.totals,
        saved.attended, saved.positive, saved.positive_share, terms, grad_target_score, grad_bias,
    ))

    with_ids = inputs.seed is not None or inputs.edge is not None
    schedule = schedule_of(edges, True, with_ids)
    grad_edge_score = grad.new_empty(edges.count, heads) if "edge" in wanted else None
    work, grad_h = schedule.work(4 * heads * channels), empty(h, schedule.rows, heads, channels)
    grad_att = grad.new_zeros(work.chunks, 2, heads, channels)
    by_source = (
        kernels.source_gradients, *edge_arguments(schedule, work, inputs, grad, grad),
        h, saved.source_score, _like(inputs.edge, grad),
        readable(inputs.src), readable(inputs.dst_of_h),
        grad, terms, grad_target_score, grad_h, grad_att, grad_edge_score,
    )
    grad_x = None
    if inputs.linear is not None and "x" in wanted:
        grad_x = multiply_sums(schedule, work, by_source, grad_h.flatten(1), inputs.linear)
    else:
        launch(work, by_source)
    grad_h = schedule.add_hub_rows(grad_h)
    grad_linear = outer(grad_h.flatten(1), inputs.x) if "linear" in wanted else None
    grad_att_src, grad_att_dst = column_sums(grad_att)
    return {
        "x": grad_h if inputs.linear is None else grad_x, "linear": grad_linear,
        "src": grad_att_src, "dst": grad_att_dst, "edge": grad_edge_score,
        "bias": column_sums(grad_bias) if "bias" in wanted else None,
        **inputs.through_target_scores(grad_target_score),
    }


def _rows_and_scores(inputs: Attention) -> tuple[Tensor, Tensor, Tensor]:
    x, (heads, channels), linear = inputs.x, inputs.src.shape, inputs.linear
    nodes, att_dst = x.shape[0], None
    source_score = empty(x, nodes, heads)
    if inputs.targets is None:
        att_dst, target_score = inputs.dst.contiguous(), source_score.new_empty(nodes, heads)
    else:
        target_score = _like(inputs.own_target_scores(), source_score)
    if linear is not None and nodes < MIN_ROWS:  # too few for our own product
        x, linear = F.linear(x, linear).view(nodes, heads, channels), None
    h = readable(x) if linear is None else empty(x, nodes, heads, channels)
    scores = kernels.node_scores, h, inputs.src.contiguous(), att_dst, source_score, target_score
    if linear is None:
        launch(Work(nodes, h.numel()), scores)
    else:
        multiply(x, linear.t(), None, h.view(nodes, heads * channels), scores)
    return h, source_score, target_score


def _like(scores: Any, like: Tensor) -> Any:
    return None if scores is None else scores.to(like.dtype).contiguous()
