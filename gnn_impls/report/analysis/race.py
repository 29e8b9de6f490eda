"""The fused kernels' lead over PyG, and over the best other method of any kind."""

import pandas as pd

from gnn_impls.report.analysis.ranking import against, against_pyg, geometric_mean
from gnn_impls.report.analysis.selection import SERIES, contenders, in_sweeps, only, ordered


def race_pairs(table: pd.DataFrame) -> pd.DataFrame:
    """The fused cells `against_pyg`, and as `best_backend`, `lead` and `lead_tie` against all."""
    cells = contenders(in_sweeps(table, "race"))
    fused = only(cells, "fused")
    best = against(fused, cells[cells.group != "fused"])
    pairs = against_pyg(fused, cells)
    pairs = pairs.assign(best_backend=best.rival_backend, lead=best.speedup, lead_tie=best.tie)
    return ordered(pairs, *SERIES, "edges", "graph")


def race_means(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each layer and mode, over the race's graphs."""
    series = race_pairs(table).groupby([*SERIES, "backend"], sort=False, as_index=False)
    return series.agg(
        graphs=("lead", "count"),
        speedup=("speedup", geometric_mean),
        least_speedup=("speedup", "min"),
        lead=("lead", geometric_mean),
        least_lead=("lead", "min"),
        saving=("saving", geometric_mean),
    )
