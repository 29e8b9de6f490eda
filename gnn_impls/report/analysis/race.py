"""The fused kernels' lead over PyG, and over the best other method of any kind."""

import pandas as pd

from gnn_impls.report.analysis.ranking import against, against_pyg, geometric_mean
from gnn_impls.report.analysis.selection import SERIES, contenders, in_sweeps, only, ordered


def race_means(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each layer and mode: `speedup` and `saving` against PyG, and `lead` against all."""
    cells = contenders(in_sweeps(table, "race"))
    fused, others = only(cells, "fused"), cells[cells.group != "fused"]
    pairs = ordered(against_pyg(fused, cells).assign(lead=against(fused, others).speedup), *SERIES)
    counted = "speedup" if pairs.speedup.notna().any() else "lead"  # A run may leave PyG out.
    return pairs.groupby([*SERIES, "backend"], sort=False, as_index=False).agg(
        graphs=(counted, "count"),
        speedup=("speedup", geometric_mean),
        least_speedup=("speedup", "min"),
        lead=("lead", geometric_mean),
        least_lead=("lead", "min"),
        saving=("saving", geometric_mean),
    )
