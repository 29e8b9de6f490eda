"""What the fused back ends share: one autograd function around their kernels.

A device brings one module per aggregation, with the three functions of `Kernels`. They see only
plain tensors. A backward pass that they cannot serve, such as a second derivative, differentiates
the aggregation's formula in plain torch.
"""

import functools
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from itertools import compress
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from gnn_impls.aggregations import AGGREGATIONS, Aggregation, Attention, PairAttention, WeightedSum
from gnn_impls.aggregations.pairs import Listed
from gnn_impls.backends.protocol import Backend
from gnn_impls.compat.torch import direct_apply, keep_checkpoints_uncompiled, needs_plain_backward
from gnn_impls.graph import Edges, WeightedEdges

A = TypeVar("A", bound=Aggregation)
Gradients = Mapping[str, Tensor | None]  # by the operand's name


class Kernels(Protocol):
    """One aggregation on one kind of device. A module can be one."""

    def prepare(self, graph: Any) -> Any:
        """The kernels' own layout, from `WeightedEdges` for the sum and from `Edges` otherwise."""

    def forward(
        self, layout: Any, aggregation: Any, save: bool
    ) -> tuple[Tensor, Sequence[Tensor | None]]:
        """The output, which is no view, and if `save`, the other tensors that `backward` needs."""

    def backward(
        self, layout: Any, aggregation: Any, saved: Any, grad: Tensor, wanted: Set[str]
    ) -> Gradients:
        """At least the `wanted` gradients. The operands that are `unread` for those are None."""


class FusedLayout(NamedTuple):
    kernels: Kernels
    own: Any  # what `Kernels.prepare` gave
    edges: Edges
    weighted: WeightedEdges | None = None  # of the sum
    learned: Tensor | None = None  # [E] the sum's coefficients, if they need a gradient

    def pairs(self) -> Listed:
        coefficients = None if self.weighted is None else self.weighted.coefficients
        return Listed(self.edges.source, self.edges.target, self.edges.num_targets, coefficients)


class Fused(Backend):
    """A subclass names the package of its kernels, and writes `kept`."""

    takes_bipartite = True
    takes_edge_scores = True
    takes_transforms = False
    package: ClassVar[str]
    fuses_linear: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        """Each module of kernels gives it the two methods of that aggregation."""
        super().__init_subclass__(**options)
        for method, kind in AGGREGATIONS.items() if "package" in vars(cls) else ():
            if find_spec(f"{cls.package}.{kind.kernels}"):
                if not cls.has(f"prepare_{method}"):
                    setattr(cls, f"prepare_{method}", functools.partialmethod(cls._prepare, kind))
                if not cls.has(method):
                    setattr(cls, method, cls._run)

    def kernels(self, kind: type[Aggregation]) -> Kernels:
        return _module(f"{self.package}.{kind.kernels}")

    def kept(self, layout: Any, heads: int, attention: Aggregation) -> Tensor:
        """[E, H] bool: the attention weights that the kernels' dropout keeps, in listed order."""
        raise NotImplementedError

    def prepare_gcn(self, weighted: WeightedEdges) -> FusedLayout:
        kernels, learned = self.kernels(WeightedSum), None
        if weighted.weight is not None and weighted.weight.requires_grad:
            learned = weighted.coefficients()
            weighted = replace(weighted, weight=learned.detach(), normalize=False)
        return FusedLayout(kernels, kernels.prepare(weighted), weighted.edges, weighted, learned)

    def gcn(self, layout: FusedLayout, x: Tensor) -> Tensor:
        return self.gcn_with_bias(layout, x, None)

    def gcn_with_bias(self, layout: FusedLayout, x: Tensor, bias: Tensor | None) -> Tensor:
        return self._run(layout, WeightedSum(x=x, bias=bias, coefficients=layout.learned))

    def gcn_with_linear(
        self, layout: FusedLayout, x: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        if not self.fuses_linear:
            return super().gcn_with_linear(layout, x, weight, bias)
        summed = WeightedSum(x=x, linear=weight, bias=bias, coefficients=layout.learned)
        return self._run(layout, summed)

    def gat(self, layout: FusedLayout, h: Tensor, attention: Attention) -> Tensor:
        return self.gat_with_bias(layout, h, attention, None)

    def gat_with_bias(
        self, layout: FusedLayout, h: Tensor, attention: Attention, bias: Tensor | None
    ) -> Tensor:
        return self._run(layout, _given(attention, h, None, bias))

    def gat_with_linear(
        self,
        layout: FusedLayout,
        x: Tensor,
        weight: Tensor,
        attention: Attention,
        bias: Tensor | None,
    ) -> Tensor:
        if not self.fuses_linear:
            return super().gat_with_linear(layout, x, weight, attention, bias)
        return self._run(layout, _given(attention, x, weight, bias))

    def pair(self, layout: FusedLayout, h: Tensor, attention: PairAttention) -> Tensor:
        return self.pair_with_bias(layout, h, attention, None)

    def pair_with_bias(
        self, layout: FusedLayout, h: Tensor, attention: PairAttention, bias: Tensor | None
    ) -> Tensor:
        return self._run(layout, _given(attention, h, None, bias))

    def _prepare(self, kind: type[Aggregation], edges: Edges, dtype: torch.dtype) -> FusedLayout:
        kernels = self.kernels(kind)
        return FusedLayout(kernels, kernels.prepare(edges), edges)

    def _run(self, layout: FusedLayout, aggregation: Aggregation) -> Tensor:
        if aggregation.dropout:  # the seed stays on the device, so the host never waits for it
            keep_checkpoints_uncompiled()
            seed = torch.randint(2**62, (1,), device=aggregation.x.device)
            aggregation = aggregation.changed(seed=seed)
        if torch.is_grad_enabled():
            tensors = aggregation.tensors()
            for tensor in tensors:
                if tensor is not None and tensor.requires_grad:
                    return _recorded((self, layout, aggregation), *tensors)
        return layout.kernels.forward(layout.own, aggregation, False)[0]


_module: Any = functools.cache(import_module)


def _given(record: A, x: Tensor, linear: Tensor | None, bias: Tensor | None) -> A:
    """A method's arguments win over the record's own: a subclass may have passed others."""
    if record.x is x and record.linear is linear and record.bias is bias:
        return record
    return record.changed(x=x, linear=linear, bias=bias)


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, call: tuple[Fused, FusedLayout, Aggregation], *tensors: Tensor | None
    ) -> Tensor:
        ctx.backend, ctx.layout, aggregation = call
        out, saved = ctx.layout.kernels.forward(ctx.layout.own, aggregation, True)
        ctx.wanted = set(compress(aggregation.operands, ctx.needs_input_grad[1:]))
        # What is not saved may be freed, or changed in place, as after PyG's layer.
        unread, read, ctx.shapes = aggregation.unread(ctx.wanted), [], {}
        for name, tensor in zip(aggregation.operands, tensors, strict=True):
            if tensor is not None and name in unread:
                ctx.shapes[name], tensor = tensor.shape, None
            read.append(tensor)
        ctx.settings = aggregation.holding([None] * len(tensors))
        ctx.save_for_backward(*read, *saved)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        layout, tensors, names = ctx.layout, ctx.saved_tensors, ctx.settings.operands
        aggregation, saved = ctx.settings.holding(tensors[: len(names)]), tensors[len(names) :]
        if needs_plain_backward(grad):
            grads = _plain_backward(ctx, aggregation, grad)
        else:
            grad = grad.resolve_neg().contiguous()
            grads = layout.kernels.backward(layout.own, aggregation, saved, grad, ctx.wanted)
        return None, *[grads[name] if name in ctx.wanted else None for name in names]


_recorded = direct_apply(_Aggregate)


def _plain_backward(ctx: Any, aggregation: Aggregation, grad: Tensor) -> Gradients:
    keep, differentiable = None, torch.is_grad_enabled()
    if aggregation.seed is not None:
        keep = ctx.backend.kept(ctx.layout.own, grad.shape[-2], aggregation)
        keep = keep.to(grad.dtype) / (1 - aggregation.dropout or 1)
    with torch.enable_grad():
        # Each operand gets a node of its own, since one tensor may be passed as two of them.
        operands = {
            name: tensor if tensor is None else tensor.view_as(tensor).to(grad.dtype)
            for name, tensor in zip(aggregation.operands, aggregation.tensors(), strict=True)
        }
        for name, shape in ctx.shapes.items():  # not saved, since their values do not matter
            operands[name] = torch.zeros(
                shape, dtype=grad.dtype, device=grad.device, requires_grad=True
            )
        out = aggregation.holding(operands.values()).formula(ctx.layout.pairs(), keep)
    asked: dict[str, Any] = {name: operands[name] for name in ctx.wanted}
    grads = torch.autograd.grad(out, [*asked.values()], grad, create_graph=differentiable)
    return dict(zip(asked, grads, strict=True))
