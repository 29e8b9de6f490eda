"""The structure of a graph, without weights, and the orderings derived from it."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from gnn_impls.graph.cache import HasCache


class Compressed(NamedTuple):
    """Edges grouped by one end. Node i owns the positions `offsets[i]:offsets[i + 1]`."""

    offsets: Tensor  # [N + 1]
    neighbours: Tensor  # [E] the other end of the edge at each position
    order: Tensor  # [E] which listed edge stands at each position


class Edges(HasCache):
    """Directed edges `source[e] -> target[e]`. Treat every tensor here as read-only.

    `index=None` stands for all N x N pairs, which are listed only if someone asks for them.
    `blocks` says that the nodes form that many equal runs with no edge between two runs.
    With `num_targets`, the graph is bipartite, and `num_nodes` counts its sources.
    """

    is_from_a_call = False  # a layer made it from a bare tensor, so it may serve only once
    _num_targets: int | None = None  # absent from the oldest pickles

    def __init__(
        self,
        index: Tensor | None,
        num_nodes: int,
        device: torch.device,
        blocks: int = 1,
        num_targets: int | None = None,
    ) -> None:
        super().__init__()
        self._index = index
        self.num_nodes = num_nodes
        self._num_targets = num_targets
        self.device = device
        self.blocks = blocks
        self.complete = index is None

    @property
    def num_sources(self) -> int:
        return self.num_nodes

    @property
    def num_targets(self) -> int:
        return self.num_nodes if self._num_targets is None else self._num_targets

    @property
    def count(self) -> int:
        return self.num_nodes**2 if self.complete else self.index.shape[1]

    @property
    def index(self) -> Tensor:
        """[2, E], int64 and contiguous."""
        return self.cached("index", self._list_edges) if self._index is None else self._index

    @property
    def source(self) -> Tensor:
        return self.index[0]

    @property
    def target(self) -> Tensor:
        return self.index[1]

    def with_self_loops(self) -> Edges:
        """The edges between different nodes, in order, then exactly one loop on each node."""
        return self if self.complete else self.cached("looped", lambda: LoopedEdges(self))

    def weights_with_self_loops(self, weight: Tensor, fill: float) -> Tensor:
        """Weights for `with_self_loops()`: a node's last listed loop counts, or else `fill`."""
        origin = self.cached("loop origins", self._loop_origins)
        return torch.cat([weight, weight.new_full((1,), fill)]).index_select(0, origin)

    def sharing_loop_gradients(self, weight: Tensor) -> Tensor:
        """The same weights, where all listed loops of a node get the gradient of each of them.

        Only the last loop counts, but PyG's normalisation gives its gradient to the others too.
        """
        if not self.cached("repeats a loop", self._repeats_a_loop):
            return weight
        is_loop, fixed = self.source == self.target, weight.detach()
        zeros = torch.where(is_loop, weight - fixed, 0)
        shared = weight.new_zeros(self.num_sources).index_add(0, self.source, zeros)
        return torch.where(is_loop, fixed + shared[self.source], weight)

    def has_repeats(self) -> bool:
        def count() -> bool:
            return len((self.target * self.num_sources + self.source).unique()) < self.count

        return self.cached("has repeats", count)

    def by_target(self) -> Compressed:
        return self.cached(
            "by target", lambda: _compress(self.target, self.source, self.num_targets)
        )

    def by_source(self) -> Compressed:
        return self.cached(
            "by source", lambda: _compress(self.source, self.target, self.num_sources)
        )

    def _list_edges(self) -> Tensor:
        nodes = torch.arange(self.num_nodes, device=self.device)
        return torch.stack([nodes.repeat(self.num_nodes), nodes.repeat_interleave(self.num_nodes)])

    def _repeats_a_loop(self) -> bool:
        looped = self.source[self.source == self.target]
        return len(looped.unique()) < len(looped)

    def _loop_origins(self) -> Tensor:
        is_loop = self.source == self.target
        listed = is_loop.nonzero().squeeze(1)
        last = torch.full(
            (min(self.num_sources, self.num_targets),), self.count, device=self.device
        )
        last.scatter_reduce_(0, self.source[listed], listed, "amax", include_self=False)
        return torch.cat([(~is_loop).nonzero().squeeze(1), last])


class LoopedEdges(Edges):
    """`listed` without its self-loops, then a loop on each of the first `loops` nodes.

    `index` and `count` are built on first use, so a back end that reads `listed` pays for neither.
    """

    def __init__(self, plain: Edges) -> None:
        # It keeps the tensor and not `plain`, whose cache holds this object: a cycle would keep
        # every batch's layouts until the garbage collector runs.
        super().__init__(None, plain.num_nodes, plain.device, plain.blocks, plain._num_targets)
        self.complete = False
        self.listed = plain.index
        self.loops = min(plain.num_sources, plain.num_targets)

    def _list_edges(self) -> Tensor:
        is_loop = self.listed[0] == self.listed[1]
        proper = self.listed[:, ~is_loop] if is_loop.any() else self.listed
        return torch.cat([proper, torch.arange(self.loops, device=self.device).expand(2, -1)], 1)


def _compress(owner: Tensor, other: Tensor, owners: int) -> Compressed:
    order = torch.argsort(owner, stable=True)
    counts = torch.bincount(owner, minlength=owners)
    return Compressed(torch.cat([counts.new_zeros(1), counts.cumsum(0)]), other[order], order)
