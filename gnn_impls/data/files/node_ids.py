"""Number the nodes of a file: numeric ids in rising order, names as they first appear."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd

# 7, 7.0 and 7e+00 are one node. 007 is a name.
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,39})(\.0*)?|-?\d(\.\d{1,40}[eE][-+]?|[eE][-+])\d\d?", re.A)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing
_BLOCK = 2**16


def number_nodes(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From ids [2, E], int64 or strings, to node indices [2, E] and each node's label."""
    if ids.dtype == object:
        return _number_names(ids)
    if ids.min() < 0 or ids.max() >= 4 * ids.size:
        return _number_scattered(ids)
    present = np.zeros(ids.max() + 1, dtype=bool)
    present[ids] = True
    return ids if present.all() else (np.cumsum(present) - 1)[ids], np.flatnonzero(present)


def _number_scattered(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As numpy.unique, at a fraction of its cost: only ids that share a slot are searched for."""
    ordered = np.sort(ids, axis=None)
    labels = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    bits = min(16 * len(labels), 2 * ids.size).bit_length()

    def slots(values: np.ndarray) -> np.ndarray:
        return (values.view(np.uint64) * _GOLDEN_RATIO >> 64 - bits).view(np.int64)

    table = np.zeros(2**bits, dtype=np.int32)
    taken, nodes = slots(labels), np.arange(len(labels))
    table[taken] = nodes
    table[taken[table[taken] != nodes]] = -1
    index = ordered  # Reused, since fresh memory costs as much as the look-ups.
    for start in range(0, ids.size, _BLOCK):
        block = ids.ravel()[start : start + _BLOCK]
        found = table[slots(block)]
        shared = np.flatnonzero(found < 0)
        found[shared] = np.searchsorted(labels, block[shared])
        index[start : start + _BLOCK] = found
    return index.reshape(ids.shape), labels


def _number_names(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    index, spellings = pd.factorize(ids.ravel())
    names = [spelling.strip() for spelling in spellings]
    numbers = _whole_numbers(names)
    merged, labels = pd.factorize(np.array(numbers or names, dtype=object), sort=bool(numbers))
    return merged[index].reshape(ids.shape), labels


def _whole_numbers(names: list[str]) -> list[int] | None:
    if not all(map(_WHOLE.fullmatch, names)):
        return None
    numbers = [Decimal(name) for name in names]
    return list(map(int, numbers)) if all(n == int(n) for n in numbers) else None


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
