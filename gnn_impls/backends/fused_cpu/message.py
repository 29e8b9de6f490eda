"""Any elementwise message: one pass forward, and at most one backward for each end.

In a sum, a target's gradient is that of its output times the sum of its messages' derivatives. The
forward adds those up as it goes, which spares the backward its pass by target.
"""

import math
from collections.abc import Set
from typing import Any

from torch import Tensor

from gnn_impls.aggregations.message import Message, zero_is_a_tie
from gnn_impls.backends.fused import Gradients
from gnn_impls.backends.fused_cpu.jit.processor import CPU
from gnn_impls.backends.fused_cpu.jit.runtime import empty, launch, readable, results
from gnn_impls.backends.fused_cpu.kernels import message as kernels
from gnn_impls.backends.fused_cpu.linear import column_sums
from gnn_impls.backends.fused_cpu.schedule import Schedule, schedule_of
from gnn_impls.graph import Edges


def prepare(edges: Edges) -> Edges:
    return edges


def forward(edges: Edges, message: Message, save: bool) -> tuple[Tensor, list[Tensor | None]]:
    schedule, (width,) = _schedule(edges, message, by_source=False), message.row_shape()
    out = empty(message.x, schedule.rows, width)
    ties = empty(out, schedule.rows, width) if save and message.selects else None
    has_hubs = schedule.rows > schedule.nodes
    zero_ties = ties is not None and not has_hubs and zero_is_a_tie()
    slopes = tuple(
        empty(out, schedule.rows, width)
        if save and role == "target" and tensor.requires_grad and not message.selects
        else None
        for role, tensor in zip(message.expression.roles, (message.x, *message.others), strict=True)
    )
    given = message.reducer, schedule.degrees, results(out), results(ties), zero_ties, slopes
    work = schedule.work(width * len(message.expression.steps))
    launch(work, (kernels.reduce, *_arguments(schedule, message, edges.num_sources, width), *given))
    if not message.selects:
        sums = [each if each is None else schedule.add_hub_rows(each) for each in slopes]
        return schedule.add_hub_rows(out), sums
    if has_hubs:
        out, ties = _merge_hubs(schedule, message.reducer, out, ties)
    return out, [out, ties]


def backward(
    edges: Edges, message: Message, saved: Any, grad: Tensor, wanted: Set[str]
) -> Gradients:
    tops, width = None, grad.shape[1]
    if message.selects:
        tops, grad = saved[0], grad / saved[1]
    elif message.reducer == "mean":
        grad = grad / _schedule(edges, message, by_source=False).degrees.clamp(min=1)[:, None]
    roles = dict(zip(message.operands, message.expression.roles, strict=True))
    grads: dict[str, Tensor] = {}
    for name, slope in () if message.selects else zip(roles, saved, strict=True):
        # An infinite gradient times a slope of zero must not become NaN.
        if slope is not None and math.isfinite((product := grad * slope).sum()):
            grads[name] = product
    wanted = wanted - grads.keys()
    # The pass by source also serves the operands that belong to neither end.
    has_sources = any(roles[name] == "source" for name in wanted)
    at_targets = {name for name in wanted if roles[name] == "target" or not has_sources}
    for by_source, names in ((True, wanted - at_targets), (False, at_targets)):
        if not names:
            continue
        schedule = _schedule(edges, message, by_source)
        work = schedule.work(2 * width * len(message.expression.steps))
        for name in names:
            if roles[name] == "weight":
                grads[name] = grad.new_zeros(edges.count, 1)
            elif roles[name] == "parameter":
                grads[name] = grad.new_zeros(work.chunks, width)
            else:
                rows = edges.count if roles[name] == "edge" else schedule.rows
                grads[name] = empty(grad, rows, width)
        given = by_source, grad, tops, tuple(grads[n] if n in names else None for n in roles)
        others = edges.num_targets if by_source else edges.num_sources
        launch(work, (kernels.gradients, *_arguments(schedule, message, others, width), *given))
        for name in names:
            if roles[name] == "parameter":
                grads[name] = column_sums(grads[name])[None]
            elif roles[name] in ("source", "target"):
                grads[name] = schedule.add_hub_rows(grads[name])
    return grads


def _schedule(edges: Edges, message: Message, by_source: bool) -> Schedule:
    roles = message.expression.roles
    return schedule_of(edges, by_source, with_ids="edge" in roles or "weight" in roles)


def _arguments(schedule: Schedule, message: Message, others: int, width: int) -> tuple[Any, ...]:
    """What both kernels begin with. There are so many `others` at the far end of the edges."""
    misses_cache = int(others * width * 4 > CPU.cache_bytes)
    operands = tuple(map(readable, message.tensors()))
    edges = schedule.spans, schedule.neighbours, schedule.edge_ids
    return *edges, message.expression, operands, tuple(map(float, message.constants)), misses_cache


def _merge_hubs(
    schedule: Schedule, reducer: str, parts: Tensor, ties: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """A max or min for each row of the schedule -> one for each node."""
    nodes, hubs = schedule.nodes, schedule.hubs
    index = hubs[:, None].expand_as(parts[nodes:])
    out = parts[:nodes].scatter_reduce(0, index, parts[nodes:], f"a{reducer}")
    if ties is not None:
        ties[:nodes] *= parts[:nodes] == out
        ties[nodes:] *= parts[nodes:] == out[hubs]
        ties = schedule.add_hub_rows(ties) + (out == 0) * zero_is_a_tie()
    return out, ties
