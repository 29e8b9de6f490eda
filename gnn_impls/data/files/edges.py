"""What every format's reader returns, and how its edges are made to run both ways."""

from dataclasses import dataclass, replace

import numpy as np

from .limits import check_counts

Labels = range | np.ndarray


@dataclass(frozen=True)
class Edges:
    index: np.ndarray  # [2, E]
    weight: np.ndarray | None  # [E]
    labels: Labels
    notes: list[str]
    # Whether the file declares all edges undirected, or a mask [E] of those that it does.
    undirected: bool | np.ndarray = False


def run_both_ways(edges: Edges) -> Edges:
    """Reverse each edge that the file declares undirected, unless it is a loop."""
    is_loop = edges.index[0] == edges.index[1]
    return _with_reverses(edges, np.flatnonzero(edges.undirected & ~is_loop))


def add_missing_reverses(edges: Edges) -> Edges:
    """Reverse each edge, unless it is a loop or a listed reverse pairs with it."""
    candidates = np.flatnonzero(edges.index[0] != edges.index[1])
    source, target = edges.index.take(candidates, axis=1).astype(np.int64, copy=False)
    pair = np.minimum(source, target) * len(edges.labels) + np.maximum(source, target)
    key = 2 * pair + (source > target)
    order = np.argsort(key)
    key = key[order]

    # Each pair of nodes is now a run: its upward edges, then its downward ones. They cancel
    # from the middle outwards, so an edge is unpaired if its mirror image lies outside the run.
    starts = np.flatnonzero(np.diff(key >> 1, prepend=-1))
    sizes = np.diff(starts, append=len(key))
    middles = starts + sizes - np.add.reduceat(key & 1, starts)
    image = np.repeat(2 * middles - 1, sizes) - np.arange(len(key))
    unpaired = (image < np.repeat(starts, sizes)) | (image >= np.repeat(starts + sizes, sizes))
    return _with_reverses(edges, np.sort(candidates[order[unpaired]]))


def _with_reverses(edges: Edges, added: np.ndarray) -> Edges:
    check_counts(edges=edges.index.shape[1] + len(added))
    return replace(
        edges,
        index=np.hstack([edges.index, edges.index.take(added, axis=1)[::-1]]),
        weight=None if edges.weight is None else np.append(edges.weight, edges.weight[added]),
        notes=[*edges.notes, f"undirected: {len(added):,} reverse edges added"],
    )
