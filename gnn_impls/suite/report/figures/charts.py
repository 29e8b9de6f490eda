"""The report's figures. A new one is an entry in `CHARTS`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis import curves
from gnn_impls.suite.report.analysis.selection import SETUP, headline, in_sweeps, plain_calls
from gnn_impls.suite.report.figures import canvas
from gnn_impls.suite.report.figures.bars import by_method, fused_lead
from gnn_impls.suite.report.figures.canvas import MEMORY, MUTED, TIME, Looks, shortened
from gnn_impls.suite.report.figures.dense_map import dense_map
from gnn_impls.suite.report.figures.lines import lines


class Chart(NamedTuple):
    name: str
    title: str
    select: Callable[[pd.DataFrame], pd.DataFrame]
    draw: Callable[[pd.DataFrame, Looks], Figure | None]
    caption: str


_CAPTIONS = {
    TIME: "Times are the column steady_seconds, and a thin bar is a 95% interval.",
    MEMORY: "Memory is a call's peak plus the prepared graph. Less than 4 KiB is drawn as 4 KiB.",
}


def _named_graphs(cells: pd.DataFrame) -> pd.DataFrame:
    """The graphs that a user named, or all if no sweep has an axis."""
    on_axes = in_sweeps(cells, *(tag for axis in curves.AXES for tag in axis.sweeps))
    return cells if on_axes.empty else cells[cells.sweeps == "custom"]


def _curves(axis: curves.Axis, cells: pd.DataFrame) -> pd.DataFrame:
    return curves.without_the_map(curves.along(axis, cells))


# Each of these is drawn once for time and once for memory.
_COSTS: list[tuple[str, str, Callable[..., pd.DataFrame], Callable[..., Figure | None]]] = [
    (f"vs_{axis.name}", f"against {axis.prose}", partial(_curves, axis), partial(lines, axis))
    for axis in curves.AXES
]
_COSTS.append(("by_backend", "by method", _named_graphs, by_method))

CHARTS = [
    *(
        Chart(f"{of.name}_{name}", f"{of.name.title()} {title}", select, partial(draw, of), caption)
        for name, title, select, draw in _COSTS
        for of, caption in _CAPTIONS.items()
    ),
    Chart(
        "dense_vs_sparse",
        "Dense or sparse?",
        lambda cells: pd.concat([cells[:0], *(headline(own) for _, own in cells.groupby(SETUP))]),
        dense_map,
        "The tuned dense matrix against each sparse method, on random graphs. Density is the share "
        "of possible edges that exist. The diamonds are real graphs, in the colour of the winner, "
        "or white if the two were not both timed on them.",
    ),
    Chart(
        "fused_lead",
        "The lead of the fused kernels",
        lambda cells: in_sweeps(cells, "race"),
        fused_lead,
        "Each method's time over that of the fused kernels for a whole layer, as a geometric mean "
        "over its graphs, with the 95% interval. A method that missed one of them is left out.",
    ),
]


def figures(
    table: pd.DataFrame, machines: list[dict[str, Any]], formats: Iterable[str] = ()
) -> dict[Chart, dict[str, bytes]]:
    """The charts that the data supports, each as a PNG and in these other formats."""
    cells = plain_calls(table).reset_index(drop=True)
    looks, files = Looks(cells), {}
    for chart in CHARTS:
        selected = chart.select(cells)
        with canvas.styled():
            if len(selected) and (figure := chart.draw(selected, looks)):
                setups = [own for _, own in selected.groupby(SETUP)]
                conditions = [
                    f"{looks.letter(own.iloc[0])} {shortened(own.machine.iloc[0])} · "
                    * (len(setups) > 1)
                    + _conditions(own, machines)
                    for own in setups
                ]
                _headline(figure, chart.title, conditions)
                files[chart] = {kind: canvas.encoded(figure, kind) for kind in ("png", *formats)}
    return files


def _conditions(cells: pd.DataFrame, machines: list[dict[str, Any]]) -> str:
    """What all these cells have in common, and the hardware."""
    first = cells.iloc[0]
    part = "gpu" if first.device == "cuda" else "cpu"
    names = [run[part] for run in machines if run["machine"] == first.machine and run[part]]
    places = cells.place if "place" in cells else cells.graph
    facts = [shortened(places.iloc[0])] * (places.nunique() == 1)
    if cells["dtype"].nunique() == 1:
        facts.append(first["dtype"])
    if first.device == "cpu" and cells.threads.nunique() == 1:
        facts.append(words.counted(first.threads, "thread"))
    return " · ".join([*facts, shortened(names[0] if names else words.setup(first), 48)])


def _headline(figure: Figure, title: str, conditions: list[str]) -> None:
    if any(text.get_text().endswith(words.FEW) for axes in figure.axes for text in axes.texts):
        conditions = [*conditions, words.FEW_NOTE]
    inch = 1 / figure.get_figheight()
    top = 1 - (0.52 + 0.18 * len(conditions)) * inch
    figure.get_layout_engine().set(rect=(0, 0, 1, top))  # type: ignore[union-attr, call-arg]
    figure.text(0.012, 1 - 0.33 * inch, title, size=15, weight="bold")
    figure.text(0.012, 1 - 0.46 * inch, "\n".join(conditions), color=MUTED, va="top")
