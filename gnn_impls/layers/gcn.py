"""The graph convolution of Kipf and Welling (2017)."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from gnn_impls.backends import dispatch
from gnn_impls.graph import Graph, Normalize
from gnn_impls.layers.base import Conv, check_parameter, is_traceable


class GCNConv(Conv):
    """`out = D^-1/2 (A + I) D^-1/2 x W + bias`, with the arguments of PyG's `GCNConv`.

    `normalize` is True (symmetric), False, "row" (by the target's in-degree) or "col" (by the
    source's out-degree). Self-loops are added unless it is False. `cached` changes nothing,
    because layouts live on the `Graph`.

    >>> GCNConv(16, 8)(torch.randn(3, 16), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 8])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        improved: bool = False,
        cached: bool = False,
        add_self_loops: bool | None = None,
        normalize: Normalize = True,
        bias: bool = True,
        *,
        backend: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, out_channels, 1, backend, kwargs)
        if normalize not in (True, False, "row", "col"):
            raise ValueError(f"normalize must be True, False, 'row' or 'col', got {normalize!r}")
        self.improved, self.cached = improved, cached
        self.normalize: Normalize = normalize if isinstance(normalize, str) else bool(normalize)
        self.add_self_loops = bool(normalize if add_self_loops is None else add_self_loops)
        self.bias: Tensor | None
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.lin.reset_parameters()
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(
        self, x: Tensor, edge_index: Graph | Tensor, edge_weight: Tensor | None = None
    ) -> Tensor:
        """[N, in_channels] -> [N, out_channels], with an optional leading batch dimension."""
        if torch.compiler.is_dynamo_compiling() and not is_traceable(edge_index):
            return self._untraced(x, edge_index, edge_weight)
        graph, copies = self._read_input(x, edge_index, edge_weight)
        if self.improved and not torch.compiler.is_dynamo_compiling():
            self._warn_if_improved_is_idle(graph)
        prepared = dispatch.prepare(graph, self._request(copies))
        h, bias = self._project(x, prepared.backend), self.bias
        if bias is not None:
            check_parameter("bias", bias, (h.shape[-1],), x)
        out = prepared.gcn(h.flatten(0, -2), bias)
        return dispatch.cast(out.view_as(h) if h.dim() == 3 else out, self.lin.weight.dtype)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, backend={self.backend!r}"

    def _request(self, copies: int = 1) -> dispatch.Request:
        dtype = dispatch.accumulation_dtype(self.lin.weight.dtype)
        loop_weight = 2.0 if self.improved else 1.0
        return dispatch.Request(
            "gcn", self.backend, dtype, self.add_self_loops, copies, self.normalize, loop_weight
        )

    def _warn_if_improved_is_idle(self, graph: Graph) -> None:
        if graph._weight is None or not self.add_self_loops:
            warnings.warn(
                "improved=True has no effect without edge weights and added self-loops, as in "
                "PyG. Pass weights of one to give self-loops a weight of two",
                stacklevel=5,
            )
