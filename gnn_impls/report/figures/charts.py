"""The report's figures. A new one is an entry in `CHARTS`."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from gnn_impls.report import words
from gnn_impls.report.analysis.ranking import SETUP, in_sweeps
from gnn_impls.report.figures.canvas import MUTED, Looks, looks_of, png, shortened, styled
from gnn_impls.report.figures.maps import dense_map, winner_map
from gnn_impls.report.figures.plots import MEMORY, TIME, Sweep, bars, dots, lines, race


class Chart(NamedTuple):
    name: str
    title: str
    sweeps: str
    draw: Callable[[pd.DataFrame, Looks], Figure | None]
    caption: str


class Picture(NamedTuple):
    file_name: str
    setup: str
    png: bytes


_SIZE = Sweep("nodes", words.brief_count, lambda c: c.nodes)
_DENSITY = Sweep("density", words.percent, lambda c: c.density)
_EDGES = Sweep("edges", words.brief_count, lambda c: c.edges)
_THREADS = Sweep("threads", words.count, lambda c: c.threads, ("threads",))
_FEATURES = ("in_channels", "out_channels", "heads")
_HEADS = Sweep("heads", words.count, lambda c: c.heads, _FEATURES)
_WIDTH = Sweep("output features", words.count, lambda c: c.heads * c.out_channels, _FEATURES)

_TIMES = "Medians with their quartiles. A cross in the grey band marks where a back end drops out."
_BYTES = "The peak of one warm call plus the prepared layout. Less than 4 KiB is drawn as 4 KiB."
_MAPS = "size density map"
_MOST_GRAPHS_AS_BARS = 3

CHARTS = [
    Chart("time_vs_size", "Time against graph size", "size", partial(lines, _SIZE, TIME), _TIMES),
    Chart(
        "memory_vs_size", "Memory against graph size", "size", partial(lines, _SIZE, MEMORY), _BYTES
    ),
    Chart(
        "time_vs_density", "Time against density", "density", partial(lines, _DENSITY, TIME), _TIMES
    ),
    Chart(
        "memory_vs_density",
        "Memory against density",
        "density",
        partial(lines, _DENSITY, MEMORY),
        _BYTES,
    ),
    Chart(
        "time_by_backend",
        "Time by back end",
        "single",
        partial(bars, TIME),
        "Medians with their quartiles, on a log axis.",
    ),
    Chart("memory_by_backend", "Memory by back end", "single", partial(bars, MEMORY), _BYTES),
    Chart(
        "dense_vs_sparse",
        "Where dense overtakes sparse",
        _MAPS,
        dense_map,
        "Tuned dense against the fastest of coo, torch_sparse and edge_list. The crossover is "
        "interpolated between the measured graphs.",
    ),
    Chart(
        "winner_map",
        "The fastest back end",
        _MAPS,
        winner_map,
        "The winner among the back ends timed on each graph. A hollow square is a tie, in the "
        "colour of the lowest median.",
    ),
    Chart(
        "race",
        "The fused kernels against PyG's fastest path",
        "race",
        race,
        "PyG's time over ours for a whole layer, with the same weights and threads.",
    ),
    Chart("time_by_graph", "Time on real graphs", "real custom", partial(dots, TIME), _TIMES),
    Chart("memory_by_graph", "Memory on real graphs", "real custom", partial(dots, MEMORY), _BYTES),
    Chart("time_by_family", "Time by graph family", "family", partial(dots, TIME), _TIMES),
    Chart("time_vs_width", "Time against width", "width", partial(lines, _WIDTH, TIME), _TIMES),
    Chart("time_vs_heads", "Time against heads", "heads", partial(lines, _HEADS, TIME), _TIMES),
    Chart(
        "time_vs_threads", "Time against threads", "threads", partial(lines, _THREADS, TIME), _TIMES
    ),
    Chart(
        "time_scaling",
        "Time on millions of edges",
        "scaling",
        partial(lines, _EDGES, TIME.per_item("time per node or edge")),
        "A flat line is time in proportion to nodes plus edges.",
    ),
    Chart(
        "memory_scaling",
        "Memory on millions of edges",
        "scaling",
        partial(lines, _EDGES, MEMORY.per_item("memory per node or edge")),
        "A flat line is memory (peak plus layout) in proportion to nodes plus edges.",
    ),
]


def figures(table: pd.DataFrame, machines: list[dict[str, Any]]) -> dict[Chart, list[Picture]]:
    """The charts that the data supports, each with a picture per machine and device.

    A file is named CHART-DEVICE.png. Where machines share a kind of device, the one with the
    most cells has that name, and the others add -2, -3 and so on.
    """
    layers = table[table.task == "layer"].reset_index(drop=True)
    looks = looks_of(table)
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
                if len(selected) and (figure := chart.draw(selected, looks)):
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
