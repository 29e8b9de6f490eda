"""The graph transformer layer of Shi et al. (2021)."""

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor

from gnn_impls.aggregations import DotAttention
from gnn_impls.aggregations.request import Links, Request, accumulation_dtype, cast
from gnn_impls.backends import get_backend
from gnn_impls.compat.torch import is_exporting
from gnn_impls.graph import adj_t
from gnn_impls.graph.checks import describe
from gnn_impls.layers import inputs
from gnn_impls.layers.attention import Attending, check_shape


class TransformerConv(Attending, pyg.TransformerConv):
    """`out[i] = W x[i] + sum over j -> i of alpha[i, j] V x[j]`: PyG's layer, on a faster back end.

    `alpha` is the softmax, over the edges into i, of `Q x[i] · K x[j] / sqrt(out_channels)`. With
    `edge_dim`, a map of the edge's features is added to its key and its value. With `beta`, a
    learned gate mixes the two terms. Without `root_weight`, there is no `W x[i]`. The other
    arguments are those of `GATConv`. No self-loops are added.

    >>> TransformerConv(16, 8, heads=4)(torch.randn(3, 16), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 32])
    """

    # PyG reads this comment from the class's own source, to generate its message passing.
    # propagate_type: (query: Tensor, key: Tensor, value: Tensor, edge_attr: OptTensor)

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        beta: bool = False,
        dropout: float = 0.0,
        edge_dim: int | None = None,
        bias: bool = True,
        root_weight: bool = True,
        *,
        backend: str = "auto",
        **kwargs: Any,
    ) -> None:
        shape = check_shape(in_channels, out_channels, heads, dropout), out_channels, heads
        super().__init__(*shape, concat, beta, dropout, edge_dim, bias, root_weight, **kwargs)
        self.backend = backend

    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        """[N, in_channels] -> [N, heads * out_channels], with arguments as in `GATConv`.

        As in PyG, the attention weights are those before dropout, and False asks for them too.
        """
        return self._route(
            self._on_backend, self._on_pyg, x, edge_index, edge_attr, return_attention_weights
        )

    def _request(self, dtype: torch.dtype = torch.float32) -> Request:
        return Request(kind=DotAttention, backend=self._backend, dtype=dtype)

    def _on_backend(self, x: Any, edge_index: Any, edge_attr: Any, wants_weights: Any) -> Any:
        if not _has_dot_attention(self._backend):
            raise inputs.Detour(f"the back end has no {DotAttention.title}")
        if self._decomposed_layers != 1:
            raise inputs.Detour(f"decomposed_layers is {self._decomposed_layers}")
        x_source, x_target = inputs.read_pair(x, 0, self._backend)
        if x_target is None:
            raise ValueError(
                "TransformerConv needs the targets' features, but the second x is None"
            )
        wants_weights = isinstance(wants_weights, bool)
        links = self._attention_links(edge_index, x_source, x_target, None, wants_weights)
        self._check_edge_features(links, edge_attr, x_source)

        # In PyG's order, in which lazy weights are drawn.
        queries = self._heads(self.lin_query, x_target)
        keys = self._heads(self.lin_key, x_source)
        values = self._heads(self.lin_value, x_source)
        dtype = accumulation_dtype(values.dtype)
        attention = DotAttention(
            x=values,
            keys=keys,
            targets=queries,
            edge=None if edge_attr is None else cast(self._heads(self.lin_edge, edge_attr), dtype),
            scale=float(self.out_channels) ** -0.5,
            dropout=self._dropout_rate(),
        )
        # On a card, autocast takes PyG's softmax, and so its result, to float32.
        is_widened = values.is_cuda and torch.is_autocast_enabled("cuda")
        own_dtype = dtype if is_widened else values.dtype
        result = self._attend(links, self._request(dtype), attention, wants_weights, x, own_dtype)
        if wants_weights:
            return self._with_root(result[0], x_target), result[1]
        return self._with_root(result, x_target)

    def _on_pyg(self, x: Any, edge_index: Any, edge_attr: Any, wants_weights: Any) -> Any:
        return self._pyg_forward(x, inputs.unwrapped(edge_index, None)[0], edge_attr, wants_weights)

    def _check_edge_features(self, links: Links, edge_attr: Any, x: Tensor) -> None:
        if adj_t.is_adj_t(links.value):
            has_values = not isinstance(links.value, Tensor) and links.value.has_value()
            if has_values or edge_attr is not None:
                raise inputs.Detour("an adj_t comes with edge features")
        if (edge_attr is None) != (self.lin_edge is None):
            raise inputs.Detour("only one of edge_attr and edge_dim is given")
        if edge_attr is None:
            return
        features = inputs.read_features(edge_attr, 0, self._backend)
        is_known = is_exporting() or features.shape[0] == inputs.count_edges(links)
        if not is_known or features.layout != torch.strided or features.device != x.device:
            raise inputs.Detour(f"edge_attr is {describe(edge_attr)}, and not a row per edge")

    def _with_root(self, out: Tensor, x_target: Tensor) -> Tensor:
        if not self.root_weight:
            return out
        own = self._mapped(self.lin_skip, x_target)
        if self.lin_beta is None:
            return out + own
        beta = self.lin_beta(torch.cat([out, own, out - own], dim=-1)).sigmoid()
        return beta * own + (1 - beta) * out


@torch.compiler.assume_constant_result
def _has_dot_attention(backend: str) -> bool:
    return backend == "auto" or get_backend(backend).has(DotAttention.method)
