"""Dense against sparse, as a filled map over the number of nodes and the density."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gnn_impls.report import words
from gnn_impls.report.analysis.crossover import dense_against, time_crossover
from gnn_impls.report.analysis.selection import (
    PLAIN_SPARSE,
    SERIES,
    main_models,
    only,
    preferring,
)
from gnn_impls.report.figures.canvas import INK, Colours, legend, mark, panels

# Light enough for dark text on every square.
_SHADES = LinearSegmentedColormap.from_list(
    "", ["#2fae8b", "#9bdcc8", "#f4f4f4", "#f9d68a", "#e69f00"]
)
_SCALE = LogNorm(1 / 20, 20, clip=True)
_SAME_DENSITY = 1.08  # a small graph's whole number of edges misses its density a little


def dense_map(cells: pd.DataFrame, colours: Colours) -> Figure | None:
    pairs = main_models(dense_against(cells, *PLAIN_SPARSE))
    if pairs.empty:
        return None
    pairs = preferring(pairs[pairs.groupby(SERIES).nodes.transform("nunique") > 1], pairs)
    pairs = pairs.assign(row=(pairs.density / pairs.density.shift() > _SAME_DENSITY).cumsum())
    densities = pairs.groupby("row").density.median()
    too_large = only(cells[cells.status == "too_large"], "dense")
    figure, grid = panels(pairs, ["graph"], height=max(3, 1.2 + 0.24 * len(densities)))
    for axes, panel in grid:
        columns = [column.sort_values("row") for _, column in panel.groupby("nodes")]
        levels = [_column(axes, place, column) for place, column in enumerate(columns)]
        edges = np.repeat(np.arange(len(columns) + 1) - 0.5, 2)[1:-1]
        axes.plot(edges, np.repeat(levels, 2), color=INK, linewidth=2.4, solid_capstyle="butt")
        names = [words.count(column.nodes.iloc[0]) for column in columns]
        limit = too_large.merge(panel[SERIES].head(1)).nodes.min()
        if limit > panel.nodes.max():
            axes.axvspan(len(names) - 0.5, len(names) + 0.5, color="#d9dde1", linewidth=0)
            middle = len(names), (len(densities) - 1) / 2
            axes.text(*middle, "dense does not fit", rotation=90, ha="center", va="center")
            names.append(f"≥ {words.brief_count(limit)}")
        axes.set_xticks(range(len(names)), names, size=9.5)
        axes.set_yticks(densities.index, densities.map(words.percent))
        axes.set(xlim=(-0.5, len(names) - 0.5), ylim=(-0.5, len(densities) - 0.5))
        axes.set(xlabel="nodes", ylabel="density")
        axes.grid(visible=False)
    entries: dict[str, Artist] = {
        f"{name} is this much faster": mark("s", color=_SHADES(shade), markersize=12)
        for name, shade in (("sparse", 0.1), ("dense", 0.9))
    }
    legend(figure, entries | {"crossover": Line2D([], [], color=INK, linewidth=2.4)})
    return figure


def _column(axes: Axes, place: int, pairs: pd.DataFrame) -> float:
    """Draws the squares of one size, and gives the height of the border where dense overtakes.

    A square reaches halfway to its neighbours, so a size with fewer densities has no holes.
    """
    rows = pairs.row.to_numpy()
    borders = np.r_[rows[0] - 0.5, (rows[1:] + rows[:-1]) / 2, rows[-1] + 0.5]
    shades = _SHADES(_SCALE(pairs.speedup.mask(pairs.tie, 1).to_numpy()))
    axes.bar(place, np.diff(borders), 1, borders[:-1], color=shades, edgecolor="white")
    for pair in pairs.itertuples():
        text = "tie" if pair.tie else words.ratio(max(pair.speedup, 1 / pair.speedup))
        axes.text(place, pair.row, text, ha="center", va="center_baseline", size=9.5)
    point = time_crossover(pairs)
    return borders[(pairs.density < point.density).sum()] if point.side == "at" else np.nan
