"""Maps over size and density, with the crossover between dense and sparse drawn on them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gnn_impls.report import words
from gnn_impls.report.analysis.crossover import crossover, dense_against_sparse
from gnn_impls.report.analysis.ranking import WORKLOAD, in_sweeps, only, winners
from gnn_impls.report.figures.canvas import INK, MUTED, Looks, legend, log_axis, mark, panels

_SHADES = LinearSegmentedColormap.from_list(
    "", ["#00664a", "#5cc2a6", "#f4f4f4", "#f2bd4d", "#a86400"]
)
_CROSSOVER: dict[str, Any] = {
    "color": INK,
    "marker": "o",
    "markersize": 4,
    "linewidth": 1.8,
    "zorder": 4,
}
_AREA = 130


def _frame(axes: Axes, panel: pd.DataFrame) -> dict[str, Artist]:
    """Sets the axes and draws the crossover. Gives its legend entry, if there is one."""
    pairs = dense_against_sparse(panel)
    sweeps = [in_sweeps(pairs, "size"), *(column for _, column in pairs.groupby("nodes"))]
    points = sorted(filter(None, map(crossover, sweeps)))
    if points:
        axes.plot(*np.transpose(points), **_CROSSOVER)
    axes.update_datalim(panel[["nodes", "density"]].to_numpy(float))
    axes.margins(0.08)
    log_axis(axes.xaxis, words.brief_count, "nodes")
    log_axis(axes.yaxis, words.percent, "density")
    return {"dense overtakes plain sparse": Line2D([], [], **_CROSSOVER)} if points else {}


def dense_map(cells: pd.DataFrame, looks: Looks) -> Figure | None:
    cells = cells[cells.density > 0]
    compared = dense_against_sparse(cells)
    if compared.graph.nunique() < 2:
        return None
    # Graphs far beyond dense's reach would only squeeze the rest.
    cells = cells[cells.nodes <= 4 * compared.nodes.max()]
    figure, grid = panels(cells, ["graph"])
    entries: dict[str, Artist] = {}
    for axes, panel in grid:
        pairs = dense_against_sparse(panel)
        shaded = axes.scatter(
            pairs.nodes,
            pairs.density,
            _AREA,
            pairs.speedup.mask(pairs.tie, 1),
            marker="s",
            cmap=_SHADES,
            norm=LogNorm(1 / 30, 30),
            edgecolors=MUTED,
            linewidths=0.4,
        )
        dense = only(panel, ["dense"])
        unpaired = dense[~dense.graph.isin(pairs.graph)]
        for name, shade, lost in (
            ("dense drops out", 0.0, unpaired[unpaired.status != "ok"]),
            ("no sparse time", 1.0, unpaired[unpaired.status == "ok"]),
        ):
            if len(lost):
                (entries[name],) = axes.plot(lost.nodes, lost.density, "X", ms=8, c=_SHADES(shade))
        entries |= _frame(axes, panel)
    bar = figure.colorbar(shaded, ax=[axes for axes, _ in grid], shrink=0.7, extend="both")
    bar.set_ticks([0.1, 1 / 3, 1, 3, 10], labels=["sparse 10×", "3×", "tie", "3×", "dense 10×"])
    bar.minorticks_off()
    if entries:
        legend(figure, entries)
    return figure


def winner_map(cells: pd.DataFrame, looks: Looks) -> Figure | None:
    cells = cells[cells.density > 0].merge(winners(cells), on=WORKLOAD)
    won = cells[cells.backend == cells.winner]
    if won.dropna(subset="margin").graph.nunique() < 2:
        return None
    figure, grid = panels(cells, ["graph"])
    entries: dict[str, Artist] = {
        name: mark("s", color=look["color"], markersize=10)
        for name, look in looks.items()
        if name in set(won.winner)
    }
    if won.tie.any():
        entries["tie"] = mark("s", markersize=10, markerfacecolor="white", markeredgewidth=2)
    for axes, panel in grid:
        best = panel[panel.backend == panel.winner]
        colours = [looks[name]["color"] for name in best.winner]
        axes.scatter(best.nodes, best.density, _AREA, colours, marker="s")
        axes.scatter(best.nodes[best.tie], best.density[best.tie], _AREA / 3, "white", marker="s")
        entries |= _frame(axes, panel.drop(columns="tie"))
    legend(figure, entries)
    return figure
