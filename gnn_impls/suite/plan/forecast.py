"""About how long a run will take, before any of its graphs is built or downloaded."""

from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import cast

from gnn_impls.data.generators import family_of
from gnn_impls.graph import Graph
from gnn_impls.suite import contenders
from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.cells import Cell
from gnn_impls.suite.plan import bisection
from gnn_impls.suite.plan.graphs import NamedGraph
from gnn_impls.suite.plan.plan import Plan, curves
from gnn_impls.suite.plan.predict import seconds_of

START_AND_REPORT_SECONDS, CURVE_SECONDS, READY_SECONDS, COMPILE_SECONDS = 11, 4, 0.1, 12
# In which a cell is prepared, checked twice, measured and given its fewest turns.
CALLS = 11
# A workload's float64 references take as long as so many float64 calls of the edge list.
REFERENCE_CALLS = 10
# A call of these tasks and variants takes as long as so many layers on the whole graph.
_LAYERS = {"epoch": 1.5, "residual256": 8, "sampled": 0.5}
# The nodes and edges of the data sets that are slow to time. Any other counts as small.
_DATA_SETS = {"tolokers": (11_758, 1_038_000), "minesweeper": (10_000, 78_804)}


def run_seconds(plan: Plan, cells: Sequence[Cell], given: Sequence[NamedGraph]) -> float:
    sizes = _DATA_SETS | {each.name: (each.graph.num_nodes, each.graph.num_edges) for each in given}
    total: float = START_AND_REPORT_SECONDS + CURVE_SECONDS * len(curves(cells))
    references: dict[Cell, float] = {}
    for cell in cells:
        size = sizes.get(cell.graph) or _named_size(cell.graph)
        call = _call_seconds(cell, *size)
        if call < plan.limits.call_seconds:
            seconds = READY_SECONDS + plan.limits.turn_seconds + CALLS * call
            # The search for a crossover adds about half as many cells again.
            total += seconds * (1.5 if bisection.TAGS.intersection(cell.sweeps.split()) else 1)
            total += COMPILE_SECONDS * contenders.of(cell).compiles
            exact = replace(cell, backend="edge_list", dtype="float64")
            references[exact] = REFERENCE_CALLS * _call_seconds(exact, *size)
    return total + sum(references.values())


def _named_size(name: str) -> tuple[int, int]:
    nodes, *edges = [int(part[1:]) for part in name.split("-")[1:]] if family_of(name) else [3000]
    return nodes, sum(edges) or 4 * nodes


def _call_seconds(cell: Cell, nodes: int, edges: int) -> float:
    if cell.model not in MODELS or cell.device != "cpu":
        return 0
    cell = replace(cell, backend="fused_cpu") if cell.backend == "auto" else cell
    graph = cast(Graph, SimpleNamespace(num_nodes=nodes, num_edges=edges))  # all that a cost reads
    cost = contenders.of(cell).cost(cell, graph)
    return seconds_of(cost, cell) * _LAYERS.get(cell.variant or cell.task, 1) if cost else 0
