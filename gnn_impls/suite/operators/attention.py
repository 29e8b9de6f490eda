"""What the attention layers share: everything but the score of an edge."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.utils import add_self_loops, remove_self_loops

from gnn_impls.suite.operators.base import BIPARTITE, EXACT, Operator, Setting, at_width
from gnn_impls.suite.operators.reference import (
    Expected,
    Incoming,
    Inputs,
    by_target,
    linear,
    one_loop_each,
    plus,
)

NO_LOOPS = {"add_self_loops": False}
USUAL: dict[str, Any] = {"heads": 8, "out_channels": 8}
ODD: dict[str, Any] = {"heads": 3, "out_channels": 5}
# The check solves for the mask, which takes independent rows and so enough input channels.
DROPOUT = {"in_channels": 16, "dropout": 0.25}

_WIDTHS: dict[str, dict[str, Any]] = {
    f"width{heads}x{channels}": {"heads": heads, "out_channels": channels}
    for heads, channels in [(1, 7), (1, 47), (1, 121), (1, 130), (5, 33)]
}
SETTINGS = {
    "default": Setting(USUAL),
    "no-loops": Setting({**ODD, **NO_LOOPS, "bias": False}),
    "averaged": Setting(
        {**ODD, "concat": False, "residual": True}, gradcheck=("directed", "repeated", "isolated")
    ),
    "steep": Setting({**ODD, "negative_slope": -1.5}),
    "unlisted": Setting(ODD, ("all-pairs",)),
    "bipartite": Setting(
        {**ODD, "in_channels": (6, 4), "residual": True}, BIPARTITE, gradcheck=BIPARTITE[:1]
    ),
    "one-map": Setting({**ODD, **NO_LOOPS}, (*BIPARTITE, "two-sided-hubs"), EXACT),
    "dropout": Setting(USUAL | DROPOUT, ("directed", "fewer-targets"), (torch.float32,)),
    "dropout-exact": Setting(USUAL | DROPOUT, ("repeated", "narrow-hubs"), EXACT),
    "dropout-half": Setting(USUAL | DROPOUT, ("directed",), (torch.float16,)),
    **{name: at_width(width) for name, width in _WIDTHS.items()},
    **{
        f"{name}-dropout": Setting(_WIDTHS[name] | DROPOUT, ("isolated",), (torch.float32,))
        for name in ("width1x130", "width5x33")
    },
}


class AttentionOperator(Operator):
    prepared = NO_LOOPS
    copied: tuple[str, ...] = ("heads", "concat", "dropout", "add_self_loops", "residual")

    def pyg_edges(self, layer: Any, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        edges = inputs.edge_index, inputs.edge_attr
        if not layer.add_self_loops:
            return edges
        return add_self_loops(*remove_self_loops(*edges), layer.fill_value, min(inputs.size))


def edges_of(layer: Any, inputs: Inputs) -> Tensor:
    loops, has_loops = min(inputs.size), getattr(layer, "add_self_loops", False)
    return one_loop_each(inputs.edge_index, loops) if has_loops else inputs.edge_index


def by_head(layer: Any, x: Tensor, module: Any) -> Tensor:
    return linear(x, module).unflatten(1, (layer.heads, layer.out_channels))


def leaky_relu(values: Tensor, layer: Any) -> Tensor:
    return torch.where(values > 0, values, layer.negative_slope * values)


def attend(
    layer: Any,
    inputs: Inputs,
    edge_index: Tensor,
    h: Tensor,
    score: Callable[..., tuple[Tensor, Tensor]],
    **operands: Any,
) -> Expected:
    """The whole layer, given the rows `h` that sources send and how an edge is scored.

    `score(sent, **operands)` gives the scores, [e, H], and what went into LeakyReLU.
    """

    def rule(incoming: Incoming, sent: Tensor, dropout: Any = 1, **parts: Tensor) -> Expected:
        scores, bent = score(sent, **parts)
        alpha = incoming.softmax(scores) * dropout
        return Expected(incoming.sum(alpha[:, :, None] * sent), incoming.kinked(bent))

    source, target = edge_index
    if inputs.dropout is not None:
        operands["dropout"] = inputs.dropout.flatten(0, 1), target * len(h) + source
    out, kinked = by_target(rule, target, inputs.size[1], sent=(h, source), **operands)
    out = out.flatten(1) if layer.concat else out.mean(1)
    if layer.res is not None and inputs.own is not None:
        out = out + linear(inputs.own, layer.res)
    return Expected(plus(out, layer.bias), kinked)
