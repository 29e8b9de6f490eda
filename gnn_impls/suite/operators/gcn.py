"""GCN: `out[i] = bias + sum over j -> i of norm[i, j] W x[j]`."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from gnn_impls.suite.operators.base import HALVES, Known, Operator, Setting, at_width
from gnn_impls.suite.operators.reference import (
    Expected,
    Inputs,
    linear,
    one_loop_each,
    plus,
    weighted_sum,
)

_NO_LOOPS = {"add_self_loops": False}
_PLAIN_SUM = {"normalize": False}
_ODD = {"out_channels": 7}
_SETTINGS = {
    "default": Setting({"out_channels": 64}),
    "weighted": Setting(_ODD, weighted=True, gradcheck=("repeated",)),
    "weighted-improved": Setting({**_ODD, "improved": True}, weighted=True),
    "weighted-no-loops": Setting({**_ODD, **_NO_LOOPS, "bias": False}, weighted=True),
    "weighted-sum": Setting(_ODD | _PLAIN_SUM, weighted=True),
    "weighted-row": Setting({**_ODD, "normalize": "row"}, weighted=True),
    "col": Setting({**_ODD, "normalize": "col", **_NO_LOOPS}),
    "unlisted": Setting(_ODD, ("all-pairs",)),
    "weighted-half": Setting(_ODD, ("small-hubs",), HALVES, weighted=True),
    **{f"width{n}": at_width({"out_channels": n}, weighted=n > 64) for n in (47, 121, 130)},
}
# fmt: off
_KNOWN_ANSWERS = (
    Known("messages flow from source to target",
          [(0, 1)], [1, 2], [1, 1.707106781]),
    Known("the reversed edge gives another result",
          [(1, 0)], [1, 2], [1.914213562, 2]),
    Known("normalisation is symmetric, not by row",
          [(0, 1), (1, 0), (1, 2), (2, 1)], [1, 2, 3], [1.316496581, 2.299659829, 2.316496581]),
    Known("a listed self-loop keeps its weight",
          [(0, 0), (0, 1), (1, 0)], [1, 2], [1.457106781, 1.353553391], weights=[3.0, 1.0, 1.0]),
    Known("of two listed self-loops the last counts",
          [(0, 0), (0, 0), (0, 1), (1, 0)], [1, 2], [1.410683603, 1.288675135],
          weights=[2.0, 5.0, 1.0, 1.0]),
    Known("a repeated edge counts twice",
          [(0, 1), (0, 1)], [1, 2], [1, 1.821367205]),
    Known("no edges",
          [], [1, 2, 3, 4], [1, 2, 3, 4]),
    Known("degree zero gives zero, not NaN",
          [(0, 1), (1, 2), (2, 2)], [1, 2, 3], [0, 0, 1], _NO_LOOPS, weights=[0.0, 2.0, 1.0]),
    Known("normalize=False: a plain sum",
          [(0, 1), (0, 2), (1, 2)], [1, 2, 4], [1, 3, 7],
          {"add_self_loops": True, "normalize": False}),
    Known("normalize=row: the target's in-degree",
          [(0, 1), (0, 2), (1, 2)], [1, 2, 4], [1, 1.5, 2.333333333], {"normalize": "row"}),
    Known("normalize=col: the source's out-degree",
          [(0, 1), (0, 2), (1, 2)], [1, 2, 4], [0.333333333, 1.333333333, 5.333333333],
          {"normalize": "col"}),
)
# fmt: on


class Gcn(Operator):
    name = "gcn"
    settings = _SETTINGS
    known_answers = _KNOWN_ANSWERS
    takes_bipartite = False
    prepared = _PLAIN_SUM

    def reference(self, layer: Any, inputs: Inputs) -> Expected:
        nodes, edge_index, given = len(inputs.x), inputs.edge_index, inputs.edge_weight
        weight = (torch.ones_like(edge_index[0]) if given is None else given).double()
        if layer.add_self_loops:
            default = 2.0 if given is not None and layer.improved else 1.0
            weight = _with_loop_weights(weight, edge_index, nodes, default, layer.normalize is True)
            edge_index = one_loop_each(edge_index, nodes)
        weight = _normalised(layer.normalize, nodes, edge_index, weight)
        out = weighted_sum(linear(inputs.x, layer.lin), edge_index, weight, nodes)
        return Expected(plus(out, layer.bias))

    def pyg_edges(self, layer: Any, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        # In float32, PyG's running sum of a hub's weights drifts.
        exact = torch.float32 if inputs.x.is_mps else torch.float64
        exact = inputs.x.dtype if inputs.edge_weight is None else exact
        weight = None if inputs.edge_weight is None else inputs.edge_weight.to(exact)
        edge_index, weight = gcn_norm(inputs.edge_index, weight, len(inputs.x), dtype=exact)
        return edge_index, weight.to(inputs.x.dtype)


def _with_loop_weights(
    weight: Tensor, edge_index: Tensor, nodes: int, default: float, as_pyg: bool
) -> Tensor:
    """A node's last listed loop gives its loop's weight. PyG gives the others a gradient too."""
    source, target = edge_index
    listed = (source == target).nonzero().squeeze(1)
    last = dict(zip(source[listed].tolist(), listed.tolist(), strict=True))
    loops = weight.new_full((nodes,), default)
    loops[list(last)] = weight[list(last.values())]
    if as_pyg:
        loops = loops.detach().index_add(0, source[listed], (weight - weight.detach())[listed])
    return torch.cat([weight[source != target], loops])


def _normalised(how: Any, nodes: int, edge_index: Tensor, weight: Tensor) -> Tensor:
    if how is False:
        return weight
    source, target = edge_index
    degree = weight.new_zeros(nodes).index_add(0, source if how == "col" else target, weight)
    inverse = weight.new_zeros(nodes)
    inverse[degree != 0] = degree[degree != 0] ** (-0.5 if how is True else -1)
    if how is True:
        return inverse[source] * weight * inverse[target]
    return weight * inverse[source if how == "col" else target]


OPERATOR = Gcn()
