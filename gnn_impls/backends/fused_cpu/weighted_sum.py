"""The weighted sum, with the linear map on whichever side of it is cheaper."""

import math
from collections.abc import Set
from functools import cached_property
from typing import Any

from torch import Tensor

from gnn_impls.aggregations import WeightedSum
from gnn_impls.backends.fused import Gradients
from gnn_impls.backends.fused_cpu.jit.processor import CPU
from gnn_impls.backends.fused_cpu.jit.rows import tile_size
from gnn_impls.backends.fused_cpu.jit.runtime import (
    Stage,
    empty,
    fixed,
    handed_on,
    launch,
    readable,
    results,
)
from gnn_impls.backends.fused_cpu.kernels import weighted_sum as kernels
from gnn_impls.backends.fused_cpu.linear import (
    PRODUCTS_PER_VALUE,
    column_sums,
    multiply,
    multiply_sums,
    outer,
    panel_lanes,
)
from gnn_impls.backends.fused_cpu.schedule import Schedule, in_source_blocks, schedule_of
from gnn_impls.graph import Edges, WeightedEdges
from gnn_impls.graph.weights import inverse_power

# More scales than this miss the first-level cache, and a copy for each edge is read faster.
NEAR_BYTES = 2**14
# Sources are taken in blocks that fit a core's own cache, if a row has so many edges into each.
MIN_EDGES_PER_BLOCK = 12


class SortedMatrix:
    """A sparse matrix whose entry for the edge e = j -> i is `scale[i] * factor[e or j]`."""

    def __init__(
        self,
        schedule: Schedule,
        scale: Tensor | None,
        factor: Tensor | None,
        is_per_edge: bool,
        may_block: bool,
    ) -> None:
        """`is_per_edge` says that `factor` has a value for each position of the schedule."""
        self.schedule, self._scale = schedule, scale
        self._factor, self._is_per_edge = factor, is_per_edge
        self._argument = fixed(schedule.spans, schedule.neighbours, factor, is_per_edge, scale)
        self._may_block = may_block and schedule.rows == schedule.nodes
        self._blocks: dict[int, list[SortedMatrix]] = {}

    def times(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        schedule, width = self.schedule, x.shape[1]
        out = empty(x, schedule.rows, width)
        if size := self.block_size(x):
            self._times_in_blocks(x, readable(bias), out, size)
        else:
            launch(schedule.work(width), self._stage(x, readable(bias), results(out)))
        return schedule.add_hub_rows(out)

    def block_size(self, x: Tensor) -> int:
        """How many rows of `x` to take at a time, or zero for all."""
        if not (CPU.has_slow_shared_cache and self._may_block):
            return 0
        lanes = min(tile_size(x.shape[1], x.itemsize), x.shape[1])
        blocks = -(-x.shape[0] * lanes * x.itemsize // (CPU.cache_bytes // 2))
        pays = (
            blocks > 2 and self.schedule.edges >= MIN_EDGES_PER_BLOCK * blocks * self.schedule.rows
        )
        return -(-x.shape[0] // blocks) if pays else 0

    def times_both(
        self, x: Tensor, b: Tensor, bias: Tensor | None, keep_sums: bool
    ) -> tuple[Tensor, Any]:
        """`self @ x @ b + bias`, and if asked for, `self @ x`."""
        schedule, (inner, width) = self.schedule, b.shape
        if schedule.has_bare_nodes and not math.isfinite(b.sum()):  # it would spoil their zeros
            return self.times(multiply(x, b), bias), self.times(x)
        if not panel_lanes(b, schedule.rows, inner, width) or self.block_size(x):
            whole = self.times(x)
            return multiply(whole, b, bias), whole
        work = schedule.work(inner, schedule.rows * inner * width // PRODUCTS_PER_VALUE)
        sums: Any = empty(x, schedule.rows, inner) if keep_sums else handed_on(x, work, inner)
        out = multiply_sums(schedule, work, self._stage(x, None, sums), sums, b, bias)
        return out, schedule.add_hub_rows(sums) if keep_sums else None

    def outer(self, a: Tensor, b: Tensor) -> Tensor:
        """`a.T @ b`, where one is `self @ something`, and so is zero for a node with no edge.

        A value that is not finite, in the other's row of such a node, does not spoil the result.
        """
        product = outer(a, b)
        if self.schedule.has_bare_nodes and not math.isfinite(product.sum()):
            has_edges = self.schedule.degrees > 0
            return outer(a[has_edges], b[has_edges])
        return product

    def _stage(self, x: Tensor, bias: Tensor | None, out: Any, may_miss: bool = True) -> Stage:
        misses_cache = int(may_miss and x.nbytes > CPU.cache_bytes)
        return kernels.weighted_sum, self._argument, x, bias, out, misses_cache

    def _times_in_blocks(self, x: Tensor, bias: Tensor | None, out: Tensor, size: int) -> None:
        if size not in self._blocks:
            parts, places = in_source_blocks(self.schedule, size, -(-x.shape[0] // size))
            factor: Any = self._factor
            factor = factor[places] if self._is_per_edge else factor
            self._blocks[size] = [
                SortedMatrix(part, self._scale, factor, self._is_per_edge, False) for part in parts
            ]
        blocks, lanes = self._blocks[size], tile_size(x.shape[1], x.itemsize)
        work = self.schedule.work(lanes // len(blocks) + 1)
        for start in range(0, x.shape[1], lanes):
            columns = slice(start, start + lanes)
            # A tile is copied out, because rows far apart would use only a part of the cache.
            rows, sums = x[:, columns].contiguous(), out[:, columns]
            so_far = None if bias is None else bias[columns]
            for block in blocks:
                launch(work, block._stage(rows, so_far, sums, may_miss=False))
                so_far = sums


class Adjacency:
    """The normalised adjacency matrix. Its transpose is built when a backward first needs it.

    An unweighted graph is normalised by one number per node.
    """

    def __init__(self, weighted: WeightedEdges) -> None:
        self.edges, normalize = weighted.edges, weighted.normalize
        self._coefficients = None if weighted.weight is None else weighted.coefficients().detach()
        self._source_scale = self._target_scale = None
        if weighted.weight is None and normalize:
            schedule = schedule_of(self.edges, by_source=normalize == "col")
            scale = schedule.inverse_roots
            if normalize is not True or weighted.dtype is not scale.dtype:
                power = -0.5 if normalize is True else -1
                scale = inverse_power(schedule.degrees.to(weighted.dtype), power)
            self._source_scale = None if normalize == "row" else scale
            self._target_scale = None if normalize == "col" else scale
        self.matrix = self._matrix(False, self._target_scale, self._source_scale)

    @cached_property
    def transposed(self) -> SortedMatrix:
        return self._matrix(True, self._source_scale, self._target_scale)

    def _matrix(self, by_source: bool, own: Tensor | None, other: Tensor | None) -> SortedMatrix:
        coefficients, is_listed = self._coefficients, not self.edges.complete
        schedule = schedule_of(self.edges, by_source, with_ids=coefficients is not None)
        if coefficients is not None:
            ids: Any = schedule.edge_ids
            return SortedMatrix(schedule, own, coefficients.index_select(0, ids), True, is_listed)
        if other is not None and other.nbytes > NEAR_BYTES and is_listed:
            return SortedMatrix(
                schedule, own, other.index_select(0, schedule.neighbours), True, True
            )
        return SortedMatrix(schedule, own, other, False, is_listed)


prepare = Adjacency


def forward(
    layout: Adjacency, inputs: WeightedSum, save: bool
) -> tuple[Tensor, tuple[Tensor, ...]]:
    x, weight, bias, matrix = readable(inputs.x), inputs.linear, inputs.bias, layout.matrix
    if weight is None:
        return matrix.times(x, bias), ()
    sources, schedule = x.shape[0], matrix.schedule
    width, inner = weight.shape
    products = inner * width / PRODUCTS_PER_VALUE
    sum_first = schedule.edges * inner + schedule.nodes * products
    map_first = schedule.edges * width + sources * products
    if map_first < sum_first:
        return matrix.times(multiply(x, weight.T), bias), ()
    # With the sums kept, the weight's gradient needs no pass over the edges.
    is_worth = sum_first < map_first or not inputs.x.requires_grad
    keep_sums = save and weight.requires_grad and is_worth
    out, sums = matrix.times_both(x, weight.T, bias, keep_sums)
    return out, (sums,) if keep_sums else ()


def backward(
    layout: Adjacency, inputs: WeightedSum, saved: Any, grad: Tensor, wanted: Set[str]
) -> Gradients:
    weight: Any = inputs.linear
    x, for_x, for_weight = inputs.x, "x" in wanted, "linear" in wanted
    grads: dict[str, Tensor | None] = {}
    if saved:
        grads["linear"] = layout.matrix.outer(grad, saved[0])
        grads["x"] = layout.transposed.times(multiply(grad, weight)) if for_x else None
    elif for_x and weight is not None:
        grads["x"], grad_h = layout.transposed.times_both(grad, weight, None, for_weight)
        grads["linear"] = layout.transposed.outer(grad_h, x) if for_weight else None
    elif for_x:
        grads["x"] = layout.transposed.times(grad)
    elif for_weight:
        grads["linear"] = layout.transposed.outer(layout.transposed.times(grad), x)
    if "coefficients" in wanted:
        rows = readable(x) if weight is None else multiply(x, weight.T)
        grads["coefficients"] = _edge_dots(layout, rows, grad, layout.edges.count)
    if "bias" in wanted:
        grads["bias"] = column_sums(grad)
    return grads


def _edge_dots(layout: Adjacency, x: Tensor, grad: Tensor, count: int) -> Tensor:
    schedule, dots = schedule_of(layout.edges, with_ids=True), grad.new_zeros(count)
    edges = schedule.spans, schedule.neighbours, schedule.edge_ids
    launch(schedule.work(x.shape[1]), (kernels.edge_dots, *edges, x, grad, dots))
    return dots


def read_rows(edges: Edges, rows: Tensor, by_source: bool, prefetch: bool) -> Tensor:
    """The floor under any kernel that follows the edges: read each neighbour's row, and no more.

    [N, F] -> [chunks, F], which add up to the sum of all the rows that were read.
    """
    schedule, width = schedule_of(edges, by_source), rows.shape[1]
    work = schedule.work(width)
    sums = rows.new_zeros(work.chunks, width)
    launch(work, (kernels.read_rows, schedule.spans, schedule.neighbours, rows, sums, prefetch))
    return sums
