"""GIN: `out[i] = MLP((1 + eps) x[i] + sum over j -> i of x[j])`, with the paper's two-layer MLP."""

from typing import Any

import torch
from torch import nn

import gnn_impls
from gnn_impls.suite.operators.base import BIPARTITE, Known, Operator, Setting
from gnn_impls.suite.operators.reference import KINK_MARGIN, Expected, Inputs, linear, weighted_sum

_ODD = {"in_channels": 7, "out_channels": 7, "eps": 0.5}
_SETTINGS = {
    "default": Setting({"in_channels": 64, "out_channels": 64}),
    "learned": Setting({**_ODD, "train_eps": True}, ("repeated", "looped"), gradcheck=("looped",)),
    "bipartite": Setting(_ODD, BIPARTITE),
    "sources-only": Setting(_ODD, BIPARTITE[:2], sources_only=True),
}
_EDGES = [(0, 2), (0, 2), (1, 2), (1, 1)]
_KNOWN_ANSWERS = (
    Known("a listed loop comes on top of a node's own row", _EDGES, [1, 4, 8], [1, 8, 14]),
    Known("eps weighs the own row alone", _EDGES, [1, 4, 8], [1.5, 10, 18], {"eps": 0.5}),
)


class Gin(Operator):
    name = "gin"
    settings = _SETTINGS
    known_answers = _KNOWN_ANSWERS
    sums_input = True

    def build(
        self, in_channels: Any, out_channels: int, library: Any = gnn_impls, **options: Any
    ) -> Any:
        bias = options.pop("bias", True)
        first, last = (nn.Linear(n, out_channels, bias) for n in (in_channels, out_channels))
        return library.GINConv(nn.Sequential(first, nn.ReLU(), last), **options)

    def widths(self, layer: Any) -> tuple[Any, int]:
        return layer.nn[0].in_features, layer.nn[0].out_features

    def reference(self, layer: Any, inputs: Inputs) -> Expected:
        ones = torch.ones_like(inputs.edge_index[0]).double()
        total = weighted_sum(inputs.x.double(), inputs.edge_index, ones, inputs.size[1])
        if inputs.x.itemsize == 2:  # a half layer rounds the sum, which decides many a kink
            total = total + (total.to(inputs.x.dtype) - total).detach()
        if inputs.own is not None:
            total = total + (1 + layer.eps.double()) * inputs.own.double()
        hidden = linear(total, layer.nn[0])
        # Rounding grows with a node's sum, and is coarser in a half type.
        size = hidden.detach().abs()
        margin = max(KINK_MARGIN, torch.finfo(inputs.x.dtype).eps / 4) * size.amax(1)
        return Expected(linear(hidden.relu(), layer.nn[2]), size.amin(1) < margin)


OPERATOR = Gin()
