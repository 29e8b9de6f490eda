"""The graphs and features that a user's layer is tried on."""

import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import add_remaining_self_loops, subgraph

from gnn_impls.suite.operators.base import Pairs

# Each kind completes the sentence "It is right except on ...".
PLAIN = "undirected graphs"
DIRECTED = "directed graphs"
ISOLATED = "graphs with an isolated node"
ONE_WAY = "graphs with a node that only sends or only receives"
EMPTY = "graphs without edges"
LOOPED = "graphs that list self-loops"
REPEATED = "graphs that list an edge twice"
WEIGHTED = "weighted graphs"
LIGHT = "graphs with weights below 1"
BLANK = "graphs in which some nodes' features are zero"
LARGE = "large features and weights"
HUB = "graphs with a hub"
MIXED = "some irregular graphs"

# A layer that fails on a simpler kind is not blamed for one that builds on it.
_UNUSUAL = (DIRECTED, ISOLATED, ONE_WAY, LOOPED, REPEATED, WEIGHTED)
BUILDS_ON = {ONE_WAY: _UNUSUAL[:2], EMPTY: (ISOLATED,), LIGHT: (WEIGHTED,), MIXED: _UNUSUAL}


class Trial(NamedTuple):
    kind: str
    x: Tensor  # [N, F]
    edges: Tensor  # [2, E] as the layer gets it, whichever row it takes for the sources
    weight: Tensor | None = None  # [E]
    gain: float = 1.0  # what the parameters are multiplied by

    def tolerance(self, usual: float) -> float:
        """Large scores magnify rounding, and what goes wrong with them goes very wrong."""
        return 1e-2 if self.kind == LARGE else usual

    def has_isolated_node(self) -> bool:
        return len(self.edges.unique()) < len(self.x)

    def with_loops(self) -> "Trial":
        """With a self-loop on each node that has none."""
        looped = self._replace(edges=add_remaining_self_loops(self.edges, num_nodes=len(self.x))[0])
        return looped if self.weight is None else weighted(looped)

    def with_nodes(self, kept: Tensor) -> "Trial":
        edges, weight = subgraph(kept, self.edges, self.weight, True, len(self.x))
        return self._replace(x=self.x[kept], edges=edges, weight=weight)


def usual_nodes(widths: Iterable[int]) -> int:
    """Unlike any width, or a sum over the wrong axis could run by luck."""
    return min({11, 13, 17, 19, 23, 29, 31, 37} - set(widths))


def plain(nodes: int, width: int) -> Trial:
    """What every layer must get right: undirected, without loops, and each node has an edge."""
    return _trial(PLAIN, nodes, width, _both_ways(_ring(nodes)))


def unusual(nodes: int, width: int, hub: int, repeats: bool, weights: bool) -> Iterator[Trial]:
    """One trial for each way to depart from `plain`, and then some that mix them."""
    ring, rng = _ring(nodes), random.Random(0)
    both = _both_ways(ring)
    apart = [(i + (i > 2), j + (j > 2)) for i, j in _both_ways(_ring(nodes - 2))]
    yield _trial(LOOPED, nodes, width, both + [(i, i) for i in range(0, nodes, 2)])
    yield _trial(ISOLATED, nodes, width, apart)  # node 3, and the last
    yield _trial(DIRECTED, nodes, width, ring)
    ends = [(nodes - 2, 0), (nodes - 2, 4), (1, nodes - 1), (5, nodes - 1)]
    yield _trial(ONE_WAY, nodes, width, _ring(nodes - 2) + ends)
    yield _trial(EMPTY, nodes, width, [])
    if repeats:
        yield _trial(REPEATED, nodes, width, both + _both_ways(ring[::3]))
    if weights:
        yield weighted(_trial(WEIGHTED, nodes, width, both))
        yield weighted(_trial(LIGHT, nodes, width, both))
    blank = _trial(BLANK, nodes, width, both)
    blank.x[: nodes // 2] = 0
    yield blank
    large = _trial(LARGE, 4 * nodes, width, _both_ways(_ring(4 * nodes)))
    yield large._replace(x=64 * large.x, gain=8.0)  # scores pass 709, where float64's exp ends
    star = {*_ring(hub), *((1, i) for i in range(2, hub))}
    yield _trial(HUB, hub, width, _both_ways(star))
    for size, count in ((nodes + 2, nodes), (nodes + 4, 4 * nodes), (5, 30)):
        drawn = [(rng.randrange(size), rng.randrange(size)) for _ in range(count)]
        pairs = sorted({*drawn, (0, 0)}) + [(i, j) for i, j in drawn[:4] if repeats and i != j]
        mixed = _trial(MIXED, size, width, pairs)
        yield weighted(mixed) if weights else mixed


def smaller(trial: Trial) -> Iterator[Trial]:
    """The trial with some nodes less. A new isolated node could show another mistake."""
    nodes = torch.arange(len(trial.x))
    runs = [len(nodes) >> halved for halved in range(1, len(nodes).bit_length())]
    kept = (nodes // run != part for run in runs for part in range(-(-len(nodes) // run)))
    for less in map(trial.with_nodes, kept):
        if len(less.x) > 1 and less.has_isolated_node() <= trial.has_isolated_node():
            yield less


def _ring(nodes: int) -> Pairs:
    """With chords, so that degrees differ from node to node, and in from out."""
    chords = [(0, j) for j in range(2, nodes - 1, 2)][:3] + [(j, 2) for j in range(5, nodes, 4)][:2]
    return [(i, (i + 1) % nodes) for i in range(nodes)] + chords


def _both_ways(pairs: Iterable[tuple[int, int]]) -> Pairs:
    return sorted({each for pair in pairs for each in (pair, pair[::-1])})


def _trial(kind: str, nodes: int, width: int, pairs: Pairs) -> Trial:
    generator = torch.Generator().manual_seed(len(pairs))
    x = torch.randn(nodes, width, generator=generator, dtype=torch.float32).double()
    x = x.round(decimals=2)  # so that a verdict can print it
    index = torch.tensor(pairs, dtype=torch.int64).view(-1, 2).T
    return Trial(kind, x, index[:, torch.randperm(len(pairs), generator=generator)])


def weighted(trial: Trial) -> Trial:
    """With weights that are the same both ways, and exact in float32."""
    least = 1 / 16 if trial.kind == LIGHT else 1.0
    return trial._replace(weight=least * (1.25 + trial.edges.sum(0).double() * 3 % 7 / 4))
