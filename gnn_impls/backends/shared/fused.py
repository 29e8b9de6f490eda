"""What the fused back ends share: one autograd function around their kernels.

A device brings one module per aggregation, with the three functions of `Kernels`. They see only
plain tensors. A backward pass that they cannot serve, such as a second derivative, differentiates
the same formula in plain torch.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.shared.protocol import Attention, Backend, PairAttention
from gnn_impls.backends.shared.softmax import segment_softmax
from gnn_impls.compat.torch import has_memory
from gnn_impls.graph import Edges, WeightedEdges


class Settings(NamedTuple):
    negative_slope: float = 0.0
    dropout: float = 0.0
    seed: Tensor | None = None  # [1] int64 on the features' device; None without dropout


class SumInputs(NamedTuple):
    """Of the weighted sum. Gradients come back in the same form."""

    x: Any  # [S, F]
    linear: Any  # [F', F] or None: a linear map to apply too, if the back end `fuses_linear`
    bias: Any  # [F'] or None
    coefficients: Any  # [E] if they need a gradient, or None. The layout has their values too

    def plain(self, layout: "Layout", settings: Settings, keep: Tensor | None) -> Tensor:
        scale = layout.weighted.coefficients() if self.coefficients is None else self.coefficients
        x = self.x if self.linear is None else F.linear(self.x, self.linear)
        return sum_rows(layout.edges, scale, x, self.bias)


class AttentionInputs(NamedTuple):
    """Of additive attention."""

    h: Any  # [S, H, C], or [S, F] with `linear`
    linear: Any  # [H * C, F] or None: makes h, if the back end `fuses_linear`
    att_src: Any  # [H, C]
    att_dst: Any  # [H, C], or None with `target_score`
    bias: Any  # [H, C] or None
    target_score: Any  # [T, H] or None: in place of h · att_dst
    edge_score: Any  # [E, H] or None

    def plain(self, layout: "Layout", settings: Settings, keep: Tensor | None) -> Tensor:
        h, edges = self.h, layout.edges
        if self.linear is not None:
            h = F.linear(h, self.linear).unflatten(1, self.att_src.shape)
        as_target = (h * self.att_dst).sum(-1) if self.target_score is None else self.target_score
        scores = (h * self.att_src).sum(-1)[edges.source] + as_target[edges.target]
        if self.edge_score is not None:
            scores = scores + self.edge_score
        return _attend(edges, F.leaky_relu(scores, settings.negative_slope), keep, h, self.bias)


class PairInputs(NamedTuple):
    """Of pair attention."""

    h: Any  # [S, H, C]
    targets: Any  # [T, H, C]
    vector: Any  # [H, C]
    bias: Any  # [H, C] or None

    def plain(self, layout: "Layout", settings: Settings, keep: Tensor | None) -> Tensor:
        edges = layout.edges
        attention = PairAttention(self.targets, self.vector, settings.negative_slope, 0.0)
        scores = attention.score(self.h[edges.source], self.targets[edges.target])
        return _attend(edges, scores, keep, self.h, self.bias)


Inputs = SumInputs | AttentionInputs | PairInputs


class Kernels(Protocol):
    """One aggregation on one kind of device. A module can be one."""

    def prepare(self, graph: Any) -> Any:
        """The kernels' own layout, from `WeightedEdges` for the sum and from `Edges` otherwise."""

    def forward(
        self, layout: Any, inputs: Any, settings: Settings, save: bool
    ) -> tuple[Tensor, Sequence[Tensor | None]]:
        """The output, which is no view, and if `save`, the other tensors that `backward` needs."""

    def backward(
        self, layout: Any, inputs: Any, settings: Settings, saved: Any, grad: Tensor, wanted: Any
    ) -> Any:
        """The gradient of each input. `wanted` has the inputs' form, and a bool for each."""


class Layout(NamedTuple):
    own: Any  # what `Kernels.prepare` gave
    edges: Edges
    weighted: Any = None  # the sum's WeightedEdges
    learned: Tensor | None = None  # [E] the sum's coefficients, if they need a gradient


class Fused(Backend):
    """A subclass names its kernels, and writes `kept`."""

    takes_bipartite = True
    takes_edge_scores = True
    takes_transforms = False
    fuses_linear: ClassVar[bool] = False

    def kernels(self, aggregation: str) -> Kernels:
        """Those of "gcn", "gat" or "pair"."""
        raise NotImplementedError

    def kept(
        self, layout: Any, heads: int, channels: int, dtype: Any, settings: Settings
    ) -> Tensor:
        """[E, H] bool: the attention weights that the kernels' dropout keeps, in listed order."""
        raise NotImplementedError

    def prepare_gcn(self, weighted: WeightedEdges) -> Layout:
        learned = None
        if weighted.weight is not None and weighted.weight.requires_grad:
            learned = weighted.coefficients()
            weighted = replace(weighted, weight=learned.detach(), normalize=False)
        return Layout(self.kernels("gcn").prepare(weighted), weighted.edges, weighted, learned)

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Layout:
        return Layout(self.kernels("gat").prepare(edges), edges)

    def prepare_pair(self, edges: Edges, dtype: torch.dtype) -> Layout:
        return Layout(self.kernels("pair").prepare(edges), edges)

    def gcn(self, layout: Layout, x: Tensor) -> Tensor:
        return self.gcn_with_bias(layout, x, None)

    def gat(self, layout: Layout, h: Tensor, attention: Attention) -> Tensor:
        return self.gat_with_bias(layout, h, attention, None)

    def pair(self, layout: Layout, h: Tensor, attention: PairAttention) -> Tensor:
        return self.pair_with_bias(layout, h, attention, None)

    def gcn_with_bias(self, layout: Layout, x: Tensor, bias: Tensor | None) -> Tensor:
        return self._run("gcn", layout, SumInputs(x, None, bias, layout.learned), _NO_SETTINGS)

    def gcn_with_linear(self, layout: Layout, x: Tensor, weight: Tensor, bias: Any) -> Tensor:
        if not self.fuses_linear:
            return super().gcn_with_linear(layout, x, weight, bias)
        return self._run("gcn", layout, SumInputs(x, weight, bias, layout.learned), _NO_SETTINGS)

    def gat_with_bias(self, layout: Layout, h: Tensor, attention: Attention, bias: Any) -> Tensor:
        return self._attend(layout, h, None, attention, bias)

    def gat_with_linear(
        self, layout: Layout, x: Tensor, weight: Tensor, attention: Attention, bias: Any
    ) -> Tensor:
        if not self.fuses_linear:
            return super().gat_with_linear(layout, x, weight, attention, bias)
        return self._attend(layout, x, weight, attention, bias)

    def pair_with_bias(self, layout: Layout, h: Tensor, attention: PairAttention, bias: Any) -> Any:
        inputs = PairInputs(h, attention.targets, attention.vector, bias)
        return self._run("pair", layout, inputs, _settings(attention, h))

    def _attend(
        self, layout: Layout, h: Tensor, linear: Any, attention: Attention, bias: Any
    ) -> Any:
        to_target: Tensor | None = attention.dst
        target_score = None
        if attention.targets is not None:
            to_target, target_score = None, (attention.targets * attention.dst).sum(-1)
        inputs = AttentionInputs(
            h, linear, attention.src, to_target, bias, target_score, attention.edge
        )
        return self._run("gat", layout, inputs, _settings(attention, h))

    def _run(self, aggregation: str, layout: Layout, inputs: Inputs, settings: Settings) -> Tensor:
        kernels = self.kernels(aggregation)
        if torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in inputs):
            return _Aggregate.apply(_Call(self, kernels, layout, settings, type(inputs)), *inputs)
        return kernels.forward(layout.own, inputs, settings, False)[0]


_NO_SETTINGS = Settings()


def _settings(attention: Attention | PairAttention, h: Tensor) -> Settings:
    # The seed stays on the device, so the host never waits for it.
    seed = torch.randint(2**62, (1,), device=h.device) if attention.dropout else None
    return Settings(attention.negative_slope, attention.dropout, seed)


class _Call(NamedTuple):
    backend: Fused
    kernels: Kernels
    layout: Layout
    settings: Settings
    form: Any  # the class of the inputs


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor | None) -> Tensor:
        ctx.call = call
        out, saved = call.kernels.forward(call.layout.own, call.form(*tensors), call.settings, True)
        ctx.save_for_backward(*tensors, *saved)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        call, tensors = ctx.call, ctx.saved_tensors
        wanted = call.form(*ctx.needs_input_grad[1:])
        inputs, saved = call.form(*tensors[: len(wanted)]), tensors[len(wanted) :]
        if torch.is_grad_enabled() or not has_memory(grad):
            return None, *_plain_backward(call, inputs, grad, wanted)
        own, grad = call.layout.own, grad.contiguous()
        return None, *call.kernels.backward(own, inputs, call.settings, saved, grad, wanted)


def _plain_backward(call: _Call, inputs: Any, grad: Tensor, wanted: Any) -> list[Tensor | None]:
    layout, settings, keep = call.layout, call.settings, None
    if settings.seed is not None:
        heads, channels = grad.shape[-2:]
        keep = call.backend.kept(layout.own, heads, channels, inputs[0].dtype, settings)
        keep = keep.to(grad.dtype) / (1 - settings.dropout or 1)
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        # Each input gets a node of its own, since one tensor may be passed as two of them.
        inputs = call.form(*(t if t is None else t.view_as(t).to(grad.dtype) for t in inputs))
        out = inputs.plain(layout, settings, keep)
    asked = [tensor for tensor, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
    grads = iter(torch.autograd.grad(out, asked, grad, create_graph=differentiable))
    return [next(grads) if is_wanted else None for is_wanted in wanted]


def _attend(edges: Edges, scores: Tensor, keep: Tensor | None, h: Tensor, bias: Any) -> Tensor:
    alpha = segment_softmax(scores, edges.target, edges.num_targets)
    return sum_rows(edges, alpha if keep is None else alpha * keep, h, bias)


def sum_rows(edges: Edges, scale: Tensor, x: Tensor, bias: Tensor | None) -> Tensor:
    messages = scale[..., None] * x[edges.source]
    out = x.new_zeros(edges.num_targets, *x.shape[1:]).index_add(0, edges.target, messages)
    return out if bias is None else out + bias
