"""GAT: an edge e = j -> i scores `LeakyReLU(a · W x[j] + b · W x[i] + c · U edge_attr[e])`."""

from typing import Any

import torch
from torch import Tensor

from gnn_impls.aggregations import Attention
from gnn_impls.suite.operators import attention
from gnn_impls.suite.operators.attention import DROPOUT, NO_LOOPS, ODD, USUAL, AttentionOperator
from gnn_impls.suite.operators.base import BIPARTITE, EXACT, Known, Setting, at_width
from gnn_impls.suite.operators.reference import Expected, Inputs

_EDGES = {**ODD, "edge_dim": 3}
_SETTINGS = attention.SETTINGS | {
    "sources-only": Setting(ODD, BIPARTITE, EXACT, sources_only=True),
    "edges": Setting(
        _EDGES,
        ("no-edges", "directed", "repeated", "looped", "fewer-targets", "small-hubs"),
        gradcheck=("directed",),
    ),
    "edges-no-loops": Setting(_EDGES | NO_LOOPS, ("isolated", "looped", "more-targets", "hub")),
    "edges-max": Setting(_EDGES | {"fill_value": "max"}, ("directed",)),
    "edges-filled": Setting(_EDGES | {"fill_value": 0.5}, ("directed", "no-edges")),
    "edges-half": Setting({**_EDGES, **USUAL}, ("directed",), (torch.bfloat16,)),
    "edges-dropout": Setting({**_EDGES, **USUAL, **DROPOUT}, ("directed",), (torch.float32,)),
    "width1x130-edges": at_width({**_EDGES, "heads": 1, "out_channels": 130}),
}
# fmt: off
_KNOWN_ANSWERS = (
    Known("the higher score gets more attention",
          [(0, 2), (1, 2)], [1, 2, 0], [0, 0, 1.731058579], NO_LOOPS),
    Known("a repeated edge counts twice",
          [(0, 2), (0, 2), (1, 2)], [1, 2, 0], [0, 0, 1.576116885], NO_LOOPS),
    Known("a node with no incoming edge gets zero",
          [(0, 1)], [1, 2, 6], [0, 1, 0], NO_LOOPS),
    Known("a listed self-loop is not doubled",
          [(2, 2), (0, 2), (1, 2)], [1, 2, 3], [1, 2, 2.575210383]),
    Known("no edges",
          [], [1, 2, 3, 4], [0, 0, 0, 0], NO_LOOPS),
    Known("huge and small scores side by side",
          [(0, 2), (1, 2), (3, 5), (4, 5)], [1000, 1001, 0, 1, 2, 0],
          [0, 0, 1000.731058579, 0, 0, 1.731058579], NO_LOOPS),
    Known("every score far below zero",
          [(0, 2), (1, 2)], [-1000, -1005, 0], [0, 0, -1001.344707107], NO_LOOPS),
)
# fmt: on


class Gat(AttentionOperator):
    name = "gat"
    settings = _SETTINGS
    known_answers = _KNOWN_ANSWERS
    takes_edge_features = True
    has_own_targets = True
    copied = (*AttentionOperator.copied, "edge_dim")

    def reference(self, layer: Any, inputs: Inputs) -> Expected:
        source, target = edge_index = attention.edges_of(layer, inputs)
        h = attention.by_head(layer, inputs.x, layer.lin or layer.lin_src)
        terms = {"as_source": (_dot(h, layer.att_src), source)}
        if inputs.own is not None:
            is_same = inputs.own is inputs.x and layer.lin is not None
            own = h if is_same else attention.by_head(layer, inputs.own, layer.lin or layer.lin_dst)
            terms["as_target"] = _dot(own, layer.att_dst), target
        if inputs.edge_attr is not None:
            # Each head's map and vector become one vector, or an edge would need a whole row.
            maps = layer.lin_edge.weight.double().T.unflatten(1, layer.att_edge.shape[1:])
            as_edge = _edge_features(layer, inputs, inputs.edge_attr) @ _dot(maps, layer.att_edge)
            terms["as_edge"] = as_edge, torch.arange(len(source), device=source.device)

        def score(sent: Tensor, as_source: Tensor, **others: Tensor) -> tuple[Tensor, Tensor]:
            total = sum(others.values(), as_source)
            return attention.leaky_relu(total, layer), total

        return attention.attend(layer, inputs, edge_index, h, score, **terms)

    def aggregation(self, layer: Any, h: Tensor, dtype: torch.dtype) -> Attention:
        src, dst = layer.att_src[0].to(dtype), layer.att_dst[0].to(dtype)
        h = h.unflatten(1, src.shape)
        return Attention(x=h, src=src, dst=dst, negative_slope=layer.negative_slope)


def _dot(rows: Tensor, vectors: Tensor) -> Tensor:
    return (rows * vectors.double()).sum(-1)


def _edge_features(layer: Any, inputs: Inputs, given: Tensor) -> Tensor:
    """A listed loop's features go. An added loop gets a constant, or reduces its node's edges."""
    if not layer.add_self_loops:
        return given.double()
    source, target = inputs.edge_index
    proper, fill = given[source != target].double(), layer.fill_value
    loops = proper.new_full((inputs.size[1], proper.shape[1]), 0 if isinstance(fill, str) else fill)
    if isinstance(fill, str):
        index = target[source != target, None].expand_as(proper)
        how = {"mean": "mean", "max": "amax"}[fill]
        loops = loops.scatter_reduce(0, index, proper, how, include_self=False)
    return torch.cat([proper, loops[: min(inputs.size)]])


OPERATOR = Gat()
