"""The graph attention layer of Veličković et al. (2018)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from gnn_impls.backends import Attention, dispatch
from gnn_impls.backends.softmax import edge_scores, segment_softmax
from gnn_impls.graph import Graph
from gnn_impls.layers.base import Conv, check_parameter, is_traceable
from gnn_impls.layers.linear import glorot_, make_linear


class GATConv(Conv):
    """`out[i] = sum over j -> i of alpha[i, j] W x[j]`, with the arguments of PyG's `GATConv`.

    `alpha` is a softmax over each target's incoming edges. Heads are joined, or averaged with
    `concat=False`. Edge weights are ignored; edge features and bipartite input are refused.

    >>> GATConv(16, 8, heads=4)(torch.randn(3, 16), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 32])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        add_self_loops: bool = True,
        edge_dim: int | None = None,
        fill_value: Any = "mean",
        bias: bool = True,
        residual: bool = False,
        *,
        backend: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, out_channels, heads, backend, kwargs)
        if edge_dim is not None:
            raise ValueError("edge_dim is not supported: this layer takes no edge features")
        if not isinstance(fill_value, str) or fill_value != "mean":
            raise ValueError("fill_value is not supported: it only fills in edge features")
        if not 0 <= dropout <= 1:
            raise ValueError(f"dropout must be from 0 to 1, got {dropout!r}")
        if not math.isfinite(negative_slope):
            raise ValueError(f"negative_slope must be finite, got {negative_slope!r}")
        self.heads, self.concat, self.residual = heads, concat, residual
        self.negative_slope, self.dropout = negative_slope, dropout
        self.add_self_loops = bool(add_self_loops)
        width = out_channels * (heads if concat else 1)
        self.att_src = nn.Parameter(torch.empty(1, heads, out_channels))
        self.att_dst = nn.Parameter(torch.empty(1, heads, out_channels))
        self.res = make_linear(in_channels, width) if residual else None
        self.bias: Tensor | None
        self.register_parameter("bias", nn.Parameter(torch.empty(width)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.lin.reset_parameters()
        if self.res is not None:
            self.res.reset_parameters()
        glorot_(self.att_src)
        glorot_(self.att_dst)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(
        self,
        x: Tensor,
        edge_index: Graph | Tensor,
        edge_attr: Tensor | None = None,
        size: tuple[int, int] | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        """[N, in_channels] -> [N, heads * out_channels], with an optional batch dimension.

        With `return_attention_weights`, returns `(out, (edge_index, alpha))`: the edges with
        self-loops, [2, E], and their attention before dropout, [E, heads].
        """
        if torch.compiler.is_dynamo_compiling() and not is_traceable(edge_index):
            return self._untraced(x, edge_index, edge_attr, size, return_attention_weights)
        if edge_attr is not None:
            raise ValueError("edge_attr is not supported: GAT takes no edge features or weights")
        graph, copies = self._read_input(x, edge_index)
        if size is not None and tuple(size) != (x.shape[-2], x.shape[-2]):
            raise ValueError(f"size={size} is not [N, N]: bipartite input is not supported")

        prepared = dispatch.prepare(graph, self._request(copies))
        shape = self.heads, self.out_channels
        h = self._project(x, prepared.backend).view(x.shape[:-1].numel(), *shape)
        attention, bias = self._attention(prepared.dtype), self.bias
        check_parameter("att_src[0]", attention.src, shape, x)
        check_parameter("att_dst[0]", attention.dst, shape, x)
        if bias is not None:  # when heads are averaged, each gets it, which comes to the same
            check_parameter("bias", bias, (shape[0] * shape[1],) if self.concat else shape[1:], x)
            bias = bias.view(shape) if self.concat else bias.expand(shape)
        out = prepared.gat(h, attention, bias)
        out = out.flatten(1) if self.concat else out.mean(dim=1)
        if x.dim() == 3:
            out = out.unflatten(0, x.shape[:2])
        if self.res is not None:
            out = out + self.res(x)
        out = dispatch.cast(out, self.att_src.dtype)
        if not return_attention_weights:
            return out
        edges = dispatch.layer_edges(graph, self.add_self_loops, copies)
        scores = edge_scores(edges.source, edges.target, h.to(prepared.dtype), attention)
        alpha = segment_softmax(scores, edges.target, len(h))
        return out, (edges.index.clone(), alpha.to(out.dtype))

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, heads={self.heads}, backend={self.backend!r}"
        )

    def _request(self, copies: int = 1) -> dispatch.Request:
        dtype = dispatch.accumulation_dtype(self.att_src.dtype)
        return dispatch.Request("gat", self.backend, dtype, self.add_self_loops, copies)

    def _attention(self, dtype: torch.dtype) -> Attention:
        return Attention(
            dispatch.cast(self.att_src.squeeze(0), dtype),
            dispatch.cast(self.att_dst.squeeze(0), dtype),
            float(self.negative_slope),
            float(self.dropout) if self.training else 0.0,
        )
