"""Both layers in plain float64, straight from their definitions. No back end shares this code."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

# float32 may put a score this close to zero on the other side of LeakyReLU's kink.
KINK_MARGIN = 1e-5


class Expected(NamedTuple):
    out: Tensor  # [T, F] the rows of the wanted targets
    smooth: Tensor  # [T] False where a score near the kink makes the gradient a matter of rounding


def forward(
    layer: Any, x: Tensor, edge_index: Tensor, weight: Tensor | None, targets: Tensor
) -> Expected:
    """What `layer` should give at `targets`. Only its settings and parameters are read."""
    nodes, is_gat = len(x), hasattr(layer, "att_src")
    source, target = edge_index
    loop_weight = 2.0 if weight is not None and getattr(layer, "improved", False) else 1.0
    weight = torch.ones(len(source)).double() if weight is None or is_gat else weight.double()
    if layer.add_self_loops:
        source, target, weight = _one_loop_each(nodes, source, target, weight, loop_weight)
    if not is_gat:
        weight = _normalised(layer.normalize, nodes, source, target, weight)

    row_of = torch.full((nodes,), -1)
    row_of[targets] = torch.arange(len(targets))
    wanted = row_of[target] >= 0
    row, weight = row_of[target[wanted]], weight[wanted]
    needed, place = torch.cat([targets, source[wanted]]).unique(return_inverse=True)
    h = _linear(x[needed], layer.lin.weight)
    own, sent = h[place[: len(targets)]], h.index_select(0, place[len(targets) :])

    if is_gat:
        out, smooth = _attend(layer, own, sent, row)
        if layer.res is not None:
            out = out + _linear(x[targets], layer.res.weight)
    else:
        out = torch.zeros_like(own).index_add(0, row, weight[:, None] * sent)
        smooth = torch.ones(len(targets), dtype=torch.bool)
    return Expected(out if layer.bias is None else out + layer.bias.double(), smooth)


def _linear(x: Tensor, weight: Tensor) -> Tensor:
    h = x.double() @ weight.double().T
    if x.itemsize == 2:  # a half layer rounds its linear map, and only then accumulates
        h = h + ((x @ weight.T).double() - h).detach()
    return h


def _one_loop_each(
    nodes: int, source: Tensor, target: Tensor, weight: Tensor, default: float
) -> tuple[Tensor, Tensor, Tensor]:
    proper = source != target
    listed = torch.arange(len(source))[~proper]
    last = dict(zip(source[listed].tolist(), listed.tolist(), strict=True))
    loops = torch.full((nodes,), default).double()
    loops[list(last)] = weight[list(last.values())]
    everyone = torch.arange(nodes)
    source, target = torch.cat([source[proper], everyone]), torch.cat([target[proper], everyone])
    return source, target, torch.cat([weight[proper], loops])


def _normalised(how: Any, nodes: int, source: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    if how is False:
        return weight
    degree = torch.zeros(nodes).double().index_add(0, source if how == "col" else target, weight)
    inverse = torch.zeros(nodes).double()
    inverse[degree != 0] = degree[degree != 0] ** (-0.5 if how is True else -1)
    if how is True:
        return inverse[source] * weight * inverse[target]
    return weight * inverse[source if how == "col" else target]


def _attend(layer: Any, own: Tensor, sent: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
    own, sent = (h.unflatten(1, (layer.heads, layer.out_channels)) for h in (own, sent))
    as_source = torch.einsum("ehc,hc->eh", sent, layer.att_src[0].double())
    score = as_source + torch.einsum("thc,hc->th", own, layer.att_dst[0].double())[row]
    smooth = torch.ones(len(own), dtype=torch.bool)
    smooth[row[(score.abs() < KINK_MARGIN).any(1)]] = False

    score = torch.where(score > 0, score, layer.negative_slope * score)
    top = torch.full(own.shape[:2], -torch.inf).double()
    top.scatter_reduce_(0, row[:, None].expand_as(score), score.detach(), "amax")
    share = torch.exp(score - top[row])
    share = share / torch.zeros_like(top).index_add(0, row, share)[row]
    out = torch.zeros_like(own).index_add(0, row, share[:, :, None] * sent)
    return out.flatten(1) if layer.concat else out.mean(1), smooth
