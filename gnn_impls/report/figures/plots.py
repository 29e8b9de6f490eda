"""Ways to draw cells. Each gives a figure, or None where the cells are too few."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import offset_copy

from gnn_impls.report import words
from gnn_impls.report.analysis.ranking import geometric_mean, memory
from gnn_impls.report.figures.canvas import (
    INK,
    MUTED,
    Looks,
    legend,
    log_axis,
    mark,
    panels,
    shortened,
)
from gnn_impls.report.text.summaries import race_pairs


class Measure(NamedTuple):
    label: str
    text: Callable[[float], str]
    # The low end, the value and the high end of each cell.
    values: Callable[[pd.DataFrame], tuple[pd.Series, ...]]

    def per_item(self, label: str) -> "Measure":
        return Measure(
            label,
            self.text,
            lambda cells: tuple(v / (cells.nodes + cells.edges) for v in self.values(cells)),
        )


class Sweep(NamedTuple):
    label: str
    text: Callable[[float], str]
    position: Callable[[pd.DataFrame], pd.Series]
    varying: tuple[str, ...] = ("graph",)


TIME = Measure("time per call", words.duration, lambda c: (c.seconds_q25, c.seconds, c.seconds_q75))
# A log axis has no zero, and the probe resolves nothing below a page.
MEMORY = Measure("peak + layout", words.size, lambda c: (memory(c).clip(lower=4096),) * 3)


def _measured(cells: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    low, value, high = (part.where(cells.status == "ok") for part in measure.values(cells))
    return cells.assign(low=low, value=value, high=high)


def _backend_legend(figure: Figure, cells: pd.DataFrame, looks: Looks) -> None:
    entries: dict[str, Artist] = {
        name: Line2D([], [], **look) for name, look in looks.items() if name in set(cells.backend)
    }
    if (cells.status != "ok").any():
        entries["drops out"] = mark("X", markersize=7)
    legend(figure, entries)


def _drop_outs(axes: Axes, along: str, colours: dict[float, list[str]]) -> None:
    """Crosses in a band past the costly end of the panel, where none reads as a measurement."""
    if not colours:
        return
    across = "y" if along == "x" else "x"
    low, high = getattr(axes, f"get_{across}lim")()
    axes.set(**{f"{across}lim": (low, high * (high / low) ** 0.1)})
    corner, extent = ((0, 0.91), (1, 0.09)) if along == "x" else ((0.91, 0), (0.09, 1))
    axes.add_artist(Rectangle(corner, *extent, transform=axes.transAxes, color="#f0f0f0", zorder=2))
    edge = getattr(axes, f"get_{along}axis_transform")()
    for position, own in colours.items():
        for place, colour in enumerate(own):
            shift: dict[str, Any] = {along: 7 * (place - (len(own) - 1) / 2), "units": "points"}
            axes.plot(
                *((position, 0.955) if along == "x" else (0.955, position)),
                marker="X",
                markersize=7.5,
                markeredgewidth=0,
                color=colour,
                clip_on=False,
                zorder=5,
                transform=offset_copy(edge, cast(Figure, axes.figure), **shift),
            )


def lines(sweep: Sweep, measure: Measure, cells: pd.DataFrame, looks: Looks) -> Figure | None:
    cells = _measured(cells, measure).assign(x=sweep.position(cells))
    cells = cells[(cells.status != "unavailable") & (cells.x > 0)]
    if cells.dropna(subset="value").x.nunique() < 2:
        return None
    figure, grid = panels(cells, sweep.varying)
    for axes, panel in grid:
        crosses = defaultdict(list)
        for name, look in looks.items():
            line = panel[panel.backend == name].sort_values("x")
            if line.value.notna().any():
                axes.plot(line.x, line.value, **look)
                axes.fill_between(line.x, line.low, line.high, color=look["color"], alpha=0.2, lw=0)
            out = line.status != "ok"
            for x in line.x[out & ~out.shift(fill_value=False)]:
                crosses[x].append(look["color"])
        axes.update_datalim([(x, 1) for x in panel.x], updatey=False)
        log_axis(axes.xaxis, sweep.text, sweep.label)
        if sweep.text is words.count:
            axes.xaxis.set_major_locator(FixedLocator(sorted(set(panel.x))))
        _cost_axis(axes, "y", panel, measure)
        _drop_outs(axes, "x", crosses)
    _backend_legend(figure, cells, looks)
    return figure


def _cost_axis(axes: Axes, along: str, panel: pd.DataFrame, measure: Measure) -> None:
    axis = axes.xaxis if along == "x" else axes.yaxis
    low, high = panel.value.min(), panel.value.max()
    if pd.isna(low):
        axes.set(**{f"{along}lim": (1, 10), f"{along}ticks": []})
        return
    if high < 4 * low:
        # Without room around it, a flat line would read as a wild one.
        axes.set(**{f"{along}lim": (low / 2, high * 2)})
    log_axis(axis, measure.text, measure.label)


def _rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), [shortened(name) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def dots(measure: Measure, cells: pd.DataFrame, looks: Looks) -> Figure | None:
    """A row for each graph, with a dot for each back end."""
    cells = _measured(cells[cells.status != "unavailable"], measure)
    if cells.dropna(subset="value").graph.nunique() < 2:
        return None
    graphs = list(cells.sort_values("edges").graph.unique())
    figure, grid = panels(cells, ["graph"], height=1 + 0.42 * len(graphs))
    for axes, panel in grid:
        crosses = defaultdict(list)
        for place, (name, look) in enumerate(looks.items()):
            own = panel[panel.backend == name]
            rows = np.array([graphs.index(graph) for graph in own.graph])
            # A small offset for each back end keeps equal times from hiding one another.
            y = rows + 0.5 * ((place + 0.5) / len(looks) - 0.5)
            if own.value.notna().any():
                axes.hlines(y, own.low, own.high, color=look["color"])
                axes.plot(own.value, y, **{**look, "linestyle": "", "markersize": 7})
            for row in rows[own.status != "ok"]:
                crosses[row].append(look["color"])
        _rows(axes, graphs)
        _cost_axis(axes, "x", panel, measure)
        _drop_outs(axes, "y", crosses)
        axes.tick_params(labelleft=axes in figure.axes[::2])
    _backend_legend(figure, cells, looks)
    return figure


def _labelled_bars(
    axes: Axes, ends: pd.Series, labels: list[str], colours: list[str], start: float
) -> None:
    axes.barh(range(len(ends)), ends.fillna(start) - start, 0.68, left=start, color=colours)
    for row, (end, label) in enumerate(zip(ends, labels, strict=True)):
        axes.annotate(
            label,
            (np.fmax(end, start), row),
            (6, 0),
            textcoords="offset points",
            va="center",
            fontsize=9.5,
            color=MUTED if pd.isna(end) else INK,
        )
    axes.grid(axis="y", visible=False)


def bars(measure: Measure, cells: pd.DataFrame, looks: Looks) -> Figure | None:
    """A panel for each workload, with a bar for each back end, best first."""
    cells = _measured(cells, measure)
    low, high = cells.value.min(), cells.value.max()
    if pd.isna(low):
        return None
    figure, grid = panels(cells, [], height=1 + 0.25 * cells.backend.nunique())
    for axes, panel in grid:
        panel = panel.sort_values("value")
        labels = [
            measure.text(cell.value) if cell.status == "ok" else words.status(cell.status)
            for cell in panel.itertuples()
        ]
        colours = [looks[name]["color"] for name in panel.backend]
        _labelled_bars(axes, panel.value, labels, colours, low / 2)
        axes.hlines(range(len(panel)), panel.low, panel.high, color=INK, linewidth=1)
        axes.set_xlim(low / 2, high * (2 * high / low) ** 0.3)
        _rows(axes, list(panel.backend))
        log_axis(axes.xaxis, measure.text, measure.label)
        axes.locator_params(axis="x", numticks=6)
    return figure


def race(cells: pd.DataFrame, looks: Looks) -> Figure | None:
    pairs = race_pairs(cells)
    if pairs.speedup.isna().all():
        return None
    graphs = cells.sort_values(["edges", "graph"]).graph.unique()
    figure, grid = panels(pairs, ["graph"], height=0.9 + 0.26 * len(graphs))
    colour = looks[pairs.backend.iloc[0]]["color"]
    for axes, panel in grid:
        speedups = panel.groupby("graph").speedup.max().reindex(graphs)
        _labelled_bars(axes, speedups, list(map(words.ratio, speedups)), [colour], 0)
        axes.axvline(1, color="#e69f00", linewidth=1.4)
        axes.set_xlim(0, 1.2 * np.fmax(speedups.max(), 1))
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.set_xlabel(f"geometric mean {words.ratio(geometric_mean(speedups))}", color=INK)
        _rows(axes, list(graphs))
        axes.tick_params(labelleft=axes in figure.axes[::2])
    legend(figure, {"as fast as PyG": Line2D([], [], color="#e69f00")})
    return figure
