"""Seeded graphs with no repeated edge or self-loop, and no locality in their node ids."""

import math
import re

import numpy as np
import torch

from gnn_impls.graph import Graph
from gnn_impls.memory import available_bytes

MAX_NODES, MAX_EDGES = 100_000_000, 1_000_000_000
POWER_LAW_RANK_EXPONENT = 0.75  # degrees then fall off with an exponent of 1 + 1 / 0.75
POWER_LAW_MAX_DENSITY = 0.1  # beyond this the hubs fill up, and it is a power law no more
_MAX_LISTED_PAIRS = 2**27  # 1 GiB. Changing this changes the edges that a name stands for.


def uniform(nodes: int, edges: int, seed: int = 0) -> Graph:
    """`edges` directed edges, each pair of nodes as likely as any other."""
    _check_room(nodes, edges, bytes_per_edge=48)
    pairs = _sample(np.random.default_rng(seed), nodes * (nodes - 1), edges)
    pairs += pairs // nodes + 1  # step over the diagonal
    return _graph(nodes, pairs)


def power_law(nodes: int, edges: int, seed: int = 0) -> Graph:
    """A directed Chung-Lu graph: both ends of an edge favour the same few hubs."""
    _check_room(nodes, edges, bytes_per_edge=96, density=POWER_LAW_MAX_DENSITY)
    rng = np.random.default_rng(seed)
    pairs = np.empty(0, dtype=np.int64)
    while len(pairs) < edges:
        source, target = (_ranks(rng, nodes, 2 * (edges - len(pairs)) + 16) for _ in range(2))
        pairs = _union(pairs, (source * nodes + target)[source != target])
    source, target = np.divmod(rng.choice(pairs, edges, replace=False), nodes)
    ids = rng.permutation(nodes)
    return _graph(nodes, ids[source] * nodes + ids[target])


def grid(nodes: int, seed: int = 0) -> Graph:
    """A square lattice, each node joined both ways to its four neighbours."""
    side = math.isqrt(nodes)
    if side * side != nodes:
        raise ValueError(f"a grid needs a square number of nodes, such as {side**2}, got {nodes}")
    _check_room(nodes, 4 * side * (side - 1), bytes_per_edge=64)
    ids = np.random.default_rng(seed).permutation(nodes).reshape(side, side)
    one = np.concatenate([ids[:-1].ravel(), ids[:, :-1].ravel()])
    other = np.concatenate([ids[1:].ravel(), ids[:, 1:].ravel()])
    return _graph(nodes, np.concatenate([one * nodes + other, other * nodes + one]))


FAMILIES = {"uniform": uniform, "power_law": power_law, "grid": grid}
EXAMPLES = "uniform-n1000-e8000, power_law-n1000-e8000, grid-n1024"


def family_of(name: str) -> str | None:
    """The family, if `name` names a generated graph."""
    match = re.fullmatch(r"(\w+)-n\d+(-e\d+)?", name)
    if match and match[1] in FAMILIES and bool(match[2]) != (match[1] == "grid"):
        return match[1]
    return None


def generate(name: str) -> Graph:
    """The graph that a name such as `uniform-n1000-e8000` stands for."""
    family, *sizes = name.split("-")
    return FAMILIES[family](*(int(size[1:]) for size in sizes))  # type: ignore[operator]


def _check_room(nodes: int, edges: int, bytes_per_edge: int, density: float = 1) -> None:
    if not 1 <= nodes <= MAX_NODES or edges > MAX_EDGES:
        raise ValueError(
            f"a generated graph has 1 to {MAX_NODES:,} nodes and at most {MAX_EDGES:,} edges"
        )
    if edges > (room := int(density * nodes * (nodes - 1))):
        raise ValueError(
            f"this family has at most {room:,} edges on {nodes:,} nodes, not {edges:,}"
        )
    if (needed := edges * bytes_per_edge) > (free := available_bytes()):
        raise ValueError(
            f"generating {edges:,} edges takes about {needed / 2**30:.1f} GiB of memory, "
            f"and {free / 2**30:.1f} GiB is free"
        )


def _sample(rng: np.random.Generator, total: int, count: int) -> np.ndarray:
    """`count` different integers below `total`, in memory that grows with `count` alone."""
    # To choose more than a fiftieth of the integers, NumPy lists them all.
    if count <= total // 50 or total <= max(_MAX_LISTED_PAIRS, 4 * count):
        return rng.choice(total, count, replace=False)
    chosen = np.empty(0, dtype=np.int64)
    while len(chosen) < count:
        chosen = _union(chosen, rng.integers(total, size=count - len(chosen)))
    return chosen


def _ranks(rng: np.random.Generator, nodes: int, count: int) -> np.ndarray:
    """Draw nodes by their rank in the power law, through the inverse of its distribution."""
    rise = 1 - POWER_LAW_RANK_EXPONENT
    ranks = (1 + rng.random(count) * ((nodes + 1) ** rise - 1)) ** (1 / rise)
    return np.minimum(ranks.astype(np.int64), nodes) - 1


def _union(some: np.ndarray, more: np.ndarray) -> np.ndarray:
    """As numpy.union1d, which hashes and is many times slower."""
    both = np.concatenate([some, more])
    both.sort()
    is_first = np.ones(len(both), dtype=bool)
    is_first[1:] = both[1:] != both[:-1]
    return both[is_first]


def _graph(nodes: int, pairs: np.ndarray) -> Graph:
    """From source * nodes + target. The edges are listed by source, as in data sets."""
    pairs.sort()
    index = np.empty((2, len(pairs)), dtype=np.int64)
    np.divmod(pairs, nodes, out=(index[0], index[1]))
    return Graph.from_edge_index(torch.from_numpy(index), nodes)
