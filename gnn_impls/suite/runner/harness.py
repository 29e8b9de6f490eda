"""The base of the asv benchmark classes. Importing it starts neither CUDA nor a thread pool."""

import os
import sys
from typing import Any, ClassVar

from gnn_impls.suite.plan.cells import PARAM_NAMES, Plan
from gnn_impls.suite.plan.presets import PRESETS, SWEEPS
from gnn_impls.suite.plan.selection import Selection, check_names, select
from gnn_impls.suite.runner import isolation, worker

ROUNDS = 3
SAMPLE_SECONDS = 0.005  # quick calls are timed in groups that take about this long
ROUND_SECONDS = 0.12


def _plan() -> Plan:
    if plan := Plan.handed_over():
        return plan
    preset = os.environ.get("GNN_IMPLS_PRESET", "quick")
    check_names("preset", [preset], PRESETS)
    return Plan(select([SWEEPS[name] for name in PRESETS[preset]], Selection()), preset=preset)


def _preload() -> None:
    """Import once, before asv's server forks, what each of its workers would import anew."""
    isolation.die_with_parent()
    import torch_geometric.nn  # noqa: F401


PLAN = _plan()
if "run_server" in sys.argv:
    _preload()


class Timing:
    version = "1"  # raise it when a change makes old and new times incomparable
    param_names = PARAM_NAMES
    rounds = ROUNDS
    repeat = (3, 40, ROUND_SECONDS)
    warmup_time = 0  # `setup` has warmed up
    timeout = max(PLAN.limits.timeout_for(cell.backend) for cell in PLAN.cells)
    task: ClassVar[str]
    params: ClassVar[list[list[str]]]
    job: Any = None

    def __init_subclass__(cls, task: str) -> None:
        cls.task, cls.params = task, PLAN.params(task)
        if not cls.params:
            cls.time_call = None  # type: ignore[assignment]

    def setup(self, *params: str) -> None:
        if self.job is not None:  # asv calls this again before every timed call
            return
        cells = {(cell.task, cell.params): cell for cell in PLAN.cells}
        cell = cells.get((self.task, params))
        warm = None if cell is None else worker.ready(cell, PLAN)
        if warm is None:
            raise NotImplementedError("not in the preset, or refused: see the cell's record")
        self.job, seconds = warm
        self.number = max(int(SAMPLE_SECONDS / seconds), 1)

    def time_call(self, *params: str) -> None:
        self.job.timed_call()
