"""The weighted sum over a small `edge_index` as it came, with no sorting, `Graph` or cache.

One native call checks the indices, lists each edge with its normalised weight, and adds up the
rows. The backward pass walks the same private list with the ends swapped.
"""

from array import array
from typing import Any

import torch
from torch import Tensor

from gnn_impls.aggregations import WeightedSum
from gnn_impls.aggregations.pairs import Listed
from gnn_impls.aggregations.request import Links, Request
from gnn_impls.backends.fused_cpu.jit.functions import sqrt
from gnn_impls.backends.fused_cpu.jit.rows import tiles
from gnn_impls.backends.fused_cpu.jit.runtime import Special, Stage, Work, launch
from gnn_impls.backends.fused_cpu.jit.values import cast, where
from gnn_impls.backends.fused_cpu.linear import affine, column_sums
from gnn_impls.compat.torch import direct_apply, has_memory, is_plain_eager

_ONCE = Work(1)
_FLAT = {dtype: ("rows", dtype, (), None) for dtype in (torch.int32, torch.int64, torch.float64)}
_LISTED = "tuple", (_FLAT[torch.int32], _FLAT[torch.float64])
_PLAIN = Tensor, torch.nn.Parameter

# fmt: off


class _Walk:
    """The edges of one call. Python's arrays are made several times as fast as tensors."""

    def __init__(self, links: Links, request: Request) -> None:
        index, self.sizes = links.value.resolve_neg().contiguous(), (links.sources, links.targets)
        count, loops = index.shape[1], min(self.sizes) if request.self_loops else 0
        # The number of edges, or -1 for bad input, and then each source and its target.
        self.ends = array("i", [0]) * (1 + 2 * (count + loops))
        # Each edge's coefficient, and then room for each node's degree.
        self.factors = array("d", [0]) * (count + loops + max(self.sizes) + 1)
        addresses = self.ends.buffer_info()[0], self.factors.buffer_info()[0]
        self.listed = Special((_LISTED, addresses, None))
        weight = None if links.weight is None else links.weight.contiguous()
        self.pending: tuple[Stage, ...] = ((
            _list_edges, Special((_FLAT[index.dtype], (index.data_ptr(),), index)), weight, count,
            *self.sizes, loops, weight is not None and float(request.loop_weight),
            request.normalize, self.listed,
        ),)

    def sum(self, x: Tensor, bias: Tensor | None = None, backwards: int = 0) -> Tensor:
        rows = self.sizes[1 - backwards]
        out, bias = x.new_empty(rows, x.shape[1]), None if bias is None else bias.contiguous()
        stages, self.pending = self.pending, ()
        launch(_ONCE, *stages, (_add_rows, self.listed, backwards, rows, x.contiguous(), bias, out))
        return out

    def plain_transposed(self, grad: Tensor) -> Tensor:
        """The backward pass in plain torch, where it is differentiated, batched or traced."""
        count = self.ends[0]
        ends = torch.frombuffer(self.ends, dtype=torch.int32)[1:][: 2 * count].view(count, 2).long()
        factors = torch.frombuffer(self.factors, dtype=torch.float64)[:count].to(grad.dtype)
        return Listed(ends[:, 1], ends[:, 0], self.sizes[0]).sum(factors, grad)


def weighted_sum(links: Links, request: Request, summed: WeightedSum) -> Tensor | None:
    """None for rare or bad input, which a layout serves or refuses with the reason."""
    x, bias, weight, is_recorded = summed.x, summed.bias, links.weight, torch.is_grad_enabled()
    if x.shape[:-2] == (1,):  # a batch of one
        out = weighted_sum(links, request, summed.changed(x=x[0]))
        return None if out is None else out[None]
    if x.dtype is not request.dtype or x.dim() != 2:
        return None
    if weight is not None and not (
        request.weighted and type(weight) in _PLAIN and weight.is_cpu and weight.dtype is x.dtype
        and weight.shape == links.value.shape[1:] and not (is_recorded and weight.requires_grad)
    ):
        return None
    if summed.linear is not None:
        x = affine(x, summed.linear, None)
    walk = _Walk(links, request)
    if is_recorded and (x.requires_grad or (bias is not None and bias.requires_grad)):
        out = _recorded(x, bias, walk)
    else:
        out = walk.sum(x, bias)
    return None if walk.ends[0] < 0 else out


class _Walked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor | None, walk: _Walk) -> Tensor:
        ctx.walk = walk
        return walk.sum(x, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        for_x, for_bias, _ = ctx.needs_input_grad
        if torch.is_grad_enabled() or not (is_plain_eager() and has_memory(grad)):
            grad_x = ctx.walk.plain_transposed(grad) if for_x else None
            return grad_x, grad.sum(0) if for_bias else None, None
        grad = grad.contiguous()
        grad_x = ctx.walk.sum(grad, backwards=1) if for_x else None
        return grad_x, column_sums(grad) if for_bias else None, None


_recorded = direct_apply(_Walked)


def _list_edges(
    chunk: int, begin: int, end: int, index: Any, weight: Any, count: int, sources: int,
    targets: int, loops: int, loop_weight: float, normalize: str | None, edges: Any,
) -> None:
    """The first `loops` edges are the added self-loops, which replace the listed ones."""
    ends, factors = edges
    for node in range(loops):
        ends[1 + 2 * node] = ends[2 + 2 * node] = node
        factors[node] = loop_weight if weight else 1.0
    listed, faults = loops, 0
    for e in range(count):
        j, i, factor = index[e], index[count + e], cast(weight[e], "double") if weight else 1.0
        if (j < 0) | (j >= sources) | (i < 0) | (i >= targets) | (factor - factor != 0):
            faults += 1
        elif (loops != 0) & (j == i):
            factors[j] = factor
        else:
            ends[1 + 2 * listed], ends[2 + 2 * listed], factors[listed] = j, i, factor
            listed += 1

    if normalize:
        degrees, own_end = count + loops, 1 if normalize == "col" else 2
        for e in range(listed):
            factors[degrees + ends[own_end + 2 * e]] += 1.0 if normalize == "mean" else factors[e]
        for node in range(sources if normalize == "col" else targets):
            degree = factors[degrees + node]
            if degree < 0:
                faults += 1
            divisor = sqrt(degree) if normalize == "symmetric" else degree
            factors[degrees + node] = where(degree > 0, 1 / divisor, 0)
        for e in range(listed):
            factors[e] *= factors[degrees + ends[own_end + 2 * e]]
            if normalize == "symmetric":
                factors[e] *= factors[degrees + ends[1 + 2 * e]]
    ends[0] = listed
    if faults:
        ends[0] = -1


def _add_rows(
    chunk: int, begin: int, end: int, edges: Any, backwards: int, rows: int,
    x: Any, bias: Any, out: Any,
) -> None:
    ends, factors = edges
    for row in range(rows):
        for tile in tiles(x):
            out[row, tile] = x.full(0, tile)
    for e in range(ends[0]):
        j, i, factor = ends[1 + 2 * e + backwards], ends[2 + 2 * e - backwards], factors[e]
        for tile in tiles(x):
            out[i, tile] += factor * x[j, tile]
    if bias:
        for row in range(rows):
            for tile in tiles(x):
                out[row, tile] += bias[tile]
