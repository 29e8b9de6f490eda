"""Choose further densities to time, which close in on those at which dense overtakes."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

from gnn_impls.suite.cells import Cell
from gnn_impls.suite.plan.axes import FINE_DENSITIES, density_of, filled, size_of

TAGS = {"density", "map", "crossover", "degree"}
RIVALS = ("sparse", "csr", "fused")  # each back end of these groups has its own crossover
# A crossover is reported from one clear lead to the other, so the search looks for those two ends.
CLEAR = 1.2

TimeOf = Callable[[Cell], float]  # infinite if it has none
Series = dict[float, list[Cell]]  # workloads that differ only in their density, by that


def applies(cells: Iterable[Cell]) -> bool:
    return any(cell.group == "dense" and TAGS.intersection(cell.sweeps.split()) for cell in cells)


def next_probes(timed: Collection[Cell], time_of: TimeOf) -> list[Cell]:
    """A workload in the middle of each span that holds a crossover's end and can be halved."""
    probes = (cell for series in _series(timed) for cell in _probes(series, time_of))
    # On few nodes, two densities can round to one graph.
    return [cell for cell in dict.fromkeys(probes) if cell not in timed]


def at_density(cell: Cell, density: float) -> Cell:
    tags = cell.sweeps.split()
    own = ["custom", *TAGS.intersection(tags), "probe"] if tags[0] == "custom" else ["crossover"]
    return replace(cell, graph=filled(size_of(cell.graph)[0], density), sweeps=" ".join(own))


def _series(cells: Iterable[Cell]) -> Iterable[Series]:
    found: dict[tuple[int, Cell], Series] = {}
    for cell in cells:
        if TAGS.intersection(cell.sweeps.split()):
            series = found.setdefault(
                (size_of(cell.graph)[0], replace(cell.workload, graph="")), {}
            )
            series.setdefault(density_of(cell), []).append(cell)
    return found.values()


def _probes(series: Series, time_of: TimeOf) -> Iterator[Cell]:
    entrants = series[min(series)]
    wanted: dict[float, set[str]] = defaultdict(set)  # the groups to time at each density
    for rival in (cell for cell in entrants if cell.group in RIVALS):
        ratios = _dense_over(rival.backend, series, time_of)
        if _span(ratios, 1):
            for low, high in filter(None, (_span(ratios, each) for each in (CLEAR, 1 / CLEAR))):
                if between := [each for each in FINE_DENSITIES if low < each < high]:
                    wanted[between[len(between) // 2]].add(rival.group)
    for density, groups in sorted(wanted.items()):
        for cell in entrants:
            if cell.group in (*groups, "dense", "plugin"):
                yield at_density(cell, density)


def _dense_over(rival: str, series: Series, time_of: TimeOf) -> dict[float, float]:
    """The time of dense over that of `rival`, at each density where both have one."""
    ratios = {}
    for density, cells in series.items():
        times = {cell.backend: time_of(cell) for cell in cells}
        dense, other = (times.get(name, math.inf) for name in ("dense", rival))
        if max(dense, other) < math.inf:
            ratios[density] = dense / other
    return ratios


def _span(ratios: dict[float, float], level: float) -> tuple[float, float] | None:
    """The highest density at which the ratio is above `level`, and the next one."""
    low = max((density for density, ratio in ratios.items() if ratio > level), default=math.inf)
    high = min((density for density in ratios if density > low), default=None)
    return None if high is None else (low, high)
