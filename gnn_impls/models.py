"""Whole networks that give each node's log-probabilities."""

import copy
from collections.abc import Callable
from itertools import pairwise
from numbers import Integral
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnn_impls.compat.torch import may_have_hooks
from gnn_impls.graph import Graph
from gnn_impls.graph.checks import describe
from gnn_impls.layers import GATConv, GCNConv
from gnn_impls.layers.attention import check_dropout
from gnn_impls.layers.linear import plain_map
from gnn_impls.layers.sparse_features import dropout, sparse_linear


class Network(nn.Module):
    """Layers in a row: dropout before each, an activation between them, log-softmax at the end."""

    activation: Callable[[Tensor], Tensor]
    dropout_per_head = False

    def __init__(self, convs: list[nn.Module], **arguments: float) -> None:
        super().__init__()
        self.convs = nn.ModuleList(convs)
        self.dropout = arguments["dropout"]
        check_dropout(self.dropout)
        self.arguments = arguments  # what builds this network again, to hold saved weights

    def forward(self, x: Tensor, edge_index: Graph | Tensor) -> Tensor:
        """[N, in_channels], dense or sparse, -> [N, out_channels]. Dense `x` may be [B, N, F]."""
        if not isinstance(x, Tensor) or not x.is_floating_point():
            raise ValueError(f"x must be a floating-point tensor, got {describe(x)}")
        for depth, conv in enumerate(self.convs):
            if depth:
                x = self.activation(x)
            if not (self.training and self.dropout):
                x = conv(x, edge_index)
            elif self.dropout_per_head:
                x = _with_dropout_per_head(cast(GATConv, conv), x, edge_index, self.dropout)
            else:
                x = conv(dropout(x, self.dropout), edge_index)
        return F.log_softmax(x, dim=-1)


class GCN(Network):
    """The network of Kipf and Welling (2017), of any depth, with ReLU.

    >>> import torch
    >>> GCN(16, 8, 2)(torch.randn(3, 16), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 2])
    """

    activation = staticmethod(F.relu)

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        num_layers: int = 2,
        dropout: float = 0.5,
        *,
        backend: str = "auto",
    ) -> None:
        _check_at_least("num_layers", num_layers, 1)
        widths = [in_channels, *[hidden_channels] * (num_layers - 1), out_channels]
        super().__init__(
            [GCNConv(before, after, backend=backend) for before, after in pairwise(widths)],
            in_channels=in_channels,
            hidden_channels=hidden_channels,
            out_channels=out_channels,
            num_layers=num_layers,
            dropout=dropout,
        )


class GAT(Network):
    """The network of Veličković et al. (2018): joined heads with ELU, then averaged heads.

    `hidden_channels` is the width of one head. `dropout` acts on inputs and on attention. With
    `dropout_per_head`, as in the authors' code, each head drops its inputs with a mask of its own,
    and drops its transformed features again once it has scored them.
    """

    activation = staticmethod(F.elu)

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        heads: int = 8,
        output_heads: int = 1,
        dropout: float = 0.6,
        *,
        dropout_per_head: bool = False,
        backend: str = "auto",
    ) -> None:
        first = GATConv(in_channels, hidden_channels, heads, dropout=dropout, backend=backend)
        joined = heads * hidden_channels
        last = GATConv(joined, out_channels, output_heads, False, dropout=dropout, backend=backend)
        super().__init__(
            [first, last],
            in_channels=in_channels,
            hidden_channels=hidden_channels,
            out_channels=out_channels,
            heads=heads,
            output_heads=output_heads,
            dropout=dropout,
            dropout_per_head=dropout_per_head,
        )
        self.dropout_per_head = dropout_per_head


class DeepGAT(Network):
    """The tutorials' deeper GAT: `num_blocks` blocks, then a one-head layer to the classes.

    A block is `heads` joined heads, then a one-head layer back to `in_channels`.
    """

    activation = staticmethod(F.elu)

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        num_blocks: int = 2,
        heads: int = 8,
        dropout: float = 0.6,
        *,
        backend: str = "auto",
    ) -> None:
        _check_at_least("in_channels", in_channels, 1)  # a block returns to it: it cannot be lazy
        _check_at_least("num_blocks", num_blocks, 0)
        block = [(in_channels, hidden_channels, heads), (heads * hidden_channels, in_channels, 1)]
        shapes = [*block * num_blocks, (in_channels, out_channels, 1)]
        super().__init__(
            [GATConv(*shape, dropout=dropout, backend=backend) for shape in shapes],
            in_channels=in_channels,
            hidden_channels=hidden_channels,
            out_channels=out_channels,
            num_blocks=num_blocks,
            heads=heads,
            dropout=dropout,
        )


@torch.compiler.disable  # which cannot copy a layer
def _with_dropout_per_head(conv: GATConv, x: Tensor, graph: Graph | Tensor, p: float) -> Tensor:
    """`conv(x, graph)` with the two dropouts of the authors' code."""
    heads, channels = conv.heads, conv.out_channels
    weight, _ = plain_map(conv.lin, x)
    if weight is None or may_have_hooks(conv, globally=False):  # neither of the two is called
        raise ValueError("dropout_per_head needs a plain lin, and no hooks on it or on its layer")
    linear = F.linear if x.layout == torch.strided else sparse_linear
    h = torch.stack([linear(dropout(x, p), part) for part in weight.split(channels)], dim=-2)

    # Back ends score the rows that they sum. So the scores travel in two more channels, through
    # a copy of the layer whose attention vectors pick just those.
    scores = [(h * vector).sum(-1, keepdim=True) for vector in (conv.att_src, conv.att_dst)]
    picks = torch.eye(channels + 2).to(conv.att_src).expand(1, heads, -1, -1)
    attend = copy.copy(conv)
    vectors = {"att_src": picks[:, :, -2], "att_dst": picks[:, :, -1]}
    attend._parameters = conv._parameters | vectors | {"bias": None}
    attend._modules = conv._modules | {"lin": nn.Identity()}
    attend.out_channels, attend.concat = channels + 2, True
    out = attend.forward(torch.cat([dropout(h, p), *scores], dim=-1).flatten(-2), graph)
    conv.road = attend.road
    out = out.unflatten(-1, (heads, -1))[..., :channels]
    return (out.flatten(-2) if conv.concat else out.mean(-2)) + conv.bias


def _check_at_least(name: str, value: int, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}")
