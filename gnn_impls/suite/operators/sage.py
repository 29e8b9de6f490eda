"""GraphSAGE: `out[i] = bias + V x[i] + W (mean or sum over j -> i of x[j])`."""

from typing import Any

import torch

from gnn_impls.suite.operators.base import BIPARTITE, EXACT, Known, Operator, Setting
from gnn_impls.suite.operators.reference import Expected, Inputs, linear, weighted_sum

_ODD = {"in_channels": 7, "out_channels": 7}
_SETTINGS = {
    "default": Setting({"in_channels": 64, "out_channels": 64}),
    "sum": Setting({**_ODD, "aggr": "sum"}, ("repeated", "looped"), gradcheck=("looped",)),
    "narrowing": Setting({**_ODD, "in_channels": 64, "bias": False}, ("isolated", "looped")),
    "widening": Setting({**_ODD, "out_channels": 64, "root_weight": False}, ("isolated",)),
    "normalised": Setting({**_ODD, "normalize": True}, ("directed",)),
    "bipartite": Setting({**_ODD, "in_channels": (7, 4)}, BIPARTITE),
    "one-width": Setting(_ODD, ("two-sided-hubs",), EXACT),
    "sources-only": Setting({**_ODD, "aggr": "sum"}, BIPARTITE, sources_only=True),
}
_EDGES = [(0, 2), (0, 2), (1, 2), (1, 1)]
_KNOWN_ANSWERS = (
    Known("a mean counts repeats and loops, and is zero of nothing", _EDGES, [1, 4, 8], [1, 8, 10]),
    Known("a sum", _EDGES, [1, 4, 8], [1, 8, 14], {"aggr": "sum"}),
)


class Sage(Operator):
    name = "sage"
    settings = _SETTINGS
    known_answers = _KNOWN_ANSWERS
    sums_input = True
    copied = ("aggr",)

    def reference(self, layer: Any, inputs: Inputs) -> Expected:
        target = inputs.edge_index[1]
        weight = torch.ones_like(target).double()
        if layer.aggr == "mean":
            weight = weight / torch.bincount(target)[target]
        reduced = weighted_sum(inputs.x.double(), inputs.edge_index, weight, inputs.size[1])
        out = linear(reduced, layer.lin_l)
        if layer.root_weight and inputs.own is not None:
            out = out + linear(inputs.own, layer.lin_r)
        return Expected(out / out.norm(dim=1, keepdim=True) if layer.normalize else out)


OPERATOR = Sage()
