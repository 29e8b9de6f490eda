"""A plan is the cells of one run, with their limits."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from scipy.cluster.hierarchy import DisjointSet

from gnn_impls.suite import contenders
from gnn_impls.suite.cells import Cell, Limits
from gnn_impls.suite.plan import axes

# What `torch.compile` may take, on top of a cell's usual timeout.
COMPILE_SECONDS = 600
# The longest call of a cell that is always timed.
PATIENT_SECONDS = 600


@dataclass(frozen=True)
class Plan:
    cells: list[Cell]
    limits: Limits = field(default_factory=Limits)
    preset: str = ""
    plugins: tuple[str, ...] = ()
    always_timed: frozenset[Cell] = frozenset()  # however far past the limit a call goes

    def limits_of(self, cell: Cell) -> Limits:
        limits = self.limits
        if cell in self.always_timed:
            limits = replace(limits, call_seconds=max(limits.call_seconds, PATIENT_SECONDS))
        elif cell.group == "layer":  # how slow a user's layer is, is the question
            limits = replace(limits, call_seconds=max(limits.call_seconds, Limits.call_seconds))
        if contenders.of(cell).compiles and not limits.timeout:
            limits = replace(limits, timeout=limits.step_seconds + COMPILE_SECONDS)
        return limits


def curves(cells: Iterable[Cell]) -> list[list[Cell]]:
    """The cells that take turns together: a sweep's, with those of any that shares a workload.

    A sweep that is only a list of large graphs has a curve for each graph and model.
    """
    cells = list(cells)
    linked = DisjointSet()
    for cell, slot in [(each, slot) for each in cells for slot in axes.slots(each)]:
        has_axis = slot.tag in (*axes.AXES, "custom", "family")
        line = slot.tag if has_axis else (cell.graph, cell.model, cell.task, cell.variant)
        for each in (cell.workload, (cell.device, line)):
            linked.add(each)
            linked.merge(cell.workload, each)
    found = defaultdict(list)
    for cell in cells:
        found[linked[cell.workload]].append(cell)
    return list(found.values())
