"""Figures with a row for each thing compared: methods, graphs or layers."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis.ranking import fused_leads, mean
from gnn_impls.suite.report.analysis.selection import SERIES, SHAPE, contenders, groups, ordered
from gnn_impls.suite.report.figures import canvas
from gnn_impls.suite.report.figures.canvas import INK, Looks, Measure, log_axis, panels, shortened
from gnn_impls.suite.report.methods import label

_MOST_GRAPHS_AS_BARS = 3


def by_method(measure: Measure, cells: pd.DataFrame, looks: Looks) -> Figure | None:
    """The methods on each of some graphs."""
    cells = measure.of(ordered(cells, *SHAPE, "edges", "mode"))
    if cells.value.isna().all():
        return None
    cells = cells.assign(layer=[*map(words.layer, cells.itertuples())], place=cells.graph)
    if cells.graph.nunique() <= _MOST_GRAPHS_AS_BARS:
        return _bars(measure, cells, looks)
    rows = contenders(cells).assign(row=lambda own: own.graph.map(shortened), place="")
    return _marks(rows, looks, measure.text, measure.label)


def _bars(measure: Measure, cells: pd.DataFrame, looks: Looks) -> Figure:
    """A panel for each workload, with a bar for each method, best first."""
    low, high = cells.value.min(), cells.value.max()
    cells["row"] = cells.backend.map(label).map(shortened) + looks.setups_of(cells)
    figure, grid = panels(cells, height=1 + 0.25 * cells.row.nunique())
    for axes, panel in grid:
        panel = panel.sort_values("value")
        ends, rows = panel.value.fillna(low / 2), np.arange(len(panel))
        axes.barh(rows, ends - low / 2, 0.68, low / 2, color=panel.backend.map(looks.colours))
        axes.hlines(rows, panel.low, panel.high, color=INK, linewidth=1)
        texts = panel.value.map(measure.text).replace(words.MISSING, "unknown")
        texts = texts.mask(panel.few, texts + words.FEW)
        texts = texts.where(panel.status == "ok", panel.status.map(words.status))
        limit = high * (2 * high / low) ** 0.3
        for text, end, row in zip(texts, np.fmax(ends, panel.high), rows, strict=True):
            place = min(end, limit), row
            axes.annotate(text, place, (5, 0), textcoords="offset points", va="center", size=9.5)
        axes.set_xlim(low / 2, limit)
        _name_axes(axes, list(panel.row), measure.text, f"{measure.label}, on a log axis")
        axes.grid(visible=False)
    return figure


def fused_lead(cells: pd.DataFrame, looks: Looks) -> Figure | None:
    """Each other method's mean time over that of the fused kernels, layer by layer."""
    rows = []
    for pairs in groups(ordered(fused_leads(contenders(cells)), *SHAPE, "mode"), *SERIES):
        first, graphs = pairs.iloc[0], pairs.graph.nunique()
        name = f"{shortened(words.layer(first), 34)}\non {words.counted(graphs, 'graph')}"
        for backend, own in pairs.groupby("rival_backend"):
            if len(own) == graphs:  # or its mean would be over other work
                keys = {**first[SERIES], "backend": backend, "row": name}
                rows.append(keys | mean(own)._asdict())
    if not rows:
        return None
    means = pd.DataFrame(rows).rename(columns={"speedup": "value"}).assign(layer="", place="")
    return _marks(means, looks, "{:g}×".format, "time over that of the fused kernels", 1)


def _marks(
    cells: pd.DataFrame, looks: Looks, text: Callable[[float], str], name: str, *even: float
) -> Figure:
    """A mark for each method in each `row`, and a line at `even`."""
    cells = cells.assign(row=cells.row + looks.setups_of(cells))
    methods = [name for name in looks.colours if name in set(cells.backend)]
    figure, grid = panels(cells, height=0.6 + 0.5 * cells.row.nunique())
    for axes, panel in grid:
        rows = {name: row for row, name in enumerate(panel.row.unique())}
        for method, own in panel.groupby("backend"):
            shift = (methods.index(str(method)) + 0.5) / len(methods) - 0.5
            heights = own.row.map(rows) + 0.7 * shift
            look = looks.of(str(method))
            axes.plot(own.value, heights, linestyle="", markersize=6, **look)
            axes.hlines(heights, own.low, own.high, color=look["color"], linewidth=1)
            canvas.mark_few(axes, own.value, heights, own.few)
        axes.vlines(even, -1, len(rows), color=INK, linewidth=1)
        axes.set_xlim(min([*even, cells.value.min()]) / 1.5, cells.value.max() * 2)
        _name_axes(axes, rows, text, name)
        axes.grid(visible=False, axis="y")
        for row in range(0, len(rows), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f4f6f8", linewidth=0, zorder=0)
    marks = {label(method): canvas.mark(markersize=6, **looks.of(method)) for method in methods}
    canvas.legend(figure, marks)
    return figure


def _name_axes(axes: Axes, rows: Collection[str], text: Callable[[float], str], name: str) -> None:
    log_axis(axes.xaxis, text, name)
    axes.locator_params(axis="x", numticks=5)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
