"""Dense against each sparse method, as a filled map over the number of nodes and the density."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis.crossover import against_dense, time_crossover
from gnn_impls.suite.report.analysis.selection import (
    SETUP,
    in_sweeps,
    main_models,
    ordered,
    preferring,
)
from gnn_impls.suite.report.figures.canvas import (
    INK,
    MUTED,
    Looks,
    legend,
    log_axis,
    mark,
    shortened,
)
from gnn_impls.suite.report.methods import label

# A winner's palest shade is still its own colour, and all are light enough for dark text.
_SPARSE = LinearSegmentedColormap.from_list("", ["#c4e3f5", "#4ba3dc"])
_DENSE = LinearSegmentedColormap.from_list("", ["#fde3ad", "#eb9a10"])
_TIE = "#eeeeee"
_LEAD = LogNorm(1, 30, clip=True)
# Directed edges over N × (N - 1). The molecule is one of average size in MUTAG.
_REAL_GRAPHS = {"a molecule": 0.13, "tolokers": 0.0075, "Cora": 0.00144}
_OVERHANG = 1.9  # how far the outermost squares reach beyond their density


def dense_map(cells: pd.DataFrame, looks: Looks) -> Figure | None:
    """A row of panels for each model, and a column for each method."""
    pairs = main_models(against_dense(cells))
    if pairs.empty:
        return None
    sizes = pairs.groupby("mode").nodes.nunique()
    pairs = pairs[pairs["mode"] == sizes[::-1].idxmax()]
    places = pairs[["nodes", *SETUP, "threads", "dtype"]].drop_duplicates().sort_values("nodes")
    names = places.nodes.map(words.count) + looks.setups_of(places, "\n")
    pairs = pairs.merge(places.assign(place=range(len(places))))
    models = ordered(pairs, "model").model.unique()
    methods = [name for name in looks.colours if name in set(pairs.backend)]
    width = 2 + len(methods) * max(0.58 * len(places), 1.7)
    figure = Figure(figsize=(max(width, 7), 1.4 + 3.2 * len(models)))
    grid = figure.subplots(len(models), len(methods), sharey=True, squeeze=False)
    limits = min(pairs.density.min(), *_REAL_GRAPHS.values()) / _OVERHANG, _OVERHANG
    for row, model in zip(grid, models, strict=True):
        for axes, method in zip(row, methods, strict=True):
            own = pairs[(pairs.model == model) & (pairs.backend == method)]
            for _, column in own.groupby("place"):
                _column(axes, column.sort_values("density"))
            axes.set_title(f"{words.model(model)}: dense or\n{shortened(label(method), 17)}?")
            axes.set_xticks(range(len(places)), names, size=9)
            axes.set(xlim=(-0.5, len(places) - 0.5), ylim=limits, xlabel="nodes")
            axes.grid(visible=False)
        log_axis(row[0].yaxis, words.percent, f"density, in {pairs['mode'].iloc[0]}")
        for name, density in _REAL_GRAPHS.items():
            row[-1].annotate(
                f"◀ {name}\n    {words.percent(density)}",
                (1, density),
                (3, 4),
                ("axes fraction", "data"),
                "offset points",
                color=MUTED,
                va="top",
                size=9,
            )
    entries: dict[str, Artist] = {
        f"{name} is this much faster": mark("s", color=shades(0.4), markersize=12)
        for name, shades in (("sparse", _SPARSE), ("dense", _DENSE))
    }
    legend(figure, entries | {"crossover": Line2D([], [], color=INK, linewidth=2)})
    return figure


def _column(axes: Axes, pairs: pd.DataFrame) -> None:
    """The squares of one size. Graphs that only close in on the crossover get none."""
    place, point = pairs.place.iloc[0], time_crossover(pairs)
    pairs = preferring(in_sweeps(pairs, "map", "density"), pairs)
    at = pairs.density.to_numpy()
    borders = np.r_[at[0] / _OVERHANG, np.sqrt(at[1:] * at[:-1]), at[-1] * _OVERHANG]
    if point.side == "at":
        borders[(at < point.density).sum()] = point.density
        axes.hlines(point.density, place - 0.5, place + 0.5, color=INK, linewidth=2)
    for pair, low, high in zip(pairs.itertuples(), borders[:-1], borders[1:], strict=True):
        lead = max(pair.speedup, 1 / pair.speedup)
        shade = _TIE if pair.tie else (_SPARSE if pair.speedup > 1 else _DENSE)(_LEAD(lead))
        axes.bar(place, high - low, 1, low, color=shade, edgecolor="white")
        # As near to its density as the square's borders allow.
        room = min(1.4, np.sqrt(high / low))
        height = np.clip(pair.density, low * room, high / room)
        text = "tie" if pair.tie else words.ratio(lead)
        axes.text(place, height, text, ha="center", va="center_baseline", size=9)
