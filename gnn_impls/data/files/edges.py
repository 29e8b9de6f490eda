"""The edges that every reader returns: how they are made from ids, positions or a matrix."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse

from ..options import ReadOptions
from .content import MAX_NODES, check_counts

# 7, 7.0 and 7e+00 are one node. 007 is a name.
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,39})(\.0*)?|-?\d(\.\d{1,40}[eE][-+]?|[eE][-+])\d\d?", re.A)
AnyMatrix: TypeAlias = scipy.sparse.sparray | np.ndarray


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
class FileEdges:
    index: np.ndarray  # [2, E]. With Sides, each end is a position on its own side.
    weight: np.ndarray | None  # [E]
    labels: Labels
    notes: list[str]  # each choice that was made, with the flag that would change it
    # Whether the file declares all edges undirected, or a mask [E] of those that it does.
    undirected: bool | np.ndarray = False


def weight_notes(weight: str | bool | None, ignored: Sequence[str] = ()) -> list[str]:
    notes = [f"weight: {weight} (--ignore-weights)" if weight else "weight: none"]
    return notes + [f"ignored: {', '.join(ignored[:12])} (--weight)"] * bool(ignored)


def run_both_ways(edges: FileEdges) -> FileEdges:
    """Reverse each edge that the file declares undirected, unless it is a loop."""
    return _with_reverses(edges, np.flatnonzero(edges.undirected & np.not_equal(*edges.index)))


def add_missing_reverses(edges: FileEdges) -> FileEdges:
    """Reverse each edge, unless it is a loop or a listed reverse pairs with it."""
    source, target = edges.index.astype(np.int64, copy=False)
    pair = np.minimum(source, target) * len(edges.labels) + np.maximum(source, target)
    key = 2 * pair + (source > target)
    order = np.argsort(key)
    key = key[order]
    repeat = np.arange(len(key)) - key.searchsorted(key)  # 0 for an edge's first listing
    reverses = key.searchsorted(key ^ 1, "right") - key.searchsorted(key ^ 1)
    return _with_reverses(edges, np.sort(order[(repeat >= reverses) & (source != target)[order]]))


def _with_reverses(edges: FileEdges, added: np.ndarray) -> FileEdges:
    check_counts(edges=edges.index.shape[1] + len(added))
    return replace(
        edges,
        index=np.hstack([edges.index, edges.index.take(added, axis=1)[::-1]]),
        weight=None if edges.weight is None else np.append(edges.weight, edges.weight[added]),
        notes=[*edges.notes, f"undirected: {len(added):,} reverse edges added"],
    )


def number_nodes(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From ids [2, E], int64 or strings, to node indices [2, E] and each node's label."""
    if ids.dtype == object:
        return _number_names(ids)
    if ids.min() < 0 or ids.max() >= 4 * ids.size:
        index, labels = pd.factorize(ids.ravel(), sort=True)
        return index.reshape(ids.shape), labels
    present = np.zeros(ids.max() + 1, dtype=bool)
    present[ids] = True
    return ids if present.all() else (np.cumsum(present) - 1)[ids], np.flatnonzero(present)


def _number_names(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    index, spellings = pd.factorize(ids.ravel())
    names = [spelling.strip() for spelling in spellings]
    exact = [Decimal(name) for name in names] if all(map(_WHOLE.fullmatch, names)) else []
    numbers = list(map(int, exact)) if all(number == int(number) for number in exact) else []
    merged, labels = pd.factorize(np.array(numbers or names, dtype=object), sort=bool(numbers))
    return merged[index].reshape(ids.shape), labels


def own_nodes(
    index: np.ndarray, labels: np.ndarray, declared: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Number only the nodes in `index`, and isolated ones up to the count that a file declares.

    Those take the lowest numbers that no edge uses.
    """
    check_counts(nodes=declared)
    used = np.bincount(index.ravel(), minlength=len(labels)) > 0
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


def node_positions(ids: np.ndarray, nodes: range) -> np.ndarray:
    """For a format that numbers its nodes itself: each id's place in `nodes`."""
    known = (ids >= nodes.start) & (ids < nodes.stop)
    if ids.dtype.kind == "f":
        known &= ids == np.floor(ids)
    if not known.all():
        raise ValueError(
            f"{ids.flat[known.argmin()]:.15g} is not a node: those are the whole numbers "
            f"from {nodes.start} to {nodes.stop - 1}"
        )
    positions = ids.astype(np.int64, copy=False)
    return positions - nodes.start if nodes.start else positions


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


def index_edges(
    ids: np.ndarray,
    weight: np.ndarray | None,
    notes: list[str],
    options: ReadOptions,
    nodes: int | None = None,
    first: int = 0,
) -> FileEdges:
    """As in PyG, ids [2, E] are positions: a number that no edge uses is an isolated node."""
    ends = [int(np.nan_to_num(end.max(), posinf=0)) + 1 if end.size else first for end in ids]
    if nodes is None and max(ends) - first > MAX_NODES:
        raise ValueError(
            f"the index {max(ends) - 1:.15g} puts the nodes over the limit of {MAX_NODES:,}; "
            "ids with large gaps are read from an edge list as text"
        )
    if nodes is None and options.bipartite:
        left, right = (range(first, end) for end in ends)
        index = np.stack([node_positions(ids[0], left), node_positions(ids[1], right)])
        return FileEdges(index, weight, Sides(left, right), notes)
    labels = range(first, max(*ends, first) if nodes is None else first + nodes)
    return FileEdges(node_positions(ids, labels), weight, labels, notes)


def matrix_edges(
    matrix: AnyMatrix,
    kind: str,
    options: ReadOptions,
    first: int = 0,  # the number of the first node
    names: Sequence[str] = (),
) -> FileEdges:
    """A sparse matrix's arrays were read from a file, and so may be anything."""
    options.refuse_columns("a matrix")
    check_shape(matrix.shape, options)
    check_real(matrix.dtype, "the matrix")
    stored = nonzero_entries(matrix, matrix.shape[1]) if isinstance(matrix, np.ndarray) else matrix
    check_counts(edges=stored.data.size)
    if hasattr(stored, "indptr"):
        # SciPy's conversions trust these arrays, and write out of bounds if they are wrong.
        stored.check_format(full_check=True)
        if (np.diff(stored.indptr) < 0).any():
            raise ValueError("indptr must be a non-decreasing sequence")
    entries = stored.tocoo()
    weight = entries.data if entries.dtype != bool and not options.ignore_weights else None
    left, right = (range(first, first + size) for size in matrix.shape)
    labels = (np.array(names, object),) * 2 if names else (left, right)
    notes = [kind, "source: row, target: column", *weight_notes(weight is not None and "value")]
    nodes = Sides(*labels) if options.bipartite else labels[0]
    return FileEdges(np.stack(entries.coords), weight, nodes, notes)


def nonzero_entries(rows: Iterable[np.ndarray], columns: int) -> scipy.sparse.csr_array:
    """Of a dense matrix. One of zeros and ones becomes boolean, since it has no weights."""
    targets, values, ends = [np.empty(0, np.int64)], [np.empty(0)], [0]
    for row in rows:
        if not np.isfinite(row).all():  # It could mean no edge, so --ignore-weights is no cure.
            raise ValueError(
                f"row {len(ends)}, column {np.isfinite(row).argmin() + 1} of the matrix is not a "
                "finite number; write 0 where there is no edge"
            )
        targets.append(np.flatnonzero(row))
        values.append(row[targets[-1]])
        ends.append(ends[-1] + len(targets[-1]))
        check_counts(edges=ends[-1])
    weight = np.concatenate(values)
    weight = weight.astype(bool) if (weight == 1).all() else weight
    return scipy.sparse.csr_array((weight, np.concatenate(targets), ends), (len(ends) - 1, columns))


def check_real(dtype: np.dtype, what: str) -> None:
    if dtype.kind not in "biuf":
        raise ValueError(f"{what} holds {dtype}, and must hold real numbers")


def check_shape(shape: tuple[int, ...], options: ReadOptions) -> None:
    if len(shape) != 2 or (shape[0] != shape[1] and not options.bipartite):
        raise ValueError(
            f"the matrix is {' × '.join(map(str, shape))}, not square, so it is not a graph's "
            "adjacency; if it links two kinds of thing, like users and items, pass --bipartite"
        )
    check_counts(nodes=max(shape))
