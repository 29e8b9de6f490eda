"""What the two attention layers share."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torch_geometric.utils import add_self_loops, remove_self_loops

from gnn_impls.backends.shared.fused import sum_rows
from gnn_impls.backends.shared.request import Links, Operands, Request, cast
from gnn_impls.backends.shared.softmax import edge_scores, pair_scores, segment_softmax
from gnn_impls.compat.torch import member
from gnn_impls.graph import Edges, Graph, adj_t
from gnn_impls.layers import inputs
from gnn_impls.layers.road import TwoRoads


class Attending(TwoRoads):
    def _check_attention(self, links: Links, wants_weights: Any) -> None:
        if self.node_dim != 0:
            raise inputs.Detour(f"node_dim is {self.node_dim}")
        check_dropout(self.dropout)
        if not -math.inf < self.negative_slope < math.inf:
            raise inputs.Detour(f"negative_slope is {self.negative_slope}")
        is_matrix = adj_t.is_adj_t(links.value)
        if is_matrix and self.lin_edge is not None:
            raise inputs.Detour("the values of adj_t are edge features")
        if is_matrix and self._as_pyg and adj_t.has_repeated_entries(links.value):
            raise inputs.Detour("PyG merges the repeated entries of adj_t")
        is_dropped = self.training and self.dropout  # PyG returns the weights after dropout
        is_pygs_own = is_dropped or (is_matrix and self._as_pyg)
        if wants_weights and (
            torch.compiler.is_exporting() or (self._backend == "auto" and is_pygs_own)
        ):
            raise inputs.Detour("the attention weights are asked for")

    def _attend(
        self, links: Links, request: Request, operands: Operands, wants_weights: Any
    ) -> Any:
        """The heads' output [..., T, H, C], and if wanted, the edges with their attention."""
        out = self._aggregate(links, request, operands)
        return _with_attention(out, links, request, operands) if wants_weights else (out, None)

    def _message_width(self, x: Tensor) -> int:
        return self.heads * self.out_channels

    def _heads(self, lin: Any, x: Tensor) -> Tensor:
        """[..., N, F] -> [..., N, H, C]."""
        return self._mapped(lin, x).unflatten(-1, (self.heads, self.out_channels))

    def _vector(self, name: str, x: Tensor, dtype: torch.dtype) -> Tensor:
        """An attention vector, as [H, C]."""
        shape = 1, self.heads, self.out_channels
        return inputs.read_parameter(name, member(self, name), shape, x, dtype).squeeze(0)

    def _head_bias(self, x: Tensor, dtype: torch.dtype) -> Tensor | None:
        """[H, C]. When heads are averaged each gets the bias, which comes to the same."""
        heads, channels = self.heads, self.out_channels
        width = heads * channels if self.concat else channels
        bias = inputs.read_parameter("bias", member(self, "bias"), (width,), x, dtype)
        if bias is None:
            return None
        return bias.view(heads, channels) if self.concat else bias.expand(heads, channels)

    def _residual(self, x_target: Tensor | None) -> Tensor | None:
        res = member(self, "res")
        return None if res is None or x_target is None else self._mapped(res, x_target)

    def _rates(self) -> tuple[float, float]:
        """The slope, and the share of attention weights to drop."""
        return float(self.negative_slope), float(self.dropout) if self.training else 0.0

    def _joined(self, attended: Any, residual: Tensor | None, x: Any, dtype: torch.dtype) -> Any:
        """What `forward` returns, from what `_attend` gave."""
        out, weights = attended
        out = out.flatten(-2) if self.concat else out.mean(dim=-2)
        out = cast(inputs.with_leading_axes(out if residual is None else out + residual, x), dtype)
        return out if weights is None else (out, (weights[0], weights[1].to(dtype)))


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


def _with_attention(out: Tensor, links: Links, request: Request, operands: Operands) -> Any:
    """`out`, then the edges with their self-loops, [2, E], and their attention, [E, H]."""
    edges, edge_score = _listed_edges(links, request, operands)
    operands, h = operands._replace(edge_score=edge_score), operands.x.to(request.dtype)
    if operands.linear is not None:
        h = (h @ operands.linear.T).unflatten(1, operands.att_src.shape)

    def alpha_of(h: Tensor, targets: Tensor | None) -> Tensor:
        own = operands._replace(targets=targets)
        if request.aggregation == "pair":
            scores = pair_scores(edges.source, edges.target, h, own.pair_attention())
        else:
            scores = edge_scores(edges.source, edges.target, h, own.attention())
        return segment_softmax(scores, edges.target, edges.num_targets)

    if h.dim() > 3:
        targets = [None] * len(h) if operands.targets is None else operands.targets
        parts = [(edges.index, alpha_of(*each)) for each in zip(h, targets, strict=True)]
        return out, _side_by_side(parts, links.sources, links.targets)
    alpha = alpha_of(h, operands.targets)
    if alpha.requires_grad and request.backend == "auto":
        # As in PyG, gradients flow through the returned weights. The values stay the back end's.
        summed = sum_rows(edges, alpha, h, operands.bias)
        out = out.detach() + (summed - summed.detach())
    return out, (edges.index, alpha)


def _listed_edges(links: Links, request: Request, operands: Operands) -> tuple[Edges, Any]:
    """A fresh list of the edges attended over, and their scores. `torch.compile` can trace this."""
    value, score = links.value, operands.edge_score
    loop_score: Any = operands.loop_score
    if isinstance(value, Graph):
        index = value.edge_index
    else:
        index = adj_t.edge_index(*adj_t.pattern(value)) if adj_t.is_adj_t(value) else value.clone()
    has_loops = isinstance(value, Graph) and value._edges.complete and score is None
    if request.self_loops and not has_loops:
        index, score = remove_self_loops(index, score)
        index = add_self_loops(index, num_nodes=min(links.sources, links.targets))[0]
        score = None if score is None else torch.cat([score, loop_score])
    return Edges(index.long(), links.sources, index.device, num_targets=links.targets), score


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
