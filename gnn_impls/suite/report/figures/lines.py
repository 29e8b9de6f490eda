"""A cost along one axis of a sweep, with a line for each method, named at its end."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import Transform

from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis.curves import Axis
from gnn_impls.suite.report.analysis.selection import SETUP, contenders
from gnn_impls.suite.report.figures import canvas
from gnn_impls.suite.report.figures.canvas import INK, Looks, Measure, legend, log_axis, shortened
from gnn_impls.suite.report.methods import label

_MOST_TICKS = 5  # at the measured places
_TEXT_HEIGHT = 0.062  # of a label, as a share of the panel


class _End(NamedTuple):
    y: float
    x: float
    label: str
    colour: str
    drops_out: bool


def lines(axis: Axis, measure: Measure, cells: pd.DataFrame, looks: Looks) -> Figure | None:
    """From the cells `along` the axis."""
    cells = measure.of(contenders(cells[cells.status != "unavailable"]))
    if cells.dropna(subset="value").x.nunique() < 2:
        return None
    figure, grid = canvas.panels(cells, 3.6, threads_vary=axis.column == "threads")
    for axes, panel in grid:
        ends = [_method(axes, own, looks) for _, own in panel.groupby("backend")]
        axes.update_datalim([(x, 1) for x in panel.x], updatey=False)
        axes.margins(x=0.03)
        log_axis(axes.xaxis, axis.text, axis.prose.removeprefix("the "))
        if panel.x.nunique() <= _MOST_TICKS:
            axes.xaxis.set_major_locator(FixedLocator(sorted(set(panel.x))))
        _cost_axis(axes, panel.value, measure)
        room = _name_drop_outs(axes, [end for end in ends if end.drops_out])
        _name_ends(axes, [end for end in ends if not end.drops_out], room)
    if len(setups := cells.drop_duplicates(SETUP).sort_values(SETUP)) > 1:
        styles = [Line2D([], [], color=INK, linestyle=looks.dashes(c)) for c in setups.itertuples()]
        legend(figure, dict(zip(looks.setups_of(setups, ""), styles, strict=True)))
    return figure


def _method(axes: Axes, cells: pd.DataFrame, looks: Looks) -> _End:
    """Draws a line for each machine and device, and gives the end of the one that goes furthest."""
    backend = cells.backend.iloc[0]
    name, colour = shortened(label(backend), 22), looks.colours[backend]
    faint: dict[str, Any] = {"linewidth": 1, "zorder": 1.5} if cells.group.iloc[0] == "peer" else {}
    ends = []
    for _, own in cells.sort_values("x").groupby(SETUP):
        axes.plot(own.x, own.value, ls=looks.dashes(own.iloc[0]), **looks.of(backend), **faint)
        # Too few samples give an interval without end, which must not stretch the axis.
        low, high = own.low.clip(lower=own.value / 10), own.high.clip(upper=own.value * 10)
        axes.vlines(own.x, low, high, color=colour, linewidth=1, alpha=0.6)
        canvas.mark_few(axes, own.x, own.value, own.few)
        if len(drawn := own.dropna(subset="value")):
            last = drawn.iloc[-1]
            why = [f", then {_why_absent(status)}" for status in own.status[own.x > last.x]]
            ends.append(_End(last.value, last.x, name + "".join(why[:1]), colour, bool(why)))
    first = cells.iloc[0]
    absent = _End(np.nan, first.x, f"{name}: {_why_absent(first.status)}", colour, True)
    return max(ends, key=lambda end: end.x, default=absent)


def _why_absent(status: str) -> str:
    return "unknown" if status == "ok" else words.status(status)


def _cost_axis(axes: Axes, values: pd.Series, measure: Measure) -> None:
    low, high = values.min(), values.max()
    if pd.isna(low):
        axes.set(ylim=(1, 10), yticks=[])
        return
    # Without room around it, a flat line would read as a wild one.
    room = max(1.4, (high / low) ** 0.05) if high > 4 * low else 2
    axes.set_ylim(low / room, high * room)
    log_axis(axes.yaxis, measure.text, measure.label)


def _name_drop_outs(axes: Axes, ends: list[_End]) -> float:
    """Labels in rows above all lines. Gives the share of the panel that is left below them."""
    room = max(1 - _TEXT_HEIGHT * len(ends), 0.5)
    low, high = axes.get_ylim()
    axes.set_ylim(low, low * (high / low) ** (1 / room))
    # From left to right each is lower, so no dotted line runs through another's label.
    for row, end in enumerate(sorted(ends, key=lambda end: (end.x, -end.y))):
        place = end.x, 1 - _TEXT_HEIGHT * (row + 0.5)
        _label(axes, end, place, axes.get_xaxis_transform())
    return room


def _name_ends(axes: Axes, ends: list[_End], room: float) -> None:
    """Labels in the margin, where no line can cross them."""
    ends = sorted(ends)
    wanted = np.interp(np.log([end.y for end in ends]), np.log(axes.get_ylim()), (0, 1))
    stacked = _TEXT_HEIGHT * (np.arange(len(ends)) + 0.5)
    # Labels keep apart as long as their offsets from a tight stack never fall.
    offsets = wanted - stacked
    raised, lowered = np.maximum.accumulate(offsets), np.minimum.accumulate(offsets[::-1])[::-1]
    offsets = np.clip((raised + lowered) / 2, 0, room - _TEXT_HEIGHT * len(ends))
    for end, height in zip(ends, stacked + offsets, strict=True):
        _label(axes, end, (1.03, height), axes.transAxes)


def _label(axes: Axes, end: _End, place: tuple[float, float], transform: Transform) -> None:
    style: dict[str, Any] = {"color": end.colour, "size": 9.5, "va": "center"}
    cover = {"color": "white", "pad": 0}  # hides the grid
    axes.text(*place, f" {end.label}", transform=transform, bbox=cover, **style)
    if not np.isnan(end.y):
        dots = {"arrowstyle": "-", "linestyle": ":", "color": end.colour, "shrinkA": 0}
        axes.annotate("", (end.x, end.y), place, textcoords=transform, arrowprops=dots)
