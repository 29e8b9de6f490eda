"""What every format's reader returns, and how its edges are made to run both ways."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .limits import check_counts


@dataclass(frozen=True)
class Sides:
    """The labels of a bipartite graph: `left 1` for the sources, then `right 1` for the targets."""

    left: range | np.ndarray
    right: range | np.ndarray

    def __len__(self) -> int:
        return len(self.left) + len(self.right)

    def __getitem__(self, node: int) -> str:
        node = range(len(self))[node] - len(self.left)
        return f"left {self.left[node]}" if node < 0 else f"right {self.right[node]}"


Labels = range | np.ndarray | Sides
ONE_SET = "one set of nodes (--bipartite)"


@dataclass(frozen=True)
class Edges:
    index: np.ndarray  # [2, E]. With Sides, each end is a position on its own side.
    weight: np.ndarray | None  # [E]
    labels: Labels
    notes: list[str]  # each choice that was made, with the flag that would change it
    # Whether the file declares all edges undirected, or a mask [E] of those that it does.
    undirected: bool | np.ndarray = False


def weight_notes(weight: str | bool | None, ignored: Sequence[str] = ()) -> list[str]:
    notes = [f"weight: {weight} (--ignore-weights)" if weight else "weight: none"]
    return notes + [f"ignored: {', '.join(ignored[:12])} (--weight)"] * bool(ignored)


def run_both_ways(edges: Edges) -> Edges:
    """Reverse each edge that the file declares undirected, unless it is a loop."""
    return _with_reverses(edges, np.flatnonzero(edges.undirected & np.not_equal(*edges.index)))


def add_missing_reverses(edges: Edges) -> Edges:
    """Reverse each edge, unless it is a loop or a listed reverse pairs with it."""
    source, target = edges.index.astype(np.int64, copy=False)
    pair = np.minimum(source, target) * len(edges.labels) + np.maximum(source, target)
    key = 2 * pair + (source > target)
    order = np.argsort(key)
    key = key[order]
    repeat = np.arange(len(key)) - key.searchsorted(key)  # 0 for an edge's first listing
    reverses = key.searchsorted(key ^ 1, "right") - key.searchsorted(key ^ 1)
    return _with_reverses(edges, np.sort(order[(repeat >= reverses) & (source != target)[order]]))


def _with_reverses(edges: Edges, added: np.ndarray) -> Edges:
    check_counts(edges=edges.index.shape[1] + len(added))
    return replace(
        edges,
        index=np.hstack([edges.index, edges.index.take(added, axis=1)[::-1]]),
        weight=None if edges.weight is None else np.append(edges.weight, edges.weight[added]),
        notes=[*edges.notes, f"undirected: {len(added):,} reverse edges added"],
    )
