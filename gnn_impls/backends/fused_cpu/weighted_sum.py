"""The weighted sum, with the linear map on whichever side of it is cheaper."""

from functools import cached_property
from typing import Any

from torch import Tensor

from gnn_impls.backends.fused_cpu.jit.processor import CPU
from gnn_impls.backends.fused_cpu.jit.runtime import (
    Argument,
    Stage,
    empty,
    filled,
    handed_on,
    launch,
    readable,
    repeated_or_zeros,
    results,
    strided,
    tiles,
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
from gnn_impls.backends.shared.fused import Settings, SumInputs
from gnn_impls.graph import WeightedEdges
from gnn_impls.graph.weights import inverse_power

# More scales than this miss the first-level cache, and a copy for each edge is read faster.
NEAR_BYTES = 2**14
# Sources are taken in blocks that fit a core's own cache, if a row has so many edges into each.
MIN_EDGES_PER_BLOCK = 12


class Matrix:
    """A sparse matrix whose entry for the edge e = j -> i is `scale[i] * factor[e, j]`."""

    def __init__(
        self, schedule: Schedule, scale: Argument, factor: Argument | Tensor, may_block: bool
    ) -> None:
        """A tensor as `factor` has a value for each position of the schedule."""
        self.schedule, self._scale, self._factor = schedule, scale, factor
        self._may_block = may_block and schedule.rows == schedule.nodes
        self._blocks: dict[int, tuple[list[Schedule], Any]] = {}

    def times(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        schedule, lanes = self.schedule, tile_lanes(x)
        out = empty(x, schedule.rows, x.shape[1])
        if size := self.block_size(x):
            self._times_in_blocks(x, bias, out, lanes, size)
        else:
            launch(schedule.work(x.shape[1]), self._stage(x, lanes, bias, results(out, lanes)))
        return schedule.add_hub_rows(out)

    def block_size(self, x: Tensor) -> int:
        """How many rows of `x` to take at a time, or zero for all."""
        if not (CPU.has_slow_shared_cache and self._may_block):
            return 0
        blocks = -(-x.shape[0] * tile_lanes(x) * x.itemsize // (CPU.cache_bytes // 2))
        pays = (
            blocks > 2 and self.schedule.edges >= MIN_EDGES_PER_BLOCK * blocks * self.schedule.rows
        )
        return -(-x.shape[0] // blocks) if pays else 0

    def times_both(
        self, x: Tensor, b: Tensor, bias: Tensor | None, keep_sums: bool
    ) -> tuple[Tensor, Any]:
        """`self @ x @ b + bias`, and if asked for, `self @ x`."""
        schedule, (inner, width) = self.schedule, b.shape
        if not panel_lanes(b, schedule.rows, inner, width) or self.block_size(x):
            whole = self.times(x)
            return multiply(whole, b, bias), whole
        work = schedule.work(inner, schedule.rows * inner * width // PRODUCTS_PER_VALUE)
        lanes = tile_lanes(x)
        sums: Any
        if keep_sums:
            sums = empty(x, schedule.rows, inner)
            written = tiles(sums, lanes)
        else:
            view = handed_on(x, work, inner)
            written, sums = view(lanes), view(1)
        out = multiply_sums(schedule, work, self._stage(x, lanes, None, written), sums, b, bias)
        return out, schedule.add_hub_rows(sums) if keep_sums else None

    def _stage(self, x: Tensor, lanes: int, bias: Tensor | None, out: Argument | None) -> Stage:
        rows = tiles(x, lanes), repeated_or_zeros(bias, x, lanes), out
        return _stage(self.schedule, self._factor, self._scale, *rows, x.nbytes > CPU.cache_bytes)

    def _times_in_blocks(self, x: Tensor, bias: Any, out: Tensor, lanes: int, size: int) -> None:
        if size not in self._blocks:
            parts, places = in_source_blocks(self.schedule, size, -(-x.shape[0] // size))
            factor = self._factor
            self._blocks[size] = parts, factor[places] if isinstance(factor, Tensor) else factor
        parts, factor = self._blocks[size]
        work = self.schedule.work(lanes // len(parts) + 1)
        for start in range(0, x.shape[1], lanes):
            first = min(start, x.shape[1] - lanes)
            columns = slice(first, first + lanes)
            # A tile is copied out, because rows far apart would use only a part of the cache.
            rows, sums = tiles(x[:, columns].contiguous(), lanes), tiles(out[:, columns], lanes)
            so_far: Any = repeated_or_zeros(None if bias is None else bias[columns], x, lanes)
            for part in parts:
                launch(work, _stage(part, factor, self._scale, rows, so_far, sums, False))
                so_far = sums


def _stage(
    schedule: Schedule,
    factor: Any,
    scale: Argument,
    x: Any,
    bias: Any,
    out: Any,
    misses_cache: bool,
) -> Stage:
    factor = strided(factor, 1, 0) if isinstance(factor, Tensor) else factor
    return (
        kernels.weighted_sum,
        schedule.spans,
        schedule.neighbours,
        factor,
        scale,
        x,
        bias,
        out,
        int(misses_cache),
    )


class Layout:
    """The normalised adjacency matrix. Its transpose is built when a backward first needs it.

    An unweighted graph is normalised by one number per node.
    """

    def __init__(self, weighted: WeightedEdges) -> None:
        self.edges, normalize = weighted.edges, weighted.normalize
        self._one = filled(1, weighted.dtype)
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
    def transposed(self) -> Matrix:
        return self._matrix(True, self._source_scale, self._target_scale)

    def _matrix(self, by_source: bool, own: Tensor | None, other: Tensor | None) -> Matrix:
        one, coefficients, is_listed = (
            strided(self._one, 0, 0),
            self._coefficients,
            not self.edges.complete,
        )
        schedule = schedule_of(self.edges, by_source, with_ids=coefficients is not None)
        factor: Any = one
        if coefficients is not None:
            factor = coefficients[schedule.edge_ids]
        elif other is not None and other.nbytes > NEAR_BYTES and is_listed:
            factor = other.index_select(0, schedule.neighbours)
        elif other is not None:
            factor = strided(other, 0, 1)
        return Matrix(schedule, one if own is None else strided(own, 1, 0), factor, is_listed)


prepare = Layout


def forward(
    layout: Layout, inputs: SumInputs, settings: Settings, save: bool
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
    keep_sums = save and (sum_first < map_first or not inputs.x.requires_grad)
    out, sums = matrix.times_both(x, weight.T, bias, keep_sums)
    return out, (sums,) if keep_sums else ()


def backward(
    layout: Layout, inputs: SumInputs, settings: Settings, saved: Any, grad: Tensor, wanted: Any
) -> SumInputs:
    x, weight = inputs.x, inputs.linear
    grad_x = grad_weight = grad_coefficients = None
    if weight is None:
        grad_x = layout.transposed.times(grad) if wanted.x else None
    elif saved:
        grad_x = layout.transposed.times(multiply(grad, weight)) if wanted.x else None
        grad_weight = outer(grad, saved[0]) if wanted.linear else None
    elif wanted.x:
        grad_x, grad_h = layout.transposed.times_both(grad, weight, None, wanted.linear)
        grad_weight = outer(grad_h, x) if wanted.linear else None
    elif wanted.linear:
        grad_weight = outer(layout.transposed.times(grad), x)
    if wanted.coefficients:
        rows = readable(x) if weight is None else multiply(x, weight.T)
        grad_coefficients = _edge_dots(layout, rows, grad, len(inputs.coefficients))
    grad_bias = column_sums(grad) if wanted.bias else None
    return SumInputs(grad_x, grad_weight, grad_bias, grad_coefficients)


def tile_lanes(x: Tensor) -> int:
    """Equal tiles of whole cache lines, as few as the registers allow."""
    width, most = x.shape[1], CPU.tile_bytes // max(x.itemsize, 4)
    if width <= most:
        return max(width, 1)
    count = -(-width // most)
    return -(-width // (16 * count)) * 16


def _edge_dots(layout: Layout, x: Tensor, grad: Tensor, count: int) -> Tensor:
    schedule, dots = schedule_of(layout.edges, with_ids=True), grad.new_zeros(count)
    edges, lanes = (schedule.spans, schedule.neighbours, schedule.edge_ids), tile_lanes(x)
    for parts in zip(x.split(lanes, 1), grad.split(lanes, 1), strict=True):
        rows = (tiles(part, part.shape[1]) for part in parts)
        launch(schedule.work(lanes), (kernels.edge_dots, *edges, *rows, dots))
    return dots
