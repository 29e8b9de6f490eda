"""The base of the classes in bench/, for a bare `asv run`, which times one cell after another."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

from asv.config import Config
from asv.machine import Machine, MachineCollection

from gnn_impls.store.records import SUFFIX, Record
from gnn_impls.suite.cells import BENCHMARK_VERSION, PARAM_NAMES, Cell
from gnn_impls.suite.plan import graphs
from gnn_impls.suite.plan.plan import Plan
from gnn_impls.suite.plan.presets import PRESETS, sweeps_named
from gnn_impls.suite.plan.selection import Selection, check_names, select
from gnn_impls.suite.runner import isolation, machine
from gnn_impls.suite.runner.host import FORK_SAFE_VARIABLES
from gnn_impls.suite.runner.messages import Assignment, Outcome
from gnn_impls.suite.runner.preload import preload
from gnn_impls.suite.runner.worker import Worker


def _plan() -> Plan:
    preset = os.environ.get("GNN_IMPLS_PRESET", "quick")
    check_names("preset", [preset], PRESETS)
    return Plan(select(sweeps_named(PRESETS[preset]), Selection()), preset=preset)


# asv imports this once, and then forks a process for each cell.
os.environ.update(FORK_SAFE_VARIABLES)
PLAN = _plan()
preload(PLAN.cells)


class Timing:
    version = BENCHMARK_VERSION
    param_names = PARAM_NAMES
    rounds = 3
    repeat = (3, 40, 0.12)  # at least, at most, and the seconds after which a round ends
    warmup_time = 0  # `setup` has warmed up
    timeout = max(PLAN.limits_of(cell).step_seconds for cell in PLAN.cells)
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
        cell = {(cell.task, cell.params): cell for cell in PLAN.cells}.get((self.task, params))
        if cell is None:
            raise NotImplementedError("not in the preset")
        isolation.die_with(os.getppid())
        worker = Worker(Assignment(cell, PLAN.limits))
        if (outcome := _examined(worker)).status != "ok":
            raise NotImplementedError(f"{outcome.status}: {outcome.reason}")
        self.job, self.number = worker.job, outcome.calls_per_sample

    def time_call(self, *params: str) -> None:
        self.job.timed_call()


def _examined(worker: Worker) -> Outcome:
    """Get the cell ready, and record it. asv has no hook after the last sample to check in."""
    try:
        named = graphs.built_in(worker.cell.graph)
    except ValueError as error:  # a data set that cannot be fetched
        return _record(worker.cell, {"family": "dataset"}, Outcome("unavailable", str(error)))
    _record(worker.cell, named.facts(), Outcome("failed", "its process crashed or timed out"))
    if worker.get_ready(lambda: named).status == "ok":
        worker.check_again()
    return _record(worker.cell, named.facts(), worker.outcome)


def _record(cell: Cell, facts: dict[str, Any], outcome: Outcome) -> Outcome:
    """Write beside asv's own file, whose commit and environment asv tells a benchmark."""
    if commit := os.environ.get("ASV_COMMIT"):  # without one, asv saves nothing either
        root = Path(os.environ["ASV_CONF_DIR"])
        name = MachineCollection.load(Machine.get_unique_machine_name())["machine"]
        folder = root / Config.load(str(root / "asv.conf.json")).results_dir / name
        path = folder / f"{commit[:8]}-{os.environ['ASV_ENV_NAME']}{SUFFIX}"
        if path.exists():
            record = Record.read(path)
        else:
            record = Record(machine.describe(PLAN.preset, False, commit))
        record.cells[cell.key] = asdict(cell) | facts | outcome.row()
        record.write(path)
    return outcome
