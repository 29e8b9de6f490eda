"""GAT: `out[i] = bias + sum over j -> i of alpha[i, j] W x[j]`, with a softmax for `alpha`."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.utils import add_self_loops, remove_self_loops

from gnn_impls.backends import Problem
from gnn_impls.backends.dispatch import Prepared
from gnn_impls.suite.operators import reference
from gnn_impls.suite.operators.base import Known, Operator
from gnn_impls.suite.operators.reference import Expected, Inputs

_NO_LOOPS = {"add_self_loops": False}
_SETTINGS: dict[str, dict[str, Any]] = {
    "default": {"out_channels": 8, "heads": 8},
    "no-loops": {"out_channels": 5, "heads": 3, **_NO_LOOPS, "bias": False},
    "averaged": {"out_channels": 5, "heads": 3, "concat": False, "residual": True},
    "steep": {"out_channels": 5, "heads": 3, "negative_slope": -1.5},
}
# fmt: off
_KNOWN_ANSWERS = (
    Known("the higher score gets more attention",
          [(0, 2), (1, 2)], [1, 2, 0], [0, 0, 1.731058579], _NO_LOOPS),
    Known("a repeated edge counts twice",
          [(0, 2), (0, 2), (1, 2)], [1, 2, 0], [0, 0, 1.576116885], _NO_LOOPS),
    Known("a node with no incoming edge gets zero",
          [(0, 1)], [1, 2, 6], [0, 1, 0], _NO_LOOPS),
    Known("a listed self-loop is not doubled",
          [(2, 2), (0, 2), (1, 2)], [1, 2, 3], [1, 2, 2.575210383]),
    Known("no edges",
          [], [1, 2, 3, 4], [0, 0, 0, 0], _NO_LOOPS),
    Known("huge and small scores side by side",
          [(0, 2), (1, 2), (3, 5), (4, 5)], [1000, 1001, 0, 1, 2, 0],
          [0, 0, 1000.731058579, 0, 0, 1.731058579], _NO_LOOPS),
    Known("every score far below zero",
          [(0, 2), (1, 2)], [-1000, -1005, 0], [0, 0, -1001.344707107], _NO_LOOPS),
)
# fmt: on


class Gat(Operator):
    name = "gat"
    settings = _SETTINGS
    known_answers = _KNOWN_ANSWERS
    copied = ("heads", "concat", "dropout")
    prepared = _NO_LOOPS

    def reference(self, layer: Any, inputs: Inputs, targets: Tensor) -> Expected:
        x, edge_index, _ = inputs
        if layer.add_self_loops:
            edge_index = reference.one_loop_each(edge_index, len(x))
        _, row, own, sent = reference.gather(x, layer.lin.weight, edge_index, targets)
        own, sent = (h.unflatten(1, (layer.heads, layer.out_channels)) for h in (own, sent))
        as_source = torch.einsum("ehc,hc->eh", sent, layer.att_src[0].double())
        score = as_source + torch.einsum("thc,hc->th", own, layer.att_dst[0].double())[row]
        smooth = torch.ones(len(own), dtype=torch.bool)
        smooth[row[(score.abs() < reference.KINK_MARGIN).any(1)]] = False

        score = torch.where(score > 0, score, layer.negative_slope * score)
        top = torch.full(own.shape[:2], -torch.inf).double()
        top.scatter_reduce_(0, row[:, None].expand_as(score), score.detach(), "amax")
        share = torch.exp(score - top[row])
        share = share / torch.zeros_like(top).index_add(0, row, share)[row]
        out = torch.zeros_like(own).index_add(0, row, share[:, :, None] * sent)
        out = out.flatten(1) if layer.concat else out.mean(1)
        if layer.res is not None:
            out = out + reference.linear(x[targets], layer.res.weight)
        return Expected(out if layer.bias is None else out + layer.bias.double(), smooth)

    def aggregate(self, layer: Any, prepared: Prepared, h: Tensor) -> Tensor:
        h = h.unflatten(1, (layer.heads, -1))
        return prepared.gat(h, layer._attention(prepared.dtype), None).flatten(1)

    def pyg_edges(self, layer: Any, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        return add_self_loops(remove_self_loops(inputs.edge_index)[0], num_nodes=len(inputs.x))

    def pyg_peaks(self, problem: Problem) -> dict[str, float]:
        messages, scores, rows = problem.message_bytes, problem.score_bytes, problem.node_bytes
        passes = 2 if problem.training else 1
        plain = 2 * passes * messages + 3 * scores + 3 * rows
        compiled = passes * (messages + 3 * scores) + 3 * rows
        return {"edge list": plain, "matrix": plain, "compiled": compiled}


OPERATOR = Gat()
