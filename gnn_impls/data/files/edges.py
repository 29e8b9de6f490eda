"""The edges that every reader returns: how they are made from ids or positions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import pandas as pd

from .content import MAX_NODES, check_counts

# 7, 7.0 and 7e+00 are one node. 007 is a name.
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,39})(\.0*)?|-?\d(\.\d{1,40}[eE][-+]?|[eE][-+])\d\d?", re.A)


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


Numbered = tuple[np.ndarray, np.ndarray]  # the nodes' indices, and each node's label
Labels = range | np.ndarray | Sides
ONE_SET = "one set of nodes (--bipartite)"


@dataclass(frozen=True)
class FileEdges:
    index: np.ndarray  # [2, E]. With Sides, each end is a position on its own side.
    weight: np.ndarray | None  # [E]
    labels: Labels
    notes: list[str]  # each choice that was made, with the flag that would change it
    # Whether the file declares all edges undirected, or a mask [E] of those that it does.
    undirected: bool | np.ndarray = False
    needs_reverses: bool = False  # of the edges that lack them, as with --undirected


def weight_notes(weight: str | bool | None, ignored: Sequence[str] = ()) -> list[str]:
    notes = [f"weight: {weight} (--ignore-weights)" if weight else "weight: none"]
    return notes + [f"ignored: {', '.join(ignored[:12])} (--weight)"] * bool(ignored)


def lacks_reverse(edges: FileEdges) -> np.ndarray:
    """A mask of the edges that no listed reverse pairs with."""
    source, target = edges.index.astype(np.int64, copy=False)
    pair = np.minimum(source, target) * len(edges.labels) + np.maximum(source, target)
    key = 2 * pair + (source > target)
    order = np.argsort(key)
    key, lacks = key[order], np.empty(len(key), bool)
    repeat = np.arange(len(key)) - key.searchsorted(key)  # 0 for an edge's first listing
    lacks[order] = repeat >= key.searchsorted(key ^ 1, "right") - key.searchsorted(key ^ 1)
    return lacks


def with_reverses(edges: FileEdges, mask: bool | np.ndarray) -> FileEdges:
    """Add the reverse of each edge in the mask, unless it is a loop."""
    added = np.flatnonzero(mask & np.not_equal(*edges.index))
    check_counts(edges=edges.index.shape[1] + len(added))
    return replace(
        edges,
        index=np.hstack([edges.index, edges.index.take(added, axis=1)[::-1]]),
        weight=None if edges.weight is None else np.append(edges.weight, edges.weight[added]),
        notes=[*edges.notes, f"undirected: {len(added):,} reverse edges added"],
    )


def number_nodes(ids: np.ndarray) -> Numbered:
    """From ids [2, E], int64 or strings, to node indices [2, E] and each node's label."""
    if ids.dtype == object:
        return _number_names(ids)
    if ids.min() < 0 or ids.max() >= 4 * ids.size:
        index, labels = pd.factorize(ids.ravel(), sort=True)
        return index.reshape(ids.shape), labels
    return own_nodes(ids, np.arange(ids.max() + 1))


def _number_names(ids: np.ndarray) -> Numbered:
    index, spellings = pd.factorize(ids.ravel())
    names = [spelling.strip() for spelling in spellings]
    exact = [Decimal(name) for name in names] if all(map(_WHOLE.fullmatch, names)) else []
    numbers = list(map(int, exact)) if all(number == int(number) for number in exact) else []
    merged, labels = pd.factorize(np.array(numbers or names, dtype=object), sort=bool(numbers))
    return merged[index].reshape(ids.shape), labels


def own_nodes(index: np.ndarray, labels: np.ndarray, declared: int = 0) -> Numbered:
    """Number only the nodes in `index`, and isolated ones up to the count that a file declares.

    Those take the lowest numbers that no edge uses.
    """
    check_counts(nodes=declared)
    used = np.zeros(len(labels), dtype=bool)
    used[index] = True
    if not used.all():
        index, labels = (np.cumsum(used) - 1)[index], labels[used]
    if declared <= len(labels):
        return index, labels
    if isinstance(labels[0], str):
        raise ValueError(f"the header declares {declared:,} nodes, but has no names for them all")
    numbers = np.arange(declared) + (labels[0] != 0)
    unused = numbers[np.isin(numbers, labels, invert=True)][: declared - len(labels)]
    ordered = np.sort(np.concatenate([labels, unused]))
    return np.searchsorted(ordered, labels)[index], ordered


def node_positions(
    ids: np.ndarray, nodes: int | None, first: int = 0, bipartite: bool | None = False
) -> tuple[np.ndarray, Labels]:
    """As in PyG, ids [2, E] are positions: a number that no edge uses is an isolated node."""
    ends = [int(np.nan_to_num(end.max(), posinf=0)) + 1 if end.size else first for end in ids]
    labels = range(first, max(ends) if nodes is None else first + nodes)
    if nodes is None and max(ends) - first > MAX_NODES:
        raise ValueError(
            f"the index {max(ends) - 1:.15g} puts the nodes over the limit of {MAX_NODES:,}; "
            "ids with large gaps are read from an edge list as text"
        )
    known = (ids >= first) & (ids < labels.stop) & (ids.dtype.kind != "f" or ids == np.floor(ids))
    if not known.all():
        raise ValueError(
            f"{ids.flat[known.argmin()]:.15g} is not a node: those are the whole numbers "
            f"from {first} to {labels.stop - 1}"
        )
    index, sides = ids.astype(np.int64, copy=False), Sides(*(range(first, end) for end in ends))
    return index - first if first else index, sides if bipartite and nodes is None else labels


def find_list_of_nodes(names: np.ndarray, marks: str) -> str | None:
    """A name such as `b,c` or `[b, c]`, with one of `marks`, where b and c are nodes themselves."""
    has_mark = re.compile(f"[{re.escape(marks)}]").search
    suspects = list(filter(has_mark, names))
    known = set(names) if suspects else set()
    for name in suspects:
        parts = re.split(r"[,;| ]+", name.strip("[],;"))
        if parts != [name] and known.issuperset(parts):
            return name
    return None
