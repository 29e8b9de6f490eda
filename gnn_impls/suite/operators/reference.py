"""The plain float64 steps that the references are made of. No back end shares this code."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

# float32 may put a value this close to zero on the other side of a ReLU's kink.
KINK_MARGIN = 1e-5
# The values in one piece. A CPU's stay in its cache, and a card's are worth a launch.
CPU_PIECE, GPU_PIECE = 2**18, 2**25


class Expected(NamedTuple):
    out: Tensor  # [T, F]
    kinked: Tensor | None = None  # [T] where a kink makes the gradient a matter of rounding


class Incoming(NamedTuple):
    """All the edges that reach a run of targets."""

    row: Tensor  # [e] which of these targets each edge reaches
    targets: int  # how many there are

    def sum(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.targets, *values.shape[1:]).index_add_(0, self.row, values)

    def softmax(self, scores: Tensor) -> Tensor:
        top = scores.new_full((self.targets, scores.shape[1]), -torch.inf)
        top.scatter_reduce_(0, self.row[:, None].expand_as(scores), scores.detach(), "amax")
        share = torch.exp(scores - top.index_select(0, self.row))
        return share / self.sum(share).index_select(0, self.row)

    def kinked(self, values: Tensor) -> Tensor:
        """The targets that have an edge with one of its `values` near zero."""
        return self.sum(values.detach().flatten(1).abs().amin(1).lt(KINK_MARGIN).long()) > 0


class Inputs(NamedTuple):
    """What a layer is called on."""

    x: Tensor  # [S, F] of the sources
    edge_index: Tensor
    edge_weight: Tensor | None = None  # [E]
    edge_attr: Tensor | None = None  # [E, D]
    x_target: Tensor | None = None  # [T, F], if the graph is bipartite and its targets have any
    targets: int | None = None  # T, if the graph is bipartite
    dropout: Tensor | None = None  # [T, S, H] what dropout multiplies each pair's attention by

    @property
    def size(self) -> tuple[int, int]:
        return len(self.x), len(self.x) if self.targets is None else self.targets

    @property
    def own(self) -> Tensor | None:
        """The targets' features."""
        return self.x if self.targets is None else self.x_target

    @property
    def features(self) -> Any:
        """A layer's first argument."""
        return self.x if self.targets is None else (self.x, self.x_target)

    def tensors(self) -> dict[str, Tensor]:
        return {name: each for name, each in self._asdict().items() if isinstance(each, Tensor)}


def linear(x: Tensor, module: Any) -> Tensor:
    h = plus(x.double() @ module.weight.double().T, bias := getattr(module, "bias", None))
    if module.weight.itemsize == 2:  # a half layer rounds its linear map, and only then accumulates
        h = h + (F.linear(x.to(module.weight.dtype), module.weight, bias).double() - h).detach()
    return h


def plus(rows: Tensor, other: Tensor | None) -> Tensor:
    return rows if other is None else rows + other.double()


def one_loop_each(edge_index: Tensor, nodes: int) -> Tensor:
    """The edges between different nodes, then a loop on each of the first `nodes`."""
    loops = torch.arange(nodes, device=edge_index.device).expand(2, -1)
    return torch.cat([edge_index[:, edge_index[0] != edge_index[1]], loops], dim=1)


def weighted_sum(rows: Tensor, edge_index: Tensor, weight: Tensor, targets: int) -> Tensor:
    """`out[i] = sum over e = j -> i of weight[e] * rows[j]`."""

    def rule(incoming: Incoming, sent: Tensor, weight: Tensor) -> Expected:
        return Expected(incoming.sum(weight[:, None] * sent))

    source, target = edge_index
    listed = torch.arange(len(source), device=source.device)
    return by_target(rule, target, targets, sent=(rows, source), weight=(weight, listed)).out


def by_target(
    rule: Callable[..., Expected], target: Tensor, targets: int, **operands: Any
) -> Expected:
    """`rule(incoming, **operands)`, a few targets at a time, so that any graph fits in memory.

    An operand `(tensor, index)` arrives as `tensor[index]`, which has a row for each edge. With
    None for its index, it arrives whole.
    """
    tensors, indices = zip(*operands.values(), strict=True)
    width = max(tensor.shape[1:].numel() for tensor in tensors)
    step = max((CPU_PIECE if target.is_cpu else GPU_PIECE) // width, 1)
    target, order = target.sort()
    indices = tuple(None if index is None else index.index_select(0, order) for index in indices)
    firsts = sorted({0, *target[::step].tolist()})
    ends = torch.searchsorted(target, target.new_tensor([*firsts, targets])).tolist()
    pieces = [
        (slice(first, last), Incoming(target[start:end] - first, last - first), slice(start, end))
        for first, last, start, end in zip(
            firsts, [*firsts[1:], targets], ends[:-1], ends[1:], strict=True
        )
    ]

    def apply(incoming: Incoming, parts: list[Tensor]) -> Expected:
        return rule(incoming, **dict(zip(operands, parts, strict=True)))

    return Expected(*_InPieces.apply(apply, pieces, indices, *tensors))


class _InPieces(torch.autograd.Function):
    """Keeps nothing for an edge: the backward computes each piece again."""

    @staticmethod
    def forward(ctx: Any, apply: Any, pieces: Any, indices: Any, *tensors: Tensor) -> Any:
        ctx.plan = apply, pieces, indices
        ctx.save_for_backward(*tensors)
        outs, kinks = zip(
            *(apply(incoming, _parts(tensors, indices, edges)) for _, incoming, edges in pieces),
            strict=True,
        )
        return torch.cat(outs), None if kinks[0] is None else torch.cat(kinks)

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Any) -> Any:
        (apply, pieces, indices), tensors = ctx.plan, ctx.saved_tensors
        totals = {k: torch.zeros_like(t) for k, t in enumerate(tensors) if t.requires_grad}
        for rows, incoming, edges in pieces:
            parts = _parts(tensors, indices, edges)
            leaves = [parts[k].requires_grad_() for k in totals]
            with torch.enable_grad():
                grads = torch.autograd.grad(apply(incoming, parts).out, leaves, grad[rows])
            for (k, total), part in zip(totals.items(), grads, strict=True):
                if indices[k] is None:
                    total += part
                else:
                    total.index_add_(0, indices[k][edges], part)
        return None, None, None, *map(totals.get, range(len(tensors)))


def _parts(tensors: Any, indices: Any, edges: slice) -> list[Tensor]:
    return [
        tensor.detach() if index is None else tensor.detach().index_select(0, index[edges])
        for tensor, index in zip(tensors, indices, strict=True)
    ]
