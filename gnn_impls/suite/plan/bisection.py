"""Choose further densities to time, which close in on those at which dense overtakes."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

from gnn_impls.suite.cells import Cell
from gnn_impls.suite.plan.axes import FINE_DENSITIES, density_of, filled, size_of

TAGS = {"density", "map", "crossover", "degree"}
RIVALS = ("sparse", "csr", "fused")  # each back end of these groups has its own crossover

TimeOf = Callable[[Cell], float]  # infinite if it has none
Series = dict[float, list[Cell]]  # workloads that differ only in their density, by that


def applies(cells: Iterable[Cell]) -> bool:
    return any(cell.group == "dense" and TAGS.intersection(cell.sweeps.split()) for cell in cells)


def next_probes(timed: Collection[Cell], time_of: TimeOf) -> list[Cell]:
    """A workload in the middle of each span that holds a crossover and can still be halved."""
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
    spans = {c.backend: _span(series, c.backend, time_of) for c in entrants if c.group in RIVALS}
    middles = set()
    for low, high in spans.values():
        between = [each for each in FINE_DENSITIES if low < each < high and each not in series]
        if between and 0 < low < high < math.inf:
            middles.add(between[len(between) // 2])
    for density in sorted(middles):
        # Any other group would only cost time here, and so would a rival that dense has overtaken.
        left = {name: low for name, (low, high) in spans.items() if density < high < math.inf}
        groups = {cell.group for cell in entrants if left.get(cell.backend, density) < density}
        for cell in entrants:
            if (cell.backend in left and cell.group in groups) or cell.group in ("dense", "plugin"):
                yield at_density(cell, density)


def _span(series: Series, rival: str, time_of: TimeOf) -> tuple[float, float]:
    """The highest density at which dense is behind `rival`, and the next at which it is not."""
    behind, ahead = [0.0], [math.inf]
    for density, cells in series.items():
        times = {cell.backend: time_of(cell) for cell in cells}
        dense, other = (times.get(name, math.inf) for name in ("dense", rival))
        if max(dense, other) < math.inf:
            (behind if other < dense else ahead).append(density)
    return max(behind), min(density for density in ahead if density > max(behind))
