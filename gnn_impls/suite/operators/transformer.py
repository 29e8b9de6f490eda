"""TransformerConv: an edge e = j -> i scores `Q x[i] · (K x[j] + U edge_attr[e]) / sqrt(C)`."""

import math
from typing import Any

import torch
from torch import Tensor

from gnn_impls.aggregations import DotAttention
from gnn_impls.suite.operators.attention import DROPOUT, ODD, USUAL, by_head
from gnn_impls.suite.operators.base import (
    BIPARTITE,
    EXACT,
    HALVES,
    Known,
    Operator,
    Setting,
    at_width,
)
from gnn_impls.suite.operators.reference import Expected, Incoming, Inputs, by_target, linear

_NO_ROOT = {"root_weight": False}
_EDGES = {**ODD, "edge_dim": 3}
_SETTINGS = {
    "default": Setting(USUAL, ("small-hubs",), (torch.float64, torch.float32, *HALVES)),
    "plain": Setting(ODD),
    "no-root": Setting({**ODD, **_NO_ROOT, "bias": False}, ("isolated", "two-sided-hubs"), EXACT),
    "gated": Setting(
        {**ODD, "concat": False, "beta": True}, ("directed", "repeated"), gradcheck=("repeated",)
    ),
    "unlisted": Setting(ODD, ("all-pairs",)),
    "bipartite": Setting({**ODD, "in_channels": (6, 4)}, BIPARTITE, gradcheck=BIPARTITE[:1]),
    "edges": Setting(
        _EDGES,
        ("no-edges", "directed", "repeated", "all-pairs", "fewer-targets", "hub"),
        gradcheck=("directed",),
    ),
    "edges-half": Setting({**_EDGES, **USUAL}, ("directed",), (torch.bfloat16,)),
    "dropout": Setting(USUAL | DROPOUT, ("directed", "fewer-targets"), (torch.float32,)),
    "dropout-exact": Setting(USUAL | DROPOUT, ("repeated", "narrow-hubs"), EXACT),
    "edges-dropout": Setting({**_EDGES, **USUAL, **DROPOUT}, ("directed",), (torch.float32,)),
    "width1x47": at_width({"heads": 1, "out_channels": 47}),
    "width5x33": at_width({"heads": 5, "out_channels": 33}),
    "width1x130-edges": at_width({**_EDGES, "heads": 1, "out_channels": 130}),
}
# fmt: off
_KNOWN_ANSWERS = (
    Known("the sign of the target's row decides which source wins",
          [(0, 2), (1, 2), (0, 3), (1, 3)], [1, 2, 1, -1], [0, 0, 1.731058579, 1.268941421],
          _NO_ROOT),
    Known("a repeated edge counts twice",
          [(0, 2), (0, 2), (1, 2)], [1, 2, 1], [0, 0, 1.576116885], _NO_ROOT),
    Known("no self-loop is added, and a node without edges keeps its own term",
          [(0, 1)], [1, 2, 6], [1, 3, 6]),
    Known("huge scores of either sign",
          [(0, 2), (1, 2), (0, 3), (1, 3)], [1000, 1001, 1, -1],
          [0, 0, 1000.731058579, 1000.268941421], _NO_ROOT),
)
# fmt: on


class Transformer(Operator):
    name = "transformer"
    settings = _SETTINGS
    known_answers = _KNOWN_ANSWERS
    takes_edge_features = True
    alone = _NO_ROOT
    copied = ("heads", "concat", "beta", "dropout", "edge_dim", "root_weight")

    def reference(self, layer: Any, inputs: Inputs) -> Expected:
        def rule(
            incoming: Incoming,
            query: Tensor,
            key: Tensor,
            value: Tensor,
            edge: Tensor | float = 0,
            dropout: Tensor | float = 1,
        ) -> Expected:
            scores = torch.einsum("ehc,ehc->eh", query, key + edge) / math.sqrt(layer.out_channels)
            alpha = incoming.softmax(scores) * dropout
            return Expected(incoming.sum(alpha[:, :, None] * (value + edge)))

        assert inputs.own is not None, "TransformerConv needs the targets' features"
        source, target = inputs.edge_index
        operands = {
            "query": (by_head(layer, inputs.own, layer.lin_query), target),
            "key": (by_head(layer, inputs.x, layer.lin_key), source),
            "value": (by_head(layer, inputs.x, layer.lin_value), source),
        }
        if inputs.edge_attr is not None:
            listed = torch.arange(len(source), device=source.device)
            operands["edge"] = by_head(layer, inputs.edge_attr, layer.lin_edge), listed
        if inputs.dropout is not None:
            operands["dropout"] = inputs.dropout.flatten(0, 1), target * len(inputs.x) + source
        out = by_target(rule, target, inputs.size[1], **operands).out
        out = out.flatten(1) if layer.concat else out.mean(1)
        if not layer.root_weight:
            return Expected(out)
        own = linear(inputs.own, layer.lin_skip)
        if not layer.beta:
            return Expected(out + own)
        gate = linear(torch.cat([out, own, out - own], dim=1), layer.lin_beta).sigmoid()
        return Expected(out + gate * (own - out))

    def aggregation(self, layer: Any, h: Tensor, dtype: torch.dtype) -> DotAttention:
        h = h.unflatten(1, (layer.heads, layer.out_channels))
        return DotAttention(x=h, keys=h, targets=h, scale=layer.out_channels**-0.5)

    def pyg_edges(self, layer: Any, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        return inputs.edge_index, inputs.edge_attr


OPERATOR = Transformer()
