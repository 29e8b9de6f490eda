"""The plain float64 steps that the references are made of. No back end shares this code."""

from typing import NamedTuple

import torch
from torch import Tensor

# float32 may put a score this close to zero on the other side of LeakyReLU's kink.
KINK_MARGIN = 1e-5


class Inputs(NamedTuple):
    x: Tensor
    edge_index: Tensor
    values: Tensor | None = None  # one for each edge


class Expected(NamedTuple):
    out: Tensor  # [T, F] the rows of the wanted targets
    smooth: Tensor  # [T] False where a score near the kink makes the gradient a matter of rounding


def linear(x: Tensor, weight: Tensor) -> Tensor:
    h = x.double() @ weight.double().T
    if x.itemsize == 2:  # a half layer rounds its linear map, and only then accumulates
        h = h + ((x @ weight.T).double() - h).detach()
    return h


def one_loop_each(edge_index: Tensor, nodes: int) -> Tensor:
    loops = torch.arange(nodes).expand(2, -1)
    return torch.cat([edge_index[:, edge_index[0] != edge_index[1]], loops], dim=1)


def gather(x: Tensor, weight: Tensor, edge_index: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
    """Which edges reach `targets`, at which row, and the linear map of both ends."""
    row_of = torch.full((len(x),), -1)
    row_of[targets] = torch.arange(len(targets))
    source, row = edge_index[0], row_of[edge_index[1]]
    needed, place = torch.cat([targets, source[row >= 0]]).unique(return_inverse=True)
    h = linear(x[needed], weight)
    return row >= 0, row[row >= 0], h[place[: len(targets)]], h[place[len(targets) :]]
