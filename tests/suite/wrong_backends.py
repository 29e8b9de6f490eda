"""Back ends that are each wrong in a way that one careless check would miss."""

from dataclasses import replace

import torch

from gnn_impls.backends.edge_list import EdgeList, edge_scores, propagate


class Transposed(EdgeList):
    name = "transposed"

    def gcn(self, layout, x):
        source, target, coefficients = layout
        return propagate(target, source, coefficients, x)


class SoftmaxOverHeads(EdgeList):
    name = "softmax_over_heads"

    def gat(self, layout, h, attention):
        return propagate(*layout, edge_scores(*layout, h, attention).softmax(dim=1), h)


class WrongGradient(EdgeList):
    name = "wrong_gradient"

    def gcn(self, layout, x):
        return super().gcn(layout, x + 0.01 * (x - x.detach()))


class StaleBuffer(EdgeList):
    """In inference, it keeps an output buffer with the layout and never clears it."""

    name = "stale_buffer"

    def gcn(self, layout, x):
        out = super().gcn(layout, x)
        if torch.is_grad_enabled():
            return out
        return vars(layout).setdefault("out", torch.zeros_like(out)).add_(out)


class Cached(EdgeList):
    name = "cached"

    def gcn(self, layout, x):
        out = super().gcn(layout, x)
        return out if torch.is_grad_enabled() else vars(layout).setdefault("out", out)


class SharedOutput(EdgeList):
    """Each result is right until the next call overwrites it."""

    name = "shared_output"

    def gcn(self, layout, x):
        out = super().gcn(layout, x)
        return out if torch.is_grad_enabled() else vars(layout).setdefault("out", out).copy_(out)


class Scribbles(EdgeList):
    """Right, but it then uses an input as scratch space, in a way that torch does not count."""

    name = "scribbles"

    def gat(self, layout, h, attention):
        out = super().gat(layout, h, attention)
        if not torch.is_grad_enabled():
            attention.dst.numpy(force=True)[0, 0] = 0
        return out


class OneRow(EdgeList):
    name = "one_row"

    def gcn(self, layout, x):
        return super().gcn(layout, x).index_fill(0, torch.tensor(16_384), 0)


class NoDropout(EdgeList):
    name = "no_dropout"

    def gat(self, layout, h, attention):
        return super().gat(layout, h, replace(attention, dropout=0.0))


class WrongRate(EdgeList):
    name = "wrong_rate"

    def gat(self, layout, h, attention):
        scale = 0.5 / (1 - attention.dropout)
        return super().gat(layout, h, replace(attention, dropout=0.5)) * scale


class OneMask(EdgeList):
    name = "one_mask"

    def gat(self, layout, h, attention):
        torch.manual_seed(0)
        return super().gat(layout, h, attention)


class AnotherMaskBackward(EdgeList):
    name = "another_mask_backward"

    def gat(self, layout, h, attention):
        forward, backward = (EdgeList.gat(self, layout, h, attention) for _ in range(2))
        return backward + (forward - backward).detach()
