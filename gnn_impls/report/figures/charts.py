"""The report's figures. A new one is an entry in `CHARTS`."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from gnn_impls.report import words
from gnn_impls.report.analysis.selection import SETUP, in_sweeps, plain_calls
from gnn_impls.report.figures.bars import bars, race
from gnn_impls.report.figures.canvas import MUTED, Colours, colours_of, png, shortened, styled
from gnn_impls.report.figures.dense_map import dense_map
from gnn_impls.report.figures.lines import Sweep, lines
from gnn_impls.report.figures.measures import MEMORY, TIME


class Chart(NamedTuple):
    name: str
    title: str
    sweeps: str
    draw: Callable[[pd.DataFrame, Colours], Figure | None]
    caption: str


class Picture(NamedTuple):
    file_name: str
    setup: str
    png: bytes


_SIZE = Sweep("nodes", words.brief_count, lambda c: c.nodes)
_DENSITY = Sweep("density", words.percent, lambda c: c.density)
_THREADS = Sweep("threads", words.count, lambda c: c.threads, ("threads",))
_FEATURES = ("in_channels", "out_channels", "heads")
_HEADS = Sweep("heads", words.count, lambda c: c.heads, _FEATURES)
_WIDTH = Sweep("output features", words.count, lambda c: c.heads * c.out_channels, _FEATURES[:2])

_BEST = "Each line is the best method of its kind."
_BYTES = "Memory is a call's peak plus the prepared graph. Less than 4 KiB is drawn as 4 KiB."
_MOST_GRAPHS_AS_BARS = 3


def _time_chart(tag: str, subject: str, sweep: Sweep) -> Chart:
    return Chart(f"time_vs_{tag}", f"Time {subject}", tag, partial(lines, sweep, TIME), _BEST)


def _memory_chart(tag: str, subject: str, sweep: Sweep) -> Chart:
    draw = partial(lines, sweep, MEMORY)
    return Chart(f"memory_vs_{tag}", f"Memory {subject}", tag, draw, f"{_BEST} {_BYTES}")


CHARTS = [
    Chart(
        "dense_vs_sparse",
        "Dense or sparse?",
        "size density map crossover",
        dense_map,
        "The tuned dense matrix against the fastest of COO, the edge list and CSR. "
        "Density is the share of all pairs of nodes that are edges. "
        "A blank square was not timed.",
    ),
    Chart("time_by_backend", "Time by method", "single", partial(bars, TIME), "Median times."),
    Chart("memory_by_backend", "Memory by method", "single", partial(bars, MEMORY), _BYTES),
    _time_chart("size", "against graph size", _SIZE),
    _memory_chart("size", "against graph size", _SIZE),
    _time_chart("density", "against density", _DENSITY),
    _memory_chart("density", "against density", _DENSITY),
    Chart(
        "race",
        "The lead of the fused kernels",
        "race",
        race,
        "The rival's time over ours for a whole layer, as a geometric mean over its graphs.",
    ),
    _time_chart("small", "on small graphs", _SIZE),
    _time_chart("width", "against width", _WIDTH),
    _time_chart("wide", "against width, on a million edges", _WIDTH),
    _time_chart("heads", "against heads", _HEADS),
    _time_chart("threads", "against threads", _THREADS),
]


def figures(table: pd.DataFrame, machines: list[dict[str, Any]]) -> dict[Chart, list[Picture]]:
    """The charts that the data supports, each with a picture per machine and device.

    A file is named CHART-DEVICE.png. Where machines share a kind of device, the one with the
    most cells has that name, and the others add -2, -3 and so on.
    """
    layers = plain_calls(table).reset_index(drop=True)
    colours = colours_of(table)
    setups = sorted((cells for _, cells in layers.groupby(SETUP)), key=len, reverse=True)
    pictures: dict[Chart, list[Picture]] = {chart: [] for chart in CHARTS}
    seen: Counter[str] = Counter()
    for cells in setups:
        first = cells.iloc[0]
        seen[first.device] += 1
        suffix = first.device + (f"-{seen[first.device]}" if seen[first.device] > 1 else "")
        cells = _tag_single_graphs(cells)
        for chart in CHARTS:
            selected = in_sweeps(cells, *chart.sweeps.split())
            with styled():
                if len(selected) and (figure := chart.draw(selected, colours)):
                    _headline(figure, chart.title, _conditions(selected, machines))
                    name = f"{chart.name}-{suffix}.png"
                    pictures[chart].append(Picture(name, words.setup(first), png(figure)))
    return {chart: drawn for chart, drawn in pictures.items() if drawn}


def _tag_single_graphs(cells: pd.DataFrame) -> pd.DataFrame:
    """Adds the tag `single` to a run's only graph, or to the few that the user named."""
    single = cells if cells.graph.nunique() == 1 else in_sweeps(cells, "custom")
    if single.graph.nunique() > _MOST_GRAPHS_AS_BARS:
        return cells
    tagged = cells.sweeps.mask(cells.index.isin(single.index), cells.sweeps + " single")
    return cells.assign(sweeps=tagged)


def _conditions(cells: pd.DataFrame, machines: list[dict[str, Any]]) -> str:
    """What all these cells have in common, and the hardware."""
    first = cells.iloc[0]
    part = "gpu" if first.device == "cuda" else "cpu"
    names = [run[part] for run in machines if run["machine"] == first.machine and run[part]]
    degree = cells.edges / cells.nodes
    facts = []
    if cells.graph.nunique() == 1:
        facts.append(shortened(first.graph))
    elif cells.nodes.nunique() == 1:
        facts.append(f"{words.count(first.nodes)} nodes")
    elif degree.max() < 1.05 * degree.min():
        facts.append(f"mean degree {words.number(degree.median(), 2)}")
    if cells["dtype"].nunique() == 1:
        facts.append(first["dtype"])
    if first.device == "cpu" and cells.threads.nunique() == 1:
        facts.append(words.counted(first.threads, "thread"))
    return " · ".join([*facts, shortened(names[0] if names else words.setup(first), 44)])


def _headline(figure: Figure, title: str, conditions: str) -> None:
    inch = 1 / figure.get_figheight()
    figure.get_layout_engine().set(rect=(0, 0, 1, 1 - 0.7 * inch))  # type: ignore[union-attr, call-arg]
    figure.text(0.012, 1 - 0.33 * inch, title, size=15, weight="bold")
    figure.text(0.012, 1 - 0.58 * inch, conditions, color=MUTED)
