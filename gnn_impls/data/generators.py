"""Seeded graphs with no repeated edge or self-loop, and no locality in their node ids."""

import math
import re

import numpy as np
import torch

from gnn_impls.graph import Graph

MAX_NODES, MAX_EDGES = 100_000_000, 1_000_000_000
POWER_LAW_RANK_EXPONENT = 0.75  # degrees then fall off with an exponent of 1 + 1 / 0.75
POWER_LAW_MAX_DENSITY = 0.1  # beyond this the hubs fill up, and it is a power law no more


def uniform(nodes: int, edges: int, seed: int = 0) -> Graph:
    """`edges` directed edges, each pair of nodes as likely as any other."""
    _check_room(nodes, edges, 1.0)
    pairs = np.random.default_rng(seed).choice(nodes * (nodes - 1), edges, replace=False)
    source, other = np.divmod(pairs, max(nodes - 1, 1))
    return _graph(nodes, source, other + (other >= source))


def power_law(nodes: int, edges: int, seed: int = 0) -> Graph:
    """A directed Chung-Lu graph: both ends of an edge favour the same few hubs."""
    _check_room(nodes, edges, POWER_LAW_MAX_DENSITY)
    rng = np.random.default_rng(seed)
    rise = 1 - POWER_LAW_RANK_EXPONENT
    pairs = np.empty(0, dtype=np.int64)
    while len(pairs) < edges:
        draws = rng.random((2, 2 * (edges - len(pairs)) + 16))
        ranks = ((1 + draws * ((nodes + 1) ** rise - 1)) ** (1 / rise)).astype(np.int64) - 1
        source, target = np.minimum(ranks, nodes - 1)
        pairs = np.sort(np.concatenate([pairs, (source * nodes + target)[source != target]]))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    ranks = np.stack(np.divmod(rng.choice(pairs, edges, replace=False), nodes))
    return _graph(nodes, *rng.permutation(nodes)[ranks])


def grid(nodes: int, seed: int = 0) -> Graph:
    """A square lattice, each node joined both ways to its four neighbours."""
    side = math.isqrt(nodes)
    if side * side != nodes:
        raise ValueError(f"a grid needs a square number of nodes, such as {side**2}, got {nodes}")
    _check_room(nodes, 0, 1.0)
    ids = np.random.default_rng(seed).permutation(nodes).reshape(side, side)
    one = np.concatenate([ids[:-1].ravel(), ids[:, :-1].ravel()])
    other = np.concatenate([ids[1:].ravel(), ids[:, 1:].ravel()])
    return _graph(nodes, np.concatenate([one, other]), np.concatenate([other, one]))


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


def _check_room(nodes: int, edges: int, density: float) -> None:
    if not 1 <= nodes <= MAX_NODES or edges > MAX_EDGES:
        raise ValueError(
            f"a generated graph has 1 to {MAX_NODES:,} nodes and at most {MAX_EDGES:,} edges"
        )
    if edges > (room := int(density * nodes * (nodes - 1))):
        raise ValueError(
            f"this family has at most {room:,} edges on {nodes:,} nodes, not {edges:,}"
        )


def _graph(nodes: int, source: np.ndarray, target: np.ndarray) -> Graph:
    """Listed by source, as data sets are."""
    index = np.stack(np.divmod(np.sort(source * nodes + target), nodes))
    return Graph.from_edge_index(torch.from_numpy(index), nodes)
