"""Bars with their values written at their ends: the methods on one graph, and the race."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gnn_impls.report import words
from gnn_impls.report.analysis.race import race_means
from gnn_impls.report.analysis.selection import SHAPE
from gnn_impls.report.figures.canvas import INK, Colours, legend, log_axis, mark, panels, shortened
from gnn_impls.report.figures.measures import Measure

_LEADS = [
    ("speedup", "over PyG's fastest path", "#9db8d6", -0.19),
    ("lead", "over the fastest other method", "#0059a8", 0.19),
]


def bars(measure: Measure, cells: pd.DataFrame, colours: Colours) -> Figure | None:
    """A panel for each workload, with a bar for each back end, best first."""
    cells = measure.of(cells)
    low, high = cells.value.min(), cells.value.max()
    if pd.isna(low):
        return None
    figure, grid = panels(cells, [], height=1 + 0.25 * cells.backend.nunique())
    for axes, panel in grid:
        panel = panel.sort_values("value")
        ends, rows = panel.value.fillna(low / 2), np.arange(len(panel))
        axes.barh(rows, ends - low / 2, 0.68, low / 2, color=panel.backend.map(colours))
        texts = panel.value.map(measure.text)
        _write(axes, texts.where(panel.status == "ok", panel.status.map(words.status)), ends, rows)
        axes.set_xlim(low / 2, high * (2 * high / low) ** 0.3)
        _name_rows(axes, list(map(shortened, panel.backend)))
        log_axis(axes.xaxis, measure.text, f"{measure.label}, on a log axis")
        axes.locator_params(axis="x", numticks=5)
    return figure


def race(cells: pd.DataFrame, colours: Colours) -> Figure | None:
    """A panel for each mode, with the fused kernels' two leads for each layer."""
    means = race_means(cells).dropna(subset="lead").assign(graph="")
    if means.empty:
        return None
    means["layer"] = list(map(words.layer, means.itertuples()))
    figure, grid = panels(means, ["variant", *SHAPE], height=0.8 + 0.55 * means.layer.nunique())
    for axes, panel in grid:
        for column, _, colour, shift in _LEADS:
            leads, rows = panel[column], np.arange(len(panel)) + shift
            axes.barh(rows, leads.fillna(0), 0.36, color=colour)
            _write(axes, leads.map(words.ratio), np.fmax(leads, 1), rows)
        axes.axvline(1, color=INK, linewidth=1)
        axes.set_xlim(0, 1.25 * np.nanmax([1, *means.speedup, *means.lead]))
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.locator_params(axis="x", nbins=5, integer=True)
        graphs = panel.graphs.map(lambda amount: words.counted(amount, "graph"))
        _name_rows(axes, list(panel.layer.map(shortened) + "\non " + graphs))
    entries = {name: mark("s", color=colour, markersize=10) for _, name, colour, _ in _LEADS}
    legend(figure, entries | {"as fast": Line2D([], [], color=INK, linewidth=1)})
    return figure


def _write(axes: Axes, texts: Iterable[str], ends: Iterable[float], rows: Iterable[float]) -> None:
    for text, end, row in zip(texts, ends, rows, strict=True):
        axes.annotate(text, (end, row), (5, 0), textcoords="offset points", va="center", size=9.5)


def _name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(visible=False)
