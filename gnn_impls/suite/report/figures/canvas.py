"""What all figures share: a look for each method, a grid of panels, log axes and the files."""

import io
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from matplotlib.typing import LineStyleType
from PIL import Image

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis.ranking import memory
from gnn_impls.suite.report.analysis.selection import SETUP, ordered
from gnn_impls.suite.report.methods import METHODS
from gnn_impls.suite.store.schema import ENOUGH_ROUNDS

INK = "#22272e"
MUTED = "#686868"

_DASHES: list[LineStyleType] = ["-", "--", ":", "-."]
_PLUGIN_COLOURS = ["#e7298a", "#8c564b", "#9acd32", "#17becf", "#800020", "#808000"]

_STYLE = {
    "text.parse_math": False,
    "text.color": INK,
    "font.size": 10.5,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    # A fixed height spares matplotlib a search for one on every draw.
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b8bec5",
    "axes.labelcolor": MUTED,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "xtick.color": "#b8bec5",
    "ytick.color": "#b8bec5",
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "legend.frameon": False,
    "figure.dpi": 130,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.1,
}


class Measure(NamedTuple):
    """What a cost axis shows."""

    name: str
    label: str
    text: Callable[[float], str]

    def of(self, cells: pd.DataFrame) -> pd.DataFrame:
        """The cells with `value`, `low` and `high`, and `few` where those rest on few rounds."""
        if self.name == "time":
            cells = cells.rename(columns={"steady_low": "low", "steady_high": "high"})
            return cells.assign(value=cells.steady_seconds, few=cells.samples < ENOUGH_ROUNDS)
        # A log axis has no zero.
        value = memory(cells).clip(lower=4096).where(cells.status == "ok")
        return cells.assign(value=value, low=math.nan, high=math.nan, few=False)


TIME = Measure("time", "time per call", words.duration)
MEMORY = Measure("memory", "memory", words.size)


@contextmanager
def styled() -> Iterator[None]:
    """Our style, whatever the user's own settings are. Draw and encode inside it."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # A user's name may hold letters that the font lacks; the tables show it whole.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class Looks:
    """What tells a table's methods apart, and its machines and devices, in every figure."""

    def __init__(self, table: pd.DataFrame) -> None:
        names = ordered(table, "group", "backend").backend.unique()
        spare = itertools.cycle(_PLUGIN_COLOURS)
        self.colours = {n: METHODS[n].colour if n in METHODS else next(spare) for n in names}
        self._setups = sorted(set(zip(table.machine, table.device, strict=True)))

    def of(self, backend: str) -> dict[str, Any]:
        marker = METHODS[backend].marker if backend in METHODS else "h"
        return {"color": self.colours[backend], "marker": marker}

    def dashes(self, cell: Any) -> LineStyleType:
        return _DASHES[self._number(cell) % len(_DASHES)]

    def letter(self, cell: Any) -> str:
        """A machine's name is too long for a tick. The figure's heading explains this one."""
        return f"[{chr(ord('A') + self._number(cell))}]"

    def setups_of(self, cells: pd.DataFrame, gap: str = " ") -> pd.Series:
        """What to add to each cell's name. That is nothing, unless they ran in several places."""
        several = len(cells.drop_duplicates(SETUP)) > 1
        letters = [(gap + self.letter(cell)) * several for cell in cells.itertuples()]
        return pd.Series(letters, cells.index)

    def _number(self, cell: Any) -> int:
        return self._setups.index((cell.machine, cell.device))


def mark_few(axes: Axes, x: pd.Series, y: pd.Series, few: pd.Series) -> None:
    for place in zip(x[few], y[few], strict=True):
        axes.annotate(words.FEW, place, (2, 3), textcoords="offset points", size=8, color=MUTED)


def shortened(name: str, limit: int = 30) -> str:
    name = " ".join(name.split())
    return name if len(name) <= limit else f"{name[: limit - 11]}…{name[-10:]}"


def panels(
    cells: pd.DataFrame, height: float = 3.3, threads_vary: bool = False
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """A titled panel for each `layer`, `place` and mode, in the order of the cells.

    Machines and devices share a panel, each with its own threads and precision.
    """
    conditions = ["dtype"] if threads_vary else ["dtype", "threads"]
    conditions = [key for key in conditions if cells.groupby(SETUP)[key].nunique().max() > 1]
    groups = [own for _, own in cells.groupby(["layer", "place", "mode", *conditions], sort=False)]
    columns = min(len(groups), 2)
    rows = math.ceil(len(groups) / columns)
    figure = Figure(figsize=(4 + 3.2 * columns, 1.3 + height * rows))
    result = []
    for number, group in enumerate(groups, 1):
        axes, first = figure.add_subplot(rows, columns, number), group.iloc[0]
        texts = {"dtype": first["dtype"], "threads": words.counted(first.threads, "thread")}
        extras = [shortened(first.place)] * (cells.place.nunique() > 1)
        lines = [shortened(first.layer, 44), first["mode"]], extras + [texts[c] for c in conditions]
        axes.set_title("\n".join(", ".join(filter(None, line)) for line in lines if line))
        result.append((axes, group))
    return figure, result


def log_axis(axis: Axis, text: Callable[[float], str], label: str = "") -> None:
    """Call it after plotting: the ticks depend on the range."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    low, high = sorted(axis.get_view_interval())
    if text is words.size:
        locator = LogLocator(base=32 if high > 30_000 * low else 4 if high > 30 * low else 2)
    elif high > 150 * low:
        locator = LogLocator(numticks=9)
    else:
        locator = LogLocator(subs=(1, 3) if high > 30 * low else (1, 2, 5))
    axis.set_major_locator(locator)
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: text(value)))
    axis.set_label_text(label)


def mark(marker: str, **properties: Any) -> Line2D:
    """A lone marker for a legend."""
    return Line2D([], [], marker=marker, linestyle="", **{"color": INK, **properties})


def legend(figure: Figure, entries: Mapping[str, Artist]) -> None:
    # About eleven letters fit in an inch, and a handle takes the room of eight.
    letters = sum(len(shortened(name)) + 8 for name in entries)
    rows = max(1, math.ceil(letters / (11 * figure.get_figwidth())))
    box = figure.legend(
        list(entries.values()),
        # Set afterwards, since matplotlib hides a label with a leading underscore.
        [" "] * len(entries),
        loc="outside lower center",
        ncols=math.ceil(len(entries) / rows),
        columnspacing=1.4,
    )
    for text, name in zip(box.get_texts(), entries, strict=True):
        text.set_text(shortened(name))


def encoded(figure: Figure, format: str) -> bytes:
    drawn, packed = io.BytesIO(), io.BytesIO()
    figure.savefig(drawn, format="tiff" if format == "png" else format)
    if format != "png":
        return drawn.getvalue()
    # A palette takes a third of the space. Without the k-means pass, greys take on a tint.
    image = Image.open(drawn).convert("RGB")
    image.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1000).save(packed, "png")
    return packed.getvalue()
