"""Number the nodes of an edge list: numeric ids in rising order, names as they first appear."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd

# 7, 7.0 and 7e+00 are one node. 007 is a name.
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,39})(\.0*)?|-?\d(\.\d{1,40}[eE][-+]?|[eE][-+])\d\d?", re.A)


def number_nodes(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From ids [2, E], integers or strings, to node indices [2, E] and each node's label."""
    if ids.dtype == np.int64 and ids.min() >= 0 and ids.max() < 4 * ids.size:
        # A look-up table is several times quicker than hashing.
        present = np.zeros(ids.max() + 1, dtype=bool)
        present[ids] = True
        index = ids if present.all() else (np.cumsum(present) - 1)[ids]
        return index, np.flatnonzero(present)
    index, labels = pd.factorize(ids.ravel(), sort=ids.dtype != object)
    if ids.dtype == object:
        names = [label.strip() for label in labels]
        numbers = _whole_numbers(names)
        merged, labels = pd.factorize(np.array(numbers or names, dtype=object), sort=bool(numbers))
        index = merged[index]
    return index.reshape(ids.shape), labels


def _whole_numbers(names: list[str]) -> list[int] | None:
    if not all(map(_WHOLE.fullmatch, names)):
        return None
    numbers = [Decimal(name) for name in names]
    return list(map(int, numbers)) if all(n == int(n) for n in numbers) else None
