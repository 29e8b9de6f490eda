"""What the attention layers share."""

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import torch
import torch_geometric
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.utils import add_self_loops, remove_self_loops

from gnn_impls.aggregations.attention import SoftmaxSum
from gnn_impls.aggregations.pairs import Listed
from gnn_impls.aggregations.request import Links, Request
from gnn_impls.compat.torch import is_exporting, is_plain_eager
from gnn_impls.graph import Graph, adj_t
from gnn_impls.layers import inputs
from gnn_impls.layers.road import TwoRoads

_ANY_BOOL_ASKS = torch_geometric.__version__.startswith(("2.6.", "2.7."))


class Attending(TwoRoads):
    """Stands before a PyG layer that has heads of attention."""

    def _attention_links(
        self, edge_index: Any, x_source: Tensor, x_target: Any, size: Any, wants_weights: bool
    ) -> Links:
        """`_links`, or a `Detour` where PyG's attention differs from a back end's."""
        links = self._links(edge_index, x_source, x_target, size)
        if self.node_dim != 0:
            raise inputs.Detour(f"node_dim is {self.node_dim}")
        if not 0 <= self.dropout <= 1:
            check_dropout(self.dropout)
        if not -math.inf < self.__dict__.get("negative_slope", 0) < math.inf:
            raise inputs.Detour(f"negative_slope is {self.negative_slope}")
        is_matrix = not links.is_small and adj_t.is_adj_t(edge_index)
        if is_matrix and self.lin_edge is not None:
            raise inputs.Detour("the values of adj_t are edge features")
        if is_matrix:
            inputs.check_no_repeats(links)
        is_sorted = type(edge_index) is EdgeIndex and edge_index.is_sorted_by_col
        if (is_matrix or is_sorted) and self._backend == "auto" and is_plain_eager():
            _check_finite(x_source, x_target)
        is_dropped = self.training and self.dropout  # PyG returns the weights after dropout
        if wants_weights and (
            is_matrix or is_exporting() or (self._backend == "auto" and is_dropped)
        ):
            raise inputs.Detour("the attention weights are asked for")
        return links

    def _attend(
        self,
        links: Links,
        request: Request,
        attention: SoftmaxSum,
        wants_weights: bool,
        x: Any,
        dtype: torch.dtype,
        residual: Tensor | None = None,
    ) -> Any:
        """What `forward` returns for `x`: the joined heads, and if wanted, the edges' attention."""
        out = self._aggregate(links, request, attention)
        if wants_weights:
            out, (index, alpha) = _with_attention(out, links, request, attention)
        out = out.flatten(-2) if self.concat else out.mean(dim=-2)
        out = inputs.as_output(out if residual is None else out + residual, x, dtype)
        return (out, (index, alpha.to(dtype))) if wants_weights else out

    def _message_width(self, x: Tensor) -> int:
        return self.heads * self.out_channels

    def _heads(self, lin: torch.nn.Module, x: Tensor) -> Tensor:
        """[..., N, F] -> [..., N, H, C]."""
        mapped = self._mapped(lin, x)
        return mapped.reshape(*mapped.shape[:-1], self.heads, self.out_channels)

    def _head_parameters(self, x: Tensor, dtype: torch.dtype, **given: Any) -> list[Any]:
        """Attention vectors or the bias, each as [H, C].

        When heads are averaged each gets the bias, which comes to the same.
        """
        shape, found = (self.heads, self.out_channels), []
        for name, value in given.items():
            is_shared = name == "bias" and not self.concat
            own = (1, *shape) if name != "bias" else shape[1:] if is_shared else (math.prod(shape),)
            value = inputs.read_parameter(value, name, own, x, dtype)
            if value is not None:
                value = value.expand(shape) if is_shared else value.view(*shape)
            found.append(value)
        return found

    def _dropout_rate(self) -> float:
        return float(self.dropout) if self.training else 0.0


def check_dropout(dropout: float) -> None:
    if not 0 <= dropout <= 1:
        raise ValueError(f"dropout must be from 0 to 1, got {dropout!r}")


def check_shape(in_channels: Any, out_channels: Any, heads: Any, dropout: float) -> Any:
    """Return `in_channels` as PyG takes it, which a NumPy integer is not."""
    for name, count in (("out_channels", out_channels), ("heads", heads)):
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"{name} must be a positive integer, got {count!r}")
    check_dropout(dropout)
    return int(in_channels) if isinstance(in_channels, Integral) else in_channels


def asks(return_attention_weights: object) -> bool:
    """Whether the weights are wanted. Before 2.8, PyG returns them for False too, and not for 1."""
    if _ANY_BOOL_ASKS:
        return isinstance(return_attention_weights, bool)
    return bool(return_attention_weights)


def _check_finite(*features: Tensor | None) -> None:
    """Over sorted edges, PyG's softmax gives zero, and not NaN, where all scores are -inf."""
    if not all(each is None or math.isfinite(each.detach().sum()) for each in features):
        raise inputs.Detour("x is not finite")


def _with_attention(out: Tensor, links: Links, request: Request, attention: Any) -> Any:
    """`out`, then the edges with their self-loops, [2, E], and their attention, [E, H]."""
    index, attention = _listed_edges(links, request, attention)
    pairs = Listed(index[0], index[1], links.targets)
    h = attention.rows().to(request.dtype)

    def alpha_of(h: Tensor, targets: Tensor | None) -> Tensor:
        return pairs.softmax(replace(attention, targets=targets).pair_scores(pairs, h))

    if h.dim() > 3:
        targets = [None] * len(h) if attention.targets is None else attention.targets
        parts = [(index, alpha_of(*each)) for each in zip(h, targets, strict=True)]
        return out, _side_by_side(parts, links.sources, links.targets)
    alpha = alpha_of(h, attention.targets)
    if alpha.requires_grad and request.backend == "auto":
        # As in PyG, gradients flow through the returned weights. The values stay the back end's.
        summed = attention.attended(pairs, alpha, h)
        out = out.detach() + (summed - summed.detach())
    return out, (index, alpha)


def _listed_edges(links: Links, request: Request, attention: Any) -> tuple[Tensor, Any]:
    """The edges attended over, and `attention` for it. It can be compiled."""
    value, score = links.value, attention.edge if attention.edge_operands else None
    index = value.edge_index if isinstance(value, Graph) else value
    has_loops = isinstance(value, Graph) and value._edges.complete and score is None
    if request.self_loops and not has_loops:
        index, score = remove_self_loops(index, score)
        index = add_self_loops(index, num_nodes=min(links.sources, links.targets))[0]
        if score is not None:
            attention = replace(attention, edge=torch.cat([score, attention.loop]), loop=None)
    return index.long(), attention


def for_each_in_batch(call: Callable[[Any], Any], x: Any) -> Any:
    """PyG's attention layers take no batch, so one goes through a feature matrix at a time."""
    sides = x if isinstance(x, tuple | list) else (x,)
    if not isinstance(sides[0], Tensor) or sides[0].dim() < 3:
        return call(x)
    batch = sides[0].shape[:-2]
    rows = [[None] * batch.numel() if side is None else side.flatten(0, -3) for side in sides]
    results = [call(each if sides is x else each[0]) for each in zip(*rows, strict=True)]
    if isinstance(results[0], Tensor):
        return torch.stack(results).unflatten(0, batch)
    out = torch.stack([result[0] for result in results]).unflatten(0, batch)
    return out, _side_by_side([result[1] for result in results], sides[0].shape[-2], out.shape[-2])


def _side_by_side(parts: list[Any], sources: int, targets: int) -> tuple[Tensor, Tensor]:
    """The edges and attention weights of a batch, as those of one block-diagonal graph."""
    step = parts[0][0].new_tensor([[sources], [targets]])
    index = torch.cat([edges + place * step for place, (edges, _) in enumerate(parts)], dim=1)
    return index, torch.cat([alpha for _, alpha in parts])
