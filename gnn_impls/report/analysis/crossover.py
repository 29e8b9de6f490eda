"""Where the tuned dense back end overtakes the plain sparse ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gnn_impls.report.analysis.ranking import SPARSE, against, only


class Crossover(NamedTuple):
    nodes: float
    density: float


def dense_against_sparse(table: pd.DataFrame) -> pd.DataFrame:
    """The `dense` cells that have a ratio to the fastest plain sparse back end, sparsest first."""
    pairs = against(only(table, ["dense"]), only(table, SPARSE))
    return pairs.dropna(subset="speedup").sort_values("density")


def crossover(pairs: pd.DataFrame) -> Crossover | None:
    """The point of one sweep beyond which dense stays ahead, interpolated on log axes.

    None unless dense is behind somewhere and ends ahead by more than a tie.
    """
    behind = np.flatnonzero(pairs.speedup < 1)
    if not len(behind) or behind[-1] == len(pairs) - 1 or pairs.tie.iloc[-1]:
        return None
    ends = np.log(pairs[["speedup", "nodes", "density"]].iloc[behind[-1] :].head(2).astype(float))
    return Crossover(
        *(float(np.exp(np.interp(0, ends.speedup, ends[axis]))) for axis in Crossover._fields)
    )
