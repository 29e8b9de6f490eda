"""The report's figures. A new one is an entry in `CHARTS`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis.selection import SERIES, SETUP, in_sweeps, plain_calls
from gnn_impls.suite.report.figures.bars import bars, race
from gnn_impls.suite.report.figures.canvas import MUTED, Looks, encoded, shortened, styled
from gnn_impls.suite.report.figures.dense_map import dense_map
from gnn_impls.suite.report.figures.lines import Sweep, lines
from gnn_impls.suite.report.figures.measures import MEMORY, TIME


class Chart(NamedTuple):
    name: str
    title: str
    sweeps: str
    draw: Callable[[pd.DataFrame, Looks], Figure | None]
    caption: str


_SIZE = Sweep("nodes", words.brief_count, lambda c: c.nodes)
_DENSITY = Sweep("density", words.percent, lambda c: c.density)
_THREADS = Sweep("threads", words.count, lambda c: c.threads, ("threads",))
_FEATURES = ("in_channels", "out_channels", "heads")
_HEADS = Sweep("heads", words.count, lambda c: c.heads, _FEATURES)
_WIDTH = Sweep("output features", words.count, lambda c: c.heads * c.out_channels, _FEATURES[:2])

_INTERVAL = "A thin bar is the 95% interval of a method's ratio to the fastest."
_BYTES = "Memory is a call's peak plus the prepared graph. Less than 4 KiB is drawn as 4 KiB."
_MOST_GRAPHS_AS_BARS = 3


def _time_chart(tag: str, subject: str, sweep: Sweep) -> Chart:
    return Chart(f"time_vs_{tag}", f"Time {subject}", tag, partial(lines, sweep, TIME), _INTERVAL)


def _memory_chart(tag: str, subject: str, sweep: Sweep) -> Chart:
    draw = partial(lines, sweep, MEMORY)
    return Chart(f"memory_vs_{tag}", f"Memory {subject}", tag, draw, _BYTES)


CHARTS = [
    Chart("time_by_backend", "Time by method", "single", partial(bars, TIME), _INTERVAL),
    Chart("memory_by_backend", "Memory by method", "single", partial(bars, MEMORY), _BYTES),
    _time_chart("size", "against graph size", _SIZE),
    _memory_chart("size", "against graph size", _SIZE),
    Chart(
        "dense_vs_sparse",
        "Dense or sparse?",
        "density map crossover",
        dense_map,
        "The tuned dense matrix against each sparse method, on random graphs. Density is the share "
        "of possible edges that exist. The margin marks the density of three real graphs.",
    ),
    _time_chart("density", "against density", _DENSITY)._replace(sweeps="densities"),
    _memory_chart("density", "against density", _DENSITY)._replace(sweeps="densities"),
    Chart(
        "race",
        "The lead of the fused kernels",
        "race",
        race,
        "Each method's time over that of the fused kernels for a whole layer, as a geometric mean "
        "over its graphs, with the 95% interval. A method that missed one of them is left out.",
    ),
    _time_chart("small", "on small graphs", _SIZE),
    _time_chart("width", "against width", _WIDTH),
    _time_chart("wide", "against width, on a million edges", _WIDTH),
    _time_chart("heads", "against heads", _HEADS),
    _time_chart("threads", "against threads", _THREADS),
]


def figures(
    table: pd.DataFrame, machines: list[dict[str, Any]], formats: Iterable[str] = ()
) -> dict[Chart, dict[str, bytes]]:
    """The charts that the data supports, each as a PNG and in these other formats."""
    cells = _tagged(plain_calls(table).reset_index(drop=True))
    looks, files = Looks(cells), {}
    for chart in CHARTS:
        selected = in_sweeps(cells, *chart.sweeps.split())
        with styled():
            if len(selected) and (figure := chart.draw(selected, looks)):
                setups = [own for _, own in selected.groupby(SETUP)]
                conditions = [
                    f"{looks.letter(own.iloc[0])} {shortened(own.machine.iloc[0])} · "
                    * (len(setups) > 1)
                    + _conditions(own, machines)
                    for own in setups
                ]
                _headline(figure, chart.title, conditions)
                files[chart] = {format: encoded(figure, format) for format in ("png", *formats)}
    return files


def _tagged(cells: pd.DataFrame) -> pd.DataFrame:
    """Adds the tag `single` to a run's only graph, or to the few that the user named.

    Adds `densities` to every graph of the density sweep's size, so that the lines cross where the
    crossovers say.
    """
    single = cells if cells.graph.nunique() == 1 else in_sweeps(cells, "custom")
    if single.graph.nunique() > _MOST_GRAPHS_AS_BARS:
        single = single[:0]
    swept = in_sweeps(cells, "density")[[*SERIES, "nodes"]].drop_duplicates()
    finer = in_sweeps(cells, "density", "map", "crossover").reset_index().merge(swept)
    tags = cells.sweeps.mask(cells.index.isin(single.index), cells.sweeps + " single")
    return cells.assign(sweeps=tags.mask(cells.index.isin(finer["index"]), tags + " densities"))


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
    return " · ".join([*facts, shortened(names[0] if names else words.setup(first), 48)])


def _headline(figure: Figure, title: str, conditions: list[str]) -> None:
    inch = 1 / figure.get_figheight()
    top = 1 - (0.52 + 0.18 * len(conditions)) * inch
    figure.get_layout_engine().set(rect=(0, 0, 1, top))  # type: ignore[union-attr, call-arg]
    figure.text(0.012, 1 - 0.33 * inch, title, size=15, weight="bold")
    figure.text(0.012, 1 - 0.46 * inch, "\n".join(conditions), color=MUTED, va="top")
