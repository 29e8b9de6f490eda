"""What every format's reader returns, and how its edges are made to run both ways."""

from dataclasses import dataclass, replace

import numpy as np

Labels = range | np.ndarray


@dataclass(frozen=True)
class Edges:
    index: np.ndarray  # [2, E]
    weight: np.ndarray | None  # [E]
    labels: Labels
    notes: list[str]
    # Whether the file declares all edges undirected, or a mask [E] of those that it does.
    undirected: bool | np.ndarray = False


def add_reverses(edges: Edges, chosen: bool | np.ndarray) -> Edges:
    """Reverse each chosen edge, unless it is a loop or a listed reverse pairs with it."""
    candidates = np.flatnonzero(chosen & (edges.index[0] != edges.index[1]))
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
    added = np.sort(candidates[order[unpaired]])

    return replace(
        edges,
        index=np.hstack([edges.index, edges.index.take(added, axis=1)[::-1]]),
        weight=None if edges.weight is None else np.append(edges.weight, edges.weight[added]),
        notes=[*edges.notes, f"undirected: {len(added):,} reverse edges added"],
    )
