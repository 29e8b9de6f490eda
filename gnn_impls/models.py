"""Whole networks that give each node's log-probabilities."""

from collections.abc import Callable
from itertools import pairwise
from numbers import Integral

import torch.nn.functional as F
from torch import Tensor, nn

from gnn_impls.graph import Graph
from gnn_impls.graph.checks import describe
from gnn_impls.layers import GATConv, GCNConv
from gnn_impls.layers.attention import check_dropout
from gnn_impls.layers.sparse_features import dropout


class Network(nn.Module):
    """Layers in a row: dropout before each, an activation between them, log-softmax at the end."""

    activation: Callable[[Tensor], Tensor]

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
            if self.training and self.dropout:
                x = dropout(x, self.dropout)
            x = conv(x, edge_index)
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

    `hidden_channels` is the width of one head. `dropout` acts on inputs and on attention.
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
        )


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


def _check_at_least(name: str, value: int, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}")
