"""Dense against each sparse method, as a filled map over the number of nodes and the density."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis import curves, selection
from gnn_impls.suite.report.analysis.ranking import CLEAR, against
from gnn_impls.suite.report.figures import canvas
from gnn_impls.suite.report.figures.canvas import INK, MUTED, Looks, mark, shortened
from gnn_impls.suite.report.methods import label

# A winner's palest shade is still its own colour, and all are light enough for dark text.
_SPARSE = LinearSegmentedColormap.from_list("", ["#c4e3f5", "#4ba3dc"])
_DENSE = LinearSegmentedColormap.from_list("", ["#fde3ad", "#eb9a10"])
_TIE = "#eeeeee"
_UNCLEAR = {"tied": "tie", "undecided": "?"}
_LEAD = LogNorm(1, 30, clip=True)
# Their nodes and density. The molecule is one of average size in MUTAG.
_REAL_GRAPHS = {"a molecule": (18, 0.13), "tolokers": (11_758, 0.0075), "Cora": (2708, 0.00144)}
_OVERHANG = 1.9  # how far the outermost squares reach beyond their density


def dense_map(cells: pd.DataFrame, looks: Looks) -> Figure | None:
    """A row of panels for each model, and a column for each method."""
    pairs = curves.pairs_along(curves.DENSITY, cells)
    if pairs.empty or (pairs := pairs[pairs.rival_backend == "dense"]).empty:
        return None
    pairs = pairs[pairs["mode"] == pairs.groupby("mode").nodes.nunique()[::-1].idxmax()]
    real = cells[cells.family == "dataset"].merge(pairs[selection.SERIES].drop_duplicates())
    real = against(real, selection.only(real, "dense")).dropna(subset="speedup")
    places = pairs[["nodes", *selection.SETUP]].drop_duplicates().sort_values("nodes")
    names = [*(places.nodes.map(words.count) + looks.setups_of(places, "\n")), "real"]
    pairs = pairs.merge(places.assign(column=range(len(places))))
    models = selection.ordered(pairs, "model").model.unique()
    methods = [name for name in looks.colours if name in set(pairs.backend)]
    width = 2.4 + len(methods) * max(0.66 * len(places) + 0.3, 1.7)
    figure = Figure(figsize=(max(width, 8), 1.4 + 3.2 * len(models)))
    grid = figure.subplots(len(models), len(methods), sharey=True, squeeze=False)
    limits = min(pairs.density.min(), 0.001) / _OVERHANG, _OVERHANG
    for row, model in zip(grid, models, strict=True):
        for axes, method in zip(row, methods, strict=True):
            own, known = (f[(f.model == model) & (f.backend == method)] for f in (pairs, real))
            for _, column in own.groupby("column"):
                _column(axes, column.sort_values("density"))
            _real_graphs(axes, len(places) - 0.2, known, named=method == methods[-1])
            axes.set_title(f"{words.model(model)}: dense or\n{shortened(label(method), 17)}?")
            axes.set_xticks([*range(len(places)), len(places) - 0.2], names, size=9)
            axes.set(xlim=(-0.5, len(places) + 0.1), ylim=limits, xlabel="nodes")
            axes.grid(visible=False)
        canvas.log_axis(row[0].yaxis, words.percent, f"density, in {pairs['mode'].iloc[0]}")
    entries: dict[str, Artist] = {
        f"{name} is this much faster": mark("s", color=shades(0.4), markersize=12)
        for name, shades in (("sparse", _SPARSE), ("dense", _DENSE))
    }
    entries["? is undecided"] = mark("s", color=_TIE, markersize=12)
    entries["the crossover's range"] = mark("|", markersize=14, markeredgewidth=3)
    canvas.legend(figure, entries)
    return figure


def _shade(pair: words.Row) -> ColorType:
    if pair.outcome not in CLEAR and not pair.few:
        return _TIE
    return _SPARSE(_LEAD(pair.speedup)) if pair.speedup > 1 else _DENSE(_LEAD(1 / pair.speedup))


def _column(axes: Axes, pairs: pd.DataFrame) -> None:
    """The squares of one size. Graphs that only close in on the crossover get none."""
    column = pairs.column.iloc[0]
    if (point := curves.crossover(pairs)).crosses:
        axes.vlines(column - 0.42, point.low, point.high, color=INK, linewidth=2.5)
    pairs = selection.without_probes(pairs)
    at = pairs.density.to_numpy()
    borders = np.r_[at[0] / _OVERHANG, np.sqrt(at[1:] * at[:-1]), at[-1] * _OVERHANG]
    for pair, low, high in zip(pairs.itertuples(), borders[:-1], borders[1:], strict=True):
        axes.bar(column, high - low, 1, low, color=_shade(pair), edgecolor="white")
        lead = words.ratio(max(pair.speedup, 1 / pair.speedup))
        text = lead + words.FEW if pair.few else _UNCLEAR.get(pair.outcome, lead)
        if high > 1.5 * low:  # or it would run into its neighbours
            axes.text(column + 0.06, pair.density, text, ha="center", va="center_baseline", size=9)


def _real_graphs(axes: Axes, column: float, pairs: pd.DataFrame, named: bool) -> None:
    shades = {pair.graph: _shade(pair) for pair in pairs.itertuples() if not pair.few}
    for name, (nodes, density) in _REAL_GRAPHS.items():
        shade = shades.get(name.lower(), "white")
        axes.scatter(column, density, s=60, color=shade, marker="D", edgecolors=INK)
        text = f"{name}, {words.percent(density)}\n{words.counted(nodes, 'node')}" * named
        axes.text(column + 0.3, density, text, color=MUTED, va="center", size=9)
