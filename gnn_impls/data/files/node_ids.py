"""Number the nodes of a file: numeric ids in rising order, names as they first appear."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd

from .limits import check_counts

# 7, 7.0 and 7e+00 are one node. 007 is a name.
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,39})(\.0*)?|-?\d(\.\d{1,40}[eE][-+]?|[eE][-+])\d\d?", re.A)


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
