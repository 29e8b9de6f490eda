"""A plan is the cells of one run, with their limits."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from gnn_impls.suite import contenders
from gnn_impls.suite.cells import Cell, Limits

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


def by_graph(cells: Iterable[Cell]) -> dict[str, list[list[Cell]]]:
    """The cells of each workload, under the name of its graph."""
    graphs: dict[str, dict[Cell, list[Cell]]] = {}
    for cell in cells:
        graphs.setdefault(cell.graph, {}).setdefault(cell.workload, []).append(cell)
    return {name: list(workloads.values()) for name, workloads in graphs.items()}
