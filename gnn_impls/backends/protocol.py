"""What a back end is given, and what it must give back."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from gnn_impls.graph import Edges, WeightedEdges


class BackendUnavailable(ValueError):
    """The named back end cannot do this work here. The message says why."""


@dataclass(frozen=True)
class Attention:
    """An edge j -> i scores `LeakyReLU(src · h[j] + dst · h[i])` in each head."""

    src: Tensor  # [H, C]
    dst: Tensor  # [H, C]
    negative_slope: float
    dropout: float  # the share of attention weights to drop; zero in evaluation

    def scores(self, h: Tensor) -> tuple[Tensor, Tensor]:
        """Each node's score as a source and as a target: [..., H, C] -> two of [..., H]."""
        return (h * self.src).sum(-1), (h * self.dst).sum(-1)


@dataclass(frozen=True)
class Problem:
    """The size of one layer call, for predicting its cost."""

    model: str
    training: bool
    nodes: int
    edges: int  # self-loops included
    heads: int
    channels: int  # per head
    itemsize: int

    @property
    def node_bytes(self) -> int:
        """One feature row per node."""
        return self.nodes * self.heads * self.channels * self.itemsize

    @property
    def message_bytes(self) -> int:
        """One feature row per edge."""
        return self.edges * self.heads * self.channels * self.itemsize

    @property
    def score_bytes(self) -> int:
        """One number per edge and head."""
        return self.edges * self.heads * self.itemsize

    @property
    def matrix_bytes(self) -> int:
        """One N x N matrix."""
        return self.nodes**2 * self.itemsize


class Cost(NamedTuple):
    """A prediction for one whole layer call."""

    layout_bytes: float
    peak_bytes: float
    moved_bytes: float  # read and written; sets the time, with `flops`
    flops: float = 0


class Backend:
    """Subclass this, set `name`, and write `gcn`, `gat` or both.

    The layer does the linear map, the self-loops and the bias, and hands over float32 or float64.
    """

    name: ClassVar[str]
    # True if one layout serves a whole batch, whose features come stacked as [B * N, ...].
    broadcasts: ClassVar[bool] = False
    # True if float16 and bfloat16 features are taken as they are and accumulated in float32.
    takes_half: ClassVar[bool] = False
    # False if `torch.func` and forward-mode derivatives cannot see through it.
    takes_transforms: ClassVar[bool] = True

    def unavailable(self, device: torch.device) -> str | None:
        """Why this back end cannot run on `device`, or None if it can."""
        return None

    def untimed(self, device: torch.device) -> str | None:
        """Why a time taken on `device` would mean nothing, or None."""
        return None

    def prepare_gcn(self, weighted: WeightedEdges) -> Any:
        """Build the layout for `gcn`: once per graph, or on every call if weights are learned."""
        return weighted.edges, weighted.coefficients()

    def gcn(self, layout: Any, x: Tensor) -> Tensor:
        """Sum each target's incoming rows of `x`, times their coefficients: [N, F] -> [N, F]."""
        raise NotImplementedError

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Any:
        """Build the layout for `gat`, once per graph."""
        return edges

    def gat(self, layout: Any, h: Tensor, attention: Attention) -> Tensor:
        """Sum each target's incoming rows of `h`, times attention: [N, H, C] -> [N, H, C]."""
        raise NotImplementedError

    def gcn_with_bias(self, layout: Any, x: Tensor, bias: Tensor | None) -> Tensor:
        """Override this to add the bias, [F], inside the kernel."""
        out = self.gcn(layout, x)
        return out if bias is None else out + bias

    def gat_with_bias(
        self, layout: Any, h: Tensor, attention: Attention, bias: Tensor | None
    ) -> Tensor:
        """Override this to add the bias, [H, C], inside the kernel."""
        out = self.gat(layout, h, attention)
        return out if bias is None else out + bias

    def linear(self, x: Tensor, weight: Tensor) -> Tensor:
        """Override this to speed up the layer's `x @ weight.T` on dense features."""
        return torch.nn.functional.linear(x, weight)

    def cost(self, problem: Problem) -> Cost | None:
        """Predict a call, so that a hopeless benchmark cell is skipped. None means unknown."""
        return None

    def refusal(self, model: str, device: torch.device) -> str | None:
        """Why `model` cannot run on `device` with this back end, or None."""
        if getattr(type(self), model) is getattr(Backend, model):
            return f"it has no {model.upper()} aggregation"
        return self.unavailable(device)
