"""What the classes in bench/ use under a plain `asv run`, which times one cell after another."""

import itertools
import json
import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

from gnn_impls.suite.cells import Cell, Limits
from gnn_impls.suite.plan import axes, bisection, graphs
from gnn_impls.suite.plan.axes import Slot, Value
from gnn_impls.suite.plan.plan import COMPILE_SECONDS
from gnn_impls.suite.plan.presets import PRESETS, SWEEPS, limits_of, sweeps_named
from gnn_impls.suite.plan.selection import Selection, check_names, select
from gnn_impls.suite.runner import isolation, machine
from gnn_impls.suite.runner.asv_results import spooled
from gnn_impls.suite.runner.host import FORK_SAFE_VARIABLES
from gnn_impls.suite.runner.messages import AMPLE_MEMORY, Assignment, Outcome
from gnn_impls.suite.runner.server import preload
from gnn_impls.suite.runner.worker import Worker
from gnn_impls.suite.store.records import Record
from gnn_impls.suite.store.schema import FAILURES


def _slots(sweeps: Iterable[str]) -> dict[Slot, Cell]:
    cells = select(sweeps_named(sweeps), Selection())
    # asv fixes its parameters before it times anything, so it cannot bisect.
    coarse = [cell for cell in cells if "crossover" in cell.sweeps.split()]
    cells += [
        bisection.at_density(*pair) for pair in itertools.product(coarse, axes.FINE_DENSITIES)
    ]
    return {slot: cell for cell in cells for slot in axes.slots(cell)}


# asv imports this once, and then forks a process for each cell.
os.environ.update(FORK_SAFE_VARIABLES)
PRESET = os.environ.get("GNN_IMPLS_PRESET", "quick")
check_names("preset", [PRESET], PRESETS)
LIMITS = limits_of(PRESET)
TIMEOUT = Limits().step_seconds + COMPILE_SECONDS
_TIERS = [_slots(sweeps) for sweeps in (PRESETS[PRESET], PRESETS["full"], SWEEPS)]
_CELLS = _TIERS[-1]
preload(_TIERS[0].values())


def params_of(tag: str) -> list[list[Value]]:
    """asv asks for a cell by its place, so every commit must take the values that it discovered."""
    if (path := spooled(tag)) and path.exists():
        return json.loads(path.read_bytes())["params"]
    params = axes.param_values(slot.params for slot in _CELLS if slot.tag == tag)
    if path:
        slots = [Slot(tag, combination) for combination in itertools.product(*params)]
        tiers = [[place for place, slot in enumerate(slots) if slot in tier] for tier in _TIERS]
        path.write_text(json.dumps({"params": params, "tiers": tiers}))
    return params


def checked_worker(slot: Slot) -> Worker:
    """The cell, ready and checked twice, since asv has no hook after the last sample.

    asv takes NotImplementedError as a skip, and any other error as a failure.
    """
    if slot not in _CELLS:
        raise NotImplementedError("no sweep of this commit holds this combination")
    isolation.die_with(os.getppid())
    cell = replace(_CELLS[slot], sweeps=slot.tag)
    # asv sees no change in a skip, so a call that has become very slow must still be timed.
    worker = Worker(Assignment(cell, LIMITS, is_patient=cell.group not in ("tutorial", "dense")))

    def record(facts: dict[str, Any], outcome: Outcome) -> None:
        _spool(slot, asdict(cell) | facts | outcome.row())

    try:
        named = graphs.built_in(cell.graph)
    except ValueError as error:  # a data set that cannot be fetched
        record({"family": "dataset"}, outcome := Outcome("unavailable", str(error)))
    else:
        record(named.facts(), Outcome("failed", "its process crashed or timed out"))
        if worker.get_ready(lambda: named).status == "ok":
            worker.check_again()
        outcome, needed = worker.outcome, worker.outcome.predicted_bytes
        if outcome.status == "too_large" and needed and AMPLE_MEMORY * needed < worker.budget:
            outcome.status = "failed"
        record(named.facts(), outcome)
    if outcome.status != "ok":
        kind = RuntimeError if outcome.status in FAILURES else NotImplementedError
        raise kind(f"{outcome.status}: {outcome.reason}")
    return worker


def _spool(slot: Slot, row: dict[str, Any]) -> None:
    if path := spooled("record"):
        record = (
            Record.read(path) if path.exists() else Record(machine.describe(PRESET, False, None))
        )
        record.cells[slot.key] = row
        record.write(path)
