"""What a back end is given, and what it must give back."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations import AGGREGATIONS, Attention, PairAttention, WeightedSum
from gnn_impls.aggregations.base import BackendUnavailable as BackendUnavailable
from gnn_impls.aggregations.cost import Cost, Problem
from gnn_impls.aggregations.request import Links, Request
from gnn_impls.graph import Edges, WeightedEdges


class Backend:
    """Subclass this, set `name`, and write any of the aggregations `gcn`, `gat` and `pair`.

    The layer does the linear map, the self-loops and the bias, and hands over float32 or float64.
    """

    name: ClassVar[str]
    # What the benchmarks compare it as: "tutorial", "dense", "sparse", "csr", "fused" or "plugin".
    group: ClassVar[str] = "plugin"
    # True if `gcn` and `gat` take S sources and T other targets, and `Attention.targets`. If not,
    # they are handed both as one square graph.
    takes_bipartite: ClassVar[bool] = False
    # True if `gat` adds `Attention.edge` to the scores.
    takes_edge_scores: ClassVar[bool] = False
    # True if float16 and bfloat16 features are taken as they are and accumulated in float32.
    takes_half: ClassVar[bool] = False
    # False if `torch.func` and forward-mode derivatives cannot see through it.
    takes_transforms: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        """A class that rewrites an aggregation does not inherit its parent's claims about it."""
        super().__init_subclass__(**options)
        own = vars(cls).keys()
        if "group" not in own:
            cls.group = Backend.group
        if any(name.startswith(("gcn", "gat", "prepare_gcn", "prepare_gat")) for name in own):
            for claim in {"takes_bipartite", "takes_edge_scores"} - own:
                setattr(cls, claim, False)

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
        """Sum each target's incoming rows of `x`, times their coefficients: [S, F] -> [T, F]."""
        raise NotImplementedError

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Any:
        """Build the layout for `gat`, once per graph."""
        return edges

    def gat(self, layout: Any, h: Tensor, attention: Attention) -> Tensor:
        """Sum each target's incoming rows of `h`, times attention: [S, H, C] -> [T, H, C]."""
        raise NotImplementedError

    def prepare_pair(self, edges: Edges, dtype: torch.dtype) -> Any:
        """Build the layout for `pair`, once per graph. The graph may be bipartite."""
        return edges

    def pair(self, layout: Any, h: Tensor, attention: PairAttention) -> Tensor:
        """As `gat`, with a score that needs the rows of both ends: [S, H, C] -> [T, H, C]."""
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

    def pair_with_bias(
        self, layout: Any, h: Tensor, attention: PairAttention, bias: Tensor | None
    ) -> Tensor:
        """Override this to add the bias, [H, C], inside the kernel."""
        out = self.pair(layout, h, attention)
        return out if bias is None else out + bias

    def gcn_with_linear(
        self, layout: Any, x: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        """Override this to fuse the linear map too. All tensors are float32, or all float64."""
        return self.gcn_with_bias(layout, self.linear(x, weight), bias)

    def gat_with_linear(
        self, layout: Any, x: Tensor, weight: Tensor, attention: Attention, bias: Tensor | None
    ) -> Tensor:
        """The same for `gat`: `x` is [S, F], and `weight` is [H * C, F]."""
        h = self.linear(x, weight).unflatten(1, attention.src.shape)
        return self.gat_with_bias(layout, h, attention, bias)

    def linear(self, x: Tensor, weight: Tensor) -> Tensor:
        """Override this to speed up the layer's `x @ weight.T` on dense features."""
        return F.linear(x, weight)

    def affine(self, x: Tensor, weight: Tensor, addend: Tensor | None) -> Tensor:
        """Override this to speed up a layer's other linear maps. `addend` is [F'] or [N, F']."""
        return self.linear(x, weight) if addend is None else F.linear(x, weight, addend)

    def walk(self, links: Links, request: Request, summed: WeightedSum) -> Tensor | None:
        """The sum over a small `edge_index` without a layout, or None if it needs one."""
        return None

    def cost(self, problem: Problem) -> Cost | None:
        """Predict a call, so that a hopeless benchmark cell is skipped. None means unknown."""
        return None

    @classmethod
    def has(cls, method: str) -> bool:
        """Whether this back end has the aggregation that `method` runs."""
        return getattr(cls, method, None) is not getattr(Backend, method, None)

    def refusal(self, method: str, device: torch.device) -> str | None:
        """Why the aggregation that `method` runs cannot do so on `device`, or None."""
        if not self.has(method):
            return f"it has no {AGGREGATIONS[method].title}"
        return self.unavailable(device)


class Squared(Backend):
    """Serves bipartite graphs on a back end, `inner`, that knows only square ones.

    That gets one graph of the sources and then the targets, and the targets' rows are kept.
    """

    takes_bipartite = True

    def __init__(self, inner: Backend) -> None:
        self.inner = inner
        vars(self).update(name=inner.name, takes_half=inner.takes_half)

    def prepare_gcn(self, weighted: WeightedEdges) -> tuple[Any, int]:
        edges = weighted.edges
        stacked = WeightedEdges(_stacked(edges), weighted.coefficients(), False, weighted.dtype)
        return self.inner.prepare_gcn(stacked), edges.num_targets

    def gcn(self, layout: tuple[Any, int], x: Tensor) -> Tensor:
        own, targets = layout
        return self.inner.gcn_with_bias(own, F.pad(x, (0, 0, 0, targets)), None)[len(x) :]

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Any:
        return self.inner.prepare_gat(_stacked(edges), dtype)

    def gat(self, layout: Any, h: Tensor, attention: Attention) -> Tensor:
        assert attention.targets is not None
        rows = torch.cat([h, attention.targets.to(h.dtype)])
        square = replace(attention, targets=None)
        return self.inner.gat_with_bias(layout, rows, square, None)[len(h) :]


def _stacked(edges: Edges) -> Edges:
    def build() -> Edges:
        index = torch.stack([edges.source, edges.target + edges.num_sources])
        return Edges(index, edges.num_sources + edges.num_targets, edges.device)

    return edges.cached("stacked", build)
