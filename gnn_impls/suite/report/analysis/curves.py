"""Curves, whose workloads differ along one axis, and where one method overtakes another on them."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.report import words
from gnn_impls.suite.report.analysis import selection
from gnn_impls.suite.report.analysis.ranking import CLEAR, against, judged
from gnn_impls.suite.report.analysis.selection import SETUP, SHAPE, method, ordered, preferring

# What the cells of one curve have in common. `along` adds the last three.
CURVE = [*SETUP, "dtype", "mode", "layer", "place", "cores"]

_SAME_VALUE = 1.05  # a whole number of edges misses a degree or a density by less than this
_FIRM_LEAD = 1.1  # a smaller lead may be gone in a new process, so it cannot end a range


class Axis(NamedTuple):
    name: str  # in the names of its figures
    column: str
    prose: str
    sweeps: tuple[str, ...]  # the tags of the cells that may lie on it
    holds: tuple[str, ...]  # one of these columns stays the same along a curve

    @property
    def of_graphs(self) -> bool:
        return self.column in ("nodes", "density", "degree")

    def text(self, x: float) -> str:
        if self.column == "density":
            return words.percent(x)
        return words.count(x) if x >= 10 else words.number(x, 2)


_MAP = ("map", "crossover")
DENSITY = Axis("density", "density", "the density", ("density", "named", *_MAP), ("nodes",))
AXES = [
    Axis("size", "nodes", "the number of nodes", ("size", "small", "named"), ("degree", "density")),
    DENSITY,
    Axis("degree", "degree", "the mean degree", ("degree",), ("nodes",)),
    Axis("width", "width", "the width", ("width", "wide"), ("heads",)),
    Axis("heads", "heads", "the number of heads", ("heads",), ("width", "out_channels")),
    Axis("threads", "threads", "the number of threads", ("threads",), ("width",)),
]
_HELD: dict[str, Callable[[float], str]] = {
    "nodes": lambda nodes: words.counted(nodes, "node"),
    "degree": lambda degree: f"graphs of mean degree {words.number(degree, 2)}",
    "density": lambda density: f"graphs of density {words.percent(density)}",
    "heads": lambda heads: words.counted(heads, "head"),
    "width": lambda width: f"width {words.count(width)}",
    "out_channels": lambda width: f"heads of {words.count(width)}",
}


def with_positions(axis: Axis, cells: pd.DataFrame) -> pd.DataFrame:
    """The cells with their place on the axis, as `x`."""
    cells = cells.assign(degree=cells.edges / cells.nodes, width=cells.heads * cells.out_channels)
    return cells.assign(x=cells[axis.column])


def along(axis: Axis, table: pd.DataFrame) -> pd.DataFrame:
    """The cells that lie on a curve along the axis, with `x` and the columns of `CURVE`."""
    # Graphs that a user named one by one may happen to form a curve.
    cells = selection.plain_calls(table.assign(sweeps=table.sweeps.replace("custom", "named")))
    cells = with_positions(axis, selection.in_sweeps(cells, *axis.sweeps))
    if (cells := cells[cells.x > 0].copy()).x.nunique() < 2:
        return cells[:0].assign(layer="", place="", cores=0)
    column = min(axis.holds, key=lambda name: _merged(cells[name]).nunique())
    cells["held"], cells["cores"] = _merged(cells[column]), cells.threads * (axis.name != "threads")
    held = cells.held.map(_HELD[column])
    if axis.of_graphs:
        family = ", " + cells.family if cells.family.nunique() > 1 else ""
        cells = cells.assign(layer=[*map(words.layer, cells.itertuples())], place=held + family)
    else:
        has_heads = cells.model.isin([name for name, model in MODELS.items() if model.heads])
        layer = cells.model.map(words.model) + (" with " + held).where(has_heads, "")
        cells = cells.assign(layer=layer, place=cells.graph)
    cells = cells[cells.groupby(CURVE).x.transform("nunique") > 1]
    return ordered(cells, "model", "held", *(SHAPE if axis.of_graphs else ["nodes"]), "mode", "x")


def _merged(values: pd.Series) -> pd.Series:
    """Each value, or the largest of its close neighbours."""
    distinct = values.drop_duplicates().sort_values()
    runs = (distinct > _SAME_VALUE * distinct.shift()).cumsum()
    return values.map(distinct.groupby(runs.to_numpy()).transform("max").set_axis(distinct))


def without_the_map(cells: pd.DataFrame) -> pd.DataFrame:
    """Drops the curves that were timed only for the map of dense against sparse."""
    asked = cells.assign(asked=[not set(tags.split()) <= set(_MAP) for tags in cells.sweeps])
    return cells[asked.groupby(CURVE).asked.transform("any").astype(bool)]


def pairs_along(axis: Axis, table: pd.DataFrame) -> pd.DataFrame:
    """On each curve, the other methods `against` dense, and the edge list against COO.

    Where dense was not timed, the first method of the curve takes its place. A pair with `few`
    rounds still has an outcome here, which a table marks and a sentence leaves out.
    """
    if (cells := along(axis, table)).empty:
        return cells.assign(few=False, rival_backend="")
    cells = selection.timed(selection.contenders(cells[cells.group != "tutorial"]))
    by_method = ordered(cells, "group", "backend")
    is_first = by_method.backend == by_method.groupby(CURVE).backend.transform("first")
    first, others = by_method[is_first], by_method[~is_first]
    pairs = [
        against(preferring(others[others.group != "peer"], others), first),
        against(method(others, "edge_list"), method(others, "coo")),
    ]
    found = pd.concat(pairs, ignore_index=True).dropna(subset="speedup")
    return judged(found.assign(few=False)).assign(few=found.few)


class Crossover(NamedTuple):
    """How a method fares against another along an axis, and from where to where."""

    kind: str  # a verb: overtakes, falls behind, leads, trails, ties with, and so on
    low: float
    high: float

    @property
    def crosses(self) -> bool:
        return self.kind in ("overtakes", "falls behind")

    def span(self, axis: Axis) -> str:
        low, high = axis.text(self.low), axis.text(self.high)
        if low == high:
            return f"at {low}"
        return f"between {low} and {high}" if self.crosses else f"from {low} to {high}"

    def leads_at(self, x: float) -> bool | None:
        """Whether the method is ahead there, if this tells."""
        if self.crosses and not self.low < x < self.high:
            return (x > self.low) == (self.kind == "overtakes")
        is_measured = self.low <= x <= self.high
        return {"leads": True, "trails": False}.get(self.kind.split()[0]) if is_measured else None


def crossover(pairs: pd.DataFrame) -> Crossover:
    """How the rival of these pairs fares along their curve. Only clear outcomes count.

    A change of the lead lies between the last firm lead of one method and the first of the other.
    """
    clear = pairs[pairs.outcome.isin(CLEAR)].sort_values("x")
    if clear.empty:
        kind = "ties with" if (pairs.outcome == "tied").all() else "is undecided against"
        return Crossover(kind, pairs.x.min(), pairs.x.max())
    ends_ahead = clear.outcome.iloc[-1] == "slower"
    before = clear[clear.outcome != clear.outcome.iloc[-1]]
    if before.empty:
        low, high = clear.x.min(), clear.x.max()
        ties = (pairs.x.between(low, high) & (pairs.outcome == "tied")).any()
        kind = ("leads" if ends_ahead else "trails") + (" or ties with" if ties else "")
        return Crossover(kind, low, high)
    after = clear[clear.x >= before.x.max()].drop(before.index, errors="ignore")
    firm = clear.x[(clear.low > _FIRM_LEAD) | (clear.high < 1 / _FIRM_LEAD)]
    low = max(firm.filter(before.index), default=before.x.min())
    high = min(firm.filter(after.index), default=after.x.max())
    return Crossover("overtakes" if ends_ahead else "falls behind", low, high)
