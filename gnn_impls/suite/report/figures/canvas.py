"""What all figures share: a look for each method, a grid of panels, log axes and the files."""

import io
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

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

from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis.selection import SETUP, SHAPE, ordered
from gnn_impls.suite.report.methods import METHODS
from gnn_impls.suite.store.schema import WORKLOAD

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


def shortened(name: str, limit: int = 30) -> str:
    name = " ".join(name.split())
    return name if len(name) <= limit else f"{name[: limit - 11]}…{name[-10:]}"


def panels(
    cells: pd.DataFrame, varying: Sequence[str], height: float = 3.3
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """A titled panel for each group of cells whose workloads differ only in `varying`.

    Machines and devices share a panel, each with its own threads and precision.
    """
    own = [key for key in ("threads", "dtype") if cells.groupby(SETUP)[key].nunique().max() == 1]
    fixed = [column for column in WORKLOAD if column not in (*varying, *SETUP, *own)]
    order = sorted(fixed, key=lambda column: (column != "model", column == "mode"))
    groups = [group for _, group in ordered(cells, *order).groupby(order, sort=False)]
    columns = min(len(groups), 2)
    rows = math.ceil(len(groups) / columns)
    figure = Figure(figsize=(4 + 3.2 * columns, 1.3 + height * rows))
    result = []
    for place, group in enumerate(groups, 1):
        axes = figure.add_subplot(rows, columns, place)
        first = group.iloc[0]
        name = words.layer(first) if set(SHAPE) <= set(fixed) else words.model(first.model)
        if "heads" in fixed and "out_channels" in varying and cells.heads.nunique() > 1:
            name += f", {words.counted(first.heads, 'head')}" * bool(MODELS[first.model].heads)
        extras = [
            f"threads: {words.count(first[key])}" if key == "threads" else shortened(first[key], 24)
            for key in ("graph", "dtype", "threads")
            if key in fixed and cells[key].nunique() > 1
        ]
        title = f"{shortened(name, 44)}, {first['mode']}" if "model" in fixed else first["mode"]
        axes.set_title("\n".join(filter(None, [title, ", ".join(extras)])))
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
