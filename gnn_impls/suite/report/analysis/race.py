"""The fused kernels' lead over each method, over PyG, and over the best other of any kind."""

import numpy as np
import pandas as pd

from gnn_impls.suite.report.analysis.ranking import against, against_pyg, geometric_mean
from gnn_impls.suite.report.analysis.selection import SERIES, contenders, only, ordered


def race_means(cells: pd.DataFrame) -> pd.DataFrame:
    """A row for each layer and mode: `speedup` and `saving` against PyG, and `lead` against all."""
    cells = contenders(cells)
    fused, others = only(cells, "fused"), cells[cells.group != "fused"]
    pairs = ordered(against_pyg(fused, cells).assign(lead=against(fused, others).speedup), *SERIES)
    return pairs.groupby(SERIES, sort=False, as_index=False).agg(
        graphs=("lead", "count"),
        speedup=("speedup", geometric_mean),
        least_speedup=("speedup", "min"),
        lead=("lead", geometric_mean),
        least_lead=("lead", "min"),
        saving=("saving", geometric_mean),
    )


def rivals(cells: pd.DataFrame) -> pd.DataFrame:
    """A row for each layer, mode and method: its mean time over the fused kernels', as `lead`.

    `low` and `high` are the mean's interval. A method that missed one of the layer's `graphs` is
    left out, since its mean would be over other work.
    """
    cells = contenders(cells)
    pairs = against(cells[cells.group != "fused"], only(cells, "fused")).dropna(subset="speedup")
    pairs = pairs.assign(
        lead=1 / pairs.speedup,
        variance=np.log(pairs.ratio_high / pairs.ratio) ** 2
        + np.log(pairs.rival_ratio_high / pairs.rival_ratio) ** 2,
        graphs=pairs.groupby(SERIES).graph.transform("nunique"),
    )
    methods = ordered(pairs, *SERIES, "group", "backend").groupby([*SERIES, "backend"], sort=False)
    means = methods.agg(
        lead=("lead", geometric_mean),
        variance=("variance", lambda each: each.sum(skipna=False)),
        graphs=("graphs", "first"),
        ran=("graph", "count"),
    ).reset_index()
    reach = np.exp(np.sqrt(means.variance.astype(float)) / means.graphs)
    return means.assign(low=means.lead / reach, high=means.lead * reach)[means.ran == means.graphs]
