"""The plain float64 steps that the references are made of. No back end shares this code."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.suite.operators.pieces import Expected, Incoming, by_target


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
