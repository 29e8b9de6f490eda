"""Back ends whose cost is known, for testing the benchmarks themselves. See bench/instrument.py."""

from typing import Any

import torch
from torch import Tensor

from gnn_impls.backends.edge_list import EdgeList
from gnn_impls.backends.fused_cpu import FusedCpu


class Twin(EdgeList):
    """`edge_list` under another name, so the two must tie."""

    name = "twin"


class FusedTwin(FusedCpu):
    """`fused_cpu` under another name."""

    name = "fused_twin"


class Twice(EdgeList):
    """Does GCN inference twice."""

    name = "twice"

    def linear(self, x: Tensor, weight: Tensor) -> Tensor:
        super().linear(x, weight)
        return super().linear(x, weight)

    def gcn_with_bias(self, layout: Any, x: Tensor, bias: Tensor | None) -> Tensor:
        super().gcn_with_bias(layout, x, bias)
        return super().gcn_with_bias(layout, x, bias)


class Hungry(EdgeList):
    """Takes 64 MiB in each GCN call."""

    name = "hungry"

    def gcn(self, layout: Any, x: Tensor) -> Tensor:
        torch.ones(64 * 2**20, dtype=torch.uint8)
        return super().gcn(layout, x)
