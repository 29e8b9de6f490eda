"""The graphs that every back end must get right."""

import itertools
import random
from typing import NamedTuple

from gnn_impls.suite.operators.base import Pairs


class Shape(NamedTuple):
    nodes: int  # the sources, if it is bipartite
    edges: Pairs
    targets: int | None = None  # if it is bipartite
    unlisted: bool = False  # the layer gets `Graph.complete`


def random_graph(rng: random.Random) -> Shape:
    nodes = rng.randint(1, 40)
    count = rng.randint(0, 5 * nodes)
    return Shape(nodes, [(rng.randrange(nodes), rng.randrange(nodes)) for _ in range(count)])


def _hubs(nodes: int, degree: int, senders: int, targets: int | None = None) -> Shape:
    """`degree` edges from the first `senders` nodes into node 7, and as many out of node 9."""
    rng = random.Random(0)
    incoming = [(rng.randrange(senders), 7) for _ in range(degree)]
    outgoing = [(9, rng.randrange(targets or nodes)) for _ in range(degree)]
    return Shape(nodes, incoming + outgoing, targets)


# A hub of 2,200 edges is more than the CPU's kernels keep in one piece, and one of 130 a GPU's.
COMMON = {
    "no-nodes": Shape(0, []),
    "no-edges": Shape(3, []),
    "one-edge": Shape(2, [(0, 1)]),
    "directed": Shape(4, [(0, 1), (0, 2), (1, 2), (3, 2), (2, 0)]),
    "repeated": Shape(3, [(0, 2), (0, 2), (1, 2), (2, 1), (0, 2)]),
    "looped": Shape(4, [(0, 0), (1, 0), (0, 0), (2, 2), (2, 1), (3, 1)]),
    "isolated": Shape(7, [(5, 1), (1, 5), (2, 5)]),
    "complete": Shape(9, list(itertools.permutations(range(9), 2))),
    "hub": _hubs(60, 2200, 60),
}
GRAPHS = COMMON | {
    "all-pairs": Shape(5, [(j, i) for i in range(5) for j in range(5)], unlisted=True),
    "small-hubs": Shape(140, [(j, 7) for j in range(140)] + [(9, i) for i in range(8, 140)]),
    "narrow-hubs": _hubs(12, 2200, 3),  # so few senders that the output shows a dropout mask
    "fewer-targets": Shape(7, [(0, 0), (5, 0), (6, 1), (2, 1), (5, 1), (0, 1)], 3),
    "more-targets": Shape(3, [(0, 5), (1, 5), (1, 5), (1, 1), (2, 1), (0, 3)], 7),
    "equal-sides": Shape(3, [(0, 1), (1, 1), (2, 0)], 3),
    "two-sided-hubs": _hubs(20, 2200, 20, 10),
}
