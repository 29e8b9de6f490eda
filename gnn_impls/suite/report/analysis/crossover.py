"""The density at which the tuned dense back end overtakes each sparse method."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from gnn_impls.suite.report.analysis.ranking import against
from gnn_impls.suite.report.analysis.selection import PLAIN_SPARSE, SERIES, in_sweeps, only, ordered
from gnn_impls.suite.store.schema import TIE_MARGIN

# What the graphs of one sweep over the density have in common, for one method.
COLUMN = [*SERIES, "nodes", "backend"]


class Crossover(NamedTuple):
    # Outside the measured densities, `density` is the nearest of them.
    side: Literal["at", "below", "above"]
    density: float


def against_dense(table: pd.DataFrame) -> pd.DataFrame:
    """Each sparse method against `dense`, at each size that has several densities."""
    cells = in_sweeps(table, "density", "map", "crossover")
    pairs = against(only(cells, *PLAIN_SPARSE, "fused", "plugin"), only(cells, "dense"))
    pairs = pairs[pairs.speedup.notna() & (pairs.density > 0)]
    pairs = pairs[pairs.groupby(COLUMN).density.transform("nunique") > 1]
    return ordered(pairs, *SERIES, "nodes", "group", "backend", "density")


def time_crossover(pairs: pd.DataFrame) -> Crossover:
    return _crossover(pairs.density, 1 / pairs.speedup, pairs.tie)


def memory_crossover(pairs: pd.DataFrame) -> Crossover:
    lead = 1 / pairs.saving.fillna(1)
    return _crossover(pairs.density, lead, lead < TIE_MARGIN)


def _crossover(density: pd.Series, lead: pd.Series, tie: pd.Series) -> Crossover:
    """The density beyond which dense stays ahead, interpolated on log axes."""
    if lead.iloc[-1] < 1 or tie.iloc[-1]:
        return Crossover("above", density.iloc[-1])
    if not len(behind := np.flatnonzero(lead < 1)):
        return Crossover("below", density.iloc[0])
    ends = slice(behind[-1], behind[-1] + 2)
    log_density = np.interp(0, np.log(lead.iloc[ends]), np.log(density.iloc[ends]))
    return Crossover("at", float(np.exp(log_density)))
