"""The graph attention layer of Veličković et al. (2018)."""

from typing import Any

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.utils import scatter

from gnn_impls.aggregations import Attention
from gnn_impls.aggregations.request import Links, Request, accumulation_dtype
from gnn_impls.compat.torch import members
from gnn_impls.graph import Graph
from gnn_impls.graph.checks import describe
from gnn_impls.layers import inputs, legacy
from gnn_impls.layers.attention import Attending, asks, check_shape, for_each_in_batch
from gnn_impls.layers.linear import fusable_map, plain_map


class GATConv(Attending, pyg.GATConv):
    """`out[i] = sum over j -> i of alpha[i, j] W x[j]`: PyG's `GATConv`, on a faster back end.

    `alpha` is the softmax, over the edges into i, of
    `LeakyReLU(att_src · W x[j] + att_dst · W x[i] + att_edge · W_e edge_attr[j -> i])`.

    Args:
        in_channels: The width of `x`, or a pair for sources and targets. -1 takes it from the
            first call.
        out_channels: The width of one head.
        heads: The number of attention heads.
        concat: Join the heads. If False, they are averaged.
        negative_slope: LeakyReLU's slope below zero.
        dropout: The share of attention weights that training drops.
        add_self_loops: Give each node one loop.
        edge_dim: The width of `edge_attr`, if edges have features.
        fill_value: The features of an added loop: a number, a tensor, or a reduction such as
            "mean" over the node's incoming edges.
        bias: Learn a bias.
        residual: Add a linear map of the target's own features.
        backend: The back end that aggregates. "auto" chooses, and runs PyG's own code for a
            call that none can serve. The attribute `road` then says why.
        **kwargs: The arguments of PyG's `MessagePassing`.

    >>> GATConv(16, 8, heads=4)(torch.randn(3, 16), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 32])
    """

    # PyG reads these comments from the class's own source, to generate its message passing.
    # propagate_type: (x: OptPairTensor, alpha: Tensor)
    # edge_updater_type: (alpha: OptPairTensor, edge_attr: OptTensor)

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        add_self_loops: bool = True,
        edge_dim: int | None = None,
        fill_value: float | Tensor | str = "mean",
        bias: bool = True,
        residual: bool = False,
        *,
        backend: str = "auto",
        **kwargs: Any,
    ) -> None:
        in_channels = check_shape(in_channels, out_channels, heads, dropout)
        settings = concat, negative_slope, dropout, add_self_loops, edge_dim, fill_value
        super().__init__(in_channels, out_channels, heads, *settings, bias, residual, **kwargs)
        self.backend = backend

    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        size: tuple[int, int] | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        """[..., N, in_channels] -> [..., N, heads * out_channels].

        `x` may be a pair, for sources and targets. `edge_index` is [2, E], a `Graph` or an
        `adj_t`, and `edge_attr` is [E, edge_dim]. With `return_attention_weights`, the result is
        `(out, (edge_index, alpha))`: the edges with self-loops, and their attention, [E, heads].
        """
        return self._route(
            self._on_backend, self._on_pyg, x, edge_index, edge_attr, size, return_attention_weights
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(legacy.completed(self, state))

    def _request(self, dtype: torch.dtype = torch.float32, own_targets: bool = False) -> Request:
        return Request(
            kind=Attention,
            backend=self._backend,
            dtype=dtype,
            self_loops=bool(self.add_self_loops),
            own_targets=own_targets,
        )

    def _on_backend(
        self, x: Any, edge_index: Any, edge_attr: Any, size: Any, wants_weights: Any
    ) -> Any:
        x_source, x_target = inputs.read_pair(x, -2, self._backend)
        wants_weights = wants_weights is not None and asks(wants_weights)
        links = self._attention_links(edge_index, x_source, x_target, size, wants_weights)
        src, dst, bias, lin, res = members(self, "att_src", "att_dst", "bias", "lin", "res")
        own_dtype, dtype = src.dtype, accumulation_dtype(src.dtype)
        src, dst, bias = self._head_parameters(x_source, dtype, att_src=src, att_dst=dst, bias=bias)

        # In PyG's order, in which lazy weights are drawn.
        residual = None if res is None or x_target is None else self._mapped(res, x_target)
        to_source, to_target = (self.lin_src, self.lin_dst) if lin is None else (lin, lin)
        weight = _weight_to_fuse(to_source, x_source, src.numel())
        h = self._heads(to_source, x_source) if weight is None else x_source
        if x_target is None:  # PyG then scores an edge by its source alone
            targets = dst.new_zeros(*x_source.shape[:-2], links.targets, *dst.shape)
            dst = dst.detach()
        elif x_target is x_source and to_target is to_source:
            targets = None
        else:
            targets = self._heads(to_target, x_target)
        edge = loop = None
        if edge_attr is not None and self.lin_edge is not None:
            edge, loop = self._edge_scores(links, edge_attr, x_source, dtype)

        attention = Attention(
            x=h,
            linear=weight,
            bias=bias,
            src=src,
            dst=dst,
            targets=targets,
            edge=edge,
            loop=loop,
            negative_slope=float(self.negative_slope),
            dropout=self._dropout_rate(),
        )
        request = self._request(dtype, own_targets=targets is not None)
        return self._attend(links, request, attention, wants_weights, x, own_dtype, residual)

    def _on_pyg(
        self, x: Any, edge_index: Any, edge_attr: Any, size: Any, wants_weights: Any
    ) -> Any:
        index, size = inputs.unwrapped(edge_index, size)
        rest = index, edge_attr, size, wants_weights
        return for_each_in_batch(lambda one: self._pyg_forward(one, *rest), x)

    def _edge_scores(
        self, links: Links, edge_attr: Any, x: Tensor, dtype: torch.dtype
    ) -> tuple[Tensor | None, Tensor | None]:
        """What the features add to the score of each listed edge, and of each added loop."""
        if not isinstance(edge_attr, Tensor) or edge_attr.layout != torch.strided:
            raise inputs.Detour(f"edge_attr is {describe(edge_attr)}")
        features = edge_attr[:, None] if edge_attr.dim() == 1 else edge_attr
        if features.dim() != 2 or features.shape[0] != inputs.count_edges(links):
            raise inputs.Detour(f"edge_attr is {describe(edge_attr)}, and not a row per edge")
        weight, bias = plain_map(self.lin_edge, features, "edge_attr")
        if weight is None or bias is not None:
            raise inputs.Detour("lin_edge is more than a plain linear map")
        # att_edge · (W e) = (att_edge W) · e, so an edge costs a number per head and not a row.
        (vector,) = self._head_parameters(x, dtype, att_edge=self.att_edge)
        folded = (vector[:, :, None] * weight.view(*vector.shape, -1)).sum(1)
        features = features.to(dtype)
        if not self.add_self_loops:
            if not weight.requires_grad:  # then PyG keeps no features, which may change
                features = features.clone()
            return F.linear(features, folded).to(dtype), None
        value = links.value
        source, target = value._edges.index if isinstance(value, Graph) else value.long()
        is_loop = source == target
        # Listed loops are replaced, so an infinity in one must not reach the weights' gradient.
        features = features.masked_fill(is_loop[:, None], 0)
        added = self._loop_features(links, features, target.masked_fill(is_loop, -1))
        return F.linear(features, folded).to(dtype), F.linear(added, folded).to(dtype)

    def _loop_features(self, links: Links, features: Tensor, target: Tensor) -> Tensor:
        """[min(S, T), edge_dim]. A listed loop has the `target` -1, and does not count."""
        fill, shape = self.fill_value, (min(links.sources, links.targets), features.shape[1])
        if isinstance(fill, Tensor):
            return fill.to(features).expand(shape)
        if not isinstance(fill, str):
            return features.new_full(shape, 1 if fill is None else fill)
        # Listed loops go to a spare row. So does a bad index, which is refused later.
        rows = torch.where((target < 0) | (target >= shape[0]), shape[0], target)
        return scatter(features, rows, 0, shape[0] + 1, fill)[:-1]


def _weight_to_fuse(lin: torch.nn.Module, x: Tensor, width: int) -> Tensor | None:
    """The weight of `lin`, if a back end may apply it and keep for the backward what PyG keeps."""
    weight, bias = fusable_map(lin, x)
    if weight is None or bias is not None or weight.shape[0] != width:
        return None
    if not torch.is_grad_enabled():
        return weight
    # PyG keeps x only for the weight's gradient, and the weight only for that of x.
    return None if not weight.requires_grad else weight if x.requires_grad else weight.clone()
