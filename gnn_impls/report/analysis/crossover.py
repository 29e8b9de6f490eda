"""The density at which the tuned dense back end overtakes a way of being sparse."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from gnn_impls.report.analysis.ranking import against
from gnn_impls.report.analysis.selection import SERIES, in_sweeps, only
from gnn_impls.store.schema import TIE_MARGIN


class Crossover(NamedTuple):
    # Outside the measured densities, `density` is the nearest of them.
    side: Literal["at", "below", "above"]
    density: float


def dense_against(table: pd.DataFrame, *groups: str) -> pd.DataFrame:
    """`dense` against the best of these groups, at each size that has several densities."""
    cells = in_sweeps(table, "density", "map", "crossover")
    pairs = against(only(cells, "dense"), only(cells, *groups)).dropna(subset="speedup")
    pairs = pairs[pairs.density > 0].sort_values("density")
    return pairs[pairs.groupby([*SERIES, "nodes"]).density.transform("nunique") > 1]


def time_crossover(pairs: pd.DataFrame) -> Crossover:
    return _crossover(pairs.density, pairs.speedup, pairs.tie)


def memory_crossover(pairs: pd.DataFrame) -> Crossover:
    saving = pairs.saving.fillna(1)
    return _crossover(pairs.density, saving, saving < TIE_MARGIN)


def _crossover(density: pd.Series, lead: pd.Series, tie: pd.Series) -> Crossover:
    """The density beyond which dense stays ahead, interpolated on log axes."""
    if lead.iloc[-1] < 1 or tie.iloc[-1]:
        return Crossover("above", density.iloc[-1])
    if not len(behind := np.flatnonzero(lead < 1)):
        return Crossover("below", density.iloc[0])
    ends = slice(behind[-1], behind[-1] + 2)
    log_density = np.interp(0, np.log(lead.iloc[ends]), np.log(density.iloc[ends]))
    return Crossover("at", float(np.exp(log_density)))
