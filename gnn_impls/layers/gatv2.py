"""The attention layer of Brody, Alon and Yahav (2022)."""

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor

from gnn_impls.aggregations import PairAttention
from gnn_impls.aggregations.request import Request, accumulation_dtype
from gnn_impls.compat.torch import members
from gnn_impls.layers import inputs
from gnn_impls.layers.attention import Attending, asks, check_shape, for_each_in_batch

_EDGE_FEATURES = "GATv2 has edge features"


class GATv2Conv(Attending, pyg.GATv2Conv):
    """`out[i] = sum over j -> i of alpha[i, j] W_l x[j]`: PyG's `GATv2Conv`, on a faster back end.

    `alpha` is the softmax, over the edges into i, of `att · LeakyReLU(W_l x[j] + W_r x[i])`.
    The arguments are those of `GATConv`, and `share_weights`, which makes `W_r` the same as `W_l`.
    A call with edge features runs PyG's own code.

    >>> GATv2Conv(16, 8, heads=4)(torch.randn(3, 16), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 32])
    """

    # PyG reads these comments from the class's own source, to generate its message passing.
    # propagate_type: (x: PairTensor, alpha: Tensor)
    # edge_updater_type: (x: PairTensor, edge_attr: OptTensor)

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
        share_weights: bool = False,
        residual: bool = False,
        *,
        backend: str = "auto",
        **kwargs: Any,
    ) -> None:
        shape = check_shape(in_channels, out_channels, heads, dropout), out_channels, heads
        settings = concat, negative_slope, dropout, add_self_loops, edge_dim, fill_value
        super().__init__(*shape, *settings, bias, share_weights, residual, **kwargs)
        self.backend = backend

    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        """[..., N, in_channels] -> [..., N, heads * out_channels], as in `GATConv`."""
        return self._route(
            self._on_backend, self._on_pyg, x, edge_index, edge_attr, return_attention_weights
        )

    def _request(self, dtype: torch.dtype = torch.float32) -> Request:
        loops = bool(self.add_self_loops)
        return Request(kind=PairAttention, backend=self._backend, dtype=dtype, self_loops=loops)

    def foreseen_detour(self) -> str | None:
        return None if self.lin_edge is None else _EDGE_FEATURES

    def _on_backend(self, x: Any, edge_index: Any, edge_attr: Any, wants_weights: Any) -> Any:
        if edge_attr is not None:
            raise inputs.Detour(_EDGE_FEATURES)
        x_source, x_target = inputs.read_pair(x, -2, self._backend)
        if x_target is None:
            raise ValueError("GATv2Conv needs the targets' features, but the second x is None")
        wants_weights = asks(wants_weights)
        links = self._attention_links(edge_index, x_source, x_target, None, wants_weights)
        att, bias, res = members(self, "att", "bias", "res")
        dtype = accumulation_dtype(att.dtype)
        vector, bias = self._head_parameters(x_source, dtype, att=att, bias=bias)

        residual = None if res is None else self._mapped(res, x_target)
        h = self._heads(self.lin_l, x_source)
        is_shared = self.share_weights and isinstance(x, Tensor)
        targets = h if is_shared else self._heads(self.lin_r, x_target)

        attention = PairAttention(
            x=h,
            bias=bias,
            targets=targets,
            vector=vector,
            negative_slope=float(self.negative_slope),
            dropout=self._dropout_rate(),
        )
        request = self._request(dtype)
        return self._attend(links, request, attention, wants_weights, x, att.dtype, residual)

    def _on_pyg(self, x: Any, edge_index: Any, edge_attr: Any, wants_weights: Any) -> Any:
        rest = inputs.unwrapped(edge_index, None)[0], edge_attr, wants_weights
        return for_each_in_batch(lambda one: self._pyg_forward(one, *rest), x)
