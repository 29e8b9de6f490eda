"""GATv2: an edge j -> i scores `a · LeakyReLU(W x[j] + V x[i])`."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gnn_impls.aggregations import PairAttention
from gnn_impls.suite.operators import attention
from gnn_impls.suite.operators.attention import NO_LOOPS, ODD, USUAL, AttentionOperator
from gnn_impls.suite.operators.base import HALVES, Known, Setting
from gnn_impls.suite.operators.reference import Expected, Inputs

_SETTINGS = attention.SETTINGS | {
    # The gradient of `att` is a sum of terms that nearly cancel. Over the thousands of repeated
    # edges of "hub", float32's own rounding takes most of the tolerance.
    "default": Setting(USUAL, ("small-hubs",), (torch.float64, torch.float32, *HALVES)),
    "averaged": replace(attention.SETTINGS["averaged"], graphs=("directed", "repeated")),
    "steep": replace(attention.SETTINGS["steep"], graphs=("complete",)),
    "plain": Setting(ODD),
    "shared": Setting(
        {**ODD, "share_weights": True},
        ("looped", "small-hubs", "fewer-targets"),
        gradcheck=("looped",),
    ),
}
# fmt: off
_KNOWN_ANSWERS = (
    Known("the target's row changes how its sources compare",
          [(0, 2), (1, 2), (0, 3), (1, 3)], [1, 2, 0, -5], [0, 0, 1.731058579, 1.549833997],
          NO_LOOPS),
    Known("a repeated edge counts twice",
          [(0, 2), (0, 2), (1, 2)], [1, 2, 0], [0, 0, 1.576116885], NO_LOOPS),
    Known("a listed self-loop is not doubled",
          [(2, 2), (0, 2), (1, 2)], [1, 2, 3], [1, 2, 2.575210383]),
    Known("huge scores",
          [(0, 2), (1, 2)], [1000, 1001, 0], [0, 0, 1000.731058579], NO_LOOPS),
)
# fmt: on


class Gatv2(AttentionOperator):
    name = "gatv2"
    settings = _SETTINGS
    known_answers = _KNOWN_ANSWERS
    copied = (*AttentionOperator.copied, "share_weights")

    def reference(self, layer: Any, inputs: Inputs) -> Expected:
        def score(sent: Tensor, own: Tensor, vector: Tensor) -> tuple[Tensor, Tensor]:
            pair = sent + own
            return (attention.leaky_relu(pair, layer) * vector).sum(-1), pair

        assert inputs.own is not None, "GATv2 needs the targets' features"
        edge_index = attention.edges_of(layer, inputs)
        h = attention.by_head(layer, inputs.x, layer.lin_l)
        own = attention.by_head(layer, inputs.own, layer.lin_r), edge_index[1]
        vector = layer.att.double(), None
        return attention.attend(layer, inputs, edge_index, h, score, own=own, vector=vector)

    def aggregation(self, layer: Any, h: Tensor, dtype: torch.dtype) -> PairAttention:
        h, vector = h.unflatten(1, layer.att.shape[1:]), layer.att[0].to(dtype)
        return PairAttention(x=h, vector=vector, targets=h, negative_slope=layer.negative_slope)


OPERATOR = Gatv2()
