"""A cost along one axis of a sweep, with a line for each kind of method, named at its end."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import Transform

from gnn_impls.report import words
from gnn_impls.report.analysis.selection import contenders, only
from gnn_impls.report.figures.canvas import Colours, log_axis, panels, shortened
from gnn_impls.report.figures.measures import Measure
from gnn_impls.report.methods import GROUPS

_MOST_LINES = 5  # beside plug-ins. PyG's would be the sixth, and lies on our sparse ones.
_TEXT_HEIGHT = 0.07  # of a label, as a share of the panel


class Sweep(NamedTuple):
    label: str
    text: Callable[[float], str]
    position: Callable[[pd.DataFrame], pd.Series]
    varying: tuple[str, ...] = ("graph",)


class _End(NamedTuple):
    y: float
    x: float
    label: str
    colour: str
    drops_out: bool


def lines(sweep: Sweep, measure: Measure, cells: pd.DataFrame, colours: Colours) -> Figure | None:
    cells = measure.of(contenders(cells)).assign(x=sweep.position)
    cells = cells[(cells.status != "unavailable") & (cells.x > 0)]
    groups = [group for group in GROUPS if group != "plugin" and group in set(cells.group)]
    cells = only(cells, *groups[:_MOST_LINES], "plugin")
    if cells.dropna(subset="value").x.nunique() < 2:
        return None
    labels = cells.group.map(lambda group: GROUPS[group].label)
    cells = cells.assign(line=labels.mask(cells.group == "plugin", cells.backend))
    figure, grid = panels(cells, sweep.varying)
    for axes, panel in grid:
        ends = [_line(axes, own, colours) for _, own in panel.groupby("line")]
        axes.update_datalim([(x, 1) for x in panel.x], updatey=False)
        axes.margins(x=0.03)
        log_axis(axes.xaxis, sweep.text, sweep.label)
        if sweep.text is words.count:
            axes.xaxis.set_major_locator(FixedLocator(sorted(set(panel.x))))
        _cost_axis(axes, panel.value, measure)
        room = _name_drop_outs(axes, [end for end in ends if end.drops_out])
        _name_ends(axes, [end for end in ends if not end.drops_out], room)
    return figure


def _line(axes: Axes, cells: pd.DataFrame, colours: Colours) -> _End:
    """Draws the best of these cells at each position."""
    best = cells.sort_values(["x", "value"]).drop_duplicates("x")
    label, colour = shortened(best.line.iloc[0], 18), colours[best.backend.iloc[0]]
    drawn = best.dropna(subset="value")
    if drawn.empty:
        first = best.iloc[0]
        return _End(np.nan, first.x, f"{label}: {words.status(first.status)}", colour, True)
    axes.plot(best.x, best.value, color=colour, marker="o")
    last = drawn.iloc[-1]
    if len(beyond := best[best.x > last.x]):
        label += f", then {words.status(beyond.status.iloc[0])}"
    return _End(last.value, last.x, label, colour, len(beyond) > 0)


def _cost_axis(axes: Axes, values: pd.Series, measure: Measure) -> None:
    low, high = values.min(), values.max()
    if pd.isna(low):
        axes.set(ylim=(1, 10), yticks=[])
        return
    if high < 4 * low:
        # Without room around it, a flat line would read as a wild one.
        axes.set_ylim(low / 2, high * 2)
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
