"""The pairs of nodes that a formula runs over, in plain torch."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor


class Pairs(Protocol):
    """In the shapes, P stands for the axes of the pairs: [E] in a list, and [T, S] in a matrix."""

    def at_sources(self, nodes: Tensor) -> Tensor:
        """[S, ...] -> [P, ...]."""

    def at_targets(self, nodes: Tensor) -> Tensor:
        """[T, ...] -> [P, ...]."""

    def coefficients(self) -> Tensor:
        """[P] the normalised weights."""

    def softmax(self, scores: Tensor) -> Tensor:
        """[P, H] -> [P, H], over each target's edges."""

    def sum(self, scale: Tensor, rows: Tensor) -> Tensor:
        """Each target's sum of scaled rows: [P, ...] and [S, ..., C] -> [T, ..., C]."""


class Listed:
    """The pairs `source[e] -> target[e]`."""

    def __init__(
        self,
        source: Tensor,
        target: Tensor,
        num_targets: int,
        coefficients: Callable[[], Tensor] | None = None,
    ) -> None:
        self.source, self.target, self.num_targets = source, target, num_targets
        self._coefficients = coefficients

    def at_sources(self, nodes: Tensor) -> Tensor:
        return nodes.index_select(0, self.source)

    def at_targets(self, nodes: Tensor) -> Tensor:
        return nodes.index_select(0, self.target)

    def coefficients(self) -> Tensor:
        assert self._coefficients is not None
        return self._coefficients()

    def softmax(self, scores: Tensor) -> Tensor:
        return segment_softmax(scores, self.target, self.num_targets)

    def sum(self, scale: Tensor, rows: Tensor) -> Tensor:
        return self.add_up(scale.unsqueeze(-1) * self.at_sources(rows))

    def add_up(self, messages: Tensor) -> Tensor:
        """[E, ...] -> [T, ...]."""
        out = messages.new_zeros(self.num_targets, *messages.shape[1:])
        return out.index_add(0, self.target, messages)


def sum_channels(rows: Tensor) -> Tensor:
    """[P, H, C] -> [P, H]. Without edges, ONNX Runtime 1.22 would ignore an axis of -1."""
    return rows.sum(rows.dim() - 1)


def segment_softmax(scores: Tensor, target: Tensor, num_nodes: int) -> Tensor:
    """Softmax of [E, H] scores over each target's edges, shifted by that target's maximum."""
    segment = target[:, None].expand_as(scores)
    highest = scores.new_full((num_nodes, scores.shape[1]), -torch.inf)
    highest = highest.scatter_reduce(0, segment, scores.detach(), "amax")
    weights = (scores - highest.index_select(0, target)).exp()
    totals = torch.zeros_like(highest).scatter_add(0, segment, weights)
    return weights / totals.index_select(0, target)
