"""Figures with a row for each thing compared: the methods on one graph, and the race."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis.race import rivals
from gnn_impls.suite.report.analysis.selection import SHAPE, ordered
from gnn_impls.suite.report.figures.canvas import (
    INK,
    Looks,
    legend,
    log_axis,
    mark,
    panels,
    shortened,
)
from gnn_impls.suite.report.figures.measures import Measure
from gnn_impls.suite.report.methods import label


def bars(measure: Measure, cells: pd.DataFrame, looks: Looks) -> Figure | None:
    """A panel for each workload, with a bar for each method, best first."""
    cells = measure.of(cells)
    low, high = cells.value.min(), cells.value.max()
    if pd.isna(low):
        return None
    cells["row"] = cells.backend.map(label).map(shortened) + looks.setups_of(cells)
    figure, grid = panels(cells, [], height=1 + 0.25 * cells.row.nunique())
    for axes, panel in grid:
        panel = panel.sort_values("value")
        ends, rows = panel.value.fillna(low / 2), np.arange(len(panel))
        axes.barh(rows, ends - low / 2, 0.68, low / 2, color=panel.backend.map(looks.colours))
        axes.hlines(rows, panel.low, panel.high, color=INK, linewidth=1)
        texts = panel.value.map(measure.text)
        texts = texts.where(panel.status == "ok", panel.status.map(words.status))
        limit = high * (2 * high / low) ** 0.3
        for text, end, row in zip(texts, np.fmax(ends, panel.high), rows, strict=True):
            place = min(end, limit), row
            axes.annotate(text, place, (5, 0), textcoords="offset points", va="center", size=9.5)
        axes.set_xlim(low / 2, limit)
        _name_rows(axes, panel.row)
        axes.grid(visible=False)
        log_axis(axes.xaxis, measure.text, f"{measure.label}, on a log axis")
        axes.locator_params(axis="x", numticks=5)
    return figure


def race(cells: pd.DataFrame, looks: Looks) -> Figure | None:
    """A panel for each mode and a row for each layer, with a mark for each other method."""
    means = rivals(cells).assign(graph="")
    if means.empty:
        return None
    layers = [
        f"{shortened(words.layer(row), 34)}\non {words.counted(row.graphs, 'graph')}"
        for row in means.itertuples()
    ]
    means["row"] = layers + looks.setups_of(means)
    methods = [name for name in looks.colours if name in set(means.backend)]
    figure, grid = panels(means, ["variant", *SHAPE], height=0.6 + 0.5 * means.row.nunique())
    for axes, panel in grid:
        rows = {name: row for row, name in enumerate(ordered(panel, *SHAPE).row.unique())}
        for place, name in enumerate(methods):
            own = panel[panel.backend == name]
            heights = own.row.map(rows) + 0.7 * ((place + 0.5) / len(methods) - 0.5)
            axes.plot(own.lead, heights, linestyle="", markersize=6, **looks.of(name))
            axes.hlines(heights, own.low, own.high, color=looks.colours[name], linewidth=1)
        axes.axvline(1, color=INK, linewidth=1)
        axes.set_xlim(min(1, means.lead.min()) / 1.3, max(2, means.lead.max()) * 1.5)
        log_axis(axes.xaxis, "{:g}×".format, "time over that of the fused kernels")
        _name_rows(axes, rows)
        axes.grid(visible=False, axis="y")
        for row in range(0, len(rows), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f4f6f8", linewidth=0, zorder=0)
    legend(figure, {label(name): mark(markersize=6, **looks.of(name)) for name in methods})
    return figure


def _name_rows(axes: Axes, names: Iterable[str]) -> None:
    names = list(names)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
